// Loads extensions as forgivingly as Pi does: TypeScript, imports without a file
// ending, and CommonJS and ES module idioms side by side. pi-dsh transpiles.
import { realpathSync, statSync } from "node:fs";
import { createRequire, isBuiltin, registerHooks } from "node:module";
import { dirname, isAbsolute, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { compileFunction } from "node:vm";
import { type Exports, supplied, suppliedFile } from "./supplied.ts";
import { callNow } from "./wire.ts";

const SCRIPT = /\.(?:[cm]?tsx?|m?jsx?)$/;
const TYPESCRIPT = /\.[cm]?tsx?$/;
const ENDINGS = [".ts", ".tsx", ".mts", ".cts", ".js", ".mjs", ".cjs", ".json"];
const modules = new Map<string, { exports: Exports }>();

/** A module that awaits at its top level, which only Node's own loader can run. */
class Awaits extends Error {
	readonly file: string;
	constructor(file: string) {
		super(`${file} uses top-level await, so it cannot be required`);
		this.file = file;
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
	if (modules.has(file) || isOurs(specifier, file)) return evaluate(file);
	try {
		return createRequire(from)(file);
	} catch (error) {
		throw (error as NodeJS.ErrnoException).code === "ERR_REQUIRE_ASYNC_MODULE" ? new Awaits(file) : error;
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

function evaluate(file: string): Exports {
	const loaded = modules.get(file);
	if (loaded) return loaded.exports;
	const { code, awaits } = callNow<{ code: string; awaits: boolean }>("transpile", { path: file });
	if (awaits) throw new Awaits(file);
	const module = { exports: {} };
	const require = Object.assign((specifier: string) => requireFrom(file, specifier), createRequire(file), {
		resolve: Object.assign((specifier: string, options?: { paths?: string[] }) => {
			return options || isBuiltin(specifier) ? createRequire(file).resolve(specifier, options) : locate(specifier, file);
		}, createRequire(file).resolve),
	});
	const meta = {
		url: pathToFileURL(file).href,
		filename: file,
		dirname: dirname(file),
		env: process.env,
		resolve: (specifier: string) => pathToFileURL(locate(specifier, file)).href,
	};
	const scope = {
		exports: module.exports,
		module,
		require,
		__filename: file,
		__dirname: meta.dirname,
		__importMeta: meta,
		__import: (specifier: string) => importFrom(file, specifier),
	};
	modules.set(file, module);
	try {
		// The inner function lets the file declare these names itself.
		const body = `(function () {${code}\n}).call(exports)`;
		compileFunction(body, Object.keys(scope), { filename: file })(...Object.values(scope));
	} catch (error) {
		modules.delete(file);
		throw error;
	}
	return module.exports;
}

/** An ES module that hands on a file's exports, so that Node and this loader share one instance of it. */
function standIn(file: string): string {
	const exports = evaluate(file);
	Reflect.set(globalThis, Symbol.for(file), exports);
	const each = Object.keys(exports).map((name, i) => `const v${i} = all[${JSON.stringify(name)}]; export { v${i} as ${JSON.stringify(name)} };`);
	return `const all = globalThis[Symbol.for(${JSON.stringify(file)})]; ${each.join(" ")}`;
}

function sourceForNode(file: string): string {
	try {
		return standIn(file);
	} catch (error) {
		if (!(error instanceof Awaits)) throw error;
		return callNow<{ code: string }>("transpile", { path: file, esm: true }).code;
	}
}

let transpilingForNode = false;

function transpileForNode(): void {
	if (transpilingForNode) return;
	transpilingForNode = true;
	registerHooks({
		load(url, context, next) {
			if (!url.startsWith("file:") || !TYPESCRIPT.test(url)) return next(url, context);
			return { format: "module", source: sourceForNode(fileURLToPath(url)), shortCircuit: true };
		},
	});
}

/** Loads a file. Each module on the way that awaits is run first, by Node, and then the load starts again. */
export async function importFile(path: string): Promise<Exports> {
	for (;;) {
		try {
			return evaluate(realpathSync.native(path));
		} catch (error) {
			if (!(error instanceof Awaits) || modules.has(error.file)) throw error;
			transpileForNode();
			modules.set(error.file, { exports: asCommonJs(await import(pathToFileURL(error.file).href)) });
		}
	}
}

let rescuing = false;

/** Gives modules that Node loads itself, such as an extension's dependencies, what they cannot find alone. */
export function rescueImports(): void {
	registerHooks({
		resolve(specifier, context, next) {
			try {
				return next(specifier, context);
			} catch (error) {
				if (rescuing || !context.parentURL?.startsWith("file:")) throw error;
				rescuing = true;
				try {
					const from = fileURLToPath(context.parentURL);
					const local = isPath(specifier) && TYPESCRIPT.test(from);
					const file = local ? findFile(resolve(dirname(from), specifier)) : suppliedFile(specifier);
					if (!file) throw error;
					return { url: pathToFileURL(file).href, shortCircuit: true };
				} finally {
					rescuing = false;
				}
			}
		},
	});
}
