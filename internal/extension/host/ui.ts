// ctx.ui. Dialogs, notifications, statuses and text widgets are pi-dsh's own; components draw here.
import type * as Pi from "@earendil-works/pi-coding-agent";
import { notify } from "./dispatch.ts";
import { addAutocomplete, editor, editorText, setEditor, setEditorText } from "./editor.ts";
import { complain } from "./errands.ts";
import { callInHand, dialogs, type Extension, inService, Unsupported } from "./extension.ts";
import { encodeKey, frontEndName, type KeyPress } from "./keys.ts";
import { type Disposable, fill, type Place, repaint, request, scene, view } from "./scene.ts";
import { dismissals, getScreen } from "./screen.ts";
import { setup } from "./setup.ts";
import { piFile, piTui } from "./supplied.ts";
import { allThemes, keybindings, themes } from "./theme.ts";
import { call, callNow, tell } from "./wire.ts";

type Ui = Pi.ExtensionUIContext;
const NO_SCREEN = "needs the terminal interface";

async function prompting<T>(kind: string, title: string | undefined, wait: () => Promise<T>): Promise<T> {
	if (dialogs.open++ === 0) void notify({ type: "ui_prompt_start", reason: "ui_prompt", kind, title });
	try {
		return await wait();
	} finally {
		if (--dialogs.open === 0) void notify({ type: "ui_prompt_end", reason: "ui_prompt", kind, title });
	}
}

interface Question {
	kind: "select" | "confirm" | "input" | "editor";
	title: string;
	detail?: string;
	options?: string[];
	placeholder?: string;
	prefill?: string;
}

/** Gives undefined for a dialog that was dismissed, or that nobody is there to answer. */
async function ask(extension: Extension, question: Question, { signal, timeout }: Pi.ExtensionUIDialogOptions = {}) {
	if (!callNow<boolean>("canAsk")) {
		if (setup.strictUi) throw new Unsupported(extension, `ctx.ui.${question.kind}`, "has nobody to ask, and strictUi is on");
		const unanswered = `asked "${question.title.split("\n")[0]}", but there is nobody to answer`;
		extension.note(unanswered);
		complain(`it ${unanswered}`);
		return undefined;
	}
	const limit = AbortSignal.any([signal ?? [], timeout ? AbortSignal.timeout(timeout) : []].flat());
	return prompting(question.kind, question.title, () => call<string | undefined>("ask", { ...question, timeout, token: callInHand.getStore() }, limit));
}

function showCustom<T>(extension: Extension, ...[factory, options]: Parameters<Ui["custom"]>): Promise<T> {
	const screen = getScreen();
	const { promise, resolve, reject } = Promise.withResolvers<T>();
	let remove: (() => void) | undefined;
	let finished = false;
	const done = (result: unknown) => {
		if (!finished) remove?.();
		finished = true;
		resolve(result as T);
	};
	const mount = (component: Disposable) => {
		if (finished) return;
		const entry = { extension, component };
		const given = options?.overlayOptions ?? { width: (component as { width?: number }).width };
		const handle = options?.overlay ? screen.showOverlay(component, typeof given === "function" ? given() : given) : undefined;
		if (!handle) screen.stack.push(entry);
		remove = () => {
			handle?.hide();
			if (screen.stack.includes(entry)) screen.stack.splice(screen.stack.indexOf(entry), 1);
			extension.attempt("dispose", () => component.dispose?.());
			screen.refocus();
		};
		dismissals.set(component, (error) => {
			reject(error);
			done(undefined);
		});
		if (handle) options?.onHandle?.(handle);
		screen.refocus();
	};
	extension.undo.push(() => done(undefined));
	Promise.resolve(factory(screen, themes().theme, keybindings(), done)).then(mount).catch(reject);
	return promise;
}

function footerData(extension: Extension): Pi.ReadonlyFooterDataProvider {
	type Provider = new (cwd: string) => Pi.ReadonlyFooterDataProvider & { dispose(): void };
	const git = new (piFile<{ FooterDataProvider: Provider }>("core/footer-data-provider.js").FooterDataProvider)(process.cwd());
	extension.undo.push(() => git.dispose());
	return {
		getGitBranch: () => git.getGitBranch(),
		onBranchChange: (callback) => git.onBranchChange(callback),
		getExtensionStatuses: () => scene.statuses,
		getAvailableProviderCount: () => new Set(callNow<{ provider: string }[]>("models", { available: true }).map((m) => m.provider)).size,
	};
}

/** Runs the shortcut that matches. Of two for one key, the later extension's wins. */
function pressShortcut(matches: (key: string) => boolean): boolean {
	for (const extension of inService().reverse()) {
		const shortcut = [...extension.shortcuts].find(([key]) => matches(key))?.[1];
		if (!shortcut) continue;
		extension.run(async () => shortcut.handler(extension.context())).catch((error) => extension.fail("a shortcut", error));
		return true;
	}
	return false;
}

export const runShortcut = (pressed: string) => pressShortcut((key) => frontEndName(key) === pressed);

/** Offers a key to the listeners, and reports whether one took it. */
export function filterKey(key: KeyPress): boolean {
	const data = encodeKey(key);
	return [...scene.listeners].some((listener) => listener(data)?.consume);
}

