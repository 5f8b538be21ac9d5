// Providers and virtual models that extensions register. One that is plain data
// is served by pi-dsh. One that brings code streams through Pi's model library, in served.ts.
import type { Provider } from "@earendil-works/pi-ai";
import type * as Pi from "@earendil-works/pi-coding-agent";
import type { Extension } from "./extension.ts";
import { piAgent } from "./supplied.ts";
import { callNow } from "./wire.ts";

const NATIVE_APIS = ["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"];

export const providers = new Map<string, { config?: Pi.ProviderConfig; native?: Provider; served: boolean }>();
export const virtualModels = new Map<string, { extension: Extension; model: Pi.ExtensionVirtualModel }>();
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
