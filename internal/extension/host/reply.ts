// Turns pi-dsh's deltas into Pi's stream events, each of which carries the whole reply so far.
import type { AssistantMessage, AssistantMessageEvent } from "@earendil-works/pi-ai";

type Block = AssistantMessage["content"][number];

export interface WireDelta {
	type: AssistantMessageEvent["type"];
	index: number;
	text?: string;
	block?: Block;
}

const textOf = (block: Block) => (block.type === "text" ? block.text : block.type === "thinking" ? block.thinking : undefined);

export class Reply {
	readonly message: AssistantMessage;

	constructor(start: AssistantMessage) {
		this.message = { ...start, content: [] };
	}

	apply({ type, index, text = "", block }: WireDelta): AssistantMessageEvent {
		const { content } = this.message;
		if (block) content[index] = block;
		content[index] ??= type.startsWith("thinking") ? { type: "thinking", thinking: "" } : { type: "text", text: "" };
		const current = content[index];
		const event = { type, contentIndex: index, partial: this.message };
		if (type.endsWith("_delta")) {
			if (current.type === "text") current.text += text;
			if (current.type === "thinking") current.thinking += text;
			return { ...event, delta: text } as AssistantMessageEvent;
		}
		const finished = current.type === "toolCall" ? { toolCall: current } : { content: textOf(current) };
		return (type.endsWith("_end") ? { ...event, ...finished } : event) as AssistantMessageEvent;
	}

	/** The events of a reply that arrived whole. */
	*replay(blocks: Block[]): Iterable<AssistantMessageEvent> {
		for (const [index, block] of blocks.entries()) {
			const kind = block.type === "toolCall" ? "toolcall" : block.type;
			yield this.apply({ type: `${kind}_start`, index, block: block.type === "toolCall" ? block : undefined });
			yield this.apply({ type: `${kind}_delta`, index, text: textOf(block) ?? JSON.stringify(block.type === "toolCall" && block.arguments) });
			yield this.apply({ type: `${kind}_end`, index, block });
		}
	}
}

/** The reverse: a provider's stream event as a delta, if it is one. */
export function toDelta(event: AssistantMessageEvent): WireDelta | undefined {
	if (!("contentIndex" in event)) return undefined;
	const { type, contentIndex: index, partial } = event;
	if ("delta" in event) return { type, index, text: event.delta };
	return { type, index, block: type.endsWith("_end") || type === "toolcall_start" ? partial.content[index] : undefined };
}
