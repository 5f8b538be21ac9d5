// The extension host: one Node process that runs Pi's extensions for pi-dsh.
import { enableCompileCache } from "node:module";
import type * as Pi from "@earendil-works/pi-coding-agent";
import { createApi } from "./api.ts";
import { createContext, prepareSession } from "./context.ts";
import { draw } from "./drawing.ts";
import { forgetEditor, suggest } from "./editor.ts";
import { abandonErrands, beginPrompt, finishErrands, type Stage } from "./errands.ts";
import { emit } from "./events.ts";
import { culprit, Extension, GATES, isRefusedMessage, loaded, reportLoss } from "./extension.ts";
import type { KeyPress } from "./keys.ts";
import { keepMaskedSecrets } from "./masks.ts";
import { importFile } from "./modules.ts";
import { patchPi } from "./patches.ts";
import { refreshModels, saveCredentials } from "./providers.ts";
import { changed, publish } from "./registry.ts";
import { steerImports } from "./resolution.ts";
import { trackRun } from "./run.ts";
import { clearScene, repaint } from "./scene.ts";
import { getScreen, resize } from "./screen.ts";
import { route, streamReply } from "./served.ts";
import { forgetSession } from "./session.ts";
import { setup } from "./setup.ts";
import { signIn } from "./signin.ts";
import { forwardAlerts } from "./terminal.ts";
import { supplyThemeOnDemand } from "./theme.ts";
import { completeCommand, prepareArguments, prepareLoadout, reportNested, runCommand, runTool } from "./tools.ts";
import { filterKey, runShortcut } from "./ui.ts";
import { followUnawaited } from "./unawaited.ts";
import { messageOf, serve, tell } from "./wire.ts";

/** Loading may start slow tools or ask a server, whatever limit handlers have. */
const MIN_LOAD_MS = 30_000;

/** The extensions of the last session, by path. */
const earlier = new Map<string, Extension>();

/** Holds the place of an extension whose factory has failed for a later session, so that its gates deny and do not vanish. */
function standIn(predecessor: Extension, error: unknown): void {
	const extension = new Extension(predecessor.source, createContext);
	for (const type of GATES) extension.handlers.set(type, predecessor.handlers.get(type) ?? []);
	loaded.push(extension);
	extension.isolate("factory", "a new session", `it could not be loaded again: ${messageOf(error)}`);
}

async function load(source: Pi.SourceInfo): Promise<void> {
	if (loaded.some((extension) => extension.source.path === source.path)) return;
	const extension = new Extension(source, createContext);
	const start = async () => {
		const exports = await importFile(source.path);
		const factory = exports.default ?? exports;
		if (typeof factory !== "function") throw new Error("its default export is not a function");
		await factory(createApi(extension));
	};
	try {
		await extension.await(start, { limitMs: Math.max(setup.timeoutMs, MIN_LOAD_MS) });
		loaded.push(extension);
	} catch (error) {
		extension.unload();
		const predecessor = earlier.get(source.path);
		if (!predecessor) throw error;
		standIn(predecessor, error);
	}
}

/** Puts the extensions in their final order, without those that are no longer wanted. */
async function finishLoading(order: Pi.SourceInfo[]): Promise<void> {
	const place = (extension: Extension) => order.findIndex(({ path }) => path === extension.source.path);
	loaded.sort((a, b) => place(a) - place(b));
	while (loaded.length > 0 && place(loaded[0]) < 0) loaded.shift()?.unload();
	await refreshModels().catch((error) => tell("notify", { text: `an extension could not list its models: ${messageOf(error)}`, level: "warning" }));
	changed();
	publish();
}

/** Ends the extensions' session. Their modules stay, as in Pi, for the next one. */
function unload(): void {
	for (const extension of loaded.splice(0)) {
		earlier.set(extension.source.path, extension);
		extension.unload();
	}
	forgetEditor();
	clearScene();
	forgetSession();
}

function reportStray(what: string, error: unknown): Extension | undefined {
	const extension = culprit(error);
	reportLoss(error);
	if (!extension) tell("notify", { text: `${what} in an extension: ${messageOf(error)}`, level: "warning" });
	return extension;
}

// A Node that is too old fails here, before its error could be taken for an extension's.
enableCompileCache(setup.cacheDir);
process.argv = [process.execPath, setup.launcher, ...setup.args];
steerImports();
patchPi();
followUnawaited();
keepMaskedSecrets();
supplyThemeOnDemand();
if (setup.mode === "tui") forwardAlerts();

// After a hangup pi-dsh may go on without its terminal, and it ends this process when it is done.
process.on("SIGHUP", () => {});

process.on("uncaughtException", (error) => {
	if ((error as NodeJS.ErrnoException).code === "EPIPE" && error.stack?.includes(import.meta.filename)) process.exit(0);
	const extension = reportStray("an uncaught error", error);
	// In Pi, sending never throws, so extensions do not expect it to.
	if (isRefusedMessage(error)) extension?.fail("a timer or callback", error);
	else extension?.isolate("uncaught exception", "a timer or callback", `it crashed: ${messageOf(error)}`);
});
process.on("unhandledRejection", (error) => reportStray("an unhandled rejection", error)?.fail("a promise that nothing awaited", error));

const exit = process.exit;
process.exit = (code) => {
	const extension = culprit();
	try {
		if (extension) tell("entered", extension.name);
	} finally {
		exit(code);
	}
	throw new Error("unreachable");
};

serve(saveCredentials, {
	load,
	unload,
	finishLoading,
	prepareSession() {
		repaint(true);
		return prepareSession();
	},
	emit,
	finishErrands: ({ stage }: { stage: Stage }, signal: AbortSignal) => finishErrands(stage, 0, signal),
	abandonErrands,
	beginPrompt,
	run: trackRun,
	tool: runTool,
	nestedProgress: reportNested,
	prepareArguments,
	prepareLoadout,
	command: runCommand,
	completeCommand,
	stream: streamReply,
	route,
	signIn,
	repaint: () => repaint(true),
	resize,
	key: (key: KeyPress) => getScreen().press(key),
	filterKey,
	shortcut: runShortcut,
	draw,
	suggest,
	ping() {},
});
