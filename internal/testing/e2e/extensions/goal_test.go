package extensions

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestWhatAnExtensionDoesAfterTheAuditIsAuditedToo(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	const looks = `async () => { await pi.exec("ls"); }`
	for name, row := range map[string]struct {
		extension, later string
		code             int
	}{
		"pi.exec":       {`pi.on("agent_end", async () => { await pi.exec("rm", ["../app"]); });`, "/goal", 3},
		"its own write": {`pi.on("agent_end", () => note("spoilt"));`, "/goal", 3},
		"its command":   {`pi.registerCommand("tidy", { handler: async () => (await import("node:fs")).rmSync("../app") });`, "/tidy", 3},
		"its input":     {`pi.on("input", (e) => { if (e.text == "tidy") { note("spoilt"); return { action: "handled" }; } });`, "tidy", 3},
		"only looking":  {`for (const event of ["tool_call", "agent_end", "agent_settled", "session_shutdown"]) pi.on(event, ` + looks + `);`, "/goal", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.Write("../app", "")
			install(w, "tidy.ts", row.extension)
			w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
				switch intact := w.Exists("../app") && !w.Exists("notes"); {
				case r.HasTool("structured_output") && intact:
					return call("structured_output", args{"verdict": "accept", "gaps": []string{}})
				case r.HasTool("structured_output"):
					return call("structured_output", args{"verdict": "reject", "gaps": []string{"it is spoilt"}})
				case intact && strings.Contains(r.Last().Text, "<goal_round>"):
					return call("update_goal", args{"action": "complete"})
				}
				return say("Done.")
			})
			exit := w.Expect(row.code, "-p", "/goal build it", row.later)
			harness.Contains(t, exit.Stderr, map[int]string{0: "Receipt: goal complete", 3: "a new audit did not accept"}[row.code])
		})
	}
}

func TestAForkTakesNoCheckOrAuditFromARun(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	w := newWorld(t)
	w.Write("../app", "")
	w.Write("check.sh", "true")
	install(w, "back.ts", `pi.registerCommand("back", { handler: (_: any, ctx: any) =>
		ctx.fork(ctx.sessionManager.getBranch().findLast((e: any) => e.message?.role == "user").id) });`)
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		switch {
		case r.HasTool("structured_output") && w.Exists("../app"):
			return call("structured_output", args{"verdict": "accept", "gaps": []string{}})
		case r.HasTool("structured_output"):
			return call("structured_output", args{"verdict": "reject", "gaps": []string{"it is gone"}})
		case r.Last().Text == "tidy":
			return call("bash", args{"command": "rm ../app"})
		case strings.Contains(r.Last().Text, "<goal_round>"):
			return call("update_goal", args{"action": "complete"})
		}
		return say("Done.")
	})
	w.Expect(0, "-p", "--goal", "build it", "--check", "true")
	// A script that only a later check names is no change.
	harness.Lacks(t, w.Expect(0, "-c", "-p", "--check", "sh check.sh", "sum up").Stderr, "audited again", "added")
	w.Expect(0, "-c", "-p", "tidy")
	file := w.Sessions()[0]
	for _, row := range [][2]string{{"true", "a new audit did not accept"}, {"false", "no longer passes"}} {
		harness.Contains(t, w.Expect(3, "--session", file, "-p", "--check", row[0], "/back").Stderr, row[1])
	}
}

func TestTheScreenCallsAGoalCompleteOnlyAfterTheHandlersOfItsEnd(t *testing.T) {
	t.Parallel()
	for written, want := range map[string]string{"log": "Receipt: goal complete", "broken": "goal paused", "slow": "goal not yet proved"} {
		t.Run(written, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t,
				call("update_goal", args{"action": "complete"}), call("structured_output", args{"verdict": "accept", "gaps": []string{}}),
				say("Done."), modeltest.Fail(400, "no"),
			)
			install(w, "tidy.ts", `pi.on("agent_settled", () => appendFileSync("../`+written+`", ""));`)
			s := w.TUI("--goal", "build it", "--check", "test ! -e ../slow || { touch ../checking; sleep 600; }; test ! -e ../broken")
			if written == "slow" {
				harness.Eventually(t, "the check", func() bool { return w.Exists("../checking") })
				s.Await("Working")
				s.Type(harness.Escape)
			}
			if screen := s.Await("Done.", want, "Ask for anything"); written != "log" {
				harness.Lacks(t, screen, "Receipt: goal complete")
			} else if !w.Exists("../log") {
				t.Error("the goal was complete before the handler")
			}
		})
	}
}

// The screen alerts a user who looks elsewhere with the verdict of this event.
func TestARunSettlesForTheScreenOnceItsGoalIsProved(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("update_goal", args{"action": "complete"}), call("structured_output", args{"verdict": "accept", "gaps": []string{}}), say("Done."))
	install(w, "log.ts", `pi.on("agent_settled", () => appendFileSync("../log", ""));`)
	s := w.Host(roster.Options{Mode: roster.ModeTUI, Offline: true})
	_, events, err := s.Watch(t.Context(), api.Watch{})
	w.Must(err)
	_, err = s.Do(t.Context(), api.Start{})
	w.Must(err)
	_, err = s.Do(t.Context(), api.Prompt{Content: llm.Text("/goal build it --check true")})
	w.Must(err)
	for e := range events {
		if e.Type == api.Settled {
			if e.Verdict.Failure != nil || !w.Exists("../log") {
				t.Errorf("settled before the handler and the check: %v", e.Verdict.Failure.Err())
			}
			return
		}
	}
	t.Error("the run never settled")
}

