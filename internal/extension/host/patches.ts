// Changes a few of Pi's modules as Node loads them, so that they use confine.ts.
// Pi's files on disk stay as they are.
import { registerHooks } from "node:module";
import { replacements } from "./confine.ts";

const KEY = "pi-dsh.replacements";
const OURS = `globalThis[Symbol.for("${KEY}")]`;

/** For each of Pi's files, the built-in module that it imports and the exports that we replace. */
const IMPORTS: [file: RegExp, module: string, exports: Record<string, keyof typeof replacements>][] = [
	[/\/dist\/core\/exec\.js$/, "child_process", { spawn: "spawnForExtension" }],
	[/\/dist\/core\/tools\/bash\.js$/, "child_process", { spawn: "spawnForModel" }],
	[/\/dist\/core\/tools\/(write|edit)\.js$/, "fs/promises", { writeFile: "writeFile", mkdir: "mkdir" }],
];

const asAgents = (owner: string, methods: string[]) => methods.map((name) => `${owner}.${name} &&= ${OURS}.asAgent(${owner}.${name});`).join("\n");

/** Code to add at the end of Pi's files. A release whose loop has other parts is not run unconfined. */
const ADDITIONS: [file: RegExp, code: string][] = [
	[
		/\/pi-agent-core\/dist\/agent-loop\.js$/,
		`try {
			const ask = streamAssistantResponse;
			streamAssistantResponse = (context, config, signal, emit) => ask(context, config, signal, emit, ${OURS}.stream);
			executePreparedToolCall = ${OURS}.executeCall(executePreparedToolCall);
			runLoop = ${OURS}.asAgentLoop(runLoop);
		} catch {
			runLoop = () => { throw new Error("pi-dsh cannot confine an agent of this release of Pi; install Pi 1.10"); };
		}`,
	],
	// An agent is promised work from the start of its set-up, and between its loops.
	[/\/dist\/core\/sdk\.js$/, `createAgentSession = ${OURS}.asAgent(createAgentSession);`],
	[/\/dist\/core\/resource-loader\.js$/, asAgents("DefaultResourceLoader.prototype", ["reload"])],
	[/\/dist\/core\/model-runtime\.js$/, asAgents("ModelRuntime", ["create"])],
	[/\/dist\/core\/agent-session\.js$/, asAgents("AgentSession.prototype", ["prompt", "sendCustomMessage", "compact", "navigateTree", "bindExtensions"])],
	[
		// Pi's agents trust every project unless told otherwise.
		/\/dist\/core\/settings-manager\.js$/,
		`{
			const create = SettingsManager.create.bind(SettingsManager);
			SettingsManager.create = (cwd, agentDir, options) => create(cwd, agentDir, ${OURS}.isTrusted() ? options : { ...options, projectTrusted: false });
		}`,
	],
];

/** Pi's settings import its HTTP client, which is slow to load and seldom used here. This loads it on first use. */
const LAZY_HTTP_CLIENT = [
	'import * as undici from "undici";',
	'const undici = new Proxy({}, { get: (_, name) => process.getBuiltinModule("module").createRequire(import.meta.url)("undici")[name] });',
] as const;

const isPis = (url: string) => /\/pi-(coding-agent|agent-core)\/dist\//.test(url);

/** The source of each module that stands in for a built-in one, by its URL. */
const madeUp = new Map<string, string>();

export function patchPi(): void {
	Object.assign(globalThis, { [Symbol.for(KEY)]: replacements });
	registerHooks({
		resolve(specifier, context, next) {
			const parent = context.parentURL ?? "";
			const found = isPis(parent) && IMPORTS.find(([file, module]) => specifier.replace(/^node:/, "") === module && file.test(parent));
			if (!found) return next(specifier, context);
			const own = Object.entries(found[2]).map(([name, ours]) => `export const ${name} = ${OURS}.${ours};`);
			const source = `export * from "node:${found[1]}"; ${own.join(" ")}`;
			const url = `data:text/javascript,${encodeURIComponent(source)}`;
			madeUp.set(url, source);
			return { url, format: "module", shortCircuit: true };
		},
		load(url, context, next) {
			// Node's loader for require() would look for a file of this name.
			if (madeUp.has(url)) return { source: madeUp.get(url), format: "module", shortCircuit: true };
			const loaded = next(url, context);
			if (!isPis(url)) return loaded;
			const source = () => Buffer.from(loaded.source as Uint8Array).toString();
			if (url.endsWith("/core/http-dispatcher.js")) return { ...loaded, source: source().replace(...LAZY_HTTP_CLIENT) };
			const addition = ADDITIONS.find(([file]) => file.test(url));
			return addition ? { ...loaded, source: `${source()}\n${addition[1]}` } : loaded;
		},
	});
}
