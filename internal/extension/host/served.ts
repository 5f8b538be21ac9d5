// Serves pi-dsh's requests to the providers and virtual models whose code is in extensions.
import type { Api, AssistantMessage, Context, Model, ModelsSimpleStreamOptions, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { emit } from "./events.ts";
import { piModels, piRuntime, runKey, virtualModels } from "./providers.ts";
import { toDelta } from "./reply.ts";
import { branch } from "./session.ts";
import { callNow, tell } from "./wire.ts";

const VIRTUAL_STATE = "pi.virtual-model-state";

interface StreamRequest {
	token: number;
	model: Model<Api>;
	context: Omit<Context, "systemPrompt"> & { system: string };
	options: SimpleStreamOptions;
	/** A request of the loop, which provider events tell of. */
	observed: boolean;
}

interface StreamOutcome {
	reply: AssistantMessage;
	/** The reply failed for want of a key or a sign-in, so another try would fail too. */
	noCredentials?: boolean;
	/** The reply failed, and so does a renewal of the sign-in. */
	cannotRenew?: boolean;
}

export async function streamReply({ token, model, context, options, observed }: StreamRequest, signal: AbortSignal): Promise<StreamOutcome> {
	const raise = (type: string, body: object) => emit({ type, body }, signal);
	const taps: ModelsSimpleStreamOptions = {
		transformHeaders: async (headers) => (await raise("before_provider_headers", { headers })) as typeof headers,
		onPayload: (payload) => raise("before_provider_request", { payload }),
		onResponse: async ({ status, headers }) => void (await raise("after_provider_response", { status, headers })),
		onProviderStreamEvent: async (data) => void (await raise("provider_stream_event", { provider: model.provider, api: model.api, model: model.id, data })),
	};
	const registry = await piModels();
	const access = { apiKey: runKey(model.provider), signal };
	const events = registry.streamSimple(registry.find(model.provider, model.id) ?? model, { ...context, systemPrompt: context.system }, { ...options, ...(observed && taps), ...access });
	for await (const event of events) {
		if (event.type === "error") event.error.stopReason = event.reason ?? "error"; // a provider may leave the one that its draft began with
		const delta = toDelta(event);
		if (delta) tell("delta", { token, delta });
	}
	const reply = await events.result();
	if (reply.stopReason !== "error") return { reply };
	return (await piRuntime()).getAuth(model.provider, access).then(
		(credentials) => ({ reply, noCredentials: !credentials }),
		(error: { code?: string }) => ({ reply, cannotRenew: error.code === "oauth" }),
	);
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
	const { model, thinkingLevel, state } = await extension.await(() => found.model.route({ ...request, state: before, signal }, extension.context()));
	if (state !== undefined && request.reason !== "direct" && JSON.stringify(state) !== JSON.stringify(before)) {
		callNow("append", { type: "custom", customType: VIRTUAL_STATE, data: { provider, modelId, state } });
	}
	return { model: { provider: model.provider, id: model.id }, thinkingLevel };
}
