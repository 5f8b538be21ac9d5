package agents_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestUnmergedChangesAndOpenTasksGetAReminderAndAreNamed(t *testing.T) {
	t.Parallel()
	start := model.Call("team_task_create", args{"subject": "migrate"}).Call("subagent", args{"task": "fix", "label": "fixer", "isolation": "worktree"})
	w := attemptsWorld(t, steps(start, model.Say("Done.")), steps(bash("echo 42 > answer"), model.Say("Fixed.")))
	const unmerged, task = "the changes of 1 agent are not merged: fixer", "task-1 of the team's board: migrate"
	harness.Contains(t, w.Expect(0, "-p", "go").Stderr, "Still open: "+unmerged, "Still open: "+task)
	harness.Contains(t, w.Model.Last().Last().Text, "You stopped", unmerged, task)

	told := w.Expect(0, "-c", "-p", "/agents merge fixer", "/plan what next?").Stderr
	harness.Contains(t, told, "Still open: plan mode is on")
	harness.Lacks(t, told, unmerged)

	before := w.Model.Count()
	w.Expect(0, "-c", "-p", "/plan off", "another question")
	if asked := w.Model.Count() - before; asked != 1 {
		t.Errorf("an old task cost a later question %d requests", asked)
	}
}

func TestTheFailureOfAChildThatTheUserResumedIsNotSilent(t *testing.T) {
	t.Parallel()
	w := attemptsWorld(t, steps(model.Call("subagent", args{"task": "fix", "label": "fixer"}), model.Say("Done.")), steps(model.Say("Fixed.")))
	w.Expect(0, "-p", "go")
	w.Expect(4, "-c", "-p", "--budget-tokens", "1", "/agents message fixer go on")
}

func TestAChildThatHoldsOnlyWhatNoMergeCarriesIsNamed(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(runsItsTask))
	makeRepository(w)
	exit := w.Expect(0, "-p", callsIn(model.Call("workflow", script(`await agent("echo rows > result.log", {merge: true, label: "exporter"})
		await agent("touch feature cache.log", {merge: true, label: "builder"})
		await agent("date > README; git stash", {merge: true, label: "stasher"})`))))
	harness.Contains(t, exit.Stderr, "Still open: 2 agents left work that no merge carries, such as ignored files or a stash: exporter, stasher\n")
	harness.Lacks(t, w.Expect(0, "-c", "-p", "/agents drop exporter", "/agents drop stasher", "hello").Stderr, "Still open")
}
