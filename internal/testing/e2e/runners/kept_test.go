package runners_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// keptOf runs a child on the runner, and gives the folder with what no merge carries.
func keptOf(w *harness.World, command string) string {
	w.T.Helper()
	exit := w.Expect(0, "-p", task(model.Call("subagent", object{"runner": "far", "label": "kid", "task": task(bash(command))})))
	harness.Contains(w.T, exit.Stderr, "Still open", "kid")
	return w.Sh("echo " + w.StateDir + "/worktrees/*.kept")
}

const commitFunction = `commit() { echo $1 > $1; git add $1; git -c user.name=a -c user.email=a@example.com commit -qm $1; }; `

func TestCommitsOnADetachedHeadComeHomeFromARunner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), nil)
	kept := keptOf(w, commitFunction+"git checkout -q --detach; commit one; git checkout -q HEAD^0; commit two; git checkout -q --detach HEAD~2; commit three")
	harness.Contains(t, w.Model.Last().Text(), "added three", "detached HEAD", kept)
	if got := w.Sh("git apply " + kept + "/patches/*; cat one two"); got != "one\ntwo" {
		t.Errorf("what came home gives %q", got)
	}
}

func TestOrdinaryUseOfGitOnARunnerSetsNothingAside(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), object{"worktreeSetup": commitFunction + "git init -q dependency; cd dependency; commit lib"})
	out := w.Expect(0, "-p", oneChild(nil, bash(commitFunction+`git branch -m trunk; commit one; git commit -q --amend -m reworded
		git checkout -q HEAD~; git checkout -q trunk; git checkout -qb idea; commit two; git checkout -q trunk; git branch -qD idea
		git checkout -q --detach; commit three; git checkout -qB trunk; git -C dependency status; git init -q empty`))).Stdout
	harness.Lacks(t, out+w.Model.Requests()[w.Model.Count()-2].Text(), "no merge carries", "would be left out")
}

func TestTheHistoryOfANestedRepositoryComesHomeFromARunner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), nil)
	kept := keptOf(w, commitFunction+`git init -q made; (cd made; commit one; commit two; git gc -q)
		git clone -q --depth 1 "file://$PWD/made" cache.log/cloned; (cd cache.log/cloned; commit three)
		git -c protocol.file.allow=always submodule -q add "$PWD/made" lib; (cd lib; commit four)`)
	harness.Contains(t, w.Model.Last().Text(), "made/.git", "lib/.git", kept)
	got := w.Sh("cd " + kept + "/repositories; for name in made cache.log/cloned lib; do git --git-dir=$name.git log --format=%s; done; find . -name config -o -name hooks")
	if got = strings.Join(strings.Fields(got), " "); got != "two one three two four two one" {
		t.Errorf("what came home gives %q", got)
	}
}

func TestIgnoredLinksComeHomeFromARunner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), nil)
	kept := keptOf(w, `mkdir runs.log; echo rows > runs.log/first; ln -s first runs.log/latest; ln -s "$PWD/runs.log/first" best.log`)
	if got := w.Sh("cd " + kept + "/files; readlink runs.log/latest; cat best.log"); got != "first\nrows" {
		t.Errorf("what came home gives %q", got)
	}
}

func TestOnlyTheUsersFilesAreFollowedToAnIgnoredPath(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), nil)
	w.Sh("echo mine > notes; echo old > output.log")
	w.Expect(0, "-p", task(model.Call("subagent", object{"runner": "far", "label": "kid", "task": task(bash("echo new > output; echo fix >> README"), bash("mv output output.log; mv notes notes.log"))})))
	w.Expect(0, "-c", "-p", "/agents merge kid")
	harness.Contains(t, w.Sh("cat README notes.log output.log"), "fix\nmine\nold")
}

func TestTheChildAndItsReportTellOfALostMachine(t *testing.T) {
	t.Parallel()
	for _, during := range []string{"call", "check"} {
		t.Run(during, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, obey, nearby(t), object{"worktreeSetup": "mkdir data.log"})
			commands := map[string]string{"call": "true", "check": "true"}
			commands[during] = loseMachineOnce(t.TempDir() + "/lost")
			out := w.Expect(0, "-p", oneChild(object{"label": "kid", "check": commands["check"]}, bash("echo rows > data.log/rows"), bash(commands["call"]))).Stdout
			harness.Contains(t, out, "1 isolated agent lost a machine")
			if told := strings.Count(w.Model.Requests()[w.Model.Count()-2].Text(), "Your machine ended"); told != 1 {
				t.Errorf("the child was told %d times", told)
			}
			harness.Contains(t, w.Expect(0, "-c", "-p", "/agents show kid").Stdout, "A machine that it worked on was lost")
		})
	}
}

func TestTheUsersOwnIgnoreRulesHoldOnARunner(t *testing.T) {
	t.Parallel()
	runner := nearby(t)
	runner["command"] = []string{"env", "HOME=" + t.TempDir(), "XDG_CONFIG_HOME="}
	w := newWorld(t, obey, runner, nil)
	w.Sh("mkdir -p ~/.config/git cache; printf cache/ > ~/.config/git/ignore; echo built >> .git/info/exclude; echo mine | tee cache/one > built")
	w.Expect(0, "-p", oneChild(nil, bash("mkdir cache; echo theirs | tee cache/one built > feature")))
	if got := w.Sh("cat cache/one built feature"); got != "mine\nmine\ntheirs" {
		t.Errorf("the checkout has %q", got)
	}
}

func TestCommitsThatNoFileShowsComeHomeFromARunner(t *testing.T) {
	t.Parallel()
	for name, after := range map[string]string{"before an orphan branch": "git checkout -q --orphan pages; git rm -qf one", "taken out of the files": "rm one"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, obey, nearby(t), nil)
			harness.Contains(t, w.Sh("git apply "+keptOf(w, commitFunction+"commit one; "+after)+"/patches/*; cat one"), "one")
		})
	}
}
