// The `pi` object that an extension's factory receives.
import type * as Pi from "@earendil-works/pi-coding-agent";
import { exec } from "./confine.ts";
import { noteSent } from "./content.ts";
import { askForReply, type Extension, excused, type Handler, inService, loaded } from "./extension.ts";
import { registerProvider, registerVirtualModel, unregisterProvider, unregisterVirtualModel } from "./providers.ts";
import { changed, commandsByName, publish } from "./registry.ts";
import { sessionFacts } from "./session.ts";
import { setup } from "./setup.ts";
import { allTools } from "./tools.ts";
import { call, callNow } from "./wire.ts";

/** Events that have no moment in pi-dsh. */
const NEVER_RAISED = ["cache_warming_decision"];

type Listener = (data: unknown) => void;
const bus = new Map<string, Set<Listener>>();
const pendingNamespaces = new Map<string, ReturnType<Pi.ExtensionAPI["getPendingNamespaces"]>[number]>();
const mcpServers = new Map<string, ReturnType<Pi.ExtensionAPI["getMcpServers"]>[number]>();

function eventBus(extension: Extension): Pi.EventBus {
	return {
		emit(channel, data) {
			for (const listener of [...(bus.get(channel) ?? [])]) listener(data);
		},
		on(channel, handler) {
			const listener: Listener = async (data) => {
				try {
					if (!extension.quarantine) await extension.run(() => handler(data));
				} catch (error) {
					extension.fail(`events:${channel}`, error);
				}
			};
			bus.set(channel, (bus.get(channel) ?? new Set()).add(listener));
			const leave = () => void bus.get(channel)?.delete(listener);
			extension.undo.push(leave);
			return leave;
		},
	};
}

function flagValue(extension: Extension, name: string): string | boolean | undefined {
	const flag = extension.flags.get(name);
	if (!flag || !Object.hasOwn(setup.flags, name)) return flag?.default;
	return flag.type === "boolean" ? setup.flags[name] !== "false" : setup.flags[name];
}

function listCommands(): Pi.SlashCommandInfo[] {
	const own = [...commandsByName()].map(([name, { extension, command }]) => ({
		name,
		description: command.description,
		source: "extension" as const,
		sourceInfo: extension.source,
	}));
	return [...own, ...callNow<Pi.SlashCommandInfo[]>("templates")];
}

function publishMcpServers(): void {
	callNow("mcpServers", [...mcpServers.values()]);
}

type Registrations = Pick<Pi.ExtensionAPI, "on" | Extract<keyof Pi.ExtensionAPI, `register${string}` | `unregister${string}`>>;

