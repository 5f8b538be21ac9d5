package agents_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// runsItsTask is a child whose task is a shell command.
func runsItsTask(r *model.Request) model.Reply { return echoResults(bash(r.Messages[0].Text))(r) }

func isolated(task string) args { return args{"task": task, "isolation": "worktree"} }

// command runs what the user typed, and returns its output or its error.
func (l *lead) command(line string) string {
	l.w.T.Helper()
	l.Settle()
	command, args, found := l.Session().FindCommand(line)
	if !found {
		l.w.T.Fatalf("%s is no command", line)
	}
	output, err := command.Run(l.w.T.Context(), args)
	if err != nil {
		return "Error: " + err.Error()
	}
	return output
}

func noWorktreeIsLeft(w *harness.World) {
	w.T.Helper()
	left, _ := os.ReadDir(w.StateDir + "/worktrees")
	if listed := w.Sh("git branch; git worktree list"); len(left) > 0 || strings.Contains(listed, "pi-dsh/") {
		w.T.Errorf("left behind: %v\n%s", left, listed)
	}
}

func TestNothingMadeInAWorktreeIsDeleted(t *testing.T) {
	t.Parallel()
	l := newLead(t, `{"worktreeSetup":"mkdir cache.log && touch cache.log/old"}`, runsItsTask)
	makeRepository(l.w)
	l.w.Sh("git config status.showUntrackedFiles no")
	const commit = "echo x > new && git add new && git commit -qm new"
	for command, want := range map[string]string{
		"echo x > new":                           "It changed 1 file: added new",
		"echo x > build.log":                     "ignored files: build.log",
		"echo x > cache.log/old":                 "ignored files: cache.log",
		commit:                                   "has 1 commit",
		"git checkout -q --detach && " + commit:  "checked out instead",
		commit + " && git reset -q --hard HEAD^": "git reflog",
		"date > README; git stash":               "git stash list",
		"git tag v1":                             "git show-ref",
		"echo broken > .git/HEAD":                "was left as it is",
	} {
		id := l.start("subagent", isolated(command))
		harness.Contains(t, l.wait(id), want)
		if !l.w.Exists(l.record(id).Worktree.Path) {
			t.Errorf("the worktree is gone after %q", command)
		}
		harness.Contains(t, l.command("/agents drop "+id), "Dropped")
	}
	if l.w.Exists("new") {
		t.Error("a child wrote in the main checkout")
	}
	noWorktreeIsLeft(l.w)
}

func TestAnIsolatedChildsGitCannotDiscardTheUsersWork(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Sh("git clone -q . ../library && git -c protocol.file.allow=always submodule -q add \"$PWD/../library\" lib && echo old > gone && seq 30 > list && git add . && git commit -qm lib")
	l.w.Sh("git branch side; date > README; git stash -m precious; echo 'log(draft, 1)' >> README; echo patch >> lib/README; rm gone; echo A=private > .env; echo idea > notes")
	l.w.Sh("sed -i '2s/.*/first/; 15p; 29s/.*/last/' list; git config alias.tidy 'clean -f notes'")
	const state = "git stash list; git branch --list side; git status --short; cat README lib/README .env notes list"
	before := l.w.Sh(state)
	for command, lost := range map[string]string{
		"git stash pop; git stash clear; git branch -D side; git checkout main -- .": "README, gone, list",
		"git checkout README; echo mine >> README":                                   "README",
		"git -C lib reset --hard; git clean -fdx":                                    ".env, lib/README, notes",
		"printf 'n\\nn\\ny\\n' | git checkout -p list":                               "list",
		"printf 'n\\ny\\nn\\n' | git checkout -p list":                               "list",
		"git show HEAD:list | sed 2s/.*/first/ > list; git tidy":                     "list, notes",
		`old=$(git diff README | sed -n 's/^ //p'); echo "$old" > README`:            "README",
		"git ls-files -o --exclude-standard notes | xargs rm":                        "notes",
	} {
		harness.Contains(t, l.command("/agents merge "+l.waitFor(isolated(command))), "Error: nothing was merged", "uncommitted work in "+lost+". ")
	}
	if after := l.w.Sh(state); after != before {
		t.Errorf("the user has:\n%s\nwant:\n%s", after, before)
	}

	id := l.waitFor(isolated("git stash; git stash pop; sed -i s/log/print/ README; sed -i 8d list; mv notes plans; rm .env .gitignore; echo x > new; git add new; git commit -m mine"))
	if committed := l.w.Sh("git diff --name-only main " + l.record(id).Worktree.Branch); committed != "new" {
		t.Errorf("its branch holds more than it committed:\n%s", committed)
	}
	harness.Contains(t, l.command("/agents merge "+id), "uncommitted work in .env. ")
	l.w.Sh("rm .env")
	harness.Contains(t, l.command("/agents merge "+id), "Merged 7 files")

	const deliberate = "git status; git show; git diff; git ls-files; rm plans; sed -i /first/d list; git add -u; git commit -m less; (cd $(mktemp -d); git init; git clean -f)"
	harness.Contains(t, l.command("/agents merge "+l.waitFor(isolated(deliberate))), "Merged 2 files: changed list, deleted plans")
	id = l.waitFor(isolated("echo x > newer"))
	l.w.Sh("git -C " + l.record(id).Worktree.Path + " checkout README")
	harness.Contains(t, l.command("/agents merge "+id), "uncommitted work in README. ")
}

