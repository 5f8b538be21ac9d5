// ctx.modelRegistry. pi-dsh's catalog answers, and pi-dsh makes the model calls,
// so they are retried, logged and counted in the budget like its own.
import type { Api, AssistantMessage, Context, Model, Provider, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { asStep, complain, currentErrand } from "./errands.ts";
import { type Extension, excused } from "./extension.ts";
import { announceDiscovered, piModels, providers, registerProvider, registerVirtualModel, runKey, unregisterProvider, unregisterVirtualModel } from "./providers.ts";
import { Reply } from "./reply.ts";
import { piAi, supplied } from "./supplied.ts";
import { call, callNow, messageOf } from "./wire.ts";

type Registry = { [Member in keyof Pi.ModelRegistry]: Pi.ModelRegistry[Member] };
type Credentials = { apiKey?: string; headers?: Record<string, string> };

function failedReply({ api, provider, id }: Model<Api>, error: unknown, aborted: boolean): AssistantMessage {
	const none = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
	const usage = { ...none, totalTokens: 0, cost: { ...none, total: 0 } };
	const stopReason = aborted ? "aborted" : "error";
	return { role: "assistant", content: [], api, provider, model: id, usage, stopReason, errorMessage: messageOf(error), timestamp: Date.now() };
}

async function complete(model: Model<Api>, context: Context, options: Pick<SimpleStreamOptions, "signal" | "maxTokens" | "reasoning"> = {}) {
	const { signal, maxTokens, reasoning } = options;
	const inline = context.messages.filter(({ role }) => role === "system");
	const request = {
		model: { provider: model.provider, id: model.id },
		system: context.systemPrompt ?? (inline.length > 0 ? piAi().getCurrentSystemPrompt(inline) : ""),
		tools: context.tools ?? (inline.length > 0 ? piAi().getCurrentTools(inline) : []),
		messages: context.messages.filter(({ role }) => role !== "system"),
		maxTokens,
		reasoning,
	};
	const reply = asStep(call<AssistantMessage>("complete", request, signal), currentErrand()?.task !== undefined);
	return excused(reply).catch((error) => {
		if (!signal?.aborted) complain(`its model failed: ${messageOf(error)}`);
		return failedReply(model, error, signal?.aborted === true);
	});
}

export function stream(...request: Parameters<typeof complete>) {
	const events = piAi().createAssistantMessageEventStream();
	void complete(...request).then((message) => {
		const reason = message.stopReason;
		if (reason === "error" || reason === "aborted") {
			events.push({ type: "error", reason, error: message });
		} else {
			const reply = new Reply(message);
			events.push({ type: "start", partial: reply.message });
			for (const event of reply.replay(message.content)) events.push(event);
			events.push({ type: "done", reason: reason as "stop", message });
		}
		events.end();
	});
	return events;
}

/** A request may make up for an error before it. */
function asFreshTry<T>(ask: (...request: Parameters<typeof complete>) => T): typeof ask {
	return (...request) => {
		complain(undefined);
		return ask(...request);
	};
}

async function credentials({ provider, id }: Model<Api>): ReturnType<Registry["getApiKeyAndHeaders"]> {
	if (providers.get(provider)?.served && !runKey(provider)) return (await piModels()).getApiKeyAndHeaders(find(provider, id) as Model<Api>);
	return call<Credentials>("credentials", { provider, id }).then(
		(found) => ({ ok: true, ...found }),
		(error) => ({ ok: false, error: messageOf(error) }),
	);
}

const find = (provider: string, id: string) => callNow<Model<Api> | undefined>("findModel", { provider, id });
const list = (filter: { available?: boolean; provider?: string }) => callNow<Model<Api>[]>("models", filter);
const hasAuth = (provider: string) => callNow<boolean>("hasAuth", provider);

const piProviders = () => (supplied("@earendil-works/pi-ai/providers/all") as { builtinProviders(): Provider[] }).builtinProviders();
const provider = (id: string) => providers.get(id)?.native ?? piProviders().find((known) => known.id === id);

/** pi-dsh's catalog has chat models only. Classifiers and image models are Pi's. */
function ofType(type: string, providerId?: string) {
	if (type === "chat") return list({ provider: providerId });
	const known = [...piProviders(), ...[...providers.values()].flatMap(({ native }) => native ?? [])];
	const models = known.filter(({ id }) => !providerId || id === providerId).flatMap((p) => p.getAllModels?.() ?? []);
	return models.filter((model) => model.type === type);
}

const findOfType = (type: string, providerId: string, id: string) => ofType(type, providerId).find((model) => model.id === id) as never;

export function modelRegistry(extension: Extension): Pi.ModelRegistry {
	const registry: Registry = {
		getAll: () => list({}),
		getAvailable: () => list({ available: true }),
		find,
		findOfType,
		getModelOfType: findOfType,
		getModelsOfType: (type, provider) => ofType(type, provider) as never,
		getAvailableOfType: async (type, provider, options) =>
			type === "chat" ? (list({ available: true, provider }) as never) : (await piModels()).getAvailableOfType(type, provider, options),
		hasConfiguredAuth: (model) => hasAuth(model.provider),
		getProviderAuthStatus: (id) => ({ configured: hasAuth(id) }),
		getApiKeyAndHeaders: credentials,
		async getApiKeyForProvider(id) {
			const [model] = list({ provider: id });
			const found = model && (await credentials(model));
			return found?.ok ? found.apiKey : undefined;
		},
		getProviderAuth: async (id) => (await piModels()).getProviderAuth(id),
		getProvider: provider,
		getProviderDisplayName: (id) => providers.get(id)?.config?.name ?? provider(id)?.name ?? id,
		isUsingOAuth: (model) => callNow("hasAccount", model.provider),
		complete: asFreshTry(complete),
		stream: asFreshTry(stream),
		streamSimple: asFreshTry(stream),
		classify: async (...request) => excused((await piModels()).classify(...request)),
		generateImages: async (...request) => excused((await piModels()).generateImages(...request)),
		refresh: async (options) => (await piModels()).refresh(options).finally(() => announceDiscovered(options?.providers)),
		getError: () => undefined,
		registerProvider: (name: Parameters<typeof registerProvider>[1], config?: object) => registerProvider(extension, name, config),
		unregisterProvider,
		registerVirtualModel: (model) => registerVirtualModel(extension, model),
		unregisterVirtualModel,
		getRegisteredProviderConfig: (id) => providers.get(id)?.config,
		getRegisteredNativeProvider: (id) => providers.get(id)?.native,
		getRegisteredProviderIds: () => [...providers.keys()],
	};
	return registry as Pi.ModelRegistry;
}
