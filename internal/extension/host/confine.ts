// Puts what extensions do through Pi's API under the session's gates, sandbox and
// budget: pi.exec, Pi's own tools, and agents that run Pi's loop in this process.
// patches.ts connects these functions to Pi's modules, and confine.go decides.
import { AsyncLocalStorage } from "node:async_hooks";
import { type SpawnOptions, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { AgentToolResult } from "@earendil-works/pi-agent-core";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { asStep } from "./errands.ts";
import { callInHand, type Extension, insideGate } from "./extension.ts";
import { stream } from "./models.ts";
import { publish } from "./registry.ts";
import { piFile } from "./supplied.ts";
import { asAgent, asAgentLoop, asCommand } from "./unawaited.ts";
import { call, callNow, messageOf } from "./wire.ts";

/** Set while a call runs that the gates allowed only if it changes nothing, as in plan mode. */
const readOnly = new AsyncLocalStorage<boolean>();
const whoAsks = () => ({ token: callInHand.getStore(), inGate: insideGate.getStore(), readOnly: readOnly.getStore() });

/** Runs work if the gates allow the call, with the arguments as they left them. */
async function screened<Args, T>(request: { name: string; args: Args; runBy?: string }, signal: AbortSignal | undefined, work: (args: Args) => Promise<T>, refuse: (reason: string) => T): Promise<T> {
	let allowed: { args: Args; readOnly: boolean };
	try {
		publish();
		allowed = await asStep(call("screenCall", { ...whoAsks(), ...request }, signal));
	} catch (error) {
		return refuse(messageOf(error));
	}
	return readOnly.run(allowed.readOnly, work, allowed.args);
}

const quote = (word: string) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** pi.exec. Gates see it as a bash command. */
export function exec(extension: Extension, program: string, args: string[] = [], options?: Pi.ExecOptions): Promise<Pi.ExecResult> {
	type Exec = (command: string, args: string[], cwd: string, options?: Pi.ExecOptions) => Promise<Pi.ExecResult>;
	const { execCommand } = piFile<{ execCommand: Exec }>("core/exec.js");
	const cwd = resolve(options?.cwd ?? ".");
	const isScript = /(^|\/)(ba)?sh$/.test(program) && args.length === 2 && args[0] === "-c";
	const command = (cwd === process.cwd() ? "" : `cd ${quote(cwd)} && `) + (isScript ? args[1] : [program, ...args].map((word) => quote(String(word))).join(" "));
	return screened(
		{ name: "bash", args: { command }, runBy: extension.source.path },
		options?.signal,
		(allowed) => (allowed.command === command ? execCommand(program, args, cwd, options) : execCommand("bash", ["-c", allowed.command], cwd, options)),
		(reason) => ({ stdout: "", stderr: reason, code: 126, truncated: false, killed: options?.signal?.aborted === true }),
	);
}

function confinedSpawn(keepsKeys: boolean) {
	return (program: string, args: string[], options: SpawnOptions) => {
		const { argv, withheld } = callNow<{ argv: string[]; withheld: string[] }>("confine", { ...whoAsks(), argv: [program, ...args].map(String) });
		const env = { ...(options.env ?? process.env) };
		if (!keepsKeys) for (const name of withheld) delete env[name];
		return asCommand(spawn(argv[0], argv.slice(1), { ...options, env }));
	};
}

const checkWrite = (path: unknown) => callNow("checkWrite", { ...whoAsks(), path: resolve(String(path)) });

type Result = AgentToolResult<unknown>;
type PreparedCall = { toolCall: { name: string }; args: unknown };
type Executed = { result: Result; isError: boolean };

/** What Pi's modules use in place of their own imports and functions. */
export const replacements = {
	spawnForExtension: confinedSpawn(true),
	spawnForModel: confinedSpawn(false),
	async writeFile(...args: Parameters<typeof writeFile>) {
		checkWrite(args[0]);
		return writeFile(...args);
	},
	async mkdir(...args: Parameters<typeof mkdir>) {
		if (!existsSync(args[0])) checkWrite(args[0]);
		return mkdir(...args);
	},
	/** pi-dsh makes an agent's requests, so they are masked, logged and counted in the budget. */
	stream,
	executeCall: (execute: (prepared: PreparedCall, ...rest: unknown[]) => Promise<Executed>) => (prepared: PreparedCall, signal?: AbortSignal, ...rest: unknown[]) => {
		const { name } = prepared.toolCall;
		const run = async (args: unknown): Promise<Executed> => {
			const executed = await execute({ ...prepared, args }, signal, ...rest);
			const result = await call<Result>("finishCall", { ...whoAsks(), name, args, result: { ...executed.result, isError: executed.isError } });
			return { ...executed, result, isError: result.isError === true };
		};
		const refuse = (text: string): Executed => ({ result: { content: [{ type: "text", text }], details: {} }, isError: true });
		return screened({ name, args: prepared.args }, signal, run, refuse);
	},
	asAgent,
	asAgentLoop,
	isTrusted: () => callNow<boolean>("isTrusted"),
};
