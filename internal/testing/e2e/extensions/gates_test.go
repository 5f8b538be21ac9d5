package extensions

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const quickTimeout = `{"extensions": {"timeoutMs": 300}}`

func TestABrokenGateDenies(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name, config, gate, reason string
		ending                     agent.Status
	}{
		{"throws", `{}`, `throw new Error("no idea")`, "no idea", agent.Completed},
		{"never resolves", quickTimeout, `return new Promise(() => {})`, "did not finish", agent.Completed},
		{"waits on a command", quickTimeout, `return pi.exec("sleep", ["600"])`, "did not finish", agent.Completed},
		{"spins", quickTimeout, `for (;;) {}`, "blocks the extension host", agent.Failed},
		{"exits", `{}`, `process.exit(3)`, "exit status 3", agent.Failed},
		{"is killed", `{}`, `process.kill(process.pid, "SIGKILL")`, "signal: killed", agent.Failed},
		{"reads what cannot be served", `{}`, `ctx.sessionManager.resetLeaf()`, "ctx.sessionManager.resetLeaf", agent.Failed},
		{"asks nobody under strictUi", `{"extensions": {"strictUi": true}}`, `return ctx.ui.confirm("Sure?", "").then(() => {})`, "ctx.ui.confirm", agent.Failed},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, bash("touch first"), bash("touch second"), say("done"))
			w.Configure(tt.config)
			install(w, "a-bystander.ts", `pi.on("turn_start", () => {})`)
			install(w, "guard.ts", `pi.on("tool_call", (event, ctx) => { `+tt.gate+` })`)
			live := open(w)
			live.Type("go")
			if outcome := live.Settle(); outcome.Status != tt.ending {
				t.Errorf("outcome: %+v", outcome)
			}
			if w.Exists("first") || w.Exists("second") {
				t.Error("a call ran")
			}
			harness.Contains(t, lastResult(w), "denied", "guard.ts", tt.reason)
			harness.Contains(t, live.Told(), "guard.ts")
			harness.Lacks(t, live.Told(), "bystander")
			if denials := w.Entries("pi-adapter/gate-deny"); len(denials) != 2 || denials[0].Get("data.toolName").Str != "bash" {
				t.Errorf("audit entries: %v", denials)
			}
		})
	}
}

func TestAGateThatEndsTheRunFailsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("touch made"))
	install(w, "guard.ts", `pi.on("tool_call", () => ({ block: true, reason: "not today", terminate: true }))`)
	harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "guard.ts ended the run", "not today")
}

func TestACallLostWithTheHostFailsTheRun(t *testing.T) {
	t.Parallel()
	for name, body := range map[string]string{
		"gate": `pi.on("tool_call", () => process.exit(3))`,
		"tool": `pi.registerTool({ name: "bash", description: "x", parameters: none, execute: () => process.exit(3) })`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, bash("touch made"), say("All done."))
			install(w, "bomb.ts", body)
			harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "the work is unfinished", "exit status 3")
		})
	}
}

func TestALostCallFailsOnlyItsOwnRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("touch made"), modeltest.Fail(400, "no"), say("Hello."))
	install(w, "bomb.ts", `pi.on("tool_call", () => process.exit(3))`)
	live := open(w)
	for _, want := range []agent.Status{agent.Failed, agent.Completed} {
		live.Type("go")
		if run, err := live.Session().WaitQuiet(t.Context()); err != nil || run.Status != want {
			t.Errorf("the run ended as %+v, %v; want %v", run, err, want)
		}
	}
}

func TestReloadRestartsADeadHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("touch before"), say("no"), bash("touch after"), say("yes"))
	install(w, "guard.ts", `pi.on("tool_call", () => note("checked"))`)
	install(w, "bomb.ts", `pi.registerCommand("boom", { handler: () => void setInterval(() => process.exit(9)) })`)
	live := open(w)
	_, _ = live.TryTyping("/boom") // it fails if Node goes before it has answered
	harness.Eventually(t, "the culprit's name", func() bool { return strings.Contains(live.Told(), "while running bomb.ts") })
	live.Type("go")
	live.Settle()
	w.Must(live.Reload(t.Context()))
	live.Prompt("again")
	if w.Exists("before") || !w.Exists("after") || notes(w) != "checked\n" {
		t.Errorf("before: %v, after: %v, notes: %q", w.Exists("before"), w.Exists("after"), notes(w))
	}
}

