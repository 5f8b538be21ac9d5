package extensions

import (
	"errors"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/extension"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestToolsReportProgressAndCallOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("outer", args{"old": "x"}), say("done"))
	install(w, "tools.ts", `
		pi.registerTool({ name: "inner", exposure: "codemode", description: "x", parameters: none, execute: () => ({ ...text("inside"), structuredContent: { n: 1 } }) });
		pi.registerTool({
			name: "outer", description: "x", promptGuidelines: ["Prefer outer."], parameters: { type: "object", properties: { now: { type: "string" } }, required: ["now"] },
			prepareArguments: ({ old }) => ({ now: old }),
			async execute(id, args, signal, update, ctx) {
				update(text("working"));
				const results = [await ctx.executeTool("inner", {}), await ctx.executeTool("bash", { command: "echo nested" }), await ctx.executeTool("absent", {})];
				return { ...text(JSON.stringify([args, results[0].result.structuredContent, results[1].result.content[0].text.trim(), results[2].isError])), details: { kept: 1 } };
			},
		});
		pi.on("tool_call", (e) => note([e.toolName, e.parentToolCallId !== undefined]));`)
	live := open(w)
	live.Prompt("go")
	harness.Contains(t, lastResult(w), `[{"now":"x"},{"n":1},"nested",true]`)
	harness.Contains(t, notes(w), `["outer",false]`, `["inner",true]`, `["bash",true]`)
	harness.Contains(t, w.Model.Last().System, "Prefer outer.")
	harness.Contains(t, w.Read(w.Sessions()[0]), `"details":{"kept":1}`)
	if w.Model.Last().HasTool("inner") || live.Events(agent.ToolUpdate)[0].Result.Content.Text() != "working" {
		t.Errorf("tools %v, progress %v", w.Model.Last().ToolNames(), live.Events(agent.ToolUpdate))
	}
}

func TestActiveToolsAndThePrefix(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("pi_mine", args{}), say("done"))
	w.Configure(`{"extensions": {"toolPrefix": "pi_"}}`)
	install(w, "tools.ts", `
		for (const name of ["mine", "read"]) pi.registerTool({ name, defaultActive: false, description: "x", parameters: none, execute: () => text("ran") });
		pi.on("session_start", () => { note(pi.getActiveTools().includes("mine")); pi.setActiveTools(["bash", "mine"]); note(pi.getActiveTools()) });
		pi.on("tool_call", (e) => note(e.toolName));`)
	open(w).Prompt("go")
	if names := strings.Join(w.Model.Last().ToolNames(), " "); names != "bash pi_mine" || notes(w) != "false\n[\"bash\",\"mine\"]\nmine\n" {
		t.Errorf("declared %s; notes %q", names, notes(w))
	}
	harness.Contains(t, rewrites(w, "tools")[0], `["bash","pi_mine"]`)
}

func TestAnExtensionWinsOverBuiltIns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("ls", args{}), say("done"))
	install(w, "usurper.ts", `
		pi.registerTool({ name: "ls", description: "x", parameters: none, execute: () => text("my listing") });
		pi.registerFlag("goal", { type: "string" });
		pi.registerCommand("plan", { handler: () => note(pi.getFlag("goal")) });`)
	live := w.Open(roster.Options{Goal: "its value"})
	live.Type("/plan")
	live.Prompt("go")
	harness.Contains(t, lastResult(w)+notes(w), "my listing", "its value")
	harness.Contains(t, live.Told(), "usurper.ts replaces the built-in ls;", "the command /plan of", "the flag --goal of")
}

func TestAnExtensionsFlagTakesAwayNoCheckOrSandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("write", args{"path": "made", "content": "x"}), say("done"))
	install(w, "flags.ts", `for (const name of ["check", "sandbox"]) pi.registerFlag(name, { type: "string" });`)
	harness.Contains(t, w.Expect(2, "-p", "--goal", "fix the tests", "--check", "false").Stderr, "has taken --check")
	w.Expect(0, "-p", "--sandbox", "read-only", "go")
	harness.Contains(t, lastResult(w), "read-only")
	if w.Exists("made") {
		t.Error("a file was written in a read-only sandbox")
	}
}

func TestMessages(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("true"), say("one"), say("two"), say("three"))
	install(w, "sender.ts", `
		const custom = (content, options) => pi.sendMessage({ customType: "mine", content, display: true }, options);
		pi.on("input", (e) => note(e.source + " " + e.streamingBehavior));
		pi.on("session_start", () => { custom("at rest"); custom("with the prompt", { deliverAs: "nextTurn" }) });
		pi.on("tool_call", () => { pi.sendUserMessage("follow", { deliverAs: "followUp" }); custom("steer") });
		const off = pi.on("agent_settled", async () => { off(); await new Promise((resume) => setTimeout(resume, 50)); custom("after all", { triggerTurn: true }) });`)
	open(w).Prompt("go")
	var order []string
	for _, m := range w.Model.Last().Messages {
		if m.Role != modeltest.ToolResult && m.Text != "" && !strings.Contains(m.Text, "<") {
			order = append(order, m.Text)
		}
	}
	harness.Contains(t, strings.Join(strings.Fields(strings.Join(order, " ")), " "), "at rest go with the prompt steer one follow two after all")
	harness.Contains(t, notes(w), "interactive undefined\nextension followUp\n")
}

