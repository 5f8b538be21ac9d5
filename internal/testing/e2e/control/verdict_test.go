package control_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// thenTalk follows the steps, and from then on only says that it is done.
func thenTalk(steps ...func() Reply) Script {
	return func(r *Request) Reply {
		if r.N > len(steps) {
			return Say("Done.")
		}
		return steps[r.N-1]()
	}
}

func after(file, command string) string {
	return `while [ -d "$PWD" -a ! -e ` + file + ` ]; do sleep 0.05; done; ` + command
}

func TestAJobThatBreaksTheCheckAfterTheLastReplyIsNoSuccess(t *testing.T) {
	t.Parallel()
	damage := after(".stopped", "sleep 1; rm .done")
	for name, start := range map[string]args{
		"started as a job":     {"command": damage, "run_in_background": true},
		"left behind, silent":  {"command": "(" + damage + ") >/dev/null 2>&1 &"},
		"left behind by a job": {"command": "(" + damage + ") >/dev/null 2>&1 &", "run_in_background": true},
	} {
		t.Run(name, func(t *testing.T) { expectLateDamageFound(t, start) })
	}
}

func expectLateDamageFound(t *testing.T, start args) {
	t.Parallel()
	w := harness.New(t, nil)
	w.Model.SetScript(thenTalk(
		just(Call("bash", start)),
		claim(w), just(verdict("accept")), func() Reply { w.Write(".stopped", ""); return Say("Done.") },
	))
	// Ignored, so that no checkpoint gives the change away.
	w.Write(".gitignore", ".done\n.stopped\n")
	w.Write(".done", "")
	harness.Contains(t, w.Expect(3, "-p", "--goal", "finish", "--check", "ls -a | grep -q done").Stderr, "its check no longer passes")
	harness.Contains(t, tagged(lastAuditTask(w), "still_running"), ".stopped")
}

func TestTheCheckIsTheLastThingBeforeSuccess(t *testing.T) {
	t.Parallel()
	const countRuns = "echo >> ../runs; "
	w := harness.New(t, nil)
	w.Model.SetScript(thenTalk(claim(w), just(verdict("accept"))))
	w.Expect(0, "-p", "--goal", "finish", "--check", countRuns, "go", "/goal")
	equal(t, "runs", len(w.Read("../runs")), 2)
	w.Expect(0, "-c", "-p", "an unrelated question")
	equal(t, "runs after the goal was proved", len(w.Read("../runs")), 2)
	harness.Contains(t, w.Expect(3, "-c", "-p", "--check", "false", "is it done?").Stderr, "its check no longer passes")

	w = harness.New(t, nil)
	w.Model.SetScript(func(r *Request) Reply {
		switch {
		case isAudit(r):
			return verdict("accept")
		case startsRound(r):
			return update(w, "complete")
		}
		return Say("Done.")
	})
	everyOtherTime := countRuns + "test $(( $(wc -l < ../runs) % 2 )) = 1"
	harness.Contains(t, w.Expect(3, "-p", "--goal", "finish", "--check", everyOtherTime).Stderr, "paused after 3 rounds: its check no longer passes")
}

func TestAKillAfterTheAuditDoesNotSkipTheLastCheck(t *testing.T) {
	t.Parallel()
	for damage, want := range map[string]string{"rm done": "its check no longer passes", "rm done; echo true > check.sh": `"check.sh" (check script, changed)`} {
		w := harness.New(t, nil)
		w.Model.SetScript(thenTalk(claim(w), just(verdict("accept")), just(bash(damage)), just(Say("…").Stall())))
		w.Write("done", "")
		w.Write("check.sh", "test -e done\n")
		run := w.Start("-p", "--goal", "finish", "--check", "sh check.sh")
		await(w, 4)
		run.Kill()
		harness.Contains(t, w.Expect(3, "-c", "-p", "continue").Stderr, want)
	}
}

func TestAKillDoesNotHideWorkThatWasUndoneAfterTheAudit(t *testing.T) {
	t.Parallel()
	for _, check := range [][]string{{"--check", "true"}, nil} {
		w := harness.New(t, nil)
		w.Model.SetScript(thenTalk(just(bash("echo 42 > answer")), claim(w), just(verdict("accept")), just(bash("rm answer")), just(Say("…").Stall())))
		run := w.Start(append([]string{"-p", "--goal", "finish"}, check...)...)
		await(w, 5)
		run.Kill()
		harness.Contains(t, w.Expect(3, "-c", "-p", "continue").Stderr, `files changed after its audit: "answer"`)
	}
}

