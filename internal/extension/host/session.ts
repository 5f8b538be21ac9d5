// ctx.sessionManager: a copy of pi-dsh's log, brought up to date whenever it is read.
import type * as Pi from "@earendil-works/pi-coding-agent";
import { restoreContent } from "./content.ts";
import { type Extension, Unsupported } from "./extension.ts";
import { piAgent } from "./supplied.ts";
import { callNow } from "./wire.ts";

interface Facts {
	header: Pi.SessionHeader;
	file?: string;
	dir: string;
	name?: string;
	leafId: string | null;
	labels: Record<string, string> | null;
}

export const sessionFacts = () => callNow<Facts>("session");

let entries: Pi.SessionEntry[] = [];
let byId = new Map<string, Pi.SessionEntry>();

export function forgetSession(): void {
	entries = [];
	byId = new Map();
}

/** Fetches the entries that are new, a page at a time, and returns the leaf's id. */
function catchUp(): string | null {
	for (;;) {
		const page = callNow<{ entries: Pi.SessionEntry[]; more: boolean; leafId: string | null }>("entries", entries.length);
		for (const entry of restoreContent(page.entries)) {
			entries.push(entry);
			byId.set(entry.id, entry);
		}
		if (!page.more) return page.leafId;
	}
}

export function branch(fromId?: string): Pi.SessionEntry[] {
	const leafId = catchUp();
	const path = new Set<Pi.SessionEntry>();
	for (let e = byId.get(fromId ?? leafId ?? ""); e && !path.has(e); e = byId.get(e.parentId ?? "")) path.add(e);
	return [...path].reverse();
}

export function entryById(id: string | null): Pi.SessionEntry | undefined {
	catchUp();
	return byId.get(id ?? "");
}

function allEntries(): Pi.SessionEntry[] {
	catchUp();
	return [...entries];
}

function tree(): Pi.SessionTreeNode[] {
	const { labels } = sessionFacts();
	const nodes = new Map<string, Pi.SessionTreeNode>();
	const roots: Pi.SessionTreeNode[] = [];
	for (const entry of allEntries()) {
		const node = { entry, children: [], label: labels?.[entry.id] };
		(nodes.get(entry.parentId ?? "")?.children ?? roots).push(node);
		nodes.set(entry.id, node);
	}
	return roots;
}

/** The model's context as it would be with some more entries. */
export function projection(drafts: object[] = []): ReturnType<typeof Pi.buildSessionProjection> {
	const path = branch();
	for (const [i, draft] of drafts.entries()) {
		const place = { id: `draft-${i}`, parentId: path.at(-1)?.id ?? null, timestamp: new Date().toISOString() };
		path.push({ ...draft, ...place } as Pi.SessionEntry);
	}
	return piAgent().buildSessionProjection(path);
}

const append = (record: object) => callNow<string>("append", record);

/** Members of Pi's session writer that would move or replace the log under the agent. */
const UNSERVED = ["branch", "branchWithSummary", "resetLeaf", "createBranchedSession", "newSession", "setSessionFile"];

export function sessionManager(extension: Extension): Pi.ExtensionContext["sessionManager"] {
	const reading: Pi.ExtensionContext["sessionManager"] = {
		getCwd: () => sessionFacts().header.cwd,
		getSessionDir: () => sessionFacts().dir,
		getSessionId: () => sessionFacts().header.id,
		getSessionFile: () => sessionFacts().file,
		getSessionName: () => sessionFacts().name,
		getHeader: () => sessionFacts().header,
		getLeafId: () => sessionFacts().leafId,
		getLeafEntry: () => entryById(catchUp()),
		getEntry: entryById,
		getLabel: (id) => sessionFacts().labels?.[id],
		getBranch: branch,
		getEntries: allEntries,
		getTree: tree,
		buildContextEntries: () => piAgent().buildContextEntries(branch()),
		buildSessionProjection: () => projection(),
	};
	// Pi hands over its whole manager, and extensions rely on more than the read-only type.
	const beyond: Partial<Pi.SessionManager> = {
		isPersisted: () => sessionFacts().file !== undefined,
		getChildren: (parentId) => allEntries().filter((entry) => entry.parentId === parentId),
		buildSessionContext: () => piAgent().buildSessionContext(branch()),
		appendMessage: (message) => append({ type: "message", message }),
		appendCustomEntry: (customType, data) => append({ type: "custom", customType, data }),
		appendCustomMessageEntry: (customType, content, display, details) => append({ type: "custom_message", customType, content, display, details }),
		appendSessionInfo: (name) => append({ type: "session_info", name }),
		appendLabelChange: (targetId, label) => append({ type: "label", targetId, label }),
		appendModelChange: (provider, modelId) => append({ type: "model_change", provider, modelId }),
		appendThinkingLevelChange: (thinkingLevel) => append({ type: "thinking_level_change", thinkingLevel }),
	};
	const refusals = UNSERVED.map((name) => [
		name,
		() => {
			throw new Unsupported(extension, `ctx.sessionManager.${name}`);
		},
	]);
	return { ...reading, ...beyond, ...Object.fromEntries(refusals) };
}
