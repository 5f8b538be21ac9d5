// One loaded extension, and the rules for running its code: who is to blame,
// how long to wait, and when it is taken out of service.
import { AsyncLocalStorage } from "node:async_hooks";
import { basename, dirname } from "node:path";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { complain, currentErrand, lose } from "./errands.ts";
import { setup } from "./setup.ts";
import { callNow, messageOf, tell } from "./wire.ts";

export type Handler = (event: object, ctx: Pi.ExtensionContext) => unknown;
export type Command = Omit<Pi.RegisteredCommand, "name" | "sourceInfo">;
export type Shortcut = Parameters<Pi.ExtensionAPI["registerShortcut"]>[1];
export type Flag = Parameters<Pi.ExtensionAPI["registerFlag"]>[1];

/** Thrown where an extension asks for something that has no truthful answer. */
export class Unsupported extends Error {
	readonly member: string;
	constructor(extension: Extension, member: string, why = "is not available in pi-dsh") {
		super(`${member} ${why} (used by the extension ${extension.name})`);
		this.member = member;
	}
}

export class Hung extends Error {}

interface Invocation {
	extension: Extension;
	/** How many commands and model calls it is waiting for. */
	excuses: number;
	timer?: NodeJS.Timeout;
}

const invocations = new AsyncLocalStorage<Invocation>();
/** Holds pi-dsh's token for the tool call that the running code checks or serves. */
export const callInHand = new AsyncLocalStorage<number>();
/** Set in a tool_call handler, and in all that it starts. */
export const insideGate = new AsyncLocalStorage<boolean>();
let lastEntered: Extension | undefined;

/** The events that a quarantined extension refuses instead of missing. */
export const GATES = ["tool_call", "user_bash"];

/** The extensions of the present session, in load order. */
export const loaded: Extension[] = [];
export const inService = () => loaded.filter((extension) => !extension.quarantine);
/** How many dialogs are waiting for the user. No time limit runs meanwhile. */
export const dialogs = { open: 0 };

/** What the user knows an extension as: its file, or the folder of an index file, within its package. */
function nameOf({ path, source, baseDir = "" }: Pi.SourceInfo): string {
	const folder = dirname(path).replace(/(?:\/(?:src|dist|lib|build|bundle|extensions?))+$/, "");
	const own = basename(/\/(?:index|extension|main)\.\w+$/.test(path) ? folder : path);
	const fetched = /^(?:npm|git|https?|ssh):/.test(source);
	return fetched && own !== basename(baseDir) ? `${basename(baseDir)}/${own}` : own;
}

export class Extension {
	readonly name: string;
	readonly source: Pi.SourceInfo;
	readonly handlers = new Map<string, Handler[]>();
	readonly tools = new Map<string, Pi.ToolDefinition>();
	readonly commands = new Map<string, Command>();
	readonly flags = new Map<string, Flag>();
	readonly shortcuts = new Map<string, Shortcut>();
	readonly messageRenderers = new Map<string, Pi.MessageRenderer>();
	readonly entryRenderers = new Map<string, Pi.EntryRenderer>();
	readonly toolRenderers: Pi.ToolRendererResolver[] = [];
	markdown?: { transform: Pi.MarkdownTransformer; types: readonly string[] };
	/** What to undo when it is unloaded. */
	readonly undo: (() => void)[] = [];
	/** Why it is out of service, if it is. Its gates then deny. */
	quarantine?: string;
	/** Set once its session is over. */
	stale = false;
	private readonly noted = new Set<string>();

	/** Makes the `ctx` for one of its handlers. It is passed in because a `ctx` can itself raise events. */
	readonly context: (cwd?: string) => Pi.ExtensionContext;

	constructor(source: Pi.SourceInfo, createContext: (extension: Extension, cwd?: string) => Pi.ExtensionContext) {
		this.context = (cwd) => createContext(this, cwd);
		this.source = source;
		this.name = nameOf(source);
	}

	assertLive(): void {
		if (this.stale) throw new Error(`This extension ctx is stale: the session of ${this.name} was replaced or reloaded`);
	}

