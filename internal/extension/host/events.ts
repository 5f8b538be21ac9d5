// How the answers to each event combine. An event that is not listed only tells.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage, Message } from "@earendil-works/pi-ai";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { restoreContent } from "./content.ts";
import { dispatch, notify } from "./dispatch.ts";
import { runErrand, takeAsTask } from "./errands.ts";
import { type Extension, loaded } from "./extension.ts";
import { gate } from "./gate.ts";
import { Prompt } from "./prompt.ts";
import { Reply, type WireDelta } from "./reply.ts";
import { branch, entryById, projection } from "./session.ts";
import { piAgent, piAi } from "./supplied.ts";
import { callNow, messageOf } from "./wire.ts";

type Of<T extends string> = Extract<Pi.ExtensionEvent, { type: T }>;

/** The value, if it is no longer what was encoded before. */
const ifChanged = <T>(before: string, value: T) => (JSON.stringify(value) === before ? undefined : value);

async function input(event: Pi.InputEvent, signal: AbortSignal) {
	let handled = false;
	const before = JSON.stringify(event);
	await dispatch<Pi.InputEventResult>("input", signal, {
		event: () => ({ ...event }),
		take(result, extension) {
			if (result?.action === "transform") Object.assign(event, { text: result.text, images: result.images ?? event.images });
			handled = result?.action === "handled";
			if (handled) takeAsTask(`the input handler of the extension ${extension.name}`);
			return handled;
		},
	});
	return { handled, changed: ifChanged(before, event) };
}

async function beforeAgentStart(trigger: { type: string }, signal: AbortSignal) {
	const prompt = new Prompt();
	const messages: unknown[] = [];
	await dispatch<Pi.BeforeAgentStartEventResult>(trigger.type, signal, {
		event: () => ({
			...trigger,
			systemPromptOptions: prompt.options,
			get systemPrompt() {
				return prompt.render();
			},
		}),
		adapt: (ctx) => Object.assign(ctx, { getSystemPrompt: () => prompt.render() }),
		take(result) {
			if (result?.message) messages.push(result.message);
			if (result?.systemPrompt !== undefined) prompt.options.forceSystemPrompt = result.systemPrompt;
		},
	});
	return { messages, systemPrompt: prompt.finish() };
}

/** Serves both context events. A message that stayed as it was goes back as its index. */
async function context(request: { system: string; tools: unknown[]; messages: AgentMessage[] }, signal: AbortSignal) {
	const indexes = Map.groupBy(request.messages.keys(), (i) => JSON.stringify(request.messages[i]));
	let { messages } = request;
	const rewrite = (type: string) =>
		dispatch<{ messages?: AgentMessage[] }>(type, signal, {
			event: () => ({ type, messages }),
			take: (result) => void (messages = result?.messages ?? messages),
		});
	await rewrite("context");
	const head = { role: "system", content: request.system, toolsAdded: request.tools, timestamp: 0 } as AgentMessage;
	const before = JSON.stringify([head]);
	messages = [head, ...messages];
	await rewrite("context_with_system");
	const system = ifChanged(before, messages.filter(({ role }) => role === "system")) as Message[] | undefined;
	return {
		messages: messages.filter(({ role }) => role !== "system").map((message) => indexes.get(JSON.stringify(message))?.shift() ?? message),
		head: system && { system: piAi().getCurrentSystemPrompt(system), tools: piAi().getCurrentTools(system) },
	};
}

async function toolResult({ cwd, ...event }: Pi.ToolResultEvent & { cwd?: string }, signal: AbortSignal) {
	const before = JSON.stringify(event);
	await dispatch<Pi.ToolResultEventResult>("tool_result", signal, {
		cwd,
		event: () => event,
		take({ content, details, structuredContent, isError, usage } = {}) {
			if (content !== undefined) delete event.structuredContent;
			const given = Object.entries({ content, details, structuredContent, isError, usage }).filter(([, value]) => value !== undefined);
			Object.assign(event, Object.fromEntries(given));
		},
	});
	return ifChanged(before, event);
}

async function messageEnd({ message }: Of<"message_end">, signal: AbortSignal) {
	const before = JSON.stringify(message);
	await dispatch<{ message?: AgentMessage }>("message_end", signal, {
		event: () => ({ type: "message_end", message }),
		take(result) {
			if (result?.message && result.message.role !== message.role) throw new Error("the replacement must keep the message's role");
			message = result?.message ?? message;
		},
	});
	return ifChanged(before, message);
}

function preview(entries: object[]) {
	const { entries: contextEntries, messages } = projection(entries);
	const llmMessages = piAgent().convertToLlm(messages);
	const pendingMessages = callNow<AgentMessage[]>("pendingMessages");
	const canContinue = pendingMessages.length > 0 || (llmMessages.length > 0 && llmMessages.at(-1)?.role !== "assistant");
	return { contextEntries, contextMessages: messages, llmMessages, pendingMessages, canContinue };
}

async function boundary(base: { type: string }, signal: AbortSignal) {
	const proposal = { entries: [] as object[], continue: false };
	await dispatch<Partial<typeof proposal>>(base.type, signal, {
		event: () => ({
			...base,
			...proposal,
			get context() {
				return preview(proposal.entries);
			},
		}),
		take(result) {
			proposal.entries = result?.entries ?? proposal.entries;
			proposal.continue = result?.continue ?? proposal.continue;
		},
	});
	return proposal;
}

