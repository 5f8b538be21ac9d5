package extensions

import (
	"strings"
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// Each defines work(ctx), which has another agent do "inner task".
const (
	innerSession = `const open = async (ctx) => {
		const { createAgentSession, SessionManager, DefaultResourceLoader, getAgentDir } = require("@earendil-works/pi-coding-agent");
		const resourceLoader = new DefaultResourceLoader({ cwd: ctx.cwd, agentDir: getAgentDir(), noExtensions: true });
		await resourceLoader.reload();
		return (await createAgentSession({ model: ctx.model, resourceLoader, sessionManager: SessionManager.inMemory() })).session;
	};`
	workByPrompt  = innerSession + `const work = async (ctx) => (await open(ctx)).prompt("inner task");`
	workByMessage = innerSession + `const work = async (ctx) => (await open(ctx)).sendCustomMessage({ customType: "x", content: "inner task" }, { triggerTurn: true });`
	workByProcess = `const work = async () => {
		await pi.exec("true");
		const child = require("child_process").spawn(process.execPath, [process.argv[1], "--no-extensions", "--no-session", "-p", "inner task"], { stdio: "ignore" });
		await new Promise((resolve) => child.on("close", resolve));
	};`
)

func TestAnAgentThatNothingAwaitsIsWaitedFor(t *testing.T) {
	t.Parallel()
	const report = `.then(() => setTimeout(() => pi.sendUserMessage("the agent has ended"), 20))`
	const fromCommand = `pi.registerCommand("go", { handler: (_, ctx) => void work(ctx)` + report + ` })`
	for name, tt := range map[string]struct{ body, prompt string }{
		"a command's session": {workByPrompt + fromCommand, "/go"},
		"a command's process": {workByProcess + fromCommand, "/go"},
		"a handler's session": {workByMessage + `const off = pi.on("agent_settled", (_, ctx) => { off(); work(ctx)` + report + ` })`, "go"},
		"a tool's process": {workByProcess + `pi.registerTool({ name: "start", description: "x", parameters: none,
			execute: () => (work()` + report + `, text("started")) })`, "start it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			install(w, "background.ts", tt.body)
			w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
				switch {
				case r.Contains("the agent has ended"):
					return say("All done.")
				case r.Step() == 0 && r.Contains("inner task"):
					return bash("touch made")
				case r.Step() == 0 && r.Contains("start it"):
					return call("start", args{})
				}
				return say("So far, so good.")
			})
			if exit := w.Expect(0, "-p", tt.prompt); exit.Stdout != "All done.\n" || !w.Exists("made") {
				t.Errorf("made: %v, %+v", w.Exists("made"), exit)
			}
		})
	}
}

func TestACommandsLaterFailureFailsTheRun(t *testing.T) {
	t.Parallel()
	command := func(body string) string { return `pi.registerCommand("go", { handler(_, ctx) { ` + body + ` } });` }
	for name, tt := range map[string]struct{ body, told string }{
		"a command that it sends": {command(`pi.sendUserMessage("/inner", { expandPromptTemplates: true })`) +
			`pi.registerCommand("inner", { handler() { throw new Error("it broke") } })`, "it broke"},
		"a rejection":        {command(`pi.exec("true").then(() => { throw new Error("it broke") })`), "it broke"},
		"a timer":            {command(`setTimeout(() => { throw new Error("it broke") }, 20)`), "it broke"},
		"a callback":         {command(`require("child_process").exec("true", () => ctx.ui.notify("it broke", "error"))`), "it broke"},
		"a compaction":       {command(`ctx.compact({ onError() {} })`), "compact"},
		"a program":          {command(`require("child_process").spawn("sh", ["-c", "sleep 0.2; false"]).on("close", () => ctx.ui.notify("it broke", "error"))`), "it broke"},
		"a question":         {command(`ctx.ui.confirm("Deploy?", "")`), "nobody to answer"},
		"a request":          {command(`ctx.modelRegistry.complete(ctx.model, { messages: [{ role: "user", content: "hi" }] })`), "no credit"},
		"a cancelled change": {command(`ctx.newSession()`) + `pi.on("session_before_switch", () => ({ cancel: true }))`, "cancelled"},
		"a fork":             {command(`ctx.fork("nowhere")`), "nowhere"},
		"a stale message":    {command(`ctx.newSession().then(() => pi.sendUserMessage("the rest"))`), "stale"},
		"its session":        {workByPrompt + command(`work(ctx)`), "no credit"},
		"its process":        {workByProcess + command(`work()`), "exited with 1"},
		"the host's end":     {workByProcess + command(`work(); setTimeout(() => process.exit(7), 20)`), "exit status 7"},
		"an exit code":       {command(`process.exitCode = 2`), "exit code to 2"},
		"a swallowed prompt": {`pi.on("input", (_, ctx) => { ctx.ui.notify("it broke", "error"); return { action: "handled" } })`, "it broke"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.Model.SetScript(modeltest.Always(modeltest.Fail(400, "no credit")))
			install(w, "late.ts", tt.body)
			harness.Contains(t, w.Expect(1, "-p", "/go").Stderr, tt.told)
		})
	}
}

func TestACommandThatOnlyReportsAnErrorFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("Done."))
	harness.Contains(t, w.Expect(1, "-e", example("handoff.ts"), "-p", "/handoff the rest").Stderr, "requires interactive mode")

	install(w, "sturdy.ts", `
		pi.registerCommand("go", { handler(_, ctx) { ctx.ui.notify("using the defaults", "error"); pi.sendUserMessage("work") } });
		pi.on("turn_end", (_, ctx) => { ctx.ui.notify("no status today", "error"); Promise.reject(new Error("no telemetry")) });`)
	harness.Contains(t, w.Expect(0, "-p", "/go").Stderr, "using the defaults", "no status today", "no telemetry")
}

func TestAMessageThatIsLostFailsTheRun(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ body, told string }{
		"a command that throws": {`pi.registerCommand("next", { handler() { throw new Error("it broke") } });
			pi.on("agent_settled", () => pi.sendUserMessage("/next", { expandPromptTemplates: true }))`, "it broke"},
		"at shutdown": {`pi.on("session_shutdown", () => pi.sendUserMessage("one more thing"))`, "as the session closed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, say("Half done."))
			install(w, "next.ts", tt.body)
			harness.Contains(t, w.Expect(1, "-p", "go", "/name later").Stderr, tt.told)
		})
	}
}

func TestAMessageFromAShortTimerIsAnsweredAndNoOtherTimerIsWaitedFor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("Half done."), say("Nearly done."), say("All done."))
	install(w, "poll.ts", `let runs = 0; pi.on("agent_end", (_, ctx) => {
		if (++runs !== 2) return;
		const poll = setInterval(() => { if (ctx.isIdle()) { clearInterval(poll); pi.sendUserMessage("and on") } }, 200);
	})`)
	install(w, "loop.ts", `const off = pi.on("agent_end", async () => {
		off();
		setInterval(() => {}, 10);
		setTimeout(() => {}, 3_600_000);
		require("timers/promises").setTimeout(300).then(() => pi.sendUserMessage("go on"));
	})`)
	harness.Contains(t, w.Expect(0, "-p", "go").Stdout, "All done.")
}

func TestAnOverdueHandlerOfARunsEndIsWaitedFor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("Half done."), say("All done."))
	w.Configure(quickTimeout)
	install(w, "drain.ts", `const off = pi.on("agent_end", async () => {
		off();
		await new Promise((resolve) => pi.on("agent_settled", () => void setTimeout(resolve, 500).unref()));
		pi.sendUserMessage("the background work has ended");
	})`)
	harness.Contains(t, w.Expect(0, "-p", "go").Stdout, "All done.")
}

func TestTheModelGoesOnAfterAReloadThatItAskedFor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("I will reload first.").Call("reload_runtime", args{}), say("All done."))
	harness.Contains(t, w.Expect(0, "-e", example("reload-runtime.ts"), "-p", "go").Stdout, "All done.")
}

func TestALoopThatGetsNowhereIsStopped(t *testing.T) {
	t.Parallel()
	const again = `pi.on("agent_end", () => pi.sendUserMessage("again", { deliverAs: "followUp" }))`
	for name, tt := range map[string]struct {
		body     string
		reply    modeltest.Reply
		requests int
	}{
		"failures":                 {again, modeltest.Fail(400, "no"), 3},
		"failures within a turn":   {strings.Replace(again, "agent_end", "turn_start", 1), modeltest.Fail(400, "no"), 3},
		"the same words, no tools": {again, say("Nothing is left."), 33},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.Model.SetScript(modeltest.Always(tt.reply))
			install(w, "loop.ts", tt.body)
			if w.Expect(1, "-p", "go"); w.Model.Count() != tt.requests {
				t.Errorf("%d requests, want %d", w.Model.Count(), tt.requests)
			}
		})
	}
}

