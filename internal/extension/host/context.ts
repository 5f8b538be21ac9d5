// The `ctx` objects that handlers, tools and commands receive.
import type * as Pi from "@earendil-works/pi-coding-agent";
import { asStep, complain } from "./errands.ts";
import { askForReply, type Extension, loaded } from "./extension.ts";
import { modelRegistry } from "./models.ts";
import { promptOptions } from "./prompt.ts";
import { runSignal } from "./run.ts";
import { sessionManager } from "./session.ts";
import { setup } from "./setup.ts";
import { createUi } from "./ui.ts";
import { call, callNow, messageOf } from "./wire.ts";

type Services = Pick<Pi.ExtensionContext, "ui" | "sessionManager" | "modelRegistry">;
const services = new WeakMap<Extension, Services>();

function servicesOf(extension: Extension): Services {
	extension.assertLive();
	if (!services.has(extension)) {
		services.set(extension, { ui: createUi(extension), sessionManager: sessionManager(extension), modelRegistry: modelRegistry(extension) });
	}
	return services.get(extension) as Services;
}

/** cwd differs from the session's in a call made by a child that has a worktree. */
export function createContext(extension: Extension, cwd = process.cwd()): Pi.ExtensionContext {
	const ask = <T>(method: string): T => {
		extension.assertLive();
		return callNow<T>(method);
	};
	return {
		mode: setup.mode,
		cwd,
		get ui() {
			return servicesOf(extension).ui;
		},
		get sessionManager() {
			return servicesOf(extension).sessionManager;
		},
		get modelRegistry() {
			return servicesOf(extension).modelRegistry;
		},
		get hasUI() {
			return ask<boolean>("canAsk");
		},
		get model() {
			return ask<Pi.ExtensionContext["model"]>("model");
		},
		get scopedModels() {
			return ask<Pi.ExtensionContext["scopedModels"]>("scopedModels");
		},
		get thinkingLevel() {
			return ask<Pi.ExtensionContext["thinkingLevel"]>("thinkingLevel");
		},
		get signal() {
			return runSignal();
		},
		isIdle: () => ask("isIdle"),
		isProjectTrusted: () => ask("isTrusted"),
		abort: () => ask("abort"),
		hasPendingMessages: () => ask("hasPending"),
		shutdown: () => ask("shutdown"),
		getContextUsage: () => ask("contextUsage"),
		getSystemPrompt: () => ask("systemPrompt"),
		compact({ customInstructions, onComplete, onError } = {}) {
			extension.assertLive();
			asStep(call<Pi.CompactionResult>("compact", customInstructions ?? ""), true).then(onComplete, (error) => {
				complain(`it could not compact: ${messageOf(error)}`);
				if (onError) onError(error);
				else extension.fail("ctx.compact", error);
			});
		},
	};
}

type Outcome = { cancelled: boolean };
type WithSession = NonNullable<Parameters<Pi.ExtensionCommandContext["fork"]>[1]>["withSession"];
type Prepare = (sessionManager: Pi.SessionManager) => Promise<void>;

let pendingSetup: Prepare | undefined;

/** Lets ctx.newSession's caller fill the new session before it starts. */
export async function prepareSession(): Promise<void> {
	const prepare = pendingSetup;
	pendingSetup = undefined;
	if (prepare && loaded[0]) await prepare(sessionManager(loaded[0]) as Pi.SessionManager);
}

/** Asks for something that takes as long as a run may. */
const patiently = <T = void>(method: string, params?: object) => asStep(call<T>(method, params), true);

async function replaceSession(extension: Extension, method: string, params: object, withSession: WithSession): Promise<Outcome> {
	extension.assertLive();
	const outcome = await patiently<Outcome>(method, params);
	if (outcome.cancelled) complain("an extension cancelled its change of session");
	const successor = loaded.find((other) => other.source.path === extension.source.path);
	if (!outcome.cancelled && withSession && successor) {
		const sendAndWait = (send: string, message: object) => {
			askForReply(() => callNow(send, message));
			return patiently("waitForIdle");
		};
		await withSession(
			Object.assign(createCommandContext(successor), {
				sendMessage: (message: object, options?: object) => sendAndWait("sendMessage", { message, ...options }),
				sendUserMessage: (content: unknown, options?: object) => sendAndWait("sendUserMessage", { content, ...options }),
			}),
		);
	}
	return outcome;
}

export function createCommandContext(extension: Extension): Pi.ExtensionCommandContext {
	const control: Omit<Pi.ExtensionCommandContext, keyof Pi.ExtensionContext> = {
		getSystemPromptOptions: promptOptions,
		waitForIdle: () => patiently("waitForIdle"),
		newSession({ parentSession, setup, withSession } = {}) {
			pendingSetup = setup;
			return replaceSession(extension, "newSession", { parentSession }, withSession).finally(() => {
				pendingSetup = undefined;
			});
		},
		fork: (entryId, { position, withSession } = {}) => replaceSession(extension, "fork", { entryId, position }, withSession),
		switchSession: (path, { withSession } = {}) => replaceSession(extension, "switchSession", { path }, withSession),
		navigateTree: (targetId, options) => patiently("navigate", { targetId, ...options }),
		reload: () => patiently("reload"),
	};
	return Object.assign(createContext(extension), control);
}