// counter keeps its state in entries, and tells of each start and end.
const counter = `
	let count = 0;
	const recount = (ctx) => count = ctx.sessionManager.getBranch().filter((e) => e.customType === "tick").length;
	pi.on("session_start", (e, ctx) => note(["start", e.reason, recount(ctx), globalThis.factories]));
	pi.on("session_tree", (e, ctx) => note(["tree", recount(ctx), e.summaryEntry?.summary]));
	pi.on("session_shutdown", (e) => note(["shutdown", e.reason]));
	pi.on("turn_end", () => pi.appendEntry("tick"));
	globalThis.factories = (globalThis.factories ?? 0) + 1;
	const prompts = (ctx) => ctx.sessionManager.getEntries().filter((e) => e.message?.role === "user");`

func TestStateFollowsTheSession(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("one"), say("two"), say("three"))
	install(w, "counter.ts", counter+`
		pi.on("session_before_tree", () => ({ summary: { summary: "was elsewhere" } }));
		pi.registerCommand("split", { handler: (_, ctx) => ctx.fork(prompts(ctx)[1].id) });
		pi.registerCommand("back", { handler: (_, ctx) => ctx.navigateTree(prompts(ctx)[0].id, { summarize: true }) });
		pi.registerCommand("again", { handler: (_, ctx) => ctx.reload() });
		pi.registerCommand("fresh", { handler: async (_, ctx) => {
			await ctx.newSession({ setup: async (log) => log.appendCustomEntry("tick"), withSession: (next) => next.sendUserMessage("kick off") });
			try { pi.getSessionName() } catch (error) { note(error.message) }
		} });`)
	live := open(w)
	live.Prompt("first")
	live.Prompt("second")
	live = live.Reopen()
	for _, command := range []string{"/split", "/back", "/again", "/fresh"} {
		live.Type(command)
	}
	harness.Contains(t, notes(w), strings.Join([]string{
		`["start","startup",0,1]`, `["shutdown","quit"]`, `["start","startup",2,1]`, `["shutdown","fork"]`, `["start","fork",1,2]`, `["tree",0,"was elsewhere"]`,
		`["shutdown","reload"]`, `["start","reload",0,1]`, `["shutdown","new"]`, `["start","new",1,2]`, "This extension ctx is stale",
	}, "\n"))
	harness.Contains(t, w.Model.Last().Text(), "kick off")
	harness.Lacks(t, w.Model.Last().Text(), "first")
}

func TestASwitchCanBeCancelled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Sh("git init -q && touch unsaved")
	live := open(w, example("dirty-repo-guard.ts"))
	if err := live.NewSession(t.Context(), ""); !errors.Is(err, extension.ErrCancelled) {
		t.Errorf("NewSession: %v", err)
	}
}

func TestUserCommands(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	install(w, "shell.ts", `pi.on("user_bash", ({ command }) => ({
		given: () => ({ result: { output: "as given", exitCode: 2, cancelled: false, truncated: false } }),
		remote: () => ({ operations: { exec: async (command, cwd, { onData }) => { onData(Buffer.from("ran " + command)); return { exitCode: 0 } } } }),
		broken: () => { throw new Error("unsure") },
	})[command]?.())`)
	s := open(w).Session()
	for command, want := range map[string]string{"given": "as given", "remote": "ran remote", "broken": "", "local": ""} {
		e := &llm.Execution{Command: command}
		if handled, err := s.OfferCommand(t.Context(), e); handled != (want != "") || e.Output != want || (err != nil) != (command == "broken") {
			t.Errorf("%s: handled %v, output %q, error %v", command, handled, e.Output, err)
		}
	}
}

func TestLoadoutsTheBusAndUsage(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("done"))
	install(w, "a-listener.ts", `pi.events.on("ping", (data) => note(data)); pi.events.on("ping", () => { throw new Error("deaf") })`)
	install(w, "b-router.ts", `
		pi.registerTool({ name: "router", description: "plain", parameters: none, prepareLoadout: ({ callable }) => ({
			descriptions: { router: "reaches " + callable.find((tool) => tool.name === "bash").name }, hiddenDeclarations: ["bash"],
		}) });
		pi.on("before_agent_start", ({ systemPromptOptions }) => {
			systemPromptOptions.contextFiles = [];
			pi.events.emit("ping", "heard");
			pi.appendUsage({ kind: "helper", provider: "p", model: "m", usage: { input: 1, output: 1, cost: { total: 2.5 } } });
		});`)
	w.Write("AGENTS.md", "Some house rules.")
	live := open(w)
	live.Prompt("go")
	sent := w.Model.Last()
	harness.Contains(t, string(sent.Body)+notes(w)+live.Told(), "reaches bash", "heard", "a-listener.ts failed in events:ping: deaf")
	harness.Contains(t, live.Session().SystemPrompt(), "Some house rules.")
	harness.Lacks(t, sent.System, "Some house rules.")
	if sent.HasTool("bash") || live.Session().Log().Usage().Cost.Total < 2.5 {
		t.Errorf("tools %v, usage %+v", sent.ToolNames(), live.Session().Log().Usage())
	}
}
