package agents_test

import (
	"regexp"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// runsItsTask is a child whose task is a shell command.
func runsItsTask(r *model.Request) model.Reply { return echoResults(bash(r.Messages[0].Text))(r) }

func TestNothingMadeInAWorktreeIsDeleted(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Sh("git config status.showUntrackedFiles no")
	const commit = "echo x > new && git add new && git commit -qm new"
	for command, want := range map[string]string{
		"echo x > new":                           "0 commits, 1 uncommitted file",
		"echo x > build.log":                     "1 ignored path",
		commit:                                   "1 commit, 0 uncommitted files",
		"git checkout -q --detach && " + commit:  "checked out instead",
		commit + " && git reset -q --hard HEAD^": "git reflog",
		"echo x > README && git stash":           "git stash list",
		"echo broken > .git":                     "was left as it is",
	} {
		id := l.start("subagent", args{"task": command, "isolation": "worktree"})
		harness.Contains(t, l.wait(id), want)
		if !l.w.Exists(l.record(id).Worktree.Path) {
			t.Errorf("the worktree is gone after %q", command)
		}
	}
	if l.w.Exists("new") {
		t.Error("a child wrote in the main checkout")
	}
}

func TestAnUntouchedWorktreeIsRemovedAndRemadeOnResume(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", steps(model.Say("nothing to do"), bash("cp ../README here"), model.Say("written")))
	makeRepository(l.w)
	l.w.Write("untracked/file", "")
	id := l.start("subagent", args{"task": "wait", "label": "Fix: the Bug!", "cwd": "untracked", "isolation": "worktree"})
	harness.Contains(t, l.wait(id), "untouched")
	tree := l.record(id).Worktree
	if !regexp.MustCompile(`^pi-dsh/fix-the-bug-[0-9a-f]{6}$`).MatchString(tree.Branch) || l.w.Exists(tree.Path) {
		t.Errorf("worktree: %+v", tree)
	}
	harness.Lacks(t, l.w.Sh("git branch; git worktree list"), "fix-the-bug")

	l.restart()
	l.w.Sh("echo meanwhile > README; git commit -qam second")
	l.call("send_message", args{"agent_id": id, "message": "now write"})
	told := l.wait(id)
	for _, step := range []string{"review", "keep", "drop"} {
		l.w.Sh(regexp.MustCompile(step + `: (.*)`).FindStringSubmatch(told)[1])
	}
	harness.Contains(t, l.w.Read("untracked/here"), "meanwhile")
	harness.Contains(t, told, "0 commits, 1 uncommitted file")
	harness.Lacks(t, l.w.Sh("git branch; git worktree list"), "fix-the-bug")
}

func TestAConfinedChildCommitsInItsWorktreeAndNowhereElse(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	l := newLead(t, `{"sandboxMode":"workspace-write"}`, runsItsTask)
	makeRepository(l.w)
	id := l.start("subagent", args{"task": "echo x > " + l.w.Path("escaped") + "; echo gitdir: elsewhere > .git; echo x > new && git add new && git commit -qm mine", "isolation": "worktree"})
	harness.Contains(t, l.wait(id), "1 commit, 0 uncommitted files")
	harness.Contains(t, l.w.Sh("git log --oneline "+l.record(id).Worktree.Branch), "mine")
	if l.w.Exists("escaped") {
		t.Error("the child wrote in the main checkout")
	}
	harness.Contains(t, l.run(args{"task": "ls", "isolation": "worktree"}), "untouched")
	l.w.Sh("git clone -q . ../other")
	harness.Contains(t, l.call("subagent", args{"task": "ls", "cwd": "../other", "isolation": "worktree"}), "Error: ", "own repository")
}
