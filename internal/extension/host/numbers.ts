// JavaScript rounds integers past 2^53. Extensions get numbers, as in Pi, but one
// that comes back where it was, unchanged, is sent with all its digits.

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

/** The digits as they came, by the object that holds the number and then by key. */
const originals = new WeakMap<object, Map<string, string>>();
let anySeen = false;

function remember(this: object, key: string, value: unknown, context?: { source?: string }): unknown {
	if (context?.source && typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
		originals.set(this, (originals.get(this) ?? new Map<string, string>()).set(key, context.source));
		anySeen = true;
	}
	return value;
}

function recall(this: object, key: string, value: unknown): unknown {
	const digits = originals.get(this)?.get(key);
	return digits !== undefined && Number(digits) === value ? rawJSON(digits) : value;
}

export function decode<T>(text: string): T {
	return JSON.parse(text, /[:,[]\s*-?\d{16}/.test(text) ? remember : undefined) as T;
}

export function encode(value: unknown): string {
	return JSON.stringify(value, anySeen ? recall : undefined);
}
