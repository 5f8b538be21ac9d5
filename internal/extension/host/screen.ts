// The TUI object that components get: Pi's own, for its focus and overlay rules,
// on a terminal that goes nowhere. Its drawing is replaced by panes for the front end.
import type { Component, OverlayHandle, OverlayOptions, Terminal, TUI } from "@earendil-works/pi-tui";
import { culprit, type Extension } from "./extension.ts";
import { encodeKey, type KeyPress } from "./keys.ts";
import { type Pane, type Place, repaint, request, scene, view } from "./scene.ts";
import { piTui } from "./supplied.ts";
import { lendTerminal } from "./terminal.ts";
import { keybindings } from "./theme.ts";

export interface Screen extends TUI {
	/** What stands in the editor's place. The last one is shown and has the keys. */
	readonly stack: { extension: Extension; component: Component }[];
	refocus(): void;
	press(key: KeyPress): void;
	/** Has the front end act on the key that is being handled. */
	passKeyOn(): void;
}

/** How to remove a component whose key handling throws. It would otherwise keep the keys for good. */
export const dismissals = new WeakMap<Component, (error: unknown) => void>();

const size = { cols: 80, rows: 24 };
let screen: Screen | undefined;

function createTerminal(connect: (onInput: (data: string) => void) => void): Terminal {
	const nothing = () => {};
	return {
		start: connect,
		get columns() {
			return size.cols;
		},
		get rows() {
			return size.rows;
		},
		kittyProtocolActive: false,
		setTitle: (title) => request("title", title),
		drainInput: async () => {},
		...{ stop: nothing, write: nothing, moveBy: nothing, hideCursor: nothing, showCursor: nothing, clearLine: nothing },
		...{ clearFromCursor: nothing, clearScreen: nothing, setProgress: nothing, setProgramStatus: nothing },
	};
}

/** Takes the cursor's marker out of the lines and notes where it was. */
function paneOf(place: Place, lines: readonly string[]): Pane {
	const { CURSOR_MARKER, visibleWidth } = piTui();
	const row = lines.findIndex((line) => line.includes(CURSOR_MARKER));
	if (row < 0) return { place, lines };
	const [before, after] = lines[row].split(CURSOR_MARKER);
	return { place, lines: lines.with(row, before + after), caret: [row, visibleWidth(before)] };
}

function createScreen(): Screen {
	if (!piTui().TuiMainScreen) throw new Error("the pi on PATH is too old to draw components for pi-dsh; update it");
	let deliver: (data: string) => void;
	let pressed = "";
	const overlays = new Set<OverlayHandle>();

	class RemoteScreen extends piTui().TuiMainScreen implements Screen {
		readonly stack: Screen["stack"] = [];
		private takeBack?: () => void;

		protected override doRender(): void {
			repaint();
		}

		override showOverlay(component: Component, options?: OverlayOptions): OverlayHandle {
			const handle = super.showOverlay(component, options);
			const hide = handle.hide.bind(handle);
			overlays.add(handle);
			handle.hide = () => {
				overlays.delete(handle);
				hide();
			};
			return handle;
		}

		// Extensions stop the TUI to run a full-screen program, and start it again after.
		override stop(): void {
			this.takeBack ??= lendTerminal();
		}

		override start(): void {
			this.takeBack?.();
			this.takeBack = undefined;
		}

		connect(): void {
			super.start();
		}

		refocus(): void {
			if (!this.isOverlayFocused()) this.setFocus(this.stack.at(-1)?.component ?? null);
			repaint();
		}

		press(key: KeyPress): void {
			pressed = key.key;
			const data = encodeKey(key);
			const focused = this.getFocusedComponent();
			try {
				if (data) deliver(data);
			} catch (error) {
				const dismiss = focused && dismissals.get(focused);
				if (!dismiss) throw error;
				dismiss(error);
			}
			repaint();
		}

		passKeyOn(): void {
			request("press", pressed);
		}

		private paint(extension: Extension, place: Place, component: Component): Pane {
			return paneOf(place, extension.attempt("render", () => this.resolveFakeCursors(component.render(size.cols))) ?? []);
		}

		private overlayPanes(): Pane[] {
			try {
				const canvas = this.compositeOverlays([], size.cols, size.rows);
				return [...overlays].flatMap((handle) => {
					const { row, col, width, height } = handle.getBounds() ?? { row: 0, col: 0, width: 0, height: 0 };
					const lines = canvas.slice(row, row + height).map((line) => piTui().sliceByColumn(line, col, width));
					return lines.length > 0 && !handle.isHidden() ? [{ ...paneOf("overlay", lines), row, col }] : [];
				});
			} catch (error) {
				culprit(error)?.fail("render", error);
				return [];
			}
		}

		draw(): { panes: Pane[]; focused: boolean } {
			const panes = [...scene.slots.values()].map(({ extension, place, content }) =>
				Array.isArray(content) ? { place, lines: content } : this.paint(extension, place, content),
			);
			const top = this.stack.at(-1);
			if (top) panes.push(this.paint(top.extension, "editor", top.component));
			return { panes: [...panes, ...this.overlayPanes()], focused: this.getFocusedComponent() !== null };
		}

		reset(): void {
			for (const handle of overlays) handle.hide();
			this.stack.length = 0;
			this.start();
			this.refocus();
		}
	}

	keybindings();
	resize(view() ?? size);
	const created = new RemoteScreen(createTerminal((onInput) => (deliver = onInput)));
	created.connect();
	scene.screen = created;
	return created;
}

export const getScreen = () => (screen ??= createScreen());

export function resize({ cols, rows }: typeof size): void {
	Object.assign(size, { cols: cols || size.cols, rows: rows || size.rows });
	Object.assign(process.stdout, { columns: size.cols, rows: size.rows }); // where components also look
	repaint();
}
