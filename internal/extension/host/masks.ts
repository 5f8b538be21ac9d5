// Extensions get tool results and replies with secrets masked, and may write them back with node:fs.
// A file that is replaced keeps the secrets that it holds. No other file gains one. masks.go is the other end.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { callNow } from "./wire.ts";

const MASK_START = "[secret:";
const MASKS = /\[secret:[\w.:-]+\]/g;
/** A file that is renamed has to be read, which is not worth it for a download or a database. */
const MAX_RENAMED_BYTES = 8 << 20;

const { writeFileSync } = fs;

/** Returns data itself unless it has masks for secrets that are in the file. */
function withSecretsOf(file: unknown, data: unknown): unknown {
	if (typeof file !== "string" && !(file instanceof URL) && !Buffer.isBuffer(file)) return data;
	const content = data instanceof Uint8Array ? Buffer.from(data.buffer, data.byteOffset, data.byteLength) : data;
	if ((typeof content !== "string" && !Buffer.isBuffer(content)) || !content.includes(MASK_START) || !fs.existsSync(file)) return data;
	// Latin-1 keeps every byte, whatever the encoding.
	const text = typeof content === "string" ? content : content.toString("latin1");
	const path = resolve(file instanceof URL ? fileURLToPath(file) : String(file));
	const values = callNow<Record<string, string>>("secretsInFile", { path, masks: [...new Set(text.match(MASKS))] });
	if (Object.keys(values).length === 0) return data;
	if (typeof content === "string") return text.replace(MASKS, (mask) => values[mask] ?? mask);
	return Buffer.from(text.replace(MASKS, (mask) => Buffer.from(values[mask] ?? mask).toString("latin1")), "latin1");
}

function beforeWrite(args: unknown[]): void {
	const flag = (args[2] as { flag?: unknown } | undefined)?.flag;
	if (!String(flag).startsWith("a")) args[1] = withSecretsOf(args[0], args[1]);
}

function beforeRename(args: unknown[]): void {
	const [from, to] = args as fs.PathLike[];
	let content: Buffer;
	try {
		const stats = fs.existsSync(to) && fs.lstatSync(from);
		if (!stats || !stats.isFile() || stats.size > MAX_RENAMED_BYTES) return;
		content = fs.readFileSync(from);
	} catch {
		return; // the rename reports what is wrong, in its own way
	}
	const restored = withSecretsOf(to, content);
	if (restored !== content) writeFileSync(from, restored as Buffer);
}

function precede<Name extends string>(owner: Record<NoInfer<Name>, (...args: never[]) => unknown>, name: Name, prepare: (args: unknown[]) => void): void {
	owner[name] = new Proxy(owner[name], {
		apply(original, self, args) {
			prepare(args);
			return Reflect.apply(original, self, args);
		},
	});
}

export function keepMaskedSecrets(): void {
	precede(fs, "writeFileSync", beforeWrite);
	precede(fs, "renameSync", beforeRename);
	for (const owner of [fs, fs.promises]) {
		precede(owner, "writeFile", beforeWrite);
		precede(owner, "rename", beforeRename);
	}
	syncBuiltinESMExports();
}