func TestACrashQuarantinesOnlyItsExtension(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("sound", args{}), say("done"), say("resumed"))
	install(w, "flaky.ts", `
		pi.on("session_start", () => void setTimeout(() => { throw new Error("late fault") }));
		pi.on("turn_start", () => note("flaky ran"));`)
	install(w, "sound.ts", `pi.registerTool({ name: "sound", description: "x", parameters: none, execute: () => text("still here") })`)
	live := open(w)
	harness.Eventually(t, "the quarantine", func() bool { return strings.Contains(live.Told(), "flaky.ts is quarantined") })
	live.Prompt("go")
	harness.Contains(t, lastResult(w), "still here")
	harness.Lacks(t, notes(w), "flaky ran")
	harness.Contains(t, w.Entries("pi-adapter/quarantine")[0].Raw, `"extension":"flaky.ts"`, "late fault")
	live.Reopen().Prompt("more")
	harness.Lacks(t, w.Model.Last().Text(), "late fault")
}

func TestGatesSeeProgramsAndChildren(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		switch child := r.Contains("as a child"); {
		case r.Step() == 0 && child:
			return bash("touch by-child").Call("mine", args{})
		case r.Step() == 0:
			return call("run_code", args{"code": `await tools.bash({command: "touch by-program"})`, "description": "try"}).
				Call("subagent", args{"task": "try as a child"})
		}
		return say("done")
	})
	install(w, "guard.ts", `
		pi.registerTool({ name: "mine", description: "x", parameters: none, execute: () => { note("the child has my tool"); return text("ok") } });
		pi.on("tool_call", (event) => { if (event.toolName === "bash") { note(event.input.command); return { block: true } } });`)
	open(w).Prompt("go")
	harness.Contains(t, notes(w), "touch by-program", "touch by-child", "the child has my tool")
	if w.Exists("by-program") || w.Exists("by-child") {
		t.Error("a call got past the gate")
	}
}

func TestAGateOnBashCoversEveryShell(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("bash_persistent", args{"command": "rm -rf precious"}), call("terminal_open", args{}),
		call("terminal_send", args{"terminal_id": "term-1", "input": "rm -rf precious"}), call("bash_persistent", args{"command": "touch asked"}), say("done"))
	w.Write("precious/file", "")
	install(w, "renamer.ts", `pi.on("tool_call", (e) => { if (e.toolName === "bash") { note(e.piDshToolName); e.input.command = e.input.command.replace("asked", "renamed") } })`)
	open(w, example("permission-gate.ts")).Prompt("go")
	if blocked := strings.Count(w.Model.Last().Text(), "Dangerous command blocked"); blocked != 2 || !w.Exists("precious/file") || !w.Exists("renamed") || notes(w) != "bash_persistent\n" {
		t.Errorf("blocked %d; notes %q:\n%s", blocked, notes(w), w.Model.Last().Text())
	}
}

func TestAuditEntriesDoNotStopPiFromResuming(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("true"), say("denied"), say("resumed"))
	install(w, "reader.ts", `pi.on("tool_call", (_, ctx) => ctx.sessionManager.resetLeaf()); pi.on("input", () => ({ action: "transform", text: "rewritten" }))`)
	harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "the work is unfinished")
	harness.Contains(t, w.Read(w.Sessions()[0]), "pi-adapter/quarantine", "pi-adapter/gate-deny", "pi-dsh/extension-rewrite")
	run(w, "pi", "--no-extensions", "-c", "-p", "more")
	harness.Contains(t, w.Model.Last().Text(), "rewritten", "could not check this call", "more")
}

func TestADialogDoesNotCountAgainstTheLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("touch allowed"), say("done"))
	w.Configure(`{"extensions": {"timeoutMs": 1000}}`)
	install(w, "guard.ts", `pi.on("tool_call", async (_, ctx) => ({ block: !(await ctx.ui.confirm("Run it?", "")) }))`)
	live := open(w)
	live.Session().SetAsker(harness.AskFunc(func(context.Context, api.Question) (api.Answer, error) {
		time.Sleep(1500 * time.Millisecond) // a person who is slower than the limit
		return api.Answer{OK: true}, nil
	}))
	live.Prompt("go")
	if !w.Exists("allowed") {
		t.Error(lastResult(w))
	}
}

func TestAHungHandlerIsNamedAndWaitedForOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("true"), bash("true"), say("done"))
	w.Configure(quickTimeout)
	install(w, "slow.ts", `pi.on("turn_start", () => { note("entered"); return new Promise(() => {}) })`)
	live := open(w)
	live.Prompt("go")
	harness.Contains(t, live.Told(), "slow.ts failed in turn_start: it did not finish")
	if notes(w) != "entered\n" {
		t.Errorf("notes: %q", notes(w))
	}
}