function registrations(extension: Extension): Registrations {
	const demand = (holds: unknown, problem: string) => {
		if (!holds) throw new Error(`the extension ${extension.name} registered ${problem}`);
	};
	return {
		on(type: string, handler: unknown) {
			if (NEVER_RAISED.includes(type)) extension.noteOnce(`listens for ${type}, which pi-dsh never raises`, "warning");
			const own: Handler = (event, ctx) => (handler as Handler)(event, ctx);
			const others = () => (extension.handlers.get(type) ?? []).filter((other) => other !== own);
			extension.handlers.set(type, [...others(), own]);
			return () => {
				extension.handlers.set(type, others());
				changed();
			};
		},
		registerTool(tool) {
			demand(typeof tool.name === "string" && tool.name, "a tool without a name");
			demand(typeof tool.parameters === "object" && tool.parameters, `the tool ${tool.name} without a parameter schema`);
			extension.tools.set(tool.name, tool as unknown as Pi.ToolDefinition);
		},
		registerCommand(name, command) {
			demand(typeof name === "string" && name && typeof command?.handler === "function", "a command without a name or a handler");
			extension.commands.set(name, command);
		},
		registerShortcut: (key, shortcut) => void extension.shortcuts.set(key.toLowerCase(), shortcut),
		registerFlag(name, flag) {
			demand(flag.default === undefined || typeof flag.default === flag.type, `the flag ${name} with a default that is no ${flag.type}`);
			extension.flags.set(name, flag);
		},
		registerMessageRenderer: (type, renderer) => void extension.messageRenderers.set(type, renderer as Pi.MessageRenderer),
		registerEntryRenderer: (type, renderer) => void extension.entryRenderers.set(type, renderer as Pi.EntryRenderer),
		registerToolRenderer: (resolver) => void extension.toolRenderers.push(resolver),
		registerMarkdownTransformer(transform, options) {
			extension.markdown = { transform, types: options?.messageTypes ?? ["user", "assistant", "assistant-thinking"] };
		},
		registerPendingNamespace(namespace, ready) {
			const entry = { namespace, ready: ready.then(() => undefined) };
			const settle = () => void (pendingNamespaces.get(namespace.name) === entry && pendingNamespaces.delete(namespace.name));
			pendingNamespaces.set(namespace.name, entry);
			entry.ready.then(settle, settle);
			extension.undo.push(settle);
		},
		registerProvider: (provider: Parameters<typeof registerProvider>[1], config?: Pi.ProviderConfig) => registerProvider(extension, provider, config),
		unregisterProvider,
		registerVirtualModel: (model) => registerVirtualModel(extension, model as Pi.ExtensionVirtualModel),
		unregisterVirtualModel,
		registerMcpServer(name, config) {
			const owner = mcpServers.get(name)?.extensionPath ?? extension.source.path;
			demand(owner === extension.source.path, `the MCP server ${name}, which belongs to ${owner}`);
			demand(/^[\w-]+$/.test(name) && ("command" in config || "url" in config), `the MCP server "${name}" without a valid name, or without a command or url`);
			mcpServers.set(name, { name, config: structuredClone(config), extensionPath: owner });
			extension.undo.push(() => mcpServers.delete(name));
			publishMcpServers();
		},
		unregisterMcpServer(name) {
			if (mcpServers.get(name)?.extensionPath === extension.source.path && mcpServers.delete(name)) publishMcpServers();
		},
	};
}

function actions(extension: Extension): Omit<Pi.ExtensionAPI, keyof Registrations | "events"> {
	return {
		getFlag: (name) => flagValue(extension, name),
		sendMessage(message, options) {
			noteSent(message);
			callNow("sendMessage", { message, ...options });
		},
		sendUserMessage: (content, options) => callNow("sendUserMessage", { content, ...options }),
		appendEntry: (customType, data) => void callNow("append", { type: "custom", customType, data }),
		appendUsage: (record) => callNow("appendUsage", record),
		setSessionName: (name) => callNow("setName", name),
		getSessionName: () => sessionFacts().name,
		setLabel: (targetId, label) => void callNow("append", { type: "label", targetId, label }),
		exec: (command, args, options) => excused(exec(extension, command, args, options)),
		getActiveTools: () => callNow("activeTools"),
		getAllTools: allTools,
		setActiveTools: (names) => callNow("setActiveTools", names),
		getPendingNamespaces: () => [...pendingNamespaces.values()],
		getSettings: () => callNow("settings"),
		getCommands: listCommands,
		setModel: ({ provider, id }) => call("setModel", { provider, id }),
		getThinkingLevel: () => callNow("thinkingLevel"),
		setThinkingLevel: (level) => callNow("setThinkingLevel", level),
		getMcpServers: () => [...mcpServers.values()],
	};
}

/** Wraps each method of an object. */
function around<T extends object>(methods: T, wrap: (run: () => unknown) => unknown): T {
	const wrapped = Object.entries(methods).map(([name, method]) => [name, (...args: unknown[]) => wrap(() => method(...args))]);
	return Object.fromEntries(wrapped);
}

export function createApi(extension: Extension): Pi.ExtensionAPI {
	const register = (run: () => unknown) => {
		extension.assertLive();
		const result = run();
		if (loaded.includes(extension)) changed();
		return result;
	};
	const act = (run: () => unknown) => {
		extension.assertLive();
		if (loaded.includes(extension) && !inService().includes(extension)) throw new Error(`the extension ${extension.name} is quarantined`);
		publish();
		return run();
	};
	const acting = around(actions(extension), act);
	return {
		...around(registrations(extension), register),
		...acting,
		sendMessage: (message, options) => (options?.triggerTurn ? askForReply(() => acting.sendMessage(message, options)) : acting.sendMessage(message, options)),
		sendUserMessage: (content, options) => askForReply(() => acting.sendUserMessage(content, options)),
		events: eventBus(extension),
	};
}
