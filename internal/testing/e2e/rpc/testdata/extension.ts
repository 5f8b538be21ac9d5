export default function (pi) {
	pi.on("session_start", (_, ctx) => ctx.ui.setStatus("mode", `${ctx.mode} ${ctx.hasUI}`));
	pi.on("input", (event) => (event.text === "swallow" ? { action: "handled" } : undefined));
	pi.on("agent_start", () => {
		throw new Error("on purpose");
	});
	pi.on("session_before_switch", async (_, ctx) => ({ cancel: !(await ctx.ui.confirm("Leave?", "")) }));
	pi.on("session_before_fork", () => ({ cancel: true }));
	pi.on("user_bash", (event) => (event.command === "mine" ? { result: { output: "stood in", exitCode: 7, cancelled: false, truncated: false } } : undefined));
	pi.registerCommand("dialogs", {
		description: "Asks everything",
		async handler(_, { ui }) {
			const answers = [
				await ui.select("Pick\n\n  one", ["a", "b"]),
				await ui.confirm("Sure?", "It is final."),
				await ui.input("Name", "type it"),
				await ui.editor("Edit", "one\ntwo"),
			];
			ui.notify(JSON.stringify(answers));
		},
	});
	pi.registerCommand("late", { handler: async (_, { ui }) => ui.notify(`${await ui.confirm("Ignore me", "x", { timeout: 50 })}`, "warning") });
	pi.registerCommand("show", {
		async handler(_, { ui }) {
			ui.notify("bad\u2028news", "error");
			ui.setStatus("k", "\x1b[1mbusy");
			ui.setStatus("k", undefined);
			ui.setWidget("w", ["1", "2"], { placement: "belowEditor" });
			ui.setWidget("w", () => ({ render: () => [] }));
			ui.setWidget("w", undefined);
			ui.setTitle("title");
			ui.setEditorText("draft");
			ui.pasteToEditor("");
			ui.notify(JSON.stringify([await ui.custom(() => {}), ui.getEditorText(), ui.getAllThemes(), ui.setTheme("dark"), ui.getToolsExpanded()]));
			pi.appendEntry("mark", { n: 1 });
		},
	});
	pi.registerCommand("label", { handler: async (id) => pi.setLabel(id, "here") });
	pi.registerCommand("throw", { handler: async () => Promise.reject(new Error("on purpose")) });
	pi.registerCommand("bye", { handler: async (_, ctx) => ctx.shutdown() });
}
