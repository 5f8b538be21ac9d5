// Running the tools and commands of extensions.
import type { AgentTool, AgentToolResult } from "@earendil-works/pi-agent-core";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { createCommandContext, createContext } from "./context.ts";
import { finishErrands, runErrand, takeAsTask } from "./errands.ts";
import { callInHand, type Extension, loaded } from "./extension.ts";
import { commandsByName, publish } from "./registry.ts";
import { call, callNow, tell } from "./wire.ts";

type Result = AgentToolResult<unknown>;

/** The first extension to register a name has it. */
export function findTool(name: string): { extension: Extension; tool: Pi.ToolDefinition } | undefined {
	const extension = loaded.find(({ tools }) => tools.has(name));
	return extension && { extension, tool: extension.tools.get(name) as Pi.ToolDefinition };
}

function usableTool(name: string): { extension: Extension; tool: Pi.ToolDefinition } {
	const found = findTool(name);
	if (!found) throw new Error(`no loaded extension has the tool ${name}`);
	if (found.extension.quarantine) throw new Error(`the extension ${found.extension.name} is quarantined: ${found.extension.quarantine}`);
	return found;
}

export function allTools(): Pi.ToolInfo[] {
	type Listed = Pick<Pi.ToolInfo, "name" | "description" | "parameters" | "exposure" | "annotations">;
	return callNow<Listed[]>("allTools").map((listed) => {
		const found = findTool(listed.name);
		if (!found) return { ...listed, sourceInfo: { path: `builtin:${listed.name}`, source: "builtin", scope: "temporary", origin: "top-level" } };
		const { name, description, parameters, outputSchema, promptGuidelines, reachesTools, exposure = "direct", namespace, annotations } = found.tool;
		return { name, description, parameters, outputSchema, promptGuidelines, reachesTools, exposure, namespace, annotations, sourceInfo: found.extension.source };
	});
}

interface ToolRequest {
	/** Names the call to pi-dsh; a model's own ids may repeat. */
	token: number;
	id: string;
	name: string;
	args: never;
	cwd: string;
}

const nestedWatchers = new Set<{ parentId: string; name: string; onUpdate?: (partial: Result) => void }>();

export function reportNested({ parentId, name, result }: { parentId: string; name: string; result: Result }): void {
	for (const watcher of nestedWatchers) {
		if (watcher.parentId === parentId && watcher.name === name) watcher.onUpdate?.(result);
	}
}

function toolContext(extension: Extension, request: ToolRequest, signal: AbortSignal): Pi.ExtensionToolContext {
	let nested = 0;
	const executeTool: Pi.ExtensionToolContext["executeTool"] = async (name, args, options = {}) => {
		const watcher = { parentId: request.id, name, onUpdate: options.onUpdate };
		const toolCall = { type: "toolCall" as const, id: `${request.id}/${++nested}`, name, arguments: args as never };
		nestedWatchers.add(watcher);
		publish();
		try {
			const result = await call<Result>("executeTool", { token: request.token, name, args }, options.signal ?? signal);
			return { toolCall, result, isError: result.isError === true };
		} finally {
			nestedWatchers.delete(watcher);
		}
	};
	const callable = (): AgentTool[] => {
		const names = callNow<string[]>("callableTools");
		const runner = (name: string) => async (_id: string, args: unknown) => (await executeTool(name, args)).result;
		return allTools()
			.filter(({ name }) => names.includes(name))
			.map((tool) => ({ ...tool, label: tool.name, execute: runner(tool.name) }));
	};
	const ctx = Object.assign(createContext(extension, request.cwd), { executeTool });
	return Object.defineProperty(ctx, "tools", { get: callable }) as Pi.ExtensionToolContext;
}

export async function runTool(request: ToolRequest, signal: AbortSignal): Promise<Result> {
	const { extension, tool } = usableTool(request.name);
	const onUpdate = (result: Result) => tell("progress", { token: request.token, result });
	const ctx = toolContext(extension, request, signal);
	const result = await runErrand(() => callInHand.run(request.token, () => extension.run(() => tool.execute(request.id, request.args, signal, onUpdate, ctx))));
	if (typeof result !== "object" || result === null) throw new Error(`the extension ${extension.name} returned no result object`);
	return result;
}

export function prepareArguments({ name, args }: { name: string; args: unknown }): unknown {
	const { extension, tool } = usableTool(name);
	return extension.await(() => tool.prepareArguments?.(args), { patient: false });
}

/** Asks the declared tools that orchestrate others how to present them. */
export function prepareLoadout(declared: string[]): Pi.ToolLoadoutChanges {
	const registered = allTools();
	const info = (name: string) => registered.find((tool) => tool.name === name);
	const among = (names: string[]) => registered.filter(({ name }) => names.includes(name)) as unknown as AgentTool[];
	const loadout: Pi.ToolLoadout = {
		declared: among(declared),
		callable: among(callNow("callableTools")),
		registered: registered as unknown as AgentTool[],
		getExposure: (name) => info(name)?.exposure ?? "hidden",
		getNamespace: (name) => info(name)?.namespace,
		getPromptGuidelines: (name) => info(name)?.promptGuidelines ?? [],
	};
	const changes = declared.flatMap((name) => {
		const found = findTool(name);
		return found?.extension.attempt("prepareLoadout", () => found.tool.prepareLoadout?.(loadout)) ?? [];
	});
	return {
		descriptions: Object.assign({}, ...changes.map((change) => change.descriptions)),
		hiddenDeclarations: changes.flatMap((change) => change.hiddenDeclarations ?? []),
	};
}

export async function runCommand({ name, args }: { name: string; args: string }, signal: AbortSignal): Promise<void> {
	const found = commandsByName().get(name);
	if (!found) throw new Error("its extension is quarantined or no longer loaded");
	const errand = await runErrand(async (errand) => {
		takeAsTask(`/${name} of the extension ${found.extension.name}`);
		await found.extension.run(() => found.command.handler(args, createCommandContext(found.extension)));
		return errand;
	});
	if (callNow<boolean>("awaitsErrands")) await finishErrands("verdict", errand.id, signal);
}

export async function completeCommand({ name, args }: { name: string; args: string }): Promise<unknown> {
	const found = commandsByName().get(name);
	return found?.extension.run(() => found.command.getArgumentCompletions?.(args));
}
