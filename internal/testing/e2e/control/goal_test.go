package control_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func startsRound(r *Request) bool {
	for i := len(r.Messages) - 1; i >= 0 && r.Messages[i].Role == User; i-- {
		if strings.Contains(r.Messages[i].Text, "<goal_round>") {
			return true
		}
	}
	return false
}

func TestCompleteRunsTheCheckAndThenTheAuditor(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	complete := func() Reply { return update(w, "complete", "evidence", "I made it") }
	w.Model.SetScript(inTurn(
		complete, just(Say("more to do")),
		just(bash("touch done")), complete, just(bash("touch by-auditor")), just(verdict("reject", "no docs")),
		complete, just(verdict("accept")), just(Say("All done.")),
	))
	w.Write("spec.md", "THE SPEC")
	equal(t, "stdout", w.Expect(0, "-p", "--goal", "build @spec.md", "--check", "echo MISSING; test -e done").Stdout, "All done.\n")
	requests := w.Model.Requests()
	harness.Contains(t, requests[0].Text(), "<goal_round>", "1/256", "THE SPEC")
	harness.Contains(t, allResults(requests[1]), "exit code 1", "MISSING")
	auditor := requests[4]
	harness.Contains(t, auditor.Text(), "THE SPEC", "I made it")
	harness.Lacks(t, auditor.Text()+strings.Join(auditor.ToolNames(), ",")+",", "more to do", "write,", "edit,")
	harness.Contains(t, allResults(requests[6]), "no docs")
	equal(t, "the auditor wrote", w.Exists("by-auditor"), false)
	harness.Contains(t, w.Expect(1, "-c", "-p", "/goal pause").Stderr, "nothing to pause")
	equal(t, "goal", lastState(w, "pi-dsh/goal").Get("[status,armed,revision,roundsStarted]").Raw, `["complete",false,7,2]`)
}

func TestBreakingTheCheckAfterCompletionReopensTheGoal(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	complete := func() Reply { return update(w, "complete") }
	w.Model.SetScript(inTurn(
		complete, just(verdict("accept")), just(bash("rm done")), just(Say("Tidied up.")),
		just(bash("touch done")), complete, just(verdict("accept")), just(bash("touch other")), just(Say("Mended.")), just(verdict("accept")),
		just(bash("rm done")), just(Say("Removed, as you asked.")),
	))
	w.Write("done", "")
	exit := w.Expect(3, "-p", "--quiet", "--goal", "finish", "--check", "echo MISSING; test -e done", "go", "remove it")
	harness.Contains(t, exit.Stderr, "paused", "its check no longer passes")
	harness.Contains(t, w.Model.Requests()[4].Text(), "active again", "exit code 1:\nMISSING")
	equal(t, "warnings", strings.Count(exit.Stderr, "active again"), 1)
	equal(t, "stdout", exit.Stdout, "Removed, as you asked.\n")
}

func TestAGoalThatWasNeverWorkedOnIsNoSuccess(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("thinking")))
	harness.Contains(t, w.Expect(2, "-p", "--goal", "finish", "--tools", "read,bash").Stderr, "update_goal")
	harness.Contains(t, w.Expect(3, "-p", "--goal", "finish", "/budget tokens 900000").Stderr, "paused after 3 rounds")
	harness.Contains(t, w.Expect(3, "-p", "--goal", "finish", "/new").Stderr, "active after 0 rounds")
	harness.Contains(t, w.Expect(3, "-p", "/goal finish it").Stderr, "paused after 3 rounds")
	harness.Contains(t, w.Expect(3, "-c", "-p", "--preset", "minimal", "continue").Stderr, "the goal pack is off")
}

