package control_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestStateSurvivesRestartAndFollowsTheBranch(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		Say("hello"),
		todos(" write it ", "in_progress", "test it", "pending", "plan it", "completed").Call("rules_write", args{"rules": []string{"use tabs", " use tabs "}}),
		Say("noted"), Say("the todos have to wait"), Say("rewound"),
	))
	live := w.Open(roster.Options{})
	live.Prompt("one")
	live.Prompt("two")
	harness.Contains(t, w.Model.Last().Text(), "1 pending, 1 in progress, 1 completed", "[in_progress] write it", "- use tabs")
	harness.Lacks(t, w.Model.Last().System, "write it", "use tabs")
	equal(t, "rules", lastState(w, "pi-dsh/rules").Raw, `["use tabs"]`)
	live.Type("/plan")
	w.Must(live.Session().Goal.Set("ship it", ""))

	live = live.Reopen()
	equal(t, "status", live.Status(), "dsh · plan · goal active · 2 todos")
	harness.Contains(t, live.Type("/dsh"), "ship it", "● write it", "✓ plan it", "use tabs", "Spend")

	w.Must(live.Session().Navigate(t.Context(), &roster.Navigation{Target: live.Session().Log().LastUserEntry()}))
	equal(t, "status after rewinding", live.Status(), "dsh")
	live.Prompt("three")
	harness.Lacks(t, w.Model.Last().Text(), "write it", "use tabs", "ship it")
}

func TestBadListsChangeNothing(t *testing.T) {
	t.Parallel()
	for want, call := range map[string]Reply{
		"is blank":       todos(" ", "pending"),
		"listed twice":   todos("a", "pending", "a ", "completed"),
		"only one todo":  todos("a", "in_progress", "b", "in_progress"),
		"invalid arg":    todos("a", "done"),
		"401 characters": Call("rules_write", args{"rules": []string{strings.Repeat("é", 401)}}),
		"20 rules":       Call("rules_write", args{"rules": strings.Split("abcdefghijklmnopqrstu", "")}),
	} {
		w := harness.New(t, Replies(call, Say("ok")))
		w.Configure(`{"allowParallelInProgress": false}`)
		w.Open(roster.Options{}).Prompt("go")
		harness.Contains(t, w.Model.Last().Results()[0].Text, "Error: ", want)
		equal(t, "entries", len(w.Entries("pi-dsh/todo"))+len(w.Entries("pi-dsh/rules")), 0)
	}
}

func TestPlanModeChangesNothingUntilApproved(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	write, plan := Call("write", args{"path": "a", "content": "x"}), Call("exit_plan_mode", args{"plan": "# Steps"})
	w := harness.New(t, Replies(write.Call("bash", args{"command": "echo x > b"}), plan, Say("waiting"), plan, write, Say("done")))
	live := w.Open(roster.Options{})
	ask, asked := answering(api.Answer{Text: "add tests"}, api.Answer{OK: true})
	live.Session().SetAsker(ask)

	live.Prompt("/plan build it")
	harness.Contains(t, w.Model.Last().Text(), "build it", "refused in plan mode", "exit_plan_mode", "add tests")
	if w.Exists("a") || w.Exists("b") {
		t.Fatal("a file was written in plan mode")
	}
	equal(t, "status", live.Status(), "dsh · plan")

	live.Prompt("go on")
	equal(t, "the plan shown", (*asked)[1].Detail, "# Steps")
	equal(t, "file", w.Read("a"), "x")
	equal(t, "status", live.Status(), "dsh")
}

func TestPlanInPrintMode(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("exit_plan_mode", args{"plan": "# Steps"}), Say("The plan.")))
	equal(t, "stdout", w.Expect(0, "-p", "/plan build it").Stdout, "The plan.\n")
	harness.Contains(t, allResults(w.Model.Last()), "Error: nobody is here")
	harness.Contains(t, w.Expect(0, "-c", "-p", "/dsh").Stdout, "dsh · plan")
	w.Expect(0, "-c", "-p", "/plan off")
	equal(t, "plan", lastState(w, "pi-dsh/plan").Raw, `{"active":false}`)
	w.Expect(1, "-c", "-p", "/rules nonsense")
}

func TestAChildIsToldOfPlanMode(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *Request) Reply {
		switch {
		case r.N == 1:
			return Call("subagent", args{"task": "look around"})
		case r.Messages[0].Text == "look around":
			return Say(fmt.Sprint("told: ", strings.Contains(r.Text(), "plan mode is on")))
		}
		return Say("ok")
	})
	w.Open(roster.Options{}).Prompt("/plan delegate")
	harness.Contains(t, w.Model.Last().Text(), "told: true")
}
