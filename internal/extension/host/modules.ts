// Loads extensions as forgivingly as Pi does: TypeScript, imports without a file
// ending, and CommonJS and ES module idioms side by side. pi-dsh transpiles.
import { existsSync, readFileSync, realpathSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { dirname, isAbsolute, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { compileFunction } from "node:vm";
import { type Exports, supplied, suppliedFile } from "./supplied.ts";
import { callNow } from "./wire.ts";

const SCRIPT = /\.(?:[cm]?tsx?|m?jsx?)$/;
const TYPESCRIPT = /\.[cm]?tsx?$/;
const ENDINGS = [".ts", ".tsx", ".mts", ".cts", ".js", ".mjs", ".cjs", ".json"];

interface Module {
	exports: Exports;
	ready?: Promise<void>;
}

const modules = new Map<string, Module>();

/** Interrupts the import of a module that awaits at its top level. */
class Awaits extends Error {
	readonly file: string;
	readonly finish: () => Promise<unknown>;
	constructor(file: string, finish: () => Promise<unknown>) {
		super(`${file} uses top-level await, so it cannot be required`);
		this.file = file;
		this.finish = finish;
	}
}

const isPath = (specifier: string) => specifier.startsWith(".") || isAbsolute(specifier) || specifier.startsWith("file:");

function findFile(path: string): string | undefined {
	const candidates = [
		path,
		path.replace(/\.([cm]?)js(x?)$/, ".$1ts$2"),
		path.replace(/\.js$/, ".tsx"),
		...ENDINGS.map((ending) => path + ending),
		...ENDINGS.map((ending) => `${path}/index${ending}`),
	];
	const isFile = (candidate: string) => statSync(candidate, { throwIfNoEntry: false })?.isFile();
	const found = candidates.find(isFile);
	return found && realpathSync.native(found);
}

function locate(specifier: string, from: string): string {
	if (isPath(specifier)) {
		const found = findFile(specifier.startsWith("file:") ? fileURLToPath(specifier) : resolve(dirname(from), specifier));
		if (found) return found;
	}
	const attempts = [
		() => suppliedFile(specifier),
		() => findFile(fileURLToPath(import.meta.resolve(specifier, pathToFileURL(from).href))),
		() => createRequire(from).resolve(specifier),
	];
	for (const attempt of attempts) {
		try {
			const found = attempt();
			if (found) return found;
		} catch {
			// The error below names the module and the importer.
		}
	}
	throw Object.assign(new Error(`Cannot find module '${specifier}' imported from ${from}`), { code: "MODULE_NOT_FOUND" });
}

/** Packages written in JavaScript load as they are. */
const isOurs = (specifier: string, file: string) => TYPESCRIPT.test(file) || (isPath(specifier) && SCRIPT.test(file));

const asCommonJs = (namespace: Exports): Exports => Object.defineProperty({ ...namespace }, "__esModule", { value: true });

function requireFrom(from: string, specifier: string): Exports {
	const known = isBuiltin(specifier) ? createRequire(from)(specifier) : supplied(specifier);
	if (known) return known;
	const file = locate(specifier, from);
	if (modules.has(file) || isOurs(specifier, file)) return evaluate(file).exports;
	try {
		return createRequire(from)(file);
	} catch (error) {
		if ((error as NodeJS.ErrnoException).code !== "ERR_REQUIRE_ASYNC_MODULE") throw error;
		throw new Awaits(file, async () => modules.set(file, { exports: asCommonJs(await import(pathToFileURL(file).href)) }));
	}
}

async function importFrom(from: string, target: string | URL): Promise<Exports> {
	const specifier = String(target);
	if (isBuiltin(specifier) || specifier.startsWith("data:")) return import(specifier);
	const known = supplied(specifier);
	if (known) return known;
	const file = locate(specifier, from);
	if (file.endsWith(".json")) return { default: createRequire(from)(file) };
	return isOurs(specifier, file) ? importFile(file) : import(pathToFileURL(file).href);
}

/** What a CommonJS module finds in scope, and what the transpiler puts in place of import.meta and import(). */
function scopeOf(file: string, module: Module) {
	const native = createRequire(file);
	const resolveFrom = (specifier: string, options?: { paths?: string[] }) =>
		options || isBuiltin(specifier) ? native.resolve(specifier, options) : locate(specifier, file);
	const require = (specifier: string) => requireFrom(file, specifier);
	return {
		exports: module.exports,
		module,
		require: Object.assign(require, native, { resolve: Object.assign(resolveFrom, native.resolve) }),
		__filename: file,
		__dirname: dirname(file),
		__import: (specifier: string) => importFrom(file, specifier),
		__importMeta: {
			url: pathToFileURL(file).href,
			filename: file,
			dirname: dirname(file),
			env: process.env,
			resolve: (specifier: string) => pathToFileURL(locate(specifier, file)).href,
		},
	};
}

const WORTH_CACHING = 20_000;

/** Keeps V8's work on a large module. V8 checks only the source's length, so the cache starts with the source's stamp. */
function compile(body: string, parameters: string[], filename: string, cacheFile: string) {
	if (body.length < WORTH_CACHING) return compileFunction(body, parameters, { filename });
	const stamp = Buffer.from(body.slice(0, body.indexOf("*/")));
	const stored = existsSync(cacheFile) ? readFileSync(cacheFile) : undefined;
	const cachedData = stored?.subarray(0, stamp.length).equals(stamp) ? stored.subarray(stamp.length) : undefined;
	const compiled = compileFunction(body, parameters, { filename, cachedData, produceCachedData: !cachedData });
	try {
		if (compiled.cachedDataRejected) {
			rmSync(cacheFile, { force: true });
		} else if (compiled.cachedData) {
			writeFileSync(`${cacheFile}.${process.pid}`, Buffer.concat([stamp, compiled.cachedData]));
			renameSync(`${cacheFile}.${process.pid}`, cacheFile);
		}
	} catch {
		// A folder that is full or read-only only makes the next start slower.
	}
	return compiled;
}

/** Runs a module. One that awaits is refused unless the caller will wait for its `ready`. */
function evaluate(file: string, canWait = false): Module {
	const loaded = modules.get(file);
	if (loaded) return loaded;
	const transpiled = callNow<string>("transpile", file);
	const code = readFileSync(transpiled, "utf8");
	const awaits = /^\/\*\w+\*\/\/\*awaits\*\//.test(code);
	if (awaits && !canWait) throw new Awaits(file, () => importFile(file));
	const module: Module = { exports: {} };
	const scope = scopeOf(file, module);
	const forget = (error: unknown) => {
		modules.delete(file);
		throw error;
	};
	modules.set(file, module);
	try {
		// The inner function lets the file declare the scope's names itself.
		const body = `return (${awaits ? "async " : ""}function () {${code}\n}).call(exports)`;
		const result = compile(body, Object.keys(scope), file, `${transpiled}.v8`)(...Object.values(scope));
		if (awaits) module.ready = result.catch(forget);
	} catch (error) {
		forget(error);
	}
	return module;
}

/** Loads a file. Each module on the way that awaits is finished first, and then the load starts again. */
export async function importFile(path: string): Promise<Exports> {
	for (;;) {
		try {
			const module = evaluate(realpathSync.native(path), true);
			await module.ready;
			return module.exports;
		} catch (error) {
			if (!(error instanceof Awaits) || modules.has(error.file)) throw error;
			await error.finish();
		}
	}
}