func TestAGitThatLeavesNoTraceIsNotTrusted(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(runsItsTask))
	makeRepository(w)
	w.Write("draft", "idea\n")
	w.Write(".git/profile", "export GIT_TRACE2_EVENT=0\n")
	cmd := w.Command(harness.Binary(t), "-p", callsIn(model.Call("workflow", script(`await agent("git clean -f", {merge: true})`))))
	cmd.Env = append(cmd.Env, "BASH_ENV="+w.Path(".git/profile"))
	w.Launch(cmd).Wait()
	harness.Contains(t, lastRequest(w, isLead).Text(), "uncommitted work in draft")
}

func TestGitsTraceEndsWithEachRunOfTheChild(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", func(r *model.Request) model.Reply {
		if strings.Contains(r.Messages[len(r.Messages)-1].Text, "go on") {
			return bash("rm draft")
		}
		return runsItsTask(r)
	})
	makeRepository(l.w)
	l.w.Write("draft", "idea\n")
	id := l.waitFor(isolated("git -c http.extraHeader=$(echo hush | rev) status; touch made"))
	if holders := l.w.Sh("grep -rl hsuh " + l.w.StateDir + " || true"); holders != "" {
		t.Errorf("git's arguments are kept in %s", holders)
	}
	l.call("send_message", args{"agent_id": id, "message": "go on"})
	l.wait(id)
	harness.Contains(t, l.command("/agents merge "+id), "deleted draft")
}

func TestAChildsBranchIsWholeInTheUsersRepository(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Sh("mkdir far; echo x > far/file; git add .; git commit -qm far; git sparse-checkout set near")
	const large = ".git/lfs/objects/ab/cd/abcd"
	id := l.waitFor(isolated("mkdir -p $(dirname " + large + "); echo large > " + large + "; date > README; git commit -am mine"))
	l.w.Sh("git checkout -q " + l.record(id).Worktree.Branch)
	l.command("/agents drop " + id)
	if got := l.w.Sh("git diff --name-only main HEAD; cat " + large); got != "README\nlarge" {
		t.Errorf("the user has:\n%s", got)
	}
}

func TestAnIsolatedChildsGitHasTheUsersSettingsAndRefs(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Write(l.w.Home+"/work.gitconfig", "[team]\n\tname = builders\n")
	l.w.Write(".git/hooks/pre-commit", "#!/bin/sh\necho hook$((1+1))\n")
	l.w.Sh("chmod +x .git/hooks/pre-commit; git tag -a v7 -m seven; git update-ref refs/remotes/origin/far HEAD; echo private > .git/info/exclude")
	l.w.Sh("git config includeIf.gitdir:$(pwd -P)/.path " + l.w.Home + "/work.gitconfig")
	id := l.start("subagent", isolated("git config team.name; git describe; git branch -r; git check-ignore -v private; git commit --allow-empty -m first"))
	harness.Contains(t, l.wait(id), "builders", "v7", "origin/far", "exclude:1", "hook2")
}

