// Hands one event to each handler in turn: extensions in load order, then registration order.
import type * as Pi from "@earendil-works/pi-coding-agent";
import { awaitOverdue } from "./errands.ts";
import { type Extension, type Handler, Hung, inService } from "./extension.ts";
import { setup } from "./setup.ts";

/** Handlers that outlived their time limit and have still not finished. They are not waited for twice. */
const stuck = new WeakSet<Handler>();

/** Handlers that have a model write a summary get longer, and those that hold up the exit less. */
const LIMIT_FACTORS: Record<string, number> = { session_before_compact: 20, session_before_tree: 20, session_shutdown: 1 / 6 };

/** In Pi their handlers hold a run open, and some use that to wait for background work. */
const ENDS_OF_RUN = ["agent_end", "agent_before_settle", "agent_settled"];

export interface Turn<R> {
	/** The event as the next handler gets it. */
	event(): { type: string };
	/** Takes a handler's answer; true ends the dispatch. */
	take?(result: R | undefined, extension: Extension): unknown;
	/** Runs for a handler that failed, which has been reported. True ends the dispatch. */
	failed?(error: unknown, extension: Extension): unknown;
	adapt?(ctx: Pi.ExtensionContext): void;
	cwd?: string;
}

export async function dispatch<R>(type: string, signal: AbortSignal | undefined, turn: Turn<R>): Promise<void> {
	const limitMs = setup.timeoutMs * (LIMIT_FACTORS[type] ?? 1);
	for (const extension of inService()) {
		for (const handler of extension.handlers.get(type) ?? []) {
			if (signal?.aborted) return;
			if (extension.quarantine || extension.stale) break;
			if (stuck.has(handler)) {
				if (turn.failed?.(new Hung("it is still busy with an earlier event"), extension)) return;
				continue;
			}
			const ctx = extension.context(turn.cwd);
			turn.adapt?.(ctx);
			let work: unknown;
			try {
				const result = await extension.await(() => (work = handler(turn.event(), ctx)), { limitMs });
				if (turn.take?.((result ?? undefined) as R | undefined, extension)) return;
			} catch (error) {
				if (error instanceof Hung) {
					stuck.add(handler);
					const release = () => stuck.delete(handler);
					Promise.resolve(work).then(release, release);
					if (ENDS_OF_RUN.includes(type)) awaitOverdue(work, `the ${type} handler of the extension ${extension.name}`);
				}
				extension.fail(type, error);
				if (turn.failed?.(error, extension)) return;
			}
		}
	}
}

export function notify<E extends { type: string }>(event: E, signal?: AbortSignal): Promise<void> {
	return dispatch(event.type, signal, { event: () => event });
}