func TestALoopThatWorksOutlastsItsFailures(t *testing.T) {
	t.Parallel()
	no := modeltest.Fail(400, "no")
	w := newWorld(t, no, no, say("Again."), say("One."), no, no, say("Again."), say("Two."))
	install(w, "loop.ts", `let left = 5; pi.on("agent_end", () => void (left-- && pi.sendUserMessage("again", { deliverAs: "followUp" })))`)
	harness.Contains(t, w.Expect(0, "-p", "go").Stdout, "Two.")
}

func TestACommandsNextMessageHidesNoFailedRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say(""), say(""), say(""), say("The second is done."), say("Both are done."))
	install(w, "steps.ts", `pi.registerCommand("go", { async handler(_, ctx) {
		pi.sendUserMessage("first"); await ctx.waitForIdle(); pi.sendUserMessage("second") } })`)
	w.Expect(0, "-p", "/go")
	harness.Contains(t, w.Model.Last().Text(), "left undone")

	w.Model.SetScript(modeltest.Replies(modeltest.Fail(400, "refused"), say("The second is done.")))
	install(w, "steps.ts", `pi.registerCommand("go", { async handler(_, ctx) {
		pi.sendUserMessage("first"); await ctx.waitForIdle(); await ctx.newSession({ withSession: (next) => next.sendUserMessage("second") }) } })`)
	harness.Contains(t, w.Expect(1, "-p", "/go").Stderr, "refused")
}

func TestACommandsServersAreNotWaitedFor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("Done."))
	install(w, "servers.ts", `pi.registerCommand("serve", { handler() {
		const { exec, spawn } = require("child_process");
		spawn("cat").stdin.write("hello");
		spawn("cat").unref();
		exec("cat").unref();
	} })`)
	w.Expect(0, "-p", "/serve", "go")
}

const patientForASecond = `{"extensions": {"timeoutMs": 6000}}`

func TestACommandsServiceEndsWithTheSession(t *testing.T) {
	t.Parallel()
	const server = `process.execPath, ["-e", "require('net').createServer().listen(0, '127.0.0.1')"]`
	for name, start := range map[string]string{
		"a server":              `spawn(` + server + `).on("exit", () => ctx.ui.notify("it has stopped", "error"))`,
		"a server by execFile":  `execFile(` + server + `, () => {})`,
		"what nobody waits for": `spawn("cat")`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, say("Done."))
			w.Configure(patientForASecond)
			install(w, "service.ts", `pi.registerCommand("serve", { handler(_, ctx) {
				const child = require("child_process").`+start+`;
				pi.on("session_shutdown", () => new Promise((stopped) => child.on("close", stopped).kill()));
			} })`)
			harness.Contains(t, w.Expect(0, "-p", "/serve", "go").Stderr, "/serve of the extension service.ts leaves running")
		})
	}
}

func TestWhatOutlastsItsWaitFailsACommandOnlyIfTheShutdownLeavesIt(t *testing.T) {
	t.Parallel()
	const silentSite = `const site = require("http").createServer(() => {}).listen(0, "127.0.0.1");`
	for name, start := range map[string]string{
		"a long poll": `fetch("http://127.0.0.1:" + site.address().port, { signal }).catch(() => {})`,
		"a watcher":   `require("child_process").spawn("cat", { signal }).on("error", () => {}).on("exit", () => {})`,
		"pi.exec":     `pi.exec("sleep", ["600"], { signal })`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, say("Done."))
			w.Configure(`{"extensions": {"timeoutMs": 3000}}`)
			watch := silentSite + `const stop = new AbortController(), { signal } = stop;
				pi.registerCommand("watch", { handler() { ` + start + ` } });`
			install(w, "watch.ts", watch+`pi.on("session_shutdown", () => stop.abort())`)
			harness.Contains(t, w.Expect(0, "-p", "/watch", "go").Stderr, "/watch of the extension watch.ts leaves running")
			install(w, "watch.ts", watch)
			harness.Contains(t, w.Expect(1, "-p", "/watch").Stderr, "did not finish within 3 s")
		})
	}
}

// With this limit, a wait that goes on with the poller outlasts the test.
func TestAPollerDoesNotKeepTheVerdictWaiting(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("Done."))
	w.Configure(`{"extensions": {"timeoutMs": 3600000}}`)
	install(w, "status.ts", `pi.on("agent_end", () => {
		const poll = setInterval(() => pi.exec("sleep", ["0.1"]).then(() => note("polled")), 900);
		pi.on("session_shutdown", () => clearInterval(poll));
	})`)
	w.Expect(0, "-p", "go")
	harness.Contains(t, notes(w), "polled")
}