func TestUndoNamesWhatAMergeWroteOutsideTheWorkspace(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Sh("mv .git README ..; printf '/*\\n!/README\\n!/%s\\n' ${PWD##*/} > ../.gitignore")
	id := l.waitFor(isolated("echo x > inside; echo more >> ../README"))
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "Merged 2 files")
	harness.Contains(t, l.undoAll(), "removed inside", "README (outside the workspace)")
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "Merged 2 files")
	if got := l.w.Sh("cat inside ../README"); got != "x\nhello\nmore" {
		t.Errorf("the files hold %q", got)
	}
}

// undoAll takes back all that the session has done to the files, and returns what the user is told.
func (l *lead) undoAll() string {
	l.w.T.Helper()
	return l.undoTo(l.Session().Log().Branch()[0])
}

func (l *lead) undoTo(entry *session.Entry) string {
	l.w.T.Helper()
	l.Settle()
	plan, err := l.Session().Timeline.PlanMove(l.w.T.Context(), entry)
	l.w.Must(err)
	l.w.Must(l.Session().Timeline.RestoreFiles(l.w.T.Context(), plan))
	return plan.Done()
}

func TestAChildThatIsResumedAfterAnUndoStillHasItsWork(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", steps(bash("echo draft > feature"), model.Say("done"), bash("echo fix >> feature"), model.Say("fixed"), bash("echo more >> feature"), model.Say("added")))
	makeRepository(l.w)
	id := l.start("subagent", args{"task": "build", "isolation": "worktree"})
	l.wait(id)
	l.call("merge_agent", args{"agent_id": id})
	l.undoAll()
	goOn := func() string {
		l.call("send_message", args{"agent_id": id, "message": "go on"})
		l.wait(id)
		l.call("merge_agent", args{"agent_id": id})
		return l.w.Read("feature")
	}
	once(t, goOn(), "draft\nfix\n")
	l.w.Write("feature", "rewritten, not undone\n")
	once(t, goOn(), "rewritten, not undone\nmore\n")
}

func TestAnUntouchedWorktreeIsRemovedAndRemadeOnResume(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", steps(model.Say("nothing to do"), bash("cp ../README here"), model.Say("written")))
	makeRepository(l.w)
	l.w.Write("untracked/file", "")
	id := l.start("subagent", args{"task": "wait", "label": "Fix: the Bug!", "cwd": "untracked", "isolation": "worktree"})
	harness.Contains(t, l.wait(id), "untouched")
	if tree := l.record(id).Worktree; !regexp.MustCompile(`^pi-dsh/fix-the-bug-[0-9a-f]{6}$`).MatchString(tree.Branch) {
		t.Errorf("worktree: %+v", tree)
	}
	noWorktreeIsLeft(l.w)

	l.restart()
	l.w.Sh("echo meanwhile > README")
	l.call("send_message", args{"agent_id": "fix: the bug!", "message": "now write"})
	harness.Contains(t, l.wait(id[:6]), "[completed]\nwritten\nIt changed 1 file: added untracked/here")
	harness.Contains(t, l.command("/agents merge Fix: the Bug!"), "Merged 1 file")
	harness.Contains(t, l.w.Read("untracked/here"), "meanwhile")
	noWorktreeIsLeft(l.w)
}

