// This process has no terminal. These serve the two things that extensions do with theirs.
import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { request } from "./scene.ts";
import { callNow } from "./wire.ts";

/** The user's terminal, which pi-dsh passes along in the TUI. */
const TERMINAL_FD = 7;
const SPAWNERS = ["spawn", "spawnSync", "execSync", "execFileSync"] as const;

function onTerminal(argument: unknown): unknown {
	const stdio = (argument as { stdio?: unknown } | null)?.stdio;
	if (!stdio) return argument;
	const streams: unknown[] = Array.isArray(stdio) ? stdio : [stdio, stdio, stdio];
	return { ...(argument as object), stdio: streams.map((stream) => (stream === "inherit" ? TERMINAL_FD : stream)) };
}

/** Gives the terminal to child processes that inherit their streams, until the returned function is called. */
export function lendTerminal(): () => void {
	callNow("suspend", true);
	const originals = Object.fromEntries(SPAWNERS.map((name) => [name, childProcess[name] as (...args: unknown[]) => unknown]));
	for (const [name, spawner] of Object.entries(originals)) {
		Reflect.set(childProcess, name, (...args: unknown[]) => spawner(...args.map(onTerminal)));
	}
	syncBuiltinESMExports();
	return () => {
		Object.assign(childProcess, originals);
		syncBuiltinESMExports();
		callNow("suspend", false);
	};
}

/** Turns the escape sequences for desktop notifications, written to stdout, into the front end's own. */
export function forwardAlerts(): void {
	const write = process.stdout.write.bind(process.stdout) as (...args: unknown[]) => boolean;
	process.stdout.write = (chunk: unknown, ...rest: unknown[]) => {
		const alert = typeof chunk === "string" && /\x1b\](?:777;notify;|9;(?!4;)|99;[^;]*p=body[^;]*;)([^\x07\x1b]*)/.exec(chunk);
		if (alert) request("alert", alert[1].replace(";", ": "));
		return write(chunk, ...rest);
	};
}