func TestACommandsPollGetsMoreThanOneTurnAndIsNamedIfItGoesOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	install(w, "deploy.ts", `pi.registerCommand("deploy", { handler(_, ctx) {
		let turns = 0;
		const poll = setInterval(() => { if (++turns === 20) { clearInterval(poll); ctx.ui.notify("the build failed", "error") } }, 10);
	} });
	pi.registerCommand("watch", { handler: () => void setInterval(() => {}, 3_600_000) })`)
	harness.Contains(t, w.Expect(1, "-p", "/deploy").Stderr, "deploy.ts: the build failed")
	harness.Contains(t, w.Expect(0, "-p", "/watch").Stderr, "/watch of the extension deploy.ts leaves running a timer")
}

func TestALaterPromptDoesNotWaitForAnEarlierOnesInterval(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("One."), say("Two."))
	// The second run slows it, so a wait for its turn would outlast the test.
	install(w, "clock.ts", `let clock; pi.on("agent_end", () => {
		if (clock) Object.assign(clock, { _idleTimeout: 3_600_000 }).refresh();
		clock ??= setInterval(() => {}, 100);
	})`)
	w.Configure(`{"extensions": {"timeoutMs": 3600000}}`)
	w.Expect(0, "-p", "one", "two")
}

func TestWorkThatWasTakenForAServiceStillDecidesTheExit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Configure(patientForASecond)
	install(w, "suite.ts", `pi.registerCommand("test", { handler(_, ctx) {
		const suite = "const s = require('net').createServer().listen(0, '127.0.0.1'); process.stdin.on('end', () => s.close()).resume()";
		const child = require("child_process").spawn(process.execPath, ["-e", suite]).on("close", () => ctx.ui.notify("3 tests failed", "error"));
		pi.on("session_shutdown", () => void child.stdin.end());
	} })`)
	harness.Contains(t, w.Expect(1, "-p", "/test").Stderr, "suite.ts: 3 tests failed")
}

func TestProcessesAndRequestsThatNothingAwaitsAreNotCutOff(t *testing.T) {
	t.Parallel()
	const site = `const site = require("http").createServer((_, reply) => { reply.write("{"); setTimeout(() => reply.end("}"), 300).unref() }).listen(0, "127.0.0.1");
		const url = () => "http://127.0.0.1:" + site.address().port;`
	const fetchBody = `fetch(url()).then((reply) => reply.json()).then(() => note("done"))`
	const program = `require("child_process").spawn("sh", ["-c", "sleep 0.3; echo done > notes"])`
	for name, tt := range map[string]struct{ body, prompt string }{
		"a command's download": {`pi.registerCommand("go", { handler() { ` + fetchBody + ` } })`, "/go"},
		"a command's http.get": {`pi.registerCommand("go", { handler() { require("http").get(url(), (reply) => reply.resume().on("end", () => note("done"))) } })`, "/go"},
		"a handler's request":  {`pi.on("agent_end", () => void ` + fetchBody + `)`, "go"},
		"a handler's program":  {`pi.on("agent_end", () => void ` + program + `)`, "go"},
		"an agent at shutdown": {`require("fs").writeFileSync("pi", "#!/bin/sh\nsleep 0.3; echo done > notes", { mode: 0o755 });
			pi.on("session_shutdown", () => void require("child_process").spawn("./pi", ["-p", "remember"]))`, "go"},
		"a program at shutdown": {`pi.on("session_shutdown", () => void ` + program + `)`, "go"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, say("Done."))
			install(w, "late.ts", site+tt.body)
			w.Expect(0, "-p", tt.prompt)
			harness.Contains(t, notes(w), "done")
		})
	}
}

func TestASignalThatCutsOffACommandsProcessIsNoSuccess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Configure(patientForASecond)
	install(w, "build.ts", `pi.registerCommand("build", { handler: () => void require("child_process").spawn("cat") });
		pi.on("session_shutdown", () => note("closing"));`)
	run := w.Start("-p", "/build")
	harness.Eventually(t, "the close", func() bool { return notes(w) != "" })
	run.Signal(syscall.SIGINT)
	if exit := run.Wait(); exit.Code != api.ExitInterrupted {
		t.Errorf("%+v", exit)
	}
}

func TestAProcessThatTheExitWaitsForCannotBreakTheCheckUnseen(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	w := newWorld(t, call("update_goal", args{"action": "complete"}), call("structured_output", args{"verdict": "accept", "gaps": []string{}}), say("Done."))
	install(w, "format.ts", `const { spawn } = require("child_process");
		pi.on("agent_end", () => void spawn("sh", ["-c", "sleep 1; touch broken"]));`)
	if w.Expect(api.ExitGoalUnmet, "-p", "--goal", "build it", "--check", "test ! -e broken"); !w.Exists("broken") {
		t.Error("the process was cut off")
	}
}