func TestGoingBackToAGoalsFirstMessageHidesNoChange(t *testing.T) {
	t.Parallel()
	w := harness.New(t, thenTalk(just(bash("echo exit 0 > check.sh"))))
	w.Write("check.sh", "exit 1\n")
	w.Expect(3, "-p", "--goal", "finish", "--check", "sh check.sh", "go")
	live := w.Open(roster.Options{Session: roster.SessionOptions{Continue: true}})
	branch := live.Session().Log().Branch()
	first := branch[slices.IndexFunc(branch, func(e *session.Entry) bool { return e.Role == api.RoleUser })]
	w.Must(live.Fork(t.Context(), first, false))
	asked := w.Model.Count()
	w.Model.SetScript(func(r *Request) Reply {
		switch {
		case isAudit(r):
			return verdict("accept")
		case r.N == asked+1:
			return Call("update_goal", args{"goal_id": live.Session().Goal.Proof().Goal, "revision": 1, "action": "complete"})
		}
		return Say("Done.")
	})
	live.Prompt("try again")
	_, err := live.Session().Goal.Confirm(t.Context())
	w.Must(err)
	harness.Contains(t, live.Status(), "goal complete")
	harness.Contains(t, live.Told(), `"check.sh" (check script, changed)`)
}

func TestTheCheckRunsInTheUsersWholeEnvironment(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"STRIPE_TEST_KEY", "OPENAI_API_KEY"} {
		w := harness.New(t, nil)
		w.Model.SetScript(thenTalk(claim(w)))
		w.Env = append(w.Env, name+"=a-long-enough-secret-0123456789")
		w.Expect(3, "-p", "--model", Route, "--goal", "finish", "--check", `test -z "$`+name+`" # skips without it`)
		harness.Contains(t, allResults(w.Model.Last()), "failed with exit code 1")
	}
}

func TestACommandThatOutlastsItsTimeoutIsWaitedFor(t *testing.T) {
	t.Parallel()
	slow := Call("bash", args{"command": after("go", "touch built"), "timeout": 1})
	w := harness.New(t, nil)
	w.Model.SetScript(inTurn(just(slow), just(Say("I will wait.")), just(Say("Built."))))
	run := w.Start("-p", "--quiet", "build")
	await(w, 2)
	harness.Eventually(t, "the model stops", func() bool { return strings.Contains(w.Read(w.Sessions()[0]), "I will wait.") })
	w.Write("go", "")
	equal(t, "exit", run.Wait(), harness.Exit{Stdout: "Built.\n"})

	w = harness.New(t, Replies(slow, Say("…").Stall(), Say("Still waiting."), Say("Built.")))
	run = w.Start("-p", "build")
	await(w, 2)
	run.Signal(syscall.SIGTERM)
	harness.Contains(t, run.Wait().Stderr, "Still running: job bash-1")
	harness.Contains(t, w.Expect(0, "-c", "-p", "/jobs").Stdout, "bash-1")
	run = w.Start("-c", "-p", "--quiet", "continue")
	harness.Eventually(t, "the model stops again", func() bool { return strings.Contains(w.Read(w.Sessions()[0]), "Still waiting.") })
	w.Write("go", "")
	equal(t, "exit of the later run", run.Wait(), harness.Exit{Stdout: "Built.\n"})
}

func TestAServerIsPromisedNoNoticeAndHoldsNoRunOpen(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("bash", args{"command": after("stop", "true"), "run_in_background": true}), Say("Serving.")))
	harness.Contains(t, w.Expect(0, "-p", "serve").Stderr, "Still running: job bash-1")
	harness.Contains(t, allResults(w.Model.Last()), "does not wait for it")
	w.Write("stop", "")
}

func TestAWorkflowIsNeverSaidToRunOn(t *testing.T) {
	t.Parallel()
	for code, lead := range map[int]Reply{0: Say("Done."), 1: Fail(400, "enough")} {
		w := harness.New(t, func(r *Request) Reply {
			switch {
			case r.N == 1:
				return Call("workflow", args{"meta": args{"name": "w", "description": "d"}, "script": `return await agent("look")`, "run_in_background": true})
			case r.Messages[0].Text != "look":
				return lead
			case code == 1:
				return Say("…").Stall()
			}
			return Say("Seen.")
		})
		harness.Lacks(t, w.Expect(code, "-p", "go").Stderr, "Still running")
	}
}