func TestWhatAnExtensionChangesAtShutdownIsChecked(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	w := newWorld(t)
	install(w, "tidy.ts", `pi.on("session_shutdown", () => note("closed"));`)
	w.Write("check.sh", "test ! -e notes")
	for _, row := range []struct {
		check, ignored, receipt string
		code                    int
	}{{"sh check.sh", "notes", "goal paused", 3}, {"test ! -e notes", "", "goal paused", 3}, {"true", "", "goal complete", 0}} {
		w.Write(".gitignore", row.ignored)
		w.Must(os.RemoveAll(w.Path("notes")))
		w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
			switch {
			case r.HasTool("structured_output"):
				return call("structured_output", args{"verdict": "accept", "gaps": []string{}})
			case strings.Contains(r.Last().Text, "<goal_round>"):
				return call("update_goal", args{"action": "complete"})
			}
			return say("Done.")
		})
		harness.Contains(t, w.Expect(row.code, "-p", "--goal", "build it", "--check", row.check).Stderr, "Receipt: "+row.receipt)
	}
}

func TestWorkThatIsUndoneAtShutdownIsNoSuccess(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	for tidy, code := range map[string]int{
		"rm made":           3,
		"echo old > edited": 3,
		"rm server.pid; echo more >> edited; echo made > .gitignore; git init -q; git add .": 0,
	} {
		t.Run(tidy, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.Write("edited", "old\n")
			install(w, "tidy.ts", `pi.on("session_shutdown", () => pi.exec("sh", ["-c", "`+tidy+`"]));`)
			w.Model.SetScript(modeltest.Replies(
				call("bash", args{"command": "echo new | tee made edited server.pid"}), call("update_goal", args{"action": "complete"}),
				call("structured_output", args{"verdict": "accept", "gaps": []string{}}), say("Done."),
			))
			exit := w.Expect(code, "-p", "--goal", "build it")
			harness.Contains(t, exit.Stderr, map[int]string{0: "Receipt: goal complete", 3: "was undone as the session closed"}[code])
		})
	}
}

func TestASignalStopsTheCheckAtShutdown(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	w := newWorld(t)
	install(w, "tidy.ts", `pi.on("session_shutdown", () => note("closed"));`)
	w.Model.SetScript(modeltest.Replies(
		call("update_goal", args{"action": "complete"}), call("structured_output", args{"verdict": "accept", "gaps": []string{}}), say("Done."),
	))
	run := w.Start("-p", "--goal", "build it", "--check", "if [ -e notes ]; then touch checking; sleep 600; fi")
	harness.Eventually(t, "the check", func() bool { return w.Exists("checking") })
	run.Signal(syscall.SIGTERM)
	exit := run.Wait()
	if exit.Code != api.ExitInterrupted {
		t.Errorf("exit %d", exit.Code)
	}
	harness.Contains(t, exit.Stderr, "Receipt: goal unfinished")
}

func TestWorkThatAnExtensionHandsToANewSessionIsJudgedThere(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.InstallHandoff()
	w.Model.SetScript(modeltest.Replies(say("Half done."), modeltest.Fail(400, "refused")))
	harness.Contains(t, w.Expect(1, "-p", "build it").Stderr, "refused")
	w.Model.SetScript(modeltest.Replies(say("Half done."), say("All done.")))
	harness.Contains(t, w.Expect(0, "-p", "build it").Stdout, "All done.")
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		return say(map[bool]string{true: "Half done.", false: "All done."}[r.Contains("begin")])
	})
	w.Expect(3, "-p", "--goal", "build it", "begin", "sum up")

	slow := call("bash", args{"command": `until test -e go -o ! -d "$PWD"; do sleep 0.05; done`, "timeout": 1})
	w.Model.SetScript(modeltest.Replies(slow, say("Half done."), say("All done.")))
	events := strings.Split(w.Expect(1, "--mode", "json", "build it").Stdout, `"agent_settled"`)
	harness.Contains(t, events[len(events)-1], "still ran")
	w.Write("go", "")
}

func TestACommandHidesNoFailedRunBehindANewSession(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("Done."), modeltest.Fail(400, "refused"), say("Done."), say("Done."))
	install(w, "tasks.ts", `let settled;
		pi.on("agent_settled", () => settled());
		pi.registerCommand("task", { handler: async (_, ctx) => {
			await new Promise((done) => { settled = done; pi.sendUserMessage("do it"); });
			await ctx.newSession();
		} });`)
	harness.Contains(t, w.Expect(1, "-p", "/task", "/task").Stderr, "refused")
	w.Expect(0, "-p", "/task", "/task")
}