/** The members that only a terminal can serve. */
function terminalUi(extension: Extension) {
	const mount = (key: string, place: Place, make?: () => Disposable) => fill(key, make && { extension, place, content: make() });
	const work = (change: typeof scene.working) => {
		Object.assign(scene.working, change);
		repaint();
	};
	return {
		custom: (factory, options) => prompting("custom", undefined, () => showCustom(extension, factory as never, options)),
		setFooter: (factory) => mount("\0footer", "footer", factory && (() => factory(getScreen(), themes().theme, footerData(extension)))),
		setHeader: (factory) => mount("\0header", "header", factory && (() => factory(getScreen(), themes().theme))),
		setTitle: (title) => request("title", title),
		setWorkingMessage: (workingMessage) => work({ workingMessage }),
		setWorkingVisible: (visible) => work({ workingHidden: !visible }),
		setWorkingIndicator: (options) => work({ workingFrames: options?.frames }),
		setHiddenThinkingLabel: (thinkingLabel) => work({ thinkingLabel }),
		setEditorText,
		pasteToEditor: (text) => (editor.component ? editor.component.handleInput(encodeKey({ key: "paste", text })) : request("paste", text)),
		setEditorComponent: (factory) => setEditor(extension, factory, (data) => pressShortcut((key) => piTui().matchesKey(data, key as never))),
		addAutocompleteProvider: addAutocomplete,
		setToolsExpanded: (expanded) => request("expand", String(expanded)),
	} satisfies Partial<Ui>;
}

/** Without a terminal those members do nothing, as in Pi's print mode. Only a dialog says so, once. */
function withoutTerminal(extension: Extension): ReturnType<typeof terminalUi> {
	const stand = (name: string) => (value?: unknown) => {
		if (value !== undefined && (setup.strictUi || name === "custom")) extension.unshown(`ctx.ui.${name}`, NO_SCREEN);
		return name === "custom" ? Promise.resolve(undefined) : undefined;
	};
	return Object.fromEntries(Object.keys(terminalUi(extension)).map((name) => [name, stand(name)])) as never;
}

/** The members that an RPC client is told of. */
function relayedUi() {
	const relay = (method: string, fields: object) => tell("relay", { method, ...fields });
	const setEditorText = (text: string) => relay("set_editor_text", { text: String(text) });
	return {
		notify: (message, notifyType) => relay("notify", { message: String(message), notifyType }),
		setStatus: (statusKey, text) => relay("setStatus", { statusKey, statusText: text?.toString() }),
		setWidget(widgetKey: string, lines: unknown, options?: Pi.ExtensionWidgetOptions) {
			if (lines === undefined || Array.isArray(lines)) relay("setWidget", { widgetKey, widgetLines: lines?.map(String), widgetPlacement: options?.placement });
		},
		setTitle: (title) => relay("setTitle", { title: String(title) }),
		setEditorText,
		pasteToEditor: setEditorText,
		setTheme: () => ({ success: false, error: "Theme switching not supported in RPC mode" }),
	} satisfies Partial<Ui>;
}

export function createUi(extension: Extension): Ui {
	const ui = ownUi(extension);
	return callNow<boolean>("relaysUi") ? Object.assign(ui, relayedUi()) : ui;
}

function ownUi(extension: Extension): Ui {
	const onScreen = setup.mode === "tui";
	const needsScreen = (member: string, value: unknown) => {
		if (setup.strictUi && !onScreen && value !== undefined) extension.unshown(`ctx.ui.${member}`, NO_SCREEN);
	};
	return {
		...(onScreen ? terminalUi(extension) : withoutTerminal(extension)),
		select: (title, options, limits) => ask(extension, { kind: "select", title, options }, limits),
		confirm: async (title, detail, limits) => (await ask(extension, { kind: "confirm", title, detail }, limits)) !== undefined,
		input: (title, placeholder, limits) => ask(extension, { kind: "input", title, placeholder }, limits),
		editor: (title, prefill) => ask(extension, { kind: "editor", title, prefill }),
		notify(text, level = "info") {
			if (setup.strictUi && !callNow<boolean>("canAsk")) extension.unshown("ctx.ui.notify", "has nobody to tell");
			if (level === "error") complain(String(text));
			tell("notify", { text: String(text), level });
		},
		setStatus(key, text) {
			needsScreen("setStatus", text);
			if (text === undefined || text === null) scene.statuses.delete(key);
			else scene.statuses.set(key, String(text));
			repaint();
		},
		setWidget(key, given, options) {
			needsScreen("setWidget", given);
			const drawn = typeof given === "function" ? onScreen && given(getScreen(), themes().theme) : given?.map(String);
			fill(key, drawn ? { extension, place: options?.placement ?? "aboveEditor", content: drawn } : undefined);
		},
		onTerminalInput(handler) {
			const listener = (data: string) => extension.attempt("onTerminalInput", () => handler(data));
			needsScreen("onTerminalInput", handler);
			scene.listeners.add(listener);
			repaint();
			return () => {
				scene.listeners.delete(listener);
				repaint();
			};
		},
		getEditorText: editorText,
		getEditorComponent: () => editor.factory,
		getToolsExpanded: () => view()?.toolsExpanded ?? false,
		get theme() {
			return themes().theme;
		},
		getAllThemes: () => (onScreen ? allThemes().getAvailableThemesWithPaths() : []),
		getTheme: (name) => (onScreen ? allThemes().getThemeByName(name) : undefined),
		setTheme(theme) {
			if (!onScreen) return { success: false, error: "there is no terminal interface" };
			repaint();
			if (typeof theme === "string") {
				const outcome = allThemes().setTheme(theme);
				if (outcome.success) request("theme", theme);
				return outcome;
			}
			extension.noteOnce("set a theme that has no file, which colours only what extensions draw", "info");
			themes().setThemeInstance(theme);
			return { success: true };
		},
	};
}
