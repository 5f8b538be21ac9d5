// Pi's components read keys as the bytes of a terminal; the front end names them.

export interface KeyPress {
	key: string;
	text: string;
}

const MODIFIERS: Record<string, number> = { shift: 1, alt: 2, ctrl: 4, super: 8 };
const CHARACTERS: Record<string, string> = { enter: "\r", tab: "\t", esc: "\x1b", backspace: "\x7f", space: " " };
const LETTER_KEYS: Record<string, string> = { up: "A", down: "B", right: "C", left: "D", home: "H", end: "F", f1: "P", f2: "Q", f3: "R", f4: "S" };
const NUMBERED_KEYS: Record<string, number> = { insert: 2, delete: 3, pgup: 5, pgdown: 6, f5: 15, f6: 17, f7: 18, f8: 19, f9: 20, f10: 21, f11: 23, f12: 24 };
const PI_NAMES: Record<string, string> = { escape: "esc", return: "enter", pageup: "pgup", pagedown: "pgdown" };

function split(key: string): { base: string; held: string[] } {
	const [base, ...held] = key.split(/\+(?=.)/).reverse();
	return { base: PI_NAMES[base] ?? base, held };
}

/** One of Pi's key names, as the front end writes it. */
export function frontEndName(key: string): string {
	const { base, held } = split(key.toLowerCase());
	return [...["ctrl", "alt", "shift", "super"].filter((modifier) => held.includes(modifier)), base].join("+");
}

export function encodeKey({ key, text }: KeyPress): string {
	if (key === "paste") return `\x1b[200~${text}\x1b[201~`;
	const { base, held } = split(key);
	const mask = held.reduce((sum, modifier) => sum + (MODIFIERS[modifier] ?? 0), 0);
	if (text && mask <= MODIFIERS.shift) return text;
	if (key === "shift+tab") return "\x1b[Z";
	if (base in LETTER_KEYS) return (mask ? `\x1b[1;${mask + 1}` : /^f\d/.test(base) ? "\x1bO" : "\x1b[") + LETTER_KEYS[base];
	if (base in NUMBERED_KEYS) return `\x1b[${NUMBERED_KEYS[base]}${mask ? `;${mask + 1}` : ""}~`;
	const character = CHARACTERS[base] ?? base;
	if ([...character].length !== 1) return "";
	if (mask === 0) return character;
	if (mask === MODIFIERS.ctrl && /^[a-z]$/.test(character)) return String.fromCharCode(character.charCodeAt(0) & 0x1f);
	return `\x1b[${character.codePointAt(0)};${mask + 1}u`;
}