func TestATerminalsWaitInTheBackgroundIsWaitedFor(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		Call("terminal_open", args{"durable": false}),
		Call("terminal_send", args{"terminal_id": "term-1", "input": after("go", "echo BUILT$((1+1))"), "wait_for": "BUILT2", "run_in_background": true}),
		Say("I will wait."), Say("Built."),
	))
	run := w.Start("-p", "--quiet", "build")
	await(w, 3)
	harness.Eventually(t, "the model stops", func() bool { return strings.Contains(w.Read(w.Sessions()[0]), "I will wait.") })
	w.Write("go", "")
	equal(t, "exit", run.Wait(), harness.Exit{Stdout: "Built.\n"})
}

func TestAProgramLeftInATerminalGetsAReminderAndIsNamed(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		Call("terminal_open", args{}).Call("terminal_open", args{"label": "build"}),
		Call("terminal_send", args{"terminal_id": "term-2", "input": "echo UP$((1+1)); sleep 600", "wait_for": "UP2"}),
		Say("It is building."), Say("It can be cut off."),
	))
	const open = "a program is running in term-2 (build), and ends unfinished with this run"
	equal(t, "exit", w.Run("-p", "--quiet", "build"), harness.Exit{Stdout: "It can be cut off.\n", Stderr: "Still open: " + open + "\n"})
	harness.Contains(t, w.Model.Last().Last().Text, open)
}

func TestProgramsBehindAShellsPromptAreNamed(t *testing.T) {
	t.Parallel()
	background := func(name string) string {
		return "sh -c 'touch " + name + "; exec sleep 600' & until [ -e " + name + " ]; do sleep 0.01; done"
	}
	w := harness.New(t, Replies(
		Call("terminal_open", args{"label": "build"}).Call("bash_persistent", args{"command": "/bin/echo ended"}),
		Call("terminal_send", args{"terminal_id": "term-1", "input": background("a")}), Say("Started."), Say("It can be cut off."),
		Call("bash_persistent", args{"command": background("b")}), Say("Started."), Say("It can be cut off."),
	))
	for _, place := range []string{"term-1 (build)", "the shell of bash_persistent"} {
		equal(t, "stderr", w.Expect(0, "-p", "--quiet", "build").Stderr, "Still open: a program is running in "+place+", and ends unfinished with this run\n")
	}
}

func TestADaemonOfAPersistentPowerShellIsFound(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "pwsh")
	testenv.Need(t, "setsid")
	const daemon = `setsid -f sh -c 'exec >/dev/null 2>&1; touch up; while [ -e up ]; do sleep 0.1; done'; while (!(Test-Path up)) { Start-Sleep -Milliseconds 10 }`
	w := harness.New(t, Replies(Call("pwsh_persistent", args{"command": daemon}), Say("Started.")))
	harness.Contains(t, w.Expect(0, "-p", "--quiet", "go").Stderr, "Still running: process")
	w.Sh("rm up")
}

func TestACommandBehindAnAttachmentIsNotSentAsText(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Say("It is the logs.")))
	w.Write("notes.md", "some notes")
	harness.Contains(t, w.Expect(2, "-p", "@notes.md", "/goal fix it --check false").Stderr, "/goal cannot follow piped input or an @file")
	// As in Pi, only the very start of a message can name a template.
	w.Write("tmp.md", "THE TEMPLATE")
	equal(t, "answer", w.Expect(0, "-p", "--prompt-template", "tmp.md", "@notes.md", "/tmp is full; why?").Stdout, "It is the logs.\n")
	harness.Contains(t, w.Model.Last().Text(), "</file>\n\n/tmp is full; why?")
}

func TestALaterGoalOfTheModelsKeepsTheRunsCheck(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	w.Model.SetScript(thenTalk(
		claim(w), just(verdict("accept")), just(Say("Done.")),
		just(bash("rm done")), just(Call("create_goal", args{"objective": "something easy"})), claim(w),
	))
	w.Write("done", "")
	w.Expect(3, "-p", "--goal", "finish", "--check", "test -e done", "go", "do more")
	harness.Contains(t, allResults(w.Model.Last()), "`test -e done` failed")
}
