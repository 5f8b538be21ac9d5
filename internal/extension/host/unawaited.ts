// Tells errands.ts of the timers, commands, requests and agents that extensions start.
import childProcess, { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import type { ClientRequest, IncomingMessage } from "node:http";
import { syncBuiltinESMExports } from "node:module";
import type { Socket } from "node:net";
import { basename } from "node:path";
import timers from "node:timers";
import timerPromises from "node:timers/promises";
import { promisify } from "node:util";
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { beginAgent, beginStep, briefLimitMs, complain, currentErrand, type Errand, inInterval, noteTimer, type Timer } from "./errands.ts";
import { setup } from "./setup.ts";
import { callNow, tell } from "./wire.ts";

/** Wraps a function of Pi's that sets up or drives an agent. */
export function asAgent<This, Args extends unknown[], T>(work: (this: This, ...args: Args) => Promise<T>) {
	return async function (this: This, ...args: Args): Promise<T> {
		const end = beginAgent();
		try {
			return await work.apply(this, args);
		} finally {
			end();
		}
	};
}

type Loop = (context: unknown, added: AgentMessage[], ...rest: unknown[]) => Promise<unknown>;

/** Wraps Pi's loop, which does not throw when its model fails. */
export const asAgentLoop = (loop: Loop): Loop =>
	asAgent(async (context, added, ...rest) => {
		complain(undefined);
		const result = await loop(context, added, ...rest);
		const reply = added.findLast((message) => message.role === "assistant");
		if (reply?.stopReason === "error") complain(`its agent failed: ${reply.errorMessage}`);
		if (reply?.stopReason === "length") complain("its agent's reply was cut off at the output limit");
		return result;
	});

/** Whether a command line runs Pi or pi-dsh on one task. In the other modes they are servers, which never end. */
function runsAgent(argv: string[]): boolean {
	const words = argv.flatMap((arg, i) => (argv[i - 1] === "-c" ? arg.split(/[\s"']+/) : arg));
	const startsCommand = (i: number) => i === 0 || ["-c", "--", "&&", "|", "exec", process.execPath].includes(words[i - 1]);
	const program = words.findIndex((word, i) => word === setup.launcher || (["pi", "pi-dsh"].includes(basename(word)) && startsCommand(i)));
	const args = program < 0 ? [] : words.slice(program + 1);
	return args.some((arg, i) => arg === "-p" || arg === "--print" || (arg === "--mode" && args[i + 1] === "json"));
}

function followAgentProcess(child: ChildProcess): void {
	const errand = currentErrand();
	const end = beginAgent();
	complain(undefined);
	child.on("exit", (code, signal) => {
		if (code !== 0 && !child.killed) complain(`its agent exited with ${code ?? signal}`, errand);
		end();
	});
}

/** The processes of tasks that have been taken for servers or watchers. */
const services = new WeakSet<ChildProcess>();

/** The processes whose output is collected, so that they are meant to end. What spawn starts may be a server. */
const commands = new WeakSet<ChildProcess>();

export function asCommand(child: ChildProcess): ChildProcess {
	commands.add(child);
	return child;
}

const countEndListeners = (child: ChildProcess) =>
	[child, child.stdout, child.stderr].reduce((sum, source) => ["exit", "close", "end"].reduce((n, event) => n + (source?.listenerCount(event) ?? 0), sum), 0);

/** Makes the test of whether a task's process is a service: it lasts, and it listens on a socket or nothing awaits its end. */
function serviceTest(child: ChildProcess, task: string): () => boolean {
	const ownListeners = countEndListeners(child);
	let nextLook = performance.now() + briefLimitMs();
	return () => {
		if (services.has(child) || performance.now() < nextLook) return services.has(child);
		nextLook = performance.now() + briefLimitMs() / 5;
		if (countEndListeners(child) > ownListeners && !callNow<boolean>("listens", child.pid)) return false;
		services.add(child);
		tell("notify", { text: `${task} leaves running: ${child.spawnargs.join(" ")}`, level: "warning" });
		return true;
	};
}

/** Nothing waits for a process that is let go of, or is talked to as a server. Only the exit waits for a service. */
function followProcess(child: ChildProcess, errand: Errand): void {
	const input = child.stdin as Socket | null;
	const end = beginStep({
		delays(stage) {
			if (input?.bytesWritten && !input.writableEnded) return false;
			return stage === "exit" ? !child.killed : !isService();
		},
	});
	child.once("close", end);
	child.once("exit", (_, signal) => {
		// What the extension then says of the service that it has stopped is no failure.
		if (services.has(child) && (child.killed || signal === "SIGTERM")) errand.task = undefined;
	});
	const isService = errand.task ? serviceTest(child, errand.task) : () => !commands.has(child);
	child.unref = () => {
		end();
		ChildProcess.prototype.unref.call(child);
	};
}

function followProcesses(): void {
	const prototype = ChildProcess.prototype as ChildProcess & { spawn(options: { args?: string[] }): unknown };
	const { spawn } = prototype;
	prototype.spawn = function (options) {
		const result = spawn.call(this, options);
		if (this.pid === undefined) return result;
		const errand = currentErrand();
		if (errand) followProcess(this, errand);
		// Second, so that its listener counts as awaiting the end.
		if (runsAgent((options.args ?? []).map(String))) followAgentProcess(asCommand(this));
		return result;
	};
}

/** exec calls execFile too. */
function followCommands(): void {
	type Start = (...args: unknown[]) => ChildProcess;
	const execFile = childProcess.execFile as unknown as Start & { [promisify.custom]: (...args: unknown[]) => { child: ChildProcess } };
	Object.assign(childProcess, {
		execFile: Object.assign((...args: unknown[]) => asCommand(execFile(...args)), {
			[promisify.custom](...args: unknown[]) {
				const result = execFile[promisify.custom](...args);
				if (result.child) asCommand(result.child);
				return result;
			},
		}),
	});
}

const timerOf = (delay: unknown, isOver: () => boolean): Timer => ({ delayMs: Number(delay) || 0, since: performance.now(), isOver });

/** An unref'd timer has said that nothing need wait for it. */
const isSpent = (handle: NodeJS.Timeout) => (handle as { _destroyed?: boolean })._destroyed === true || !handle.hasRef();

function followTimers(): void {
	globalThis.setTimeout = timers.setTimeout = new Proxy(timers.setTimeout, {
		apply(start, self, args) {
			const handle = Reflect.apply(start, self, args);
			noteTimer(timerOf(args[1], () => isSpent(handle)));
			return handle;
		},
	});
	globalThis.setInterval = timers.setInterval = new Proxy(timers.setInterval, {
		apply(start, self, [callback, delay, ...rest]) {
			const timer = { ...timerOf(delay, () => isSpent(handle)), repeats: true };
			function tick(this: unknown, ...args: unknown[]) {
				timer.since = performance.now();
				return inInterval.run(timer, () => callback.apply(this, args));
			}
			const handle: NodeJS.Timeout = Reflect.apply(start, self, [tick, delay, ...rest]);
			noteTimer(timer);
			return handle;
		},
	});
	timerPromises.setTimeout = new Proxy(timerPromises.setTimeout, {
		apply(sleep, self, args) {
			let over = args[2]?.ref === false;
			noteTimer(timerOf(args[0], () => over));
			return (Reflect.apply(sleep, self, args) as Promise<unknown>).finally(() => (over = true));
		},
	});
}

/** Outside a task, a request that nothing awaits is a notification or telemetry, which only the exit waits for. */
function beginRequest(isUnderWay = () => true): () => void {
	const isTask = currentErrand()?.task !== undefined;
	return beginStep({ delays: (stage) => (isTask || stage === "exit") && isUnderWay() });
}

function followRequests(): void {
	globalThis.fetch = new Proxy(fetch, {
		apply: (request, self, args) => (Reflect.apply(request, self, args) as Promise<Response>).then(followBody).finally(beginRequest()),
	});
	subscribe("http.client.request.start", (message) => {
		const { request } = message as { request: ClientRequest & { res?: IncomingMessage } };
		const isRead = (body: IncomingMessage) => body.readableFlowing !== null && !body.headers["content-type"]?.startsWith("text/event-stream");
		request.once("close", beginRequest(() => !request.res || isRead(request.res)));
	});
}

/** fetch is done once the headers have come. A body that is read as a stream may never end, so only a whole one counts. */
function followBody(response: Response): Response {
	for (const name of ["arrayBuffer", "blob", "bytes", "json", "text"] as const) {
		const read: () => Promise<unknown> = response[name];
		Object.defineProperty(response, name, { value: () => read.call(response).finally(beginRequest()), configurable: true, writable: true });
	}
	return response;
}

export function followUnawaited(): void {
	followProcesses();
	followCommands();
	followTimers();
	followRequests();
	syncBuiltinESMExports();
}