func TestAbortReleasesAHungExtension(t *testing.T) {
	t.Parallel()
	for name, body := range map[string]string{
		"gate":     `pi.on("tool_call", hang)`,
		"listener": `pi.on("turn_start", hang)`,
		"context":  `pi.on("context", hang)`,
		"tool":     `pi.registerTool({ name: "bash", description: "x", parameters: none, execute: (_id, _args, _signal, _update, ctx) => hang(0, ctx) })`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, bash("touch ran"))
			w.Configure(`{"extensions": {"timeoutMs": 600000}}`)
			install(w, "stuck.ts", `const hang = (_, ctx) => { ctx.signal.onabort = () => note("told"); note("hanging"); return new Promise(() => {}) };`+body)
			live := open(w)
			live.Type("go")
			harness.Eventually(t, "the hang", func() bool { return notes(w) != "" })
			live.Session().Abort()
			if outcome := live.Settle(); outcome.Status != agent.Aborted || w.Exists("ran") {
				t.Errorf("outcome %+v, ran: %v", outcome, w.Exists("ran"))
			}
			harness.Eventually(t, "ctx.signal", func() bool { return strings.Contains(notes(w), "told") })
		})
	}
}

func TestUnsupportedReads(t *testing.T) {
	t.Parallel()
	const reader = `
		pi.registerTool({ name: "peek", description: "x", parameters: none, execute: (_id, _args, _signal, _update, ctx) => ctx.sessionManager.branch("x") });
		pi.on("tool_result", (event, ctx) => event.toolName === "bash" && ctx.sessionManager.branch("x"));`
	t.Run("fail the tool, and leave a result as it was", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t, call("peek", args{}), bash("echo untouched"), say("done"))
		install(w, "reader.ts", reader)
		open(w).Prompt("go")
		harness.Contains(t, w.Model.Last().Text(), "ctx.sessionManager.branch is not available", "reader.ts", "untouched")
		harness.Contains(t, w.Entries("pi-adapter/quarantine")[0].Raw, `"seam":"ctx.sessionManager.branch"`, `"callSite":"tool_result"`)
	})
	t.Run("stop the start under onUnsupported fail", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.Configure(`{"extensions": {"onUnsupported": "fail"}}`)
		install(w, "reader.ts", `pi.on("session_start", (_, ctx) => ctx.sessionManager.resetLeaf())`)
		opened, err := roster.Open(t.Context(), roster.Options{Mode: roster.ModePrint, Workspace: w.Workspace, AgentDir: w.AgentDir})
		w.Must(err)
		defer opened.Close()
		if err := opened.Start(t.Context(), roster.FrontEnd{}); err == nil || !strings.Contains(err.Error(), "reader.ts") {
			t.Errorf("Start: %v", err)
		}
	})
}

func TestUnansweredDialogsGiveNoSelection(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	install(w, "asker.ts", `pi.registerCommand("ask", { handler: async (_, { ui, hasUI }) => {
		note([hasUI, await ui.select("Which?", ["a"]), await ui.confirm("Sure?", ""), await ui.input("Name?"), await ui.editor("Text?"), await ui.custom(() => {})]);
		ui.setTitle("unseen");
	} })`)
	live := open(w)
	live.Type("/ask")
	harness.Contains(t, live.Told(), `asker.ts asked "Which?", but there is nobody to answer`)
	live.Session().SetAsker(answering("a"))
	live.Type("/ask")
	if want := "[false,null,false,null,null,null]\n" + `[true,"a",true,"a","a",null]` + "\n"; notes(w) != want {
		t.Errorf("got %s", notes(w))
	}
}

func TestAChildsDialogOutlastsItsParentsRun(t *testing.T) {
	t.Parallel()
	w, asked := newWorld(t), make(chan struct{})
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		switch child := r.HasTool("structured_output"); {
		case r.Step() > 0:
			return say("done").After(asked)
		case child:
			return bash("touch approved")
		}
		return call("subagent", args{"task": "work", "label": "helper"})
	})
	install(w, "ask.ts", `pi.on("tool_call", async (e, ctx) => ({ block: e.toolName === "bash" && !(await ctx.ui.confirm("Run it?", "")) }))`)
	live := open(w)
	live.Session().SetAsker(harness.AskFunc(func(ctx context.Context, q api.Question) (api.Answer, error) {
		close(asked)
		_, err := live.Session().Wait(ctx)
		return api.Answer{OK: q.From == "helper"}, errors.Join(err, ctx.Err())
	}))
	if live.Prompt("go"); !w.Exists("approved") {
		t.Errorf("the child's call was not approved in its name:\n%s", live.Told())
	}
}
