package agents_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/subagents"
	"github.com/pi-dsh/pi-dsh/tools/subagent"
)

func TestStoredIsolatedChildrenAreRead(t *testing.T) {
	t.Parallel()
	log, err := session.OpenReadOnly("testdata/isolation.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	var found []string
	for _, r := range subagent.Catalog(log) {
		if r.Changes.Recorded() {
			found = append(found, fmt.Sprint(r.Role, r.Changes.Files, r.Changes.Unmerged()))
		}
	}
	harness.Contains(t, strings.Join(found, "\n"), "attempt[added answer] false", "workflow[added x] false", "child[added y] true")
}

func TestAStoredMergeKeepsItsEarlierStart(t *testing.T) {
	t.Parallel()
	log, err := session.OpenReadOnly("testdata/merged.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	if c := subagent.Catalog(log)[0].Changes; !c.Merged || len(c.MergedFrom) != 1 || c.MergedFrom[0] == c.Start {
		t.Errorf("its changes are %+v", c)
	}
}

func TestAStoredChildKnowsThatItLostAMachine(t *testing.T) {
	t.Parallel()
	log, err := session.OpenReadOnly("testdata/lost.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	if r := subagent.Catalog(log)[0]; !r.LostMachine() {
		t.Errorf("its record is %+v", r)
	}
}

func TestStoredUndosAndEarlierMergesAreRead(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(runsItsTask))
	stored, err := os.ReadFile("testdata/undone.jsonl")
	w.Must(err)
	w.Write("../stored.jsonl", strings.ReplaceAll(string(stored), "/project", w.Workspace))
	l := &lead{w.Open(roster.Options{Session: roster.SessionOptions{Open: w.Path("../stored.jsonl")}}), w}
	older, newer := l.record("older").Changes, l.record("newer").Changes
	if len(older.Earlier) != 1 || len(older.MergedFrom) != 1 || older.Earlier[0].To != older.MergedFrom[0] ||
		len(newer.Undone) != 1 || len(newer.Earlier) != 1 || !l.Session().Timeline.IsUndone(newer.Earlier[0]) {
		t.Errorf("their changes are %+v and %+v", older, newer)
	}
	harness.Contains(t, l.wait("newer"), "newer.kept", "too large to copy: target.")
}

// The fixture's workflow ran one child, which was undone and run again. Then an isolated child removed a file.
func TestAStoredWorkflowKnowsWhichChildWasRedone(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(runsItsTask))
	stored, err := os.ReadFile("testdata/redone.jsonl")
	w.Must(err)
	w.Write("../stored.jsonl", strings.ReplaceAll(string(stored), "/project", w.Workspace))
	log, err := session.OpenReadOnly(w.Path("../stored.jsonl"))
	w.Must(err)
	defer log.Close()
	if c := subagent.Catalog(log)[0].Changes; !c.Deliberate {
		t.Errorf("its changes are %+v", c)
	}
	w.Expect(0, "--session", "../stored.jsonl", "-p", callsIn(model.Call("workflow", args{"resume_from": "wf-2zimwx"})))
	harness.Contains(t, w.Model.Last().Of(model.ToolResult)[0].Text, "0 agents started, 1 reused", "505000722")
}

// Before checkpoints, a record had only the worktree, which git alone knew about.
func TestAWorktreeFromBeforeCheckpointsKeepsItsWork(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Sh("git clone -q . ../library && git -c protocol.file.allow=always submodule -q add \"$PWD/../library\" lib && git commit -qm lib")
	path, base := l.w.StateDir+"/worktrees/old-abcdef", strings.TrimSpace(l.w.Sh("git rev-parse HEAD"))
	l.w.Sh("git worktree add -q -b pi-dsh/old-abcdef " + path + " && echo x > " + path + "/lib/fix.c")
	record, err := session.CustomRecord("pi-dsh/catalog", args{
		"childId": "old", "provider": "spawn", "label": "old", "parentId": l.Session().ID(), "depth": 1, "role": "child", "status": subagents.Live, "cwd": path, "workspace": path,
		"worktree": args{"repo": l.w.Workspace, "path": path, "branch": "pi-dsh/old-abcdef", "base": base, "prefix": ""},
	})
	l.w.Must(err)
	l.Prompt("hello")
	_, err = l.Session().Log().Append(record)
	l.w.Must(err)
	l.restart()
	harness.Contains(t, l.call("merge_agent", args{"agent_id": "old"}), "must be merged with git", "1 uncommitted file", "keep: git -C")
	if _, err := os.Stat(path + "/lib/fix.c"); err != nil {
		t.Error(err)
	}
}

func TestAMergeThatWasCutShortIsFinishedOnOpening(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	r := l.record(l.waitFor(isolated("echo more >> README; echo x > second")))
	l.Settle()
	before, planned, err := l.Session().Checkpoints.Plan(t.Context(), checkpoint.Span{From: r.Changes.Start, To: r.Changes.Last})
	l.w.Must(err)
	r.Changes = new(*r.Changes)
	r.Changes.Merging = []checkpoint.Tree{before, planned.Tree}
	record, err := session.CustomRecord("pi-dsh/catalog", r)
	l.w.Must(err)
	_, err = l.Session().Log().Append(record)
	l.w.Must(err)
	l.w.Sh("echo more >> README")
	l.restart()
	if got := l.w.Sh("cat README second"); strings.Join(strings.Fields(got), " ") != "hello more x" || !l.record(r.ID).Changes.Merged {
		t.Errorf("the files hold %q", got)
	}
}

func TestUndoTakesBackAMerge(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(runsItsTask))
	makeRepository(w)
	screen := w.TUI(callsIn(model.Call("subagent", args{"task": "echo more >> README", "label": "fix", "isolation": "worktree"})))
	screen.Await("Agent ")
	screen.Type("/agents", harness.Enter)
	screen.Await("1 file to merge")
	screen.Type("/agents merge fix", harness.Enter)
	screen.Await("Merged 1 file: changed README")
	screen.Type("/undo", harness.Enter)
	harness.Eventually(t, "the undo", func() bool { return w.Read("README") == "hello\n" })
}
