// What the extensions have registered, as pi-dsh needs to know it.
import { type Command, type Extension, GATES, inService, loaded } from "./extension.ts";
import { callNow } from "./wire.ts";

/** Commands by the name that runs them. A name that several extensions use gets a number, as in Pi. */
export function commandsByName(): Map<string, { extension: Extension; command: Command }> {
	const all = inService().flatMap((extension) => [...extension.commands].map(([name, command]) => ({ name, extension, command })));
	const byName = new Map<string, { extension: Extension; command: Command }>();
	for (const [name, sharing] of Map.groupBy(all, (entry) => entry.name)) {
		for (const [i, entry] of sharing.entries()) byName.set(sharing.length > 1 ? `${name}:${i + 1}` : name, entry);
	}
	return byName;
}

function describeTools(extension: Extension) {
	return [...extension.tools.values()].map((tool) => ({
		extension: extension.name,
		name: tool.name,
		description: tool.description,
		parameters: tool.parameters,
		promptSnippet: tool.promptSnippet,
		promptGuidelines: tool.promptGuidelines,
		exposure: tool.exposure ?? "direct",
		inactive: tool.defaultActive === false,
		readOnly: tool.annotations?.readOnlyHint === true,
		sequential: tool.executionMode === "sequential",
		prepares: tool.prepareArguments !== undefined,
		shapesLoadout: tool.prepareLoadout !== undefined,
	}));
}

function describeDrawing(extension: Extension): string[] {
	const tools = [...extension.tools.values()];
	return [
		...tools.filter((tool) => tool.renderCall).map((tool) => `call:${tool.name}`),
		...tools.filter((tool) => tool.renderResult).map((tool) => `result:${tool.name}`),
		...(extension.toolRenderers.length > 0 ? ["call:*", "result:*"] : []),
		...[...extension.messageRenderers.keys()].map((type) => `message:${type}`),
		...[...extension.entryRenderers.keys()].map((type) => `entry:${type}`),
		...(extension.markdown?.types ?? []).map((type) => `markdown:${type}`),
	];
}

function describe() {
	const events: Record<string, string[]> = {};
	for (const extension of loaded) {
		for (const [type, handlers] of extension.handlers) {
			if (handlers.length > 0 && (!extension.quarantine || GATES.includes(type))) (events[type] ??= []).push(extension.name);
		}
	}
	return {
		events,
		gates: loaded.filter(({ handlers }) => handlers.get("tool_call")?.length).map(({ source }) => source.path),
		tools: loaded.flatMap(describeTools),
		commands: [...commandsByName()].map(([name, { extension, command }]) => ({
			extension: extension.name,
			name,
			description: command.description,
			origin: extension.source,
			completes: command.getArgumentCompletions !== undefined,
		})),
		flags: loaded.flatMap((extension) =>
			[...extension.flags].map(([name, { type, description }]) => ({ extension: extension.name, name, type, description })),
		),
		draws: inService().flatMap(describeDrawing),
	};
}

let unpublished = false;

/** Tells pi-dsh of what changed. Whatever depends on the registrations calls it first. */
export function publish(): void {
	if (!unpublished) return;
	unpublished = false;
	callNow("registry", describe());
}

export function changed(): void {
	if (!unpublished) queueMicrotask(publish);
	unpublished = true;
}
