// Providers and virtual models that extensions register. One that is plain data
// is served by pi-dsh. One that brings code streams here, through Pi's model library.
import type { Api, AssistantMessage, Context, Model, Provider, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { createContext } from "./context.ts";
import { emit } from "./events.ts";
import type { Extension } from "./extension.ts";
import { toDelta } from "./reply.ts";
import { branch } from "./session.ts";
import { piAgent } from "./supplied.ts";
import { callNow, tell } from "./wire.ts";

const NATIVE_APIS = ["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"];
const VIRTUAL_STATE = "pi.virtual-model-state";

export const providers = new Map<string, { config?: Pi.ProviderConfig; native?: Provider; served: boolean }>();
const virtualModels = new Map<string, { extension: Extension; model: Pi.ExtensionVirtualModel }>();
let library: Promise<Pi.ModelRegistry> | undefined;

/** Pi's own model registry, with the extensions' providers in it. */
export function piModels(): Promise<Pi.ModelRegistry> {
	library ??= (async () => {
		const { ModelRegistry, ModelRuntime } = piAgent();
		const registry = new ModelRegistry(await ModelRuntime.create({ allowModelNetwork: false }));
		for (const [name, { config, native }] of providers) {
			if (native) registry.registerProvider(native);
			else if (config) registry.registerProvider(name, config);
		}
		return registry;
	})();
	return library;
}

function announce(name: string, config: Pi.ProviderConfig, served: boolean): void {
	const models = config.models?.filter((model) => !model.type || model.type === "chat");
	const { baseUrl, api, headers, authHeader } = config;
	// The tokens of a sign-in are used here. pi-dsh only needs to know that the provider is ready.
	const apiKey = served && piAgent().readStoredCredential(name)?.type === "oauth" ? "signed-in" : config.apiKey;
	callNow("registerProvider", { name, served, config: { baseUrl, apiKey, api, headers, authHeader, models } });
	library = undefined;
}

export function registerProvider(extension: Extension, provider: string | Provider, update?: Pi.ProviderConfig): void {
	const name = typeof provider === "string" ? provider : provider.id;
	if (typeof provider !== "string") {
		providers.set(name, { native: provider, served: true });
		announce(name, { baseUrl: provider.baseUrl, models: [...provider.getModels()] as Pi.ProviderConfig["models"] }, true);
	} else {
		if (!update) throw new Error(`the extension ${extension.name} registered the provider ${name} without a configuration`);
		const config = { ...providers.get(name)?.config, ...update };
		const apis = [config.api, ...(config.models ?? []).map((model) => model.api)];
		const served = Boolean(config.streamSimple || config.oauth) || apis.some((api) => api && !NATIVE_APIS.includes(api));
		providers.set(name, { config, served });
		announce(name, config, served);
	}
	extension.undo.push(() => unregisterProvider(name));
}

export function unregisterProvider(name: string): void {
	if (providers.delete(name)) callNow("unregisterProvider", name);
	library = undefined;
}

/** Lets the providers that discover their models do so. */
export async function refreshModels(): Promise<void> {
	const dynamic = [...providers].filter(([, { config, native }]) => config?.refreshModels ?? native?.refreshModels);
	if (dynamic.length === 0) return;
	const registry = await piModels();
	await registry.refresh({ providers: dynamic.map(([name]) => name), allowNetwork: true, signal: AbortSignal.timeout(15_000) });
	for (const [name, { config, served }] of dynamic) {
		const models = registry.getAll().filter((model) => model.provider === name) as Pi.ProviderConfig["models"];
		announce(name, { ...config, models }, served);
	}
}

interface StreamRequest {
	token: number;
	model: Model<Api>;
	context: Omit<Context, "systemPrompt"> & { system: string };
	options: SimpleStreamOptions;
	/** A request of the loop, which provider events tell of. */
	observed: boolean;
}

export async function streamReply({ token, model, context, options, observed }: StreamRequest, signal: AbortSignal): Promise<AssistantMessage> {
	const raise = (type: string, body: object) => emit({ type, body }, signal);
	const taps: SimpleStreamOptions = {
		onPayload: (payload) => raise("before_provider_request", { payload }),
		onResponse: async ({ status, headers }) => void (await raise("after_provider_response", { status, headers })),
		onProviderStreamEvent: async (data) => void (await raise("provider_stream_event", { provider: model.provider, api: model.api, model: model.id, data })),
	};
	const registry = await piModels();
	const events = registry.streamSimple(registry.find(model.provider, model.id) ?? model, { ...context, systemPrompt: context.system }, { ...options, ...(observed && taps), signal });
	for await (const event of events) {
		const delta = toDelta(event);
		if (delta) tell("delta", { token, delta });
	}
	return events.result();
}

function announceVirtualModels(): void {
	callNow("virtualModels", [...virtualModels.values()].map(({ model }) => model));
}

export function registerVirtualModel(extension: Extension, model: Pi.ExtensionVirtualModel): void {
	virtualModels.set(`${model.provider}/${model.id}`, { extension, model });
	extension.undo.push(() => unregisterVirtualModel(model.provider, model.id));
	announceVirtualModels();
}

export function unregisterVirtualModel(provider: string, id: string): void {
	if (virtualModels.delete(`${provider}/${id}`)) announceVirtualModels();
}

type RouteRequest = Parameters<Pi.ExtensionVirtualModel["route"]>[0];

export async function route(request: RouteRequest, signal: AbortSignal) {
	const { provider, id: modelId } = request.model;
	const found = virtualModels.get(`${provider}/${modelId}`);
	if (!found || found.extension.quarantine) throw new Error(`no extension in service routes ${provider}/${modelId}`);
	type Stored = { provider: string; modelId: string; state: unknown };
	const states = branch().flatMap((entry) => (entry.type === "custom" && entry.customType === VIRTUAL_STATE ? [entry.data as Stored] : []));
	const before = states.findLast((stored) => stored.provider === provider && stored.modelId === modelId)?.state;
	const { extension } = found;
	const { model, thinkingLevel, state } = await extension.await(() => found.model.route({ ...request, state: before, signal }, createContext(extension)));
	if (state !== undefined && request.reason !== "direct" && JSON.stringify(state) !== JSON.stringify(before)) {
		callNow("append", { type: "custom", customType: VIRTUAL_STATE, data: { provider, modelId, state } });
	}
	return { model: { provider: model.provider, id: model.id }, thinkingLevel };
}
