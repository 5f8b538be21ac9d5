package agents_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestAChildCannotWidenItsWrites(t *testing.T) {
	t.Parallel()
	l := newLead(t, `{"sandboxMode": "read-only"}`, echoResults(model.Call("write",
		args{"path": "made", "content": "x", "sandbox_permissions": "danger-full-access", "justification": "it is needed"})))
	harness.Contains(t, l.run(args{"task": "write"}), "cannot ask for a wider sandbox")
	if l.w.Exists("made") {
		t.Error("it wrote under read-only")
	}
	harness.Lacks(t, string(lastRequest(l.w, isLead).Body), "After a sandbox denial")
	l.Session().SetAsker(harness.AskFunc(func(context.Context, api.Question) (api.Answer, error) { return api.Answer{}, nil }))
	l.Prompt("now somebody can approve")
	harness.Contains(t, string(lastRequest(l.w, isLead).Body), "After a sandbox denial")
}

func TestAWorkflowFailsAChildWhoseChangesCannotBeRecorded(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	// The files are sparse, and together past the limit of checkpoints.
	told := l.call("workflow", script(`return await agent("echo more >> README; for i in $(seq 70); do truncate -s 31M big$i; done", {merge: true})`))
	harness.Contains(t, told, "1 failed", "could not be recorded")
}

func TestAWorkflowChecksAndMergesAnExternalAgent(t *testing.T) {
	t.Parallel()
	v := newVendor(t, "claude", func(r *model.Request) model.Reply {
		if r.Step() > 0 || !strings.Contains(r.Text(), "worked on already") {
			return model.Say("the final answer")
		}
		return model.Call("Write", args{"file_path": "made", "content": "by the product"})
	})
	makeRepository(v.World)
	v.configure("workspace-write", v.claudeCode())
	v.Expect(0, "-p", callsIn(model.Call("workflow", script(`return [
		await agent("work", {external: "their-agent", check: "ls made", merge: true}),
		await agent("work", {external: "nobody"}).catch((e) => e.message)]`))))
	harness.Contains(t, v.Model.Last().Text(), `["the final answer",`, `\"nobody\" cannot be used`)
	harness.Contains(t, v.Read("made"), "by the product")
	noWorktreeIsLeft(v.World)
}

// While a confined command runs, an empty folder holds the place of the protected .pi.
func TestTheSandboxsPlaceholderIsNoChangeToMerge(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	l := newLead(t, `{"sandboxMode": "workspace-write"}`, runsItsTask)
	makeRepository(l.w)
	harness.Contains(t, l.call("workflow", script(`return await agent("echo x > first", {check: "ls first", merge: true})`)), "1 agent started.")

	l.call("bash", args{"command": "touch running; sleep 600", "run_in_background": true})
	harness.Eventually(t, "the job", func() bool { return l.w.Exists("running") })
	id := l.waitFor(isolated("echo x > second"))
	l.w.Must(os.Mkdir(filepath.Join(l.record(id).Workspace, ".pi"), 0o755|os.ModeSticky)) // as a killed command leaves it
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "Merged 1 file: added second")
}

func TestAWorkflowTellsOfFilesThatItsMergesLeftOut(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	told := l.call("workflow", script(`return await agent("echo x > small; truncate -s 33M large", {merge: true})`))
	harness.Contains(t, told, "1 isolated agent left work that no merge carries")
	harness.Contains(t, l.call("wait_agent", args{"agent_id": "fan"}), "ignored files: large")
}

func TestAFileThatIsMovedToAnIgnoredPathIsMergedThere(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Sh("echo mine > settings; echo notes > notes; echo junk > junk")
	id := l.waitFor(isolated(`printf 'settings.local\nprivate/\n' >> .gitignore; mv settings settings.local; echo more >> settings.local
		mkdir -p private/old; mv notes private/old; rm junk; echo built > private/new`))
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "added settings.local", "added private/old/notes", "ignored files: private/new.")
	harness.Contains(t, l.w.Sh("cat settings.local private/old/notes"), "mine\nmore\nnotes")
	l.undoAll()
	harness.Contains(t, l.w.Sh("cat settings notes"), "mine\nnotes")
}

func TestAResumedChildsMoveToAnIgnoredPathIsMergedThere(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", steps(bash("touch draft"), model.Say("done"), bash("mv notes notes.log"), model.Say("moved")))
	makeRepository(l.w)
	l.w.Write("notes", "mine")
	id := l.waitFor(isolated("tidy up"))
	l.call("send_message", args{"agent_id": id, "message": "go on"})
	l.wait(id)
	harness.Contains(t, l.call("merge_agent", args{"agent_id": id}), "deleted notes", "added notes.log")
	harness.Contains(t, l.w.Read("notes.log"), "mine")
}

func TestWhatPassedInACopyIsMergedOrNamed(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Sh("truncate -s 33M large")
	merge := func(task string) string {
		return l.call("workflow", script(`return await agent(`+encode(task)+`, {merge: true})`))
	}
	harness.Lacks(t, merge(`mkdir docs; ln -s "$PWD/README" docs/index`), "no merge carries")
	harness.Lacks(t, merge("mkdir -p uploads/new"), "no merge carries")
	harness.Contains(t, l.w.Sh("cat docs/index; ls uploads; true"), "hello", "new")
	harness.Contains(t, merge("rm large"), "no merge carries")
	harness.Contains(t, merge("date > README; git commit -qm fix README; git checkout -q main"), "no merge carries")
}
