// Everything that extensions have on the screen, sent to the front end whole whenever it changes.
import type { Component } from "@earendil-works/pi-tui";
import { type Extension, inService } from "./extension.ts";
import { frontEndName } from "./keys.ts";
import { callNow, tell } from "./wire.ts";

export type Place = "header" | "aboveEditor" | "editor" | "belowEditor" | "footer" | "overlay";
export type Disposable = Component & { dispose?(): void };

export interface Pane {
	place: Place;
	lines: readonly string[];
	row?: number;
	col?: number;
	caret?: [number, number];
}

export interface View {
	cols: number;
	rows: number;
	editorText: string;
	toolsExpanded: boolean;
}

/** Plain lines, or a component that the screen draws. */
export interface Slot {
	extension: Extension;
	place: Place;
	content: string[] | Disposable;
}

export const scene = {
	slots: new Map<string, Slot>(),
	statuses: new Map<string, string>(),
	listeners: new Set<(data: string) => { consume?: boolean; data?: string } | undefined>(),
	completing: false,
	working: {} as { workingMessage?: string; workingFrames?: string[]; workingHidden?: boolean; thinkingLabel?: string },
	/** Set once there are components. */
	screen: undefined as { draw(): { panes: Pane[]; focused: boolean }; reset(): void } | undefined,
};

export const view = () => callNow<View | undefined>("view");
export const request = (action: string, text: string) => callNow("surface", { action, text });

let due = false;
let shown = "";

function show(): void {
	due = false;
	const plain = [...scene.slots].flatMap(([key, { place, content }]) => (Array.isArray(content) ? [{ key, place, lines: content }] : []));
	const next = {
		...(scene.screen?.draw() ?? { panes: plain }),
		...scene.working,
		listening: scene.listeners.size > 0,
		completing: scene.completing,
		shortcuts: inService().flatMap((extension) => [...extension.shortcuts.keys()].map(frontEndName)),
		statuses: Object.fromEntries(scene.statuses),
		widgets: plain,
	};
	const encoded = JSON.stringify(next);
	if (encoded !== shown) tell("scene", next);
	shown = encoded;
}

/** Sends the scene soon, if it has changed or the front end has lost it. */
export function repaint(lost = false): void {
	if (lost) shown = "";
	if (!due) setImmediate(show);
	due = true;
}

export function fill(key: string, slot: Slot | undefined): void {
	const old = scene.slots.get(key);
	if (slot) scene.slots.set(key, slot);
	else scene.slots.delete(key);
	const content = old?.content;
	if (content && !Array.isArray(content)) old.extension.attempt("dispose", () => content.dispose?.());
	repaint();
}

export function clearScene(): void {
	for (const key of [...scene.slots.keys()]) fill(key, undefined);
	scene.screen?.reset();
	scene.statuses.clear();
	scene.listeners.clear();
	scene.completing = false;
	scene.working = {};
}