func TestOnlyAStructuredAcceptanceCompletes(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		audit Reply
		want  string
	}{
		"a structured verdict":    {verdict("accept"), "complete"},
		"an acceptance with gaps": {verdict("accept", "no docs"), "active"},
		"two verdicts":            {verdict("accept").Call("structured_output", args{"verdict": "reject", "gaps": []string{"no docs"}}), "active"},
		"a verdict before a look": {bash("cat out.txt").Call("structured_output", args{"verdict": "accept", "gaps": []string{}}), "active"},
		"JSON in the text":        {Say("Checked.\n```json\n{\"verdict\": \"accept\", \"gaps\": []}\n```"), "active"},
		"prose":                   {Say("**Verdict:** accept"), "active"},
		"prose that quotes":       {Say(`I cannot give the verdict "accept": out.txt does not exist`), "active"},
		"no answer":               {Say(""), "active"},
		"a failed auditor":        {Fail(400, "broken"), "active"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, nil)
			w.Model.SetScript(func(r *Request) Reply {
				switch {
				case isAudit(r) && len(r.Of(ToolResult)) == 0:
					return tt.audit
				case r.N == 1:
					return update(w, "complete")
				}
				return Fail(400, "enough")
			})
			live := w.Open(roster.Options{Goal: "finish"})
			live.Type("go")
			live.Settle()
			equal(t, "status", lastState(w, "pi-dsh/goal").Get("status").Str, tt.want)
		})
	}
}

func TestRoundsWithoutProgressPauseTheGoal(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		act    func(w *harness.World, round int64) Reply
		rounds string
	}{
		"no call":              {func(*harness.World, int64) Reply { return Say("thinking") }, "3 rounds"},
		"a failing command":    {func(*harness.World, int64) Reply { return bash("exit 1") }, "3 rounds"},
		"the same look around": {func(*harness.World, int64) Reply { return bash("ls") }, "3 rounds"},
		"the same command, which changes files till round 4": {func(*harness.World, int64) Reply { return bash("test -e 4 || touch $(($(ls | wc -l) + 1))") }, "6 rounds"},
		"block fails too":      {func(*harness.World, int64) Reply { return Call("update_goal", args{"action": "block"}) }, "3 rounds"},
		"a false completion":   {func(w *harness.World, _ int64) Reply { return update(w, "complete") }, "3 rounds"},
		"two failures in turn": {func(_ *harness.World, round int64) Reply { return bash(fmt.Sprint("exit ", 1+round%2)) }, "4 rounds"},
		"new failures at 1–3":  {func(_ *harness.World, round int64) Reply { return bash(fmt.Sprint("exit ", min(round, 3))) }, "5 rounds"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, nil)
			w.Model.SetScript(func(r *Request) Reply {
				if startsRound(r) {
					return tt.act(w, lastState(w, "pi-dsh/goal").Get("roundsStarted").Int())
				}
				return Say("It is all done.")
			})
			harness.Contains(t, w.Expect(3, "-p", "--goal", "finish", "--check", "false").Stderr, "paused after "+tt.rounds, "no progress")
		})
	}
}

func TestTheCapAndThreeBlockedRoundsInARowBlock(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("create_goal", args{"objective": "go far", "max_rounds": 1}), Say("set"), bash("true"), Say("step")))
	harness.Contains(t, w.Expect(3, "-p", "start").Stderr, "blocked after 1 round", "round-limit")

	w = harness.New(t, nil)
	w.Model.SetScript(func(r *Request) Reply {
		round := lastState(w, "pi-dsh/goal").Get("roundsStarted").Int()
		switch {
		case startsRound(r):
			return bash(fmt.Sprint("echo ", round))
		case round == 2 || len(r.Results()) == 0 || lastState(w, "pi-dsh/goal").Get("status").Str == "blocked":
			return Say("stuck")
		case r.N > 3 && strings.Contains(r.Results()[0].Text, "Blocker noted"):
			return Say("stuck") // the first round reports twice, which counts once
		}
		return update(w, "block", "blocker", fmt.Sprint("no key, put in way ", r.N))
	})
	stderr := w.Expect(3, "-p", "--goal", "finish").Stderr
	harness.Contains(t, stderr, "blocked after 5 rounds", "no key")
	equal(t, "reports", strings.Count(stderr, "no key"), 1)
}

func TestAGoalThatAnEarlierRunLeftIsStillUnmet(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("thinking")))
	equal(t, "reports", strings.Count(w.Expect(3, "-p", "--quiet", "--goal", "finish").Stderr, "no progress"), 1)
	harness.Contains(t, w.Expect(3, "-c", "-p", "continue").Stderr, "paused", "/goal resume", "/goal clear")
	harness.Contains(t, w.Expect(0, "-c", "-p", "/goal").Stdout, "paused")
	w.Expect(0, "-c", "-p", "/goal clear", "an unrelated question")
}

