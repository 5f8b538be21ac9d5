// Extensions get tool results and replies with secrets masked, and may write them back with node:fs.
// A file that is replaced keeps the secrets that it held. No other file gains one. masks.go is the other end.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { callNow } from "./wire.ts";

const MASK_START = "[secret:";
const MASKS = /\[secret:[\w.:-]+\]/g;
/** A file that is opened or renamed has to be read, which is not worth it for a download or a database. */
const MAX_READ_BYTES = 8 << 20;

/** Gives nothing for a file that cannot be read, since no masks came from it. The caller's own operation reports what is wrong. */
function contentOf(file: unknown, limit = MAX_READ_BYTES): Buffer | undefined {
	try {
		const stats = fs.statSync(file as fs.PathLike, { throwIfNoEntry: false });
		return stats?.isFile() && stats.size > 0 && stats.size <= limit ? fs.readFileSync(file as fs.PathLike) : undefined;
	} catch {
		return undefined;
	}
}

/** Returns data itself unless it has masks for secrets that are in the old content. */
function withSecretsOf(readOld: () => Buffer | undefined, data: unknown): unknown {
	const content = data instanceof Uint8Array ? Buffer.from(data.buffer, data.byteOffset, data.byteLength) : data;
	if ((typeof content !== "string" && !Buffer.isBuffer(content)) || !content.includes(MASK_START)) return data;
	const old = readOld();
	if (!old) return data;
	// Latin-1 keeps every byte, whatever the encoding.
	const text = typeof content === "string" ? content : content.toString("latin1");
	const known = callNow<Record<string, string>>("valuesOfMasks", [...new Set(text.match(MASKS))]);
	const values = new Map(Object.entries(known).filter(([, value]) => old.includes(value)));
	if (values.size === 0) return data;
	if (typeof content === "string") return text.replace(MASKS, (mask) => values.get(mask) ?? mask);
	return Buffer.from(text.replace(MASKS, (mask) => Buffer.from(values.get(mask) ?? mask).toString("latin1")), "latin1");
}

function restoreInFile(file: unknown, readOld: () => Buffer | undefined): void {
	const content = contentOf(file);
	const restored = withSecretsOf(readOld, content);
	if (restored !== content) fs.writeFileSync(file as fs.PathLike, restored as Buffer);
}

function beforeWrite(args: unknown[]): void {
	const flag = (args[2] as { flag?: unknown } | undefined)?.flag;
	if (!String(flag).startsWith("a")) args[1] = withSecretsOf(() => contentOf(args[0], Infinity), args[1]);
}

function beforeRename(args: unknown[]): void {
	const [from, to] = args as fs.PathLike[];
	if (fs.existsSync(to) && fs.existsSync(from) && fs.lstatSync(from).isFile()) restoreInFile(from, () => contentOf(to, Infinity));
}

const { O_WRONLY, O_RDWR, O_APPEND } = fs.constants;
const overwrites = (flags: unknown) => (typeof flags === "number" ? (flags & (O_WRONLY | O_RDWR)) !== 0 && (flags & O_APPEND) === 0 : typeof flags === "string" && /^(w|r.*\+)/.test(flags));

/**
 * Returns what to do once the file is closed. Opening may empty it, and a mask may come in pieces, so
 * single writes cannot be mended. Neither can a binary file, whose offsets would move.
 */
function prepareClose([file, flags]: unknown[]): (() => void) | undefined {
	const old = overwrites(flags) ? contentOf(file) : undefined;
	return old && !old.includes(0) ? () => restoreInFile(file, () => old) : undefined;
}

/** Streams open and close their files through these functions too. */
function followOpenFiles(): void {
	const atClose = new Map<unknown, (() => void) | undefined>();
	fs.openSync = new Proxy(fs.openSync, {
		apply(open, self, args) {
			const restore = prepareClose(args);
			const fd = Reflect.apply(open, self, args);
			atClose.set(fd, restore);
			return fd;
		},
	});
	precede(fs, "open", (args) => {
		const done = args.at(-1);
		if (typeof done !== "function") return;
		const restore = prepareClose(args);
		args[args.length - 1] = (error: unknown, fd: number) => {
			if (!error) atClose.set(fd, restore);
			done(error, fd);
		};
	});
	for (const name of ["close", "closeSync"] as const) {
		precede(fs, name, ([fd]) => {
			const restore = atClose.get(fd);
			atClose.delete(fd);
			restore?.();
		});
	}
	fs.promises.open = new Proxy(fs.promises.open, {
		async apply(open, self, args) {
			const restore = prepareClose(args);
			const handle = await Reflect.apply(open, self, args);
			return restore ? handle.once("close", restore) : handle;
		},
	});
}

/** This form of writeFile takes a stream too, and opens its file out of sight. */
function followStreamedWrites(): void {
	fs.promises.writeFile = new Proxy(fs.promises.writeFile, {
		async apply(write, self, args) {
			const [file, data, options] = args;
			const restore = typeof data === "string" || ArrayBuffer.isView(data) ? undefined : prepareClose([file, options?.flag ?? "w"]);
			await Reflect.apply(write, self, args);
			restore?.();
		},
	});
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
	followOpenFiles();
	followStreamedWrites();
	syncBuiltinESMExports();
}