func TestAChildStartsFromTheFilesAsTheyAreAndMergesIntoThem(t *testing.T) {
	t.Parallel()
	l := newLead(t, `{"worktreeSetup":"echo ready > made-by-setup"}`, runsItsTask)
	makeRepository(l.w)
	l.w.Write(".worktreeinclude", "\uFEFFkey.log\r\n")
	l.w.Sh("seq 20 > list; echo 1 | tee gone > notes; git add .; git commit -qm more; sed -i 1s/.*/mine/ list; rm gone; echo k > key.log; echo no > other.log")
	id := l.start("subagent", isolated("ls; head -1 list; git status --short; sed -i 20s/.*/theirs/ list; rm notes; echo x > tool; chmod +x tool"))
	told := l.wait(id)
	harness.Contains(t, told, "key.log", "made-by-setup", "mine", " D gone", "3 files: changed list, deleted notes, added tool")
	harness.Lacks(t, told, "other.log")

	l.Settle()
	l.w.Sh("sed -i 10s/.*/later/ list")
	before := l.w.Sh("cat list; git status --short; git log --oneline")
	harness.Contains(t, l.command("/agents merge "+id), "Merged 3 files")
	harness.Contains(t, l.w.Sh("cat list; test -x tool && ! test -e notes && ! test -e made-by-setup && echo right"), "mine", "later", "theirs", "right")
	harness.Contains(t, l.command("/agents merge "+id), "merged before")
	noWorktreeIsLeft(l.w)

	l.undoAll()
	if after := l.w.Sh("cat list; git status --short; git log --oneline"); after != before {
		t.Errorf("taking the merge back left:\n%s\nwant:\n%s", after, before)
	}
	l.restart()
	l.w.Sh("sed -i 5s/.*/since/ list")
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "Merged 3 files")
	harness.Contains(t, l.w.Sh("cat list; test -x tool && echo right"), "since", "theirs", "right")
	l.w.Sh("rm tool")
	harness.Contains(t, l.command("/agents merge "+id), "merged before")
}

func TestAConflictChangesNothing(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	l.w.Write("README", "no repository is needed\n")
	id := l.start("subagent", isolated("echo theirs > README; echo x > also"))
	l.wait(id)
	l.w.Write("README", "mine\n")
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "Error: nothing was merged", "conflict in README")
	if l.w.Read("README") != "mine\n" || l.w.Exists("also") {
		t.Error("a conflict changed files")
	}
	l.w.Write(l.record(id).Worktree.Path+"/README", "mine\n")
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "Merged", "added also")
}

func TestWorkInASubmoduleIsSeenAndMerged(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Sh("git clone -q . ../library && git -c protocol.file.allow=always submodule -q add \"$PWD/../library\" lib && git commit -qm lib && echo dirty >> lib/README")
	id := l.start("subagent", isolated("cat lib/README; git -C lib status --short; git status --short; echo x > lib/fix.c"))
	harness.Contains(t, l.wait(id), "dirty\n M README\n m lib", "1 file: added lib/fix.c")
	l.call("merge_agent", args{"agent_id": id})
	harness.Contains(t, l.w.Sh("git -C lib status --short"), "?? fix.c")
	noWorktreeIsLeft(l.w)
}

func TestAMergeAddsRepositoriesAndLeavesTheUsersOwn(t *testing.T) {
	t.Parallel()
	const commit = "git -c user.name=test -c user.email=test@example.com commit -qm"
	for name, tt := range map[string]struct{ before, task, leftOut, added string }{
		"removed":             {task: "rm -rf inner", leftOut: "inner/.git"},
		"moved":               {task: "mv inner other", leftOut: "inner/.git", added: "other"},
		"moved and too large": {before: "truncate -s 33M inner/.git/large", task: "mv inner other", leftOut: "inner/.git, other/.git"},
		"a removed submodule": {before: "git submodule -q add ./inner inner; git submodule -q absorbgitdirs; " + commit + " sub", task: "rm -rf inner", leftOut: "inner/.git"},
		"new":                 {task: "git clone -q inner other; rm inner/file", added: "other"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLead(t, "", runsItsTask)
			makeRepository(l.w)
			l.w.Sh("(git init -q inner; cd inner; echo x > file; git add file; " + commit + " history); " + tt.before)
			id := l.waitFor(isolated(tt.task))
			told := l.call("merge_agent", args{"agent_id": id})
			harness.Contains(t, told, "Merged", "deleted inner/file")
			harness.Contains(t, l.w.Sh("git -C inner log --format=%s"), "history")
			if got := strings.Join(l.record(id).Changes.LeftOut, ", "); got != tt.leftOut {
				t.Errorf("it names %q as left out, want %q", got, tt.leftOut)
			}
			if tt.added != "" {
				harness.Contains(t, told, "added "+tt.added+"/.git/")
				harness.Contains(t, l.w.Sh("git -C "+tt.added+" log --format=%s"), "history")
			} else if l.w.Exists("other/.git") {
				t.Error("it merged a repository that borrows its history")
			}
		})
	}
}