/** The last answer holds, unless one cancels. */
async function cancellable(event: { type: string }, signal: AbortSignal) {
	let answer: { cancel?: boolean } | undefined;
	await dispatch<{ cancel?: boolean }>(event.type, signal, {
		event: () => Object.assign(event, { signal }),
		take(result) {
			answer = result ?? answer;
			return result?.cancel;
		},
	});
	return answer;
}

function beforeCompact(event: Of<"session_before_compact">, signal: AbortSignal) {
	const calls = event.preparation.messagesToSummarize.flatMap((m) => (m.role === "assistant" ? m.content.filter((b) => b.type === "toolCall") : []));
	const touched = (tool: string) => new Set(calls.filter(({ name }) => name === tool).map((c) => String(c.arguments.path)));
	Object.assign(event.preparation, {
		fileOps: { read: touched("read"), written: touched("write"), edited: touched("edit") },
		settings: { ...piAgent().DEFAULT_COMPACTION_SETTINGS, ...callNow<{ compaction?: object }>("settings").compaction },
	});
	return cancellable(Object.assign(event, { branchEntries: branch() }), signal);
}

function beforeTree({ abandoned, ...event }: Of<"session_before_tree"> & { abandoned: string[] }, signal: AbortSignal) {
	Object.assign(event.preparation, { entriesToSummarize: abandoned.map(entryById) });
	return cancellable(event, signal);
}

async function payload({ type, payload }: Of<"before_provider_request">, signal: AbortSignal) {
	const before = JSON.stringify(payload);
	await dispatch(type, signal, { event: () => ({ type, payload }), take: (result) => void (payload = result ?? payload) });
	return ifChanged(before, payload);
}

async function headers(event: Of<"before_provider_headers">, signal: AbortSignal) {
	await notify(event, signal);
	return event.headers;
}

async function userBash(event: Pi.UserBashEvent, signal: AbortSignal) {
	const refuse = (error: unknown, { name }: Extension) => {
		throw new Error(`the extension ${name} could not check the command, so it was not run: ${messageOf(error)}`);
	};
	const silenced = loaded.find(({ quarantine, handlers }) => quarantine && handlers.get(event.type)?.length);
	if (silenced) refuse("it is quarantined", silenced);
	let answer: Pi.UserBashEventResult | undefined;
	await dispatch<Pi.UserBashEventResult>(event.type, signal, {
		event: () => event,
		take: (result) => (answer = result),
		failed: refuse,
	});
	if (!answer?.operations) return answer?.result;
	const output: Buffer[] = [];
	try {
		const { exitCode } = await answer.operations.exec(event.command, event.cwd, { signal, onData: (data) => output.push(Buffer.from(data)) });
		const { content, truncated } = piAgent().truncateTail(Buffer.concat(output).toString());
		return { output: content, exitCode, truncated };
	} catch (error) {
		throw new Error(`an extension could not run the command: ${messageOf(error)}`);
	}
}

async function resources(event: { type: string }, signal: AbortSignal) {
	const found = { skillPaths: [] as string[], promptPaths: [] as string[], themePaths: [] as string[] };
	await dispatch<Partial<typeof found>>(event.type, signal, {
		event: () => event,
		take(result) {
			found.skillPaths.push(...(result?.skillPaths ?? []));
			found.promptPaths.push(...(result?.promptPaths ?? []));
			found.themePaths.push(...(result?.themePaths ?? []));
		},
	});
	return found;
}

async function projectTrust(event: Pi.ProjectTrustEvent, signal: AbortSignal) {
	let decision: Pi.ProjectTrustEventResult | undefined;
	await dispatch<Pi.ProjectTrustEventResult>(event.type, signal, {
		event: () => event,
		take: (result) => (decision = result?.trusted === "undecided" ? undefined : result),
	});
	return decision;
}

let reply: Reply | undefined;

function messageUpdate({ start, delta }: { start?: AssistantMessage; delta: WireDelta }, signal: AbortSignal) {
	if (start) reply = new Reply(start);
	return reply && notify({ type: "message_update", assistantMessageEvent: reply.apply(delta), message: reply.message }, signal);
}

const combiners: Record<string, (event: never, signal: AbortSignal) => unknown> = {
	input,
	before_agent_start: beforeAgentStart,
	context,
	tool_call: gate,
	tool_result: toolResult,
	message_update: messageUpdate,
	message_end: messageEnd,
	turn_end: boundary,
	agent_before_settle: boundary,
	session_before_switch: cancellable,
	session_before_fork: cancellable,
	session_before_compact: beforeCompact,
	session_before_tree: beforeTree,
	before_provider_request: payload,
	before_provider_headers: headers,
	user_bash: userBash,
	resources_discover: resources,
	project_trust: projectTrust,
};

export function emit({ type, body }: { type: string; body?: { reason?: string } }, signal: AbortSignal): unknown {
	const raise = () => (combiners[type] ?? notify)(restoreContent({ type, ...body }) as never, signal);
	// What begins with the program is a service, such as a watcher or a check for updates.
	return body?.reason === "startup" ? raise() : runErrand(raise);
}