func TestALaterGoalOfARunHidesNoUnmetOne(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *Request) Reply {
		switch {
		case isAudit(r):
			return verdict("accept")
		case r.Last().Role != ToolResult:
			return Call("update_goal", args{"action": "complete"})
		}
		return Say("Done.")
	})
	w.Expect(0, "-p", "/goal one thing --check true", "/goal another thing --check true")
	harness.Contains(t, w.Expect(3, "-c", "-p", "--check", "false", "/goal one more").Stderr, "/goal clear")
	for _, later := range []string{"/goal another thing --check true", "/goal one thing"} {
		harness.Contains(t, w.Expect(3, "-p", "/goal one thing --check false", later).Stderr, "no progress")
	}
	for _, goOn := range []string{"/goal resume", "go on"} {
		w.Expect(3, "-c", "-p", goOn, "/goal another thing --check true")
	}
	// Whoever starts the next run has been told.
	w.Expect(0, "-c", "-p", "/goal another thing --check true")
	harness.Contains(t, w.Expect(1, "-p", "/goal one thing --check ").Stderr, "--check needs a command")
}

func TestARewindTakesNoGoalOrCheckFromARun(t *testing.T) {
	t.Parallel()
	w := harness.New(t, claimsEachRound)
	w.Expect(0, "-p", "hello")
	harness.Contains(t, w.Expect(3, "-c", "-p", "--goal", "finish", "--check", "false", "/undo").Stderr, "The goal stays", "`false` exited 1")
	w.Expect(0, "-c", "-p", "--goal", "finish", "--check", "true", "/undo")
	w.Expect(0, "-c", "-p", "something else")
	harness.Contains(t, w.Expect(3, "-c", "-p", "--check", "false", "/undo").Stderr, "no longer passes")
}

func TestARunThatIsToProveAGoalAgainCannotLeaveIt(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *Request) Reply {
		switch {
		case isAudit(r):
			return verdict("accept")
		case r.Step() == 0 && r.Contains("begin"):
			return Call("create_goal", args{"objective": "finish"}).Call("bash", args{"command": "touch work"}).Call("update_goal", args{"action": "complete"})
		}
		return Say("Done.")
	})
	w.Expect(0, "-p", "begin")
	w.Expect(0, "-c", "-p", "--check", "test -e work", "/clone")
	file := w.Sessions()[len(w.Sessions())-1]
	proved := w.Read(file)
	for _, row := range []struct{ flag, value, command, want string }{
		{"--check", "false", "/new", "its last check"},
		{"--receipt", "../receipt.json", "/new", "its last check"},
		{"--receipt", "../receipt.json", "/undo", "no longer passes"},
	} {
		w.Write(file, proved)
		harness.Contains(t, w.Expect(3, "--session", file, "-p", row.flag, row.value, row.command, "go on").Stderr, row.want)
	}
}

func TestAGoalStaysOwedThroughTheLaterPromptsOfItsRun(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *Request) Reply {
		switch last := r.Last().Text; {
		case isAudit(r):
			return verdict("accept")
		case r.Step() == 0:
			return Call("bash", args{"command": "touch work"}).Call("update_goal", args{"action": "complete"})
		case strings.HasPrefix(last, "tidy"):
			return Call("bash", args{"command": "rm work; echo did " + last})
		case strings.HasPrefix(last, "did tidy and fail"):
			return Fail(400, "refused")
		}
		return Say("Done.")
	})
	begin := []string{"-p", "--goal", "finish", "--check", "test -e work", "begin"}
	w.Expect(1, append(begin, "tidy and fail")...)
	harness.Contains(t, w.Expect(3, "-c", "-p", "go on").Stderr, "no longer passes")
	harness.Contains(t, w.Expect(3, append(begin, "/clone", "tidy")...).Stderr, "no longer passes")
	w.Expect(0, append(begin, "/clone", "explain")...)
}

