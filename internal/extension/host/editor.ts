// An extension's own editor, and its suggestions for the built-in one.
import type * as Pi from "@earendil-works/pi-coding-agent";
import type { AutocompleteProvider, EditorComponent } from "@earendil-works/pi-tui";
import type { Extension } from "./extension.ts";
import { repaint, request, scene, view } from "./scene.ts";
import { dismissals, getScreen } from "./screen.ts";
import { piTui } from "./supplied.ts";
import { keybindings, themes } from "./theme.ts";
import { callNow } from "./wire.ts";

type Factory = ReturnType<Pi.ExtensionUIContext["getEditorComponent"]>;
type Wrapper = Parameters<Pi.ExtensionUIContext["addAutocompleteProvider"]>[0];

/** What Pi's CustomEditor leaves to the application. */
const APP_ACTIONS = ["app.suspend", "app.thinking.cycle", "app.model.cycleForward", "app.model.select", "app.tools.expand", "app.thinking.toggle"] as const;

export const editor: { factory?: Factory; component?: EditorComponent } = {};
const wrappers: Wrapper[] = [];

export const editorText = () => editor.component?.getExpandedText?.() ?? editor.component?.getText() ?? view()?.editorText ?? "";

export function setEditorText(text: string): void {
	if (editor.component) editor.component.setText(text);
	else request("editor", text);
	repaint();
}

const wrap = (base: AutocompleteProvider) => wrappers.reduce((provider, wrapper) => wrapper(provider), base);

function connect(component: EditorComponent & Partial<Omit<Pi.CustomEditor, keyof EditorComponent>>, pressShortcut: (data: string) => boolean): void {
	const passOn = () => getScreen().passKeyOn();
	component.onSubmit = (text) => {
		component.addToHistory?.(text);
		component.setText("");
		request("submit", text);
	};
	component.setAutocompleteProvider?.(wrap(new (piTui().CombinedAutocompleteProvider)(callNow("slashCommands"), process.cwd())));
	if (!(component.actionHandlers instanceof Map)) return;
	component.onEscape ??= passOn;
	component.onCtrlD ??= passOn;
	component.onExtensionShortcut ??= pressShortcut;
	component.actionHandlers.set("app.clear", () => (component.getText() ? component.setText("") : passOn()));
	for (const action of APP_ACTIONS) component.actionHandlers.set(action, passOn);
}

export function setEditor(extension: Extension, factory: Factory, pressShortcut: (data: string) => boolean): void {
	const screen = getScreen();
	const text = editorText();
	if (editor.component) screen.stack.shift();
	else request("editor", "");
	editor.factory = factory;
	editor.component = factory?.(screen, themes().getEditorTheme(), keybindings());
	if (editor.component) {
		connect(editor.component, pressShortcut);
		dismissals.set(editor.component, (error) => {
			extension.fail("its editor", error);
			setEditor(extension, undefined, pressShortcut);
		});
		screen.stack.unshift({ extension, component: editor.component });
	}
	setEditorText(text);
	screen.refocus();
}

export function addAutocomplete(wrapper: Wrapper): void {
	wrappers.push(wrapper);
	scene.completing = true;
	repaint();
}

/** The front end has suggestions of its own, so the extensions' stand on an empty base. */
export async function suggest(beforeCaret: string, signal: AbortSignal) {
	const lines = beforeCaret.split("\n");
	const base = new (piTui().CombinedAutocompleteProvider)([], process.cwd());
	const provider = wrap({ getSuggestions: async () => null, applyCompletion: base.applyCompletion.bind(base) });
	return provider.getSuggestions(lines, lines.length - 1, lines[lines.length - 1].length, { signal });
}

export function forgetEditor(): void {
	if (editor.component) request("editor", editorText());
	editor.factory = editor.component = undefined;
	wrappers.length = 0;
}
