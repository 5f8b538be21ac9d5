package agents_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAMergeIsUndoneAlthoughItsFileWasMoved(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		moves []string
		want  string
	}{
		"undone":            {[]string{"/undo"}, "feature\ndraft\nfix"},
		"undone and redone": {[]string{"/undo", "/redo"}, "feature moved\nfix\ndraft"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, obey(steps(bash("echo draft > feature"), model.Say("done"), bash("echo fix >> feature"), model.Say("fixed"))))
			w.Expect(0, "-p", callsIn(model.Call("subagent", args{"task": "build", "label": "kid", "isolation": "worktree"})))
			mergeAndMove := model.Call("merge_agent", args{"agent_id": "kid"}).Call("bash", args{"command": "until mv feature moved; do sleep 0.01; done"})
			w.Expect(0, append([]string{"-c", "-p", callsIn(mergeAndMove)}, tt.moves...)...)
			w.Expect(0, "-c", "-p", "/agents message kid go on")
			w.Expect(0, "-c", "-p", "/agents merge kid")
			if got := w.Sh("echo *; cat *"); got != tt.want {
				t.Errorf("the workspace has %q, want %q", got, tt.want)
			}
		})
	}
}

func TestAResumeRedoesWorkThatWasMovedAndThenUndone(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	told := l.call("workflow", script(`await agent("touch feature")`))
	l.call("bash", args{"command": "mv feature moved"})
	l.undoAll()
	harness.Contains(t, l.call("workflow", args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}), "1 agent started.")
	once(t, l.w.Sh("ls"), "feature")
}

func TestUndoingARestoreOfTheFilesBringsAMergeBack(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	id := l.waitFor(isolated("touch feature kept"))
	l.call("merge_agent", args{"agent_id": id})
	l.call("bash", args{"command": "mv feature moved"})
	moved := l.Session().Log().Leaf()
	l.undoAll()
	l.undoTo(moved)
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "merged before")
	harness.Lacks(t, l.w.Sh("ls"), "feature")
}

func TestAChildGoesOnFromTheUndoneMergesOfTwoCopies(t *testing.T) {
	t.Parallel()
	done := model.Say("done")
	l := newLead(t, "", steps(bash("echo 1 > one"), done, bash("echo 2 >> one; echo 2 > two"), done, bash("cat one two > all"), done))
	id := l.waitFor(isolated("build"))
	goOn := func() {
		l.call("send_message", args{"agent_id": id, "message": "go on"})
		l.wait(id)
		l.call("merge_agent", args{"agent_id": id})
	}
	l.call("merge_agent", args{"agent_id": id})
	l.call("bash", args{"command": "touch leads"})
	goOn()
	l.call("bash", args{"command": "rm one; mv two moved"})
	l.undoAll()
	goOn()
	if got := l.w.Sh("echo *; cat all"); got != "all one two\n1\n2\n2" {
		t.Errorf("the workspace has %q", got)
	}
}

func TestAResumeDoubtsWorkThatACommandTookAway(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	told := l.call("workflow", script(`await agent("touch checked", {check: "ls checked"}); await agent("touch unchecked"); await agent("date > edited")`))
	l.call("bash", args{"command": "rm checked unchecked; echo better > edited"})
	harness.Contains(t, l.call("workflow", args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}), "1 agent started, 2 reused.", "reused agent")
	if got := l.w.Sh("echo *; cat *"); got != "checked edited\nbetter" {
		t.Errorf("the workspace has %q", got)
	}
}

func TestAnUndoneMergeIsNotReportedAsMadeAndCanBeDropped(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(steps(bash("touch feature"), model.Say("done"), bash("touch other"), model.Say("done"))))
	w.Expect(0, "-p", callsIn(model.Call("subagent", args{"task": "build", "label": "kid", "isolation": "worktree"})))
	w.Expect(0, "-c", "-p", callsIn(model.Call("merge_agent", args{"agent_id": "kid"})))
	harness.Contains(t, w.Expect(0, "-c", "-p", "/undo", "/agents show kid").Stdout, "They are not merged")
	harness.Contains(t, w.Expect(0, "-c", "-p", "/redo", "/agents show kid").Stdout, "Merged 1 file")
	w.Expect(0, "-c", "-p", "/undo", callsIn(model.Call("wait_agent", args{"agent_id": "kid"})))
	harness.Contains(t, w.Model.Last().Last().Text, "They are not merged")
	w.Expect(0, "-c", "-p", "/agents drop kid", "/agents message kid go on")
	w.Expect(0, "-c", "-p", "/agents merge kid")
	if got := w.Sh("echo *"); got != "other" {
		t.Errorf("the workspace has %q", got)
	}
}

func TestAResumedWorkflowDoesNotMergeWhatWasUndoneAndDropped(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	told := l.call("workflow", script(`await agent("touch feature", {merge: true, label: "kid"})`))
	l.undoAll()
	l.command("/agents drop kid")
	harness.Contains(t, l.call("workflow", args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}), "1 agent started.")
}

func TestAMergeThatAnEarlierReleaseStoredCanBeUndone(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(steps(bash("echo draft > feature"), model.Say("done"), bash("echo fix >> feature"), model.Say("fixed"))))
	w.Expect(0, "-p", callsIn(model.Call("subagent", args{"task": "build", "label": "kid", "isolation": "worktree"})))
	w.Expect(0, "-c", "-p", callsIn(model.Call("merge_agent", args{"agent_id": "kid"})))
	// That release named no work in a step, and noted the merge's place in the child's record.
	stored := regexp.MustCompile(`,"work":\{[^}]*\}`).ReplaceAllString(w.Read(w.Sessions()[0]), "")
	w.Write(w.Sessions()[0], strings.ReplaceAll(stored, `"mergedFrom":`, `"mergedAt":1,"mergedFrom":`))
	w.Expect(0, "-c", "-p", "/undo", "/agents message kid go on")
	w.Expect(0, "-c", "-p", "/agents merge kid")
	if got := w.Read("feature"); got != "draft\nfix\n" {
		t.Errorf("the file has %q", got)
	}
}
