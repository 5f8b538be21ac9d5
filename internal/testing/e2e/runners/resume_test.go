package runners_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestTheSetupOfAResumedChildLeavesItsWorkAlone(t *testing.T) {
	t.Parallel()
	for name, where := range map[string]object{"runner": {"runner": "far"}, "deleted worktree": {"isolation": "worktree"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, func(r *model.Request) model.Reply {
				if r.Last().Role == model.User && r.Contains("go on") && r.HasTool("structured_output") {
					return bash("cp setup.log seen")
				}
				return obey(r)
			}, nearby(t), object{"worktreeSetup": "git checkout -q -- .gitignore; echo setup >> README; echo ready > setup.log"})
			where["label"], where["task"] = "kid", task(bash("echo work >> .gitignore"))
			w.Expect(0, "-p", task(model.Call("subagent", where)))
			w.Sh("rm -rf " + w.StateDir + "/worktrees/*/")
			w.Expect(0, "-c", "-p", "/agents message kid go on")
			w.Expect(0, "-c", "-p", "/agents merge kid")
			if got := w.Sh("cat README .gitignore seen"); got != "hello\ndirty\n*.log\n.env\nwork\nready" {
				t.Errorf("the checkout has %q", got)
			}
		})
	}
}

func TestGitOnARunnerCannotDiscardUncommittedWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), nil)
	w.Write("draft", "idea\n")
	w.Write("spare", "")
	w.Expect(0, "-p", oneChild(nil, bash("git clean -fdx; git reset --hard; rm spare")))
	harness.Contains(t, w.Sh("cat README draft; test -e spare || echo removed"), "dirty\nidea\nremoved")
}

func TestPruneKeepsTheUnmergedWorkOfAMovedSessionsChild(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), nil)
	w.Expect(0, "-p", task(model.Call("subagent", object{"runner": "far", "label": "kid", "task": task(bash("echo kept > kept"))})))
	moved := filepath.Join(filepath.Dir(w.Sessions()[0]), "moved.jsonl")
	w.Must(os.Rename(w.Sessions()[0], moved))
	w.Expect(0, "sessions", "prune")
	w.Expect(0, "--session", moved, "-p", "/agents merge kid")
	harness.Contains(t, w.Read("kept"), "kept")
}

func TestAReportNamesTheIgnoredFoldersThatAChildWroteInOnARunner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), object{"worktreeSetup": "mkdir deps dist; touch deps/lib"})
	w.Sh("mkdir data fixtures; touch data/rows fixtures/one; printf 'data/\\nfixtures/\\n' | tee .worktreeinclude >> .gitignore; printf 'deps/\\ndist/\\n' >> .gitignore")
	w.Expect(0, "-p", task(model.Call("subagent", object{"runner": "far", "task": task(bash("echo fixed >> data/rows; touch dist/app"))})))
	harness.Contains(t, w.Read(w.Sessions()[0]), "such as ignored files: data, dist.")
}

func TestAChildOnARunnerIsRemindedOfWorkThatOnlyGitHas(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(r *model.Request) model.Reply {
		if strings.Contains(r.Last().Text, "refs/heads/idea, refs/stash would be left out") {
			return bash("git stash pop")
		}
		return obey(r)
	}, nearby(t), nil)
	setAside := bash("git checkout -qb idea; git commit -q --allow-empty -m idea; git checkout -q -; echo fix >> README; git stash")
	harness.Contains(t, w.Expect(0, "-p", oneChild(nil, setAside)).Stdout, "left work that no merge carries")
	harness.Contains(t, w.Read("README"), "fix")
}

func TestAResumeThatFailsOnARunnerKeepsTheChildsMerges(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), object{"worktreeSetup": "touch made; test ! -e broken"})
	w.Expect(0, "-p", task(model.Call("subagent", object{"runner": "far", "label": "kid", "task": task(bash("echo draft > feature"))})))
	w.Expect(0, "-c", "-p", "/agents merge kid")
	w.Write("broken", "")
	harness.Contains(t, w.Expect(1, "-c", "-p", "/agents message kid go on").Stderr, "could not be resumed")
	w.Sh("rm broken feature")
	harness.Contains(t, w.Expect(0, "-c", "-p", "/agents merge kid").Stdout, "Merged 1 file: added feature.")
}

func TestWorkThatNoMergeCarriesComesHomeFromARunner(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), nil)
	const work = `echo rows > result.log; truncate -s 200M huge.log
		echo first >> README; git stash -q; echo draft > untracked; git stash -qu
		git checkout -qb idea; echo idea > notes; git add notes; git commit -qm idea; git checkout -q -`
	exit := w.Expect(0, "-p", task(model.Call("subagent", object{"runner": "far", "label": "kid", "task": task(bash(work))})))
	harness.Contains(t, exit.Stderr, "Still open: 1 agent left work that no merge carries", "kid")
	kept := w.Sh("echo " + w.StateDir + "/worktrees/*.kept")
	harness.Contains(t, w.Model.Last().Text(), kept, "too large to copy: huge.log")
	if got := w.Sh("cat " + kept + "/files/*; git apply " + kept + "/patches/*; tail -qn1 README untracked notes"); got != "rows\nfirst\ndraft\nidea" {
		t.Errorf("what came home gives %q", got)
	}
	harness.Lacks(t, w.Expect(0, "-c", "-p", "/agents drop kid", "hello").Stderr, "Still open")
	if w.Exists(kept) {
		t.Error("the copy outlived the drop")
	}
}

func TestAResumedChildDoesNotReplaceWhatWasKeptOfIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(r *model.Request) model.Reply {
		if r.Last().Role == model.User && r.Contains("go on") && r.HasTool("structured_output") {
			return bash("echo second >> rows.log")
		}
		return obey(r)
	}, nearby(t), nil)
	w.Expect(0, "-p", task(model.Call("subagent", object{"runner": "far", "label": "kid", "task": task(bash("echo first >> rows.log; truncate -s 200M huge.log"))})))
	w.Expect(0, "-c", "-p", "/agents message kid go on")
	if got := w.Sh("cd " + w.StateDir + "/worktrees/*.kept; cat files/rows.log run-2/files/rows.log"); got != "first\nsecond" {
		t.Errorf("what came home gives %q", got)
	}
	harness.Contains(t, w.Expect(0, "-c", "-p", "/agents show kid").Stdout, "too large to copy: huge.log")
}

func TestAChangeToTheIndexAloneIsNamed(t *testing.T) {
	t.Parallel()
	for name, where := range map[string]object{"runner": {"runner": "far"}, "worktree": {"isolation": "worktree"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, obey, nearby(t), nil)
			w.Sh("mkdir lib; touch lib/one; git add lib; git commit -qm lib")
			run := func(command string) string {
				where["task"] = task(bash(command))
				return w.Expect(0, "-p", task(model.Call("subagent", where))).Stderr + w.Model.Last().Text()
			}
			harness.Contains(t, run("git rm --cached README; git update-index --chmod=+x .gitignore"),
				"Still open: 1 agent left work that no merge carries", "no longer tracks README", "has a new mode for .gitignore")
			harness.Lacks(t, run("git rm -f README; mkdir README; touch README/new; chmod +x .gitignore; mv lib src; ln -s src lib; git add -A"), "no merge carries")
		})
	}
}