func TestTheModelCannotEscapeItsGoal(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	create := just(Call("create_goal", args{"objective": "something easy"}))
	w.Model.SetScript(inTurn(
		create, func() Reply { return update(w, "edit", "objective", "less") }, func() Reply { return update(w, "pause") },
		just(Call("update_goal", args{"goal_id": "wrong", "revision": 1, "action": "complete"})), just(Fail(400, "enough")),
	))
	w.Expect(1, "-p", "/goal finish --check make test")
	results := allResults(w.Model.Last())
	equal(t, "refusals", strings.Count(results, "needs a request from the user"), 3)
	harness.Contains(t, results, "call again without them")
	equal(t, "goal", lastState(w, "pi-dsh/goal").Get("[check,status,armed]").Raw, `["make test","active",false]`)

	w = harness.New(t, Replies(create(), Fail(400, "enough")))
	w.Expect(1, "-p", "--goal", "finish", "go")
	equal(t, "the objective given with a prompt", lastState(w, "pi-dsh/goal").Get("objective").Str, "finish")
}

func TestStoppingARoundPausesAndAKillDoesNot(t *testing.T) {
	t.Parallel()
	for signal, want := range map[syscall.Signal]string{syscall.SIGINT: `["paused",false]`, syscall.SIGKILL: `["active",true]`} {
		w := harness.New(t, Always(Say("…").Stall()))
		run := w.Start("-p", "--goal", "finish")
		await(w, 1)
		run.Signal(signal)
		run.Wait()
		equal(t, signal.String(), lastState(w, "pi-dsh/goal").Get("[status,armed]").Raw, want)
	}
}

func TestAKillDuringTheAuditLeavesTheGoalActive(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	w.Model.SetScript(inTurn(func() Reply { return update(w, "complete") }, just(Say("…").Stall())))
	run := w.Start("-p", "--goal", "finish")
	await(w, 2)
	run.Kill()
	equal(t, "status", lastState(w, "pi-dsh/goal").Get("status").Str, "auditing")
	harness.Contains(t, w.Expect(0, "-c", "-p", "/goal").Stdout, "Goal in round 1")
}

func TestGoalCommand(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("…").Stall()))
	live := w.Open(roster.Options{Mode: roster.ModeTUI})
	harness.Contains(t, live.Type(`/goal check the logs --check "make test"`), "Objective: check the logs\nCheck: make test")
	await(w, 1)
	harness.Contains(t, w.Model.Last().Text(), "<goal_round>", "check the logs")
	harness.Contains(t, live.Type(`/goal --check [ "a" = "b" ]`), `Check: [ "a" = "b" ]`)
	harness.Contains(t, live.Type("/goal tidy up\n--check lint --check=all"), "Objective: tidy up\nCheck: lint --check=all")
	harness.Contains(t, live.Type(`/goal mend it --check=true`), "Objective: mend it\nCheck: true")
	if _, err := live.TryTyping("/goal stop"); err == nil {
		t.Error("a guess at a subcommand was taken")
	}
	harness.Contains(t, live.Type("/goal"), "mend it")
	live.Type("/goal pause")
	live.Settle()
	live.Type("/goal resume")
	await(w, 2)
	live.Type("/goal Pause")
	live.Settle()
	equal(t, "status", live.Status(), "dsh · goal paused")
	live.Type("/goal clear")
	equal(t, "status", live.Reopen().Status(), "dsh")
}

// The fixture holds one of each entry that the control packs store.
func TestStoredStateFixture(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	w.Write("old.jsonl", strings.ReplaceAll(w.Read(fixture(t, "state.jsonl")), "WORKSPACE", w.Workspace))
	live := w.Open(roster.Options{Session: roster.SessionOptions{Open: "old.jsonl"}})
	equal(t, "status", live.Status(), "dsh · plan · goal paused · 1 todo · 1 notice")
	harness.Contains(t, live.Type("/dsh"), "make test", "use tabs", "of 900000 tokens", "n2 waiting")
	live.Prompt("go")
	harness.Contains(t, w.Model.Last().Text(), "<goal_round_withdrawn>")
	harness.Lacks(t, w.Model.Last().Text(), "round five")
}