	/** Runs its code, so that later faults, even in timers, are traced to it. */
	run<T>(code: () => T, invocation: Invocation = { extension: this, excuses: 0 }): T {
		if (lastEntered !== this) {
			lastEntered = this;
			tell("entered", this.name);
		}
		return invocations.run(invocation, code);
	}

	/** Runs its code and gives up on it after the time limit. A patient wait leaves out commands and model calls. */
	await<T>(code: () => T | Promise<T>, { patient = true, limitMs = setup.timeoutMs } = {}): Promise<T> {
		const invocation: Invocation = { extension: this, excuses: 0 };
		return new Promise<T>((resolve, reject) => {
			let excused = false;
			invocation.timer = setTimeout(() => {
				const busy = dialogs.open > 0 || (patient && invocation.excuses > 0);
				if (busy || excused) invocation.timer?.refresh();
				else reject(new Hung(`it did not finish within ${limitMs / 1000} s`));
				excused = busy;
			}, limitMs);
			Promise.resolve(this.run(code, invocation)).then(resolve, reject);
		}).finally(() => clearTimeout(invocation.timer));
	}

	/** Runs code that draws or listens. A fault is reported once and gives undefined. */
	attempt<T>(where: string, code: () => T): T | undefined {
		try {
			return this.run(code);
		} catch (error) {
			this.noteOnce(`failed in ${where}: ${messageOf(error)}`, "warning");
			return undefined;
		}
	}

	note(text: string, level: "info" | "warning" = "warning"): void {
		tell("notify", { text: `the extension ${this.name} ${text}`, level });
	}

	noteOnce(text: string, level: "info" | "warning"): void {
		if (!this.noted.has(text)) this.note(text, level);
		this.noted.add(text);
	}

	/** Accounts for something that it only writes and that nothing here shows. */
	unshown(member: string, why: string): void {
		if (setup.strictUi) throw new Unsupported(this, member, `${why}, and strictUi is on`);
		this.noteOnce(`called ${member}, which ${why}`, "info");
	}

	/** Reports a handler's fault. Asking for what cannot be served also ends its service. */
	fail(where: string, error: unknown): void {
		if (unsent.has(error as object)) reportLoss(error);
		if (error instanceof Unsupported) this.isolate(error.member, where, error.message);
		else {
			const fault = { path: this.source.path, event: where, error: messageOf(error) };
			tell("notify", { text: `the extension ${this.name} failed in ${where}: ${fault.error}`, level: "warning", fault });
		}
	}

	isolate(seam: string, callSite: string, reason: string): void {
		if (this.quarantine) return;
		this.quarantine = reason;
		if (this.stale) return;
		callNow("quarantine", { extension: this.name, path: this.source.path, seam, callSite, reason });
	}

	unload(): void {
		this.stale = true;
		for (const step of this.undo.splice(0)) step();
	}
}

/** The errors that kept a message from the model. */
const unsent = new WeakSet<object>();

/** Sends a message that asks for a reply. Its refusal fails the verdict, unless the extension catches it. */
export function askForReply(send: () => unknown): void {
	try {
		send();
		complain(undefined);
	} catch (error) {
		if (error instanceof Error) unsent.add(error);
		throw error;
	}
}

/** Fails the verdict for an error that nothing caught, if that has cost a message or a task. */
export function reportLoss(error: unknown): void {
	const task = currentErrand()?.task;
	if (task || unsent.has(error as object)) lose(`${task ?? "a message from an extension"} failed: ${messageOf(error)}`);
}

export const isRefusedMessage = (error: unknown) => unsent.has(error as object);

/** Marks the running handler as waiting for work that has limits of its own. */
export async function excused<T>(work: Promise<T>): Promise<T> {
	const invocation = invocations.getStore();
	if (invocation) invocation.excuses++;
	try {
		return await work;
	} finally {
		if (invocation) invocation.excuses--;
	}
}

/** The extension whose code is running, or in whose files an error arose. */
export function culprit(error?: unknown): Extension | undefined {
	const stack = error instanceof Error ? (error.stack ?? "") : "";
	return loaded.find(({ source }) => stack.includes(source.path)) ?? invocations.getStore()?.extension;
}
