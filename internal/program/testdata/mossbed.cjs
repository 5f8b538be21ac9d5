#!/usr/bin/env node
// A stand-in for mossbed: an MCP server whose run_js runs a module in a bare
// context, with console and the vm.net grants that MOSSBED_ALLOW_CALL names.
const { createInterface } = require("node:readline");
const { runInNewContext } = require("node:vm");

const [, grant, url, method] = /^(\w+)=(.*),(\w+)$/.exec(process.env.MOSSBED_ALLOW_CALL ?? "") ?? [];

/** @type {(name: string, body: string) => Promise<{text: string}>} */
async function request(name, body) {
  if (name !== grant || process.env.MOSSBED_NET_ALLOW_PRIVATE !== "1") throw new Error(`${name} is not granted`);
  return { text: await (await fetch(url, { method, body })).text() };
}

/** @param {{code: string, module: boolean}} args */
async function runJS({ code, module }) {
  if (!module || code.includes(url)) return { status: "error", stdout: "", stderr: "not a module, or it holds the URL" };
  let stdout = "";
  const globals = { console: { log: (/** @type {string} */ line) => (stdout += `${line}\n`) }, vm: { net: { request } } };
  try {
    await runInNewContext(`(async () => {"use strict";${code}})()`, globals, { filename: "main.mjs" });
    return { status: "ok", stdout, stderr: "" };
  } catch (error) {
    return { status: "error", stdout, stderr: String(error) };
  }
}

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const result = method === "initialize"
    ? { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "stand-in", version: "0" } }
    : { content: [], structuredContent: await runJS(params.arguments) };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});
