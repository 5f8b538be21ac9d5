// Pi keeps a custom message's content as it was sent, usually a string, and
// extensions read it back that way. pi-dsh stores it as blocks.

/** The custom types that have been sent as blocks in this process. */
const sentAsBlocks = new Set<string>();

export function noteSent({ customType, content }: { customType: string; content: unknown }): void {
	if (Array.isArray(content)) sentAsBlocks.add(customType);
}

const HOLDERS = ["message", "messages", "preparation", "messagesToSummarize"];

/** Turns single text blocks back into strings, in a message or entry, a list of them, or an event. */
export function restoreContent<T>(value: T): T {
	if (Array.isArray(value)) {
		value.forEach(restoreContent);
	} else if (typeof value === "object" && value !== null) {
		const item = value as { customType?: string; content?: string | { type: string; text: string }[] };
		if (item.customType && !sentAsBlocks.has(item.customType) && Array.isArray(item.content)) {
			if (item.content.length === 1 && item.content[0].type === "text") item.content = item.content[0].text;
		}
		for (const key of HOLDERS) restoreContent(Reflect.get(value, key));
	}
	return value;
}
