// @ts-check
// The official SDK as a client of the agent named in the arguments, remote-controlled over stdio.
// A test's requests go through the SDK; the agent's come back through it; every raw line is reported as "wire".
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";

/** @typedef {{id?: number, method?: string, params?: unknown, result?: unknown, error?: unknown}} Message */

const [sdkPath, program, ...args] = process.argv.slice(2);
const sdk = await import(pathToFileURL(sdkPath).href);
const agent = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"], cwd: "/" });
agent.on("close", (code) => process.stdout.write("", () => process.exit(code ?? 1)));

/** @param {Message} message */
const tell = (message) => process.stdout.write(JSON.stringify(message) + "\n");
createInterface({ input: agent.stdout }).on("line", (line) => tell({ method: "wire", params: { line } }));
const input = new Writable({
  write(chunk, _encoding, done) {
    tell({ method: "wire", params: { line: String(chunk), toAgent: true } });
    agent.stdin.write(chunk, done);
  },
});

/** @type {Map<number | undefined, (result: unknown) => void>} */
const asked = new Map();
const client = sdk.client({ name: "test" });
client.onNotification("session/update", () => void tell({ method: "accepted" }));
for (const method of ["session/request_permission", "elicitation/create"]) {
  client.onRequest(method, (/** @type {{params: unknown}} */ { params }) => new Promise((resolve) => {
    asked.set(asked.size, resolve);
    tell({ id: asked.size - 1, method, params });
  }));
}

/** @typedef {Record<"request" | "notify", (method: string, params: unknown) => Promise<unknown>>} Peer */
await client.connectWith(sdk.ndJsonStream(Writable.toWeb(input), Readable.toWeb(agent.stdout)), async (/** @type {Peer} */ peer) => {
  for await (const line of createInterface({ input: process.stdin })) {
    /** @type {Message} */
    const { id, method, params, result } = JSON.parse(line);
    if (!method) asked.get(id)?.(result);
    else if (id === undefined) await peer.notify(method, params);
    else peer.request(method, params).then(
      (result) => tell({ id, result }),
      (error) => tell({ id, error: { code: error.code ?? 0, message: error.message } }),
    );
  }
  agent.stdin.end();
  await new Promise(() => {});
}).catch(() => {}); // the agent's exit code tells