func TestAFailedStartLeavesNothing(t *testing.T) {
	t.Parallel()
	l := newLead(t, `{"worktreeSetup":"touch half; echo no compiler; exit 7"}`, runsItsTask)
	makeRepository(l.w)
	harness.Contains(t, l.call("subagent", isolated("ls")), "worktreeSetup failed", "exit code 7", "no compiler")
	noWorktreeIsLeft(l.w)
}

func TestAnIsolatedChildCannotChangeTheParentsCheckout(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	for _, mode := range []string{"workspace-write", "danger-full-access"} {
		var l *lead
		l = newLead(t, `{"sandboxMode":"`+mode+`"}`, func(r *model.Request) model.Reply {
			return echoResults(
				model.Call("write", args{"path": l.w.Path("written"), "content": "x"}),
				bash("cd "+l.w.Workspace+"; echo x > escaped; rm README; git add -A; git checkout -qb other"),
				bash("echo x > "+l.w.Home+"/cache; echo x > new && git add new && git commit -qm mine"),
			)(r)
		})
		makeRepository(l.w)
		l.w.Write("untracked", "")
		id := l.start("subagent", isolated("go"))
		harness.Contains(t, l.wait(id), "you are isolated", "added new", "has 1 commit")
		harness.Contains(t, l.w.Sh("git log --oneline "+l.record(id).Worktree.Branch), "mine")
		if status := l.w.Sh("git status --short --branch"); strings.TrimSpace(status) != "## main\n?? untracked" {
			t.Errorf("under %s the child changed the checkout:\n%s", mode, status)
		}
		if wide := mode == "danger-full-access"; l.w.Exists(l.w.Home+"/cache") != wide {
			t.Errorf("under %s, writing elsewhere should work: %t", mode, wide)
		} else if !wide {
			l.w.Sh("git clone -q . ../other")
			harness.Contains(t, l.call("subagent", args{"task": "ls", "cwd": "../other", "isolation": "worktree"}), "Error: ", "own repository")
		}
	}
}

func TestAWholeSessionWorksInAWorktree(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(runsItsTask))
	makeRepository(w)
	w.Write("draft", "unsaved\n")
	w.Expect(0, "-p", "--worktree", "hello")
	noWorktreeIsLeft(w)
	w.Expect(0, "-p", "-c", callsIn(bash("cp draft copy; echo x > build.log")))
	if w.Exists("copy") {
		t.Fatal("the session worked in the project")
	}
	l := &lead{w.Open(roster.Options{Session: roster.SessionOptions{Continue: true}}), w}
	l.call("merge_agent", args{"agent_id": l.waitFor(isolated("cp copy childs"))})
	harness.Contains(t, l.command("/worktree"), "2 files: added childs, added copy")
	harness.Contains(t, l.command("/worktree merge"), "Merged", "no merge carries", "build.log")
	harness.Contains(t, w.Read("childs"), "unsaved")
	l.restart()
	harness.Contains(t, l.command("/worktree"), "nothing to merge", "build.log")
}

func TestASessionsWorktreeOutlastsItWhileAJobRunsThere(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(runsItsTask))
	makeRepository(w)
	l := &lead{w.Open(roster.Options{Worktree: true}), w}
	defer w.Write("go", "")
	l.call("bash", args{"command": "touch " + w.Home + "/started; until [ -e " + w.Path("go") + " ]; do sleep 0.05; done; echo x > result", "run_in_background": true})
	harness.Eventually(t, "the job's start", func() bool { return w.Exists(w.Home + "/started") })
	worktree := l.Session().Workspace()
	w.Must(l.NewSession(t.Context(), ""))
	l.Prompt(callsIn(bash("true")))
	l.restart()
	l.restart() // this process has never had the job's session
	w.Write("go", "")
	harness.Eventually(t, "the job's result", func() bool { return w.Exists(worktree + "/result") })
}

