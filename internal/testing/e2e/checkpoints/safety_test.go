//go:build linux

package checkpoints_test

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// killDuring runs pi-dsh, and kills it once the model's command has run.
func (w world) killDuring(command string, flags ...string) {
	w.T.Helper()
	w.script(bash(command + "; touch ../reached; sleep 60"))
	p := w.Start(flags...)
	harness.Eventually(w.T, "the command to run", func() bool { return w.Exists("../reached") })
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

func TestAnEarlierReceiptDoesNotPassForAKilledGoals(t *testing.T) {
	for name, session := range map[string]string{"in the same session": "-c", "in a new one": "--session-id=second"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "")
			w.pursue(0, "echo 42 > answer", "grep 42 answer")
			w.killDuring("true", session, "-p", "--goal", "Write more.", "--check", "false", "--receipt", "receipt.json")
			harness.Contains(t, w.Expect(3, "verify").Stderr, "Write more.", "no receipt")
			if w.Exists("receipt.json") {
				t.Errorf("the earlier receipt is still there: %s", w.Read("receipt.json"))
			}
		})
	}
}

func TestAnEarlierReceiptDoesNotPassForALaterGoalThatWasNeverProved(t *testing.T) {
	w := newWorld(t, "")
	w.pursue(0, "echo 42 > answer", "grep 42 answer")
	proved := w.id()
	w.killDuring("true", "--session-id=second", "-p", "--goal", "Write more.", "--check", "false")
	w.Expect(0, "--session", proved, "-p", "/name changed last")
	harness.Contains(t, w.Expect(3, "verify").Stderr, "Write more.")
	w.Expect(0, "--session", "second", "-p", "/goal clear")
	harness.Contains(t, w.Expect(3, "verify").Stderr, "cleared")
	w.Expect(0, "verify", proved)
}

func TestAPassingCheckDoesNotVerifyAGoalThatTheAuditRefused(t *testing.T) {
	w := newWorld(t, "")
	w.pursueFor("reject", 3, "echo 42 > answer", "grep 42 answer")
	harness.Contains(t, w.Expect(3, "verify").Stderr, "the check passes, but the goal is paused")
}

func TestAReceiptThatCannotBeWrittenStopsTheRunAtItsStart(t *testing.T) {
	w := newWorld(t, "")
	harness.Contains(t, w.Expect(1, "--detach", "--goal", "Work.", "--receipt", "no/such/receipt.json").Stderr, "a folder that exists")
	if w.Model.Count() > 0 {
		t.Error("the model was asked")
	}
}

func TestDeleteTakesNoSessionForAnEmptyID(t *testing.T) {
	w := newWorld(t, "")
	w.turn("go")
	harness.Contains(t, w.Expect(2, "sessions", "delete", "").Stderr, "id is empty")
	if len(w.Sessions()) != 1 {
		t.Error("the session is gone")
	}
}

func TestDeletingAForkKeepsItsSourcesChildren(t *testing.T) {
	w := newWorld(t, "")
	w.turn("go", model.Call("subagent", args{"task": "child", "run_in_background": false}))
	list := "find " + w.StateDir + "/children -name '*.jsonl'"
	children := w.Sh(list)
	w.Expect(0, "--fork", w.id(), "-p", "more")
	w.Expect(0, "sessions", "delete", w.id())
	if left := w.Sh(list); left == "" || left != children {
		t.Errorf("of the children %q, %q are left", children, left)
	}
}

func TestUndoKeepsTheOnlyCopyOfAMovedFile(t *testing.T) {
	w := newWorld(t, `printf '.env\ndata\n' > .gitignore; mkdir data; echo 1 > .env; echo 2 > data/rows; echo 3 > ../paper; echo 4 > recorded; sleep 0.1`)
	if w.Sh("stat -c %W .env") == "0" {
		t.Skip("this file system does not know when a file was made")
	}
	w.turn("tidy up", bash("mv .env env; mv data assets; mv ../paper .; mv recorded renamed; cp -p paper copy; echo > assets/new"), bash("echo more >> env"))
	harness.Contains(t, w.command(0, "/undo"), "assets/rows, env, paper (moved from")
	if got := w.Sh("echo $(find * -type f | sort | xargs grep '')"); got != "assets/rows:2 env:1 paper:3 recorded:4" {
		t.Errorf("the workspace holds %s", got)
	}
}

func TestUndoKeepsAnIgnoredFileThatWasMovedOverARecordedOne(t *testing.T) {
	w := newWorld(t, `echo .env > .gitignore; echo real > .env; echo sample > .env.example; for f in a b c; do echo $f > $f; done; sleep 0.1`)
	if w.Sh("stat -c %W .env") == "0" {
		t.Skip("this file system does not know when a file was made")
	}
	w.turn("tidy up", bash("mv .env .env.example; mv a b; sed -i s/c/x/ c"), bash("echo more >> .env.example"))
	harness.Contains(t, w.command(0, "/undo"), ".env.example (moved from")
	if got := w.Sh("echo $(cat .env.example a b c)"); got != "real a b c" {
		t.Errorf("the workspace holds %s", got)
	}
}

func TestUndoNamesWhatAKilledStepChanged(t *testing.T) {
	w := newWorld(t, "echo old > notes")
	w.killDuring("echo new > notes", "-p", "go")
	harness.Contains(t, w.command(0, "/undo"), "not restored: notes (changed by a step that was killed")
}

func TestDeleteTakesNoOtherSessionForAChosenID(t *testing.T) {
	w := newWorld(t, "mkdir ../other")
	w.script()
	w.Expect(0, "--session-id", "job-12", "-p", "go")
	harness.Contains(t, w.Expect(2, "sessions", "delete", "job-1").Stderr, "give its file")
	home := w.Workspace
	w.Workspace = filepath.Join(home, "../other")
	harness.Contains(t, w.Expect(2, "sessions", "delete", "job-12").Stderr, "give its file")
	w.Workspace = home
	harness.Contains(t, w.Expect(0, "sessions", "delete", "job-12").Stdout, "Deleted")
}

func TestPruneKeepsASessionThatWaitsForAReminder(t *testing.T) {
	w := newWorld(t, "")
	w.turn("go", model.Call("schedule_create", args{"title": "Renew it", "prompt": "Renew the certificate.", "after_seconds": 90 * 24 * 3600}))
	w.Sh("find " + w.AgentDir + " -name '*.jsonl' -exec touch -d '60 days ago' {} +")
	harness.Contains(t, w.Expect(0, "sessions", "prune", "--older-than", "30").Stdout, "reminders to come")
	harness.Contains(t, w.Expect(0, "schedule", "list").Stdout, "Renew it")
}

func TestUndoLeavesOtherSessionsInTheWorkspaceAlone(t *testing.T) {
	w := newWorld(t, "")
	const other = "logs/2026-01-02T03-04-05-678Z_other.jsonl"
	w.script(bash("echo history > " + other + "; touch logs/data.jsonl"))
	w.Expect(0, "--session-dir", "logs", "--session-id", "own", "-p", "go")
	w.Expect(0, "--session-dir", "logs", "--session-id", "own", "-p", "/undo")
	if !w.Exists(other) || w.Exists("logs/data.jsonl") {
		t.Errorf("the folder holds %s", w.Sh("ls logs"))
	}
}
