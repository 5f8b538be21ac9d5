// The extensions' renderers for items of the transcript.
import type * as Pi from "@earendil-works/pi-coding-agent";
import type { Component } from "@earendil-works/pi-tui";
import { restoreContent } from "./content.ts";
import { type Extension, inService } from "./extension.ts";
import { piAgent } from "./supplied.ts";
import { keybindings, themes } from "./theme.ts";
import { findTool } from "./tools.ts";

interface Drawing {
	kind: "call" | "result" | "message" | "entry" | "markdown";
	name: string;
	data: never;
	callId: string;
	args?: never;
	width: number;
	expanded: boolean;
	partial: boolean;
}

/** What the renderers of one call share between draws. Only recent calls are remembered. */
const rows = new Map<string, { state: object; call?: Component; result?: Component }>();
const MAX_ROWS = 200;

function hints() {
	keybindings();
	return { keyText: piAgent().keyText, keyHint: piAgent().keyHint, outputPad: 0 };
}

function toolRenderers(name: string, resolvers = inService().flatMap((e) => e.toolRenderers)): Pi.ToolRenderers | undefined {
	return resolvers.length > 0 ? resolvers[0](name, () => toolRenderers(name, resolvers.slice(1))) : findTool(name)?.tool;
}

function drawTool({ kind, name, data, callId, args = {} as never, expanded, partial }: Drawing): Component | undefined {
	const row = rows.get(callId) ?? { state: {} };
	rows.set(callId, row);
	if (rows.size > MAX_ROWS) rows.delete(rows.keys().next().value as string);
	const slot = kind === "call" ? "call" : "result";
	const context = {
		...hints(),
		...{ args, toolCallId: callId, state: row.state, lastComponent: row[slot], cwd: process.cwd(), invalidate() {} },
		...{ executionStarted: true, argsComplete: true, isPartial: partial, expanded, showImages: false, durationMs: undefined },
		isError: (data as { isError?: boolean } | undefined)?.isError === true,
	};
	const renderers = toolRenderers(name);
	const { theme } = themes();
	row[slot] = kind === "call" ? renderers?.renderCall?.(args, theme, context) : renderers?.renderResult?.(data, { expanded, isPartial: partial }, theme, context);
	return row[slot];
}

function transformMarkdown({ name, data, width, partial }: Drawing): string[] {
	let text: string = data;
	const context = { messageType: name as "user", isStreaming: partial, availableWidth: width };
	for (const extension of inService()) {
		const { markdown } = extension;
		if (markdown?.types.includes(name)) text = extension.attempt("its Markdown transformer", () => markdown.transform(text, context)) ?? text;
	}
	return text.split("\n");
}

export function draw(item: Drawing): readonly string[] | undefined {
	const { kind, name, data, width, expanded } = item;
	if (kind === "markdown") return transformMarkdown(item);
	const rendererOf = (e: Extension) => (kind === "message" ? e.messageRenderers : e.entryRenderers).get(name);
	const isTool = kind === "call" || kind === "result";
	const owner = inService().find((e) => (isTool ? e.tools.has(name) || e.toolRenderers.length > 0 : rendererOf(e)));
	return owner?.attempt(`drawing ${name}`, () => {
		const component = isTool ? drawTool(item) : rendererOf(owner)?.(restoreContent(data), { ...hints(), expanded }, themes().theme);
		return component?.render(width);
	});
}