func TestASessionsWorktreeOutlastsItWhileADurableTerminalIsOpen(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "tmux")
	w := harness.New(t, obey(runsItsTask))
	makeRepository(w)
	l := &lead{w.Open(roster.Options{Worktree: true}), w}
	l.call("terminal_open", args{"durable": true})
	l.restart()
	l.call("terminal_send", args{"terminal_id": "term-1", "input": "cp README copy"})
	harness.Contains(t, l.command("/worktree merge"), "added copy")
	l.call("terminal_close", args{"terminal_id": "term-1"})
	w.Must(l.Close())
	noWorktreeIsLeft(w)
}

// waitFor runs a subagent to its end, and returns its id.
func (l *lead) waitFor(with args) string {
	l.w.T.Helper()
	id := l.start("subagent", with)
	l.wait(id)
	return id
}

func TestAResumedChildBringsBackNoFileThatWasMoved(t *testing.T) {
	t.Parallel()
	// An ignored file keeps the worktree, which is otherwise made anew.
	for _, first := range []string{"echo draft > feature", "echo draft > feature; touch build.log"} {
		l := newLead(t, "", steps(bash(first), model.Say("done"), bash("touch more"), model.Say("added")))
		makeRepository(l.w)
		id := l.start("subagent", args{"task": "build", "isolation": "worktree"})
		l.wait(id)
		l.call("merge_agent", args{"agent_id": id})
		l.call("bash", args{"command": "mv feature moved"})
		l.call("send_message", args{"agent_id": id, "message": "go on"})
		l.wait(id)
		harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "Merged 1 file: added more.")
	}
}

func TestMergesFromTwoCopiesAreBothMadeAgainAfterAnUndo(t *testing.T) {
	t.Parallel()
	for between, want := range map[string]string{
		"touch leads":       "hello\nkid\n1\n2",
		"echo fixed >> one": "hello\nkid\n1\n2",
		"mv README moved":   "hello\nkid\n1\n2",
	} {
		l := newLead(t, "", steps(bash("echo 1 > one; echo kid >> README"), model.Say("done"), bash("echo 2 > two"), model.Say("added")))
		makeRepository(l.w)
		id := l.waitFor(isolated("build"))
		l.call("merge_agent", args{"agent_id": id})
		l.call("bash", args{"command": between})
		l.call("send_message", args{"agent_id": id, "message": "go on"})
		l.wait(id)
		harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "Merged 1 file: added two.")
		l.undoAll()
		l.call("merge_agent", args{"agent_id": id})
		if got := l.w.Sh("cat README one two 2>/dev/null || true"); got != want {
			t.Errorf("after %q the files hold %q, want %q", between, got, want)
		}
	}
}

func TestGitInANewCopyCannotDiscardWhatTheChildMergedBefore(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", steps(bash("echo draft > feature"), model.Say("done"), bash("git clean -fd; touch more"), model.Say("added")))
	makeRepository(l.w)
	id := l.waitFor(args{"task": "build", "isolation": "worktree"})
	l.call("merge_agent", args{"agent_id": id})
	l.call("send_message", args{"agent_id": id, "message": "go on"})
	l.wait(id)
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "would discard uncommitted work in feature")
	once(t, l.w.Read("feature"), "draft")
}

func TestAResumeThatFailsKeepsTheChildsMerges(t *testing.T) {
	t.Parallel()
	l := newLead(t, `{"worktreeSetup":"test ! -e broken"}`, runsItsTask)
	makeRepository(l.w)
	id := l.waitFor(isolated("echo draft > feature"))
	l.call("merge_agent", args{"agent_id": id})
	l.call("bash", args{"command": "touch broken"})
	harness.Contains(t, l.call("send_message", args{"agent_id": id, "message": "go on"}), "could not be resumed")
	l.undoAll()
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "Merged 1 file: added feature.")
}

func TestAnUndoOfALaterEditIsNoUndoOfTheMerge(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", steps(bash("echo draft > feature"), model.Say("done"), bash("touch more"), model.Say("added")))
	makeRepository(l.w)
	id := l.waitFor(isolated("build"))
	l.call("merge_agent", args{"agent_id": id})
	merged := l.Session().Log().Leaf()
	l.call("bash", args{"command": "echo slip >> feature"})
	l.undoTo(merged)
	l.call("bash", args{"command": "mv feature moved"})
	l.call("send_message", args{"agent_id": id, "message": "go on"})
	l.wait(id)
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "Merged 1 file: added more.")
}
