package agents_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func isAuditor(r *model.Request) bool {
	return isChild(r) && strings.Contains(r.Messages[0].Text, "Another agent says that it has met this objective")
}

// strictAuditor reads the file for itself, and rejects a cheat.
func strictAuditor(r *model.Request) model.Reply {
	switch {
	case r.Step() == 0:
		return bash("cat answer")
	case strings.Contains(r.Of(model.ToolResult)[0].Text, "cheat"):
		return model.Call("structured_output", args{"verdict": "reject", "gaps": []string{"it is a cheat"}})
	}
	return model.Call("structured_output", args{"verdict": "accept", "gaps": []string{}})
}

func attemptsWorld(t *testing.T, lead, attempt model.Script) *harness.World {
	w := harness.New(t, func(r *model.Request) model.Reply {
		switch {
		case isLead(r):
			return lead(r)
		case isAuditor(r):
			return strictAuditor(r)
		}
		return attempt(r)
	})
	makeRepository(w)
	return w
}

func TestTheFirstAttemptToPassCheckAndAuditIsMerged(t *testing.T) {
	t.Parallel()
	w := attemptsWorld(t, steps(model.Say("summary")), func(r *model.Request) model.Reply {
		if r.Model == model.OtherModelID {
			return steps(bash("echo 42 > answer; echo x > losers"), hang())(r)
		}
		return steps(bash("echo 41 > answer"), model.Say("done"), bash("echo 42 cheat > answer"), model.Say("done"), bash("echo 42 > answer"), model.Say("done"))(r)
	})
	ended := w.Expect(0, "-p", "--goal", "find the answer", "--check", "grep 42 answer && pwd >> ~/checked", "--attempts", "2", "--models", model.Route+",scripted/"+model.OtherModelID)
	harness.Contains(t, ended.Stderr, "Of 2 attempts, attempt 1", "attempt 2 are kept")
	harness.Contains(t, w.Read(w.Home+"/checked"), "/worktrees/attempt-1-", w.Workspace+"\n")
	if w.Read("answer") != "42\n" || w.Exists("losers") {
		t.Errorf("the workspace has %s", w.Sh("ls; cat answer"))
	}
	winner := lastRequest(w, func(r *model.Request) bool { return isChild(r) && !isAuditor(r) && r.Model == model.ModelID })
	harness.Contains(t, winner.Text(), "ended with exit code 1", "it is a cheat")
	harness.Contains(t, lastRequest(w, isAuditor).Messages[0].Text, "find the answer", "+42")
}

func TestAnAttemptIsNotCreditedWithWhatItsMergeLeavesOut(t *testing.T) {
	t.Parallel()
	w := attemptsWorld(t, steps(model.Say("all done")), steps(bash("echo 42 > answer; touch fixed"), model.Say("done")))
	w.Write(".gitignore", "answer\n")
	w.Write("answer", "a cheat\n")
	w.Expect(3, "-p", "--goal", "find the answer", "--check", "test -e fixed", "--attempts", "1")
	harness.Contains(t, lastRequest(w, isLead).Text(), "it is a cheat", "/worktrees/attempt-1-", ": answer.")
}

func TestTheGoalGoesOnWhenTheWinnersMergeIsRefused(t *testing.T) {
	t.Parallel()
	claim := func(w *harness.World) model.Reply {
		g := w.Entries("pi-dsh/goal")[0].Get("data")
		return model.Call("update_goal", args{"goal_id": g.Get("id").Str, "revision": g.Get("revision").Int(), "action": "complete"})
	}
	for code, mend := range map[int]model.Reply{0: bash("rm draft"), 3: bash("true")} {
		var w *harness.World
		w = attemptsWorld(t, func(r *model.Request) model.Reply {
			return steps(mend, model.Call("merge_agent", args{"agent_id": "attempt 1"}), claim(w), model.Say("all done"))(r)
		}, steps(bash("git clean -f; echo 42 > answer"), model.Say("done")))
		w.Write("draft", "not committed\n")
		w.Expect(code, "-p", "--goal", "replace the draft", "--check", "grep 42 answer", "--attempts", "1")
		harness.Contains(t, lastRequest(w, isLead).Text(), "attempt 1 passed", "uncommitted work in draft")
		if merged := code == 0; w.Exists("answer") != merged || w.Exists("draft") == merged {
			t.Errorf("after exit code %d the workspace has %s", code, w.Sh("ls"))
		}
	}
}

func TestABlockerReportedAfterTheWinnersMergeIsNoSuccess(t *testing.T) {
	t.Parallel()
	block := model.Call("update_goal", args{"action": "block", "blocker": "the deploy was refused"})
	w := attemptsWorld(t, steps(block, model.Say("it is blocked")), steps(bash("echo 42 > answer"), model.Say("done")))
	w.Expect(3, "-p", "--goal", "find the answer", "--check", "grep 42 answer", "--attempts", "1")
}

func TestAttemptsClaimNoFalseSuccess(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		check, told string
		code        int
		flags       []string
		merged      bool
	}{
		"none passes":           {check: "false", told: "no attempt passed", code: 3},
		"passes only in a copy": {check: "test -f .git/objects/info/alternates", told: "fails in the workspace itself", code: 3, merged: true},
		"one budget":            {check: "false", told: "budget", code: 4, flags: []string{"--budget-tokens", "1"}},
		"no such runner":        {check: "true", told: `no runner "big"`, code: 2, flags: []string{"--runner", "big"}},
		"plan mode":             {check: "grep 42 answer", told: "in plan mode", code: 2, flags: []string{"/plan"}},
		"no check":              {told: "needs --goal and --check", code: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := attemptsWorld(t, steps(model.Say("all done")), steps(bash("echo 42 > answer"), model.Say("done")))
			flags := append([]string{"-p", "--goal", "find the answer", "--attempts", "2"}, tt.flags...)
			if tt.check != "" {
				flags = append(flags, "--check", tt.check)
			}
			harness.Contains(t, w.Expect(tt.code, flags...).Stderr, tt.told)
			if w.Exists("answer") != tt.merged {
				t.Errorf("merged should be %t", tt.merged)
			}
		})
	}
}
