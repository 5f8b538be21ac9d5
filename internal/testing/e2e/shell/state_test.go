package shell

import (
	"path/filepath"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// ownCopy installs pi-dsh where a test may remove it.
func ownCopy(w *harness.World) string {
	path := filepath.Join(w.Home, "pi-dsh")
	w.Sh("cp " + harness.Binary(w.T) + " " + path)
	return path
}

func TestTheBinaryMayBeReplacedOrRemoved(t *testing.T) {
	eachConfinement(t, func(w *harness.World, flags ...string) {
		binary := ownCopy(w)
		w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
			switch r.Step() {
			case 0:
				w.Sh("rm " + binary + "; echo 'exit 9' >" + binary + "; chmod +x " + binary)
				return modeltest.Call("bash", call{Command: "echo from the job", Background: true})
			case 1:
				w.Sh("rm " + binary)
				return modeltest.Call("job_output", map[string]any{"job_id": "bash-1", "wait": true}).
					Call("run_code", map[string]any{"description": "d", "code": "return 6 * 7"})
			}
			return modeltest.Say("done")
		})
		w.Launch(w.Command(binary, append(flags, "-p", "go")...)).Wait()
		harness.Contains(w.T, results(w)[1], "from the job")
		equal(w.T, results(w)[2], "42")
	})
}

func TestACommandInItsOwnGroupEndsWhenTheAgentIsKilled(t *testing.T) {
	const script = "set -m; trap '' TERM; sleep 600 & echo $! > pid; wait"
	for name, start := range map[string]modeltest.Reply{
		"bash": modeltest.Call("bash", call{Command: "bash script; true"}),
		"terminal": modeltest.Call("terminal_open", map[string]any{}).
			Call("terminal_send", map[string]any{"terminal_id": "term-1", "input": "trap '' HUP; bash script", "wait_for": "never"}),
		"python3": modeltest.Call("run_code", map[string]any{"description": "d", "backend": "python", "code": "import os; os.system('bash script')"}),
	} {
		t.Run(name, func(t *testing.T) {
			if name == "python3" {
				testenv.Need(t, name)
			}
			w := newWorld(t, start)
			w.Write("script", script)
			w.Configure(`{"jobKillGraceMs": 50}`)
			p := w.Start("-p", "go")
			child := awaitPID(w)
			t.Cleanup(func() { child.Stop(0) })
			p.Kill()
			harness.Eventually(t, "the command to end", func() bool { return !child.Alive() })
		})
	}
}

func TestTwoFoldersWithOneSessionIDKeepTheirStateApart(t *testing.T) {
	w := newWorld(t)
	w.Sh("mkdir a b")
	run := func(folder string, calls modeltest.Reply) string {
		w.Model.SetScript(modeltest.Replies(calls, modeltest.Say("ok")))
		cmd := w.Command(harness.Binary(t), "--session-id", "ci", "-p", "go")
		cmd.Dir = w.Path(folder)
		w.Launch(cmd).Wait()
		text := ""
		for _, result := range w.Model.Last().Results() {
			text += result.Text
		}
		return text
	}
	run("a", modeltest.Call("bash", call{Command: "sleep 600", Background: true}).Call("terminal_open", map[string]any{"label": "mine"}))
	lists := modeltest.Call("job_list", map[string]any{}).Call("terminal_list", map[string]any{})
	harness.Lacks(t, run("b", lists), "sleep 600", "term-1")
	harness.Contains(t, run("a", lists), "sleep 600", "term-1")
	harness.Contains(t, w.Expect(0, "jobs", "--json").Stdout, `"ci"`)
	w.Expect(0, "jobs", "kill", "ci/bash-1")
}

func TestHistorySurvivesGitClean(t *testing.T) {
	w := newWorld(t, modeltest.Call("bash", call{Command: "git init -q && git clean -fd"}), modeltest.Say("cleaned"), modeltest.Say("again"))
	harness.Contains(t, w.Expect(0, "--session-dir", "sessions", "-p", "tidy up").Stderr, "written again")
	w.Expect(0, "--session-dir", "sessions", "-c", "-p", "more")
	harness.Contains(t, w.Model.Last().Text(), "tidy up", "Removing sessions", "cleaned")
}

func TestAChildsHistorySurvivesItsFileBeingDeleted(t *testing.T) {
	w := newWorld(t)
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		switch {
		case r.Contains("the parent's prompt") && r.Step() == 0 && !r.Contains("tidy the state"):
			return modeltest.Call("subagent", map[string]any{"task": "tidy the state"})
		case r.Contains("the parent's prompt"):
			return modeltest.Say("done")
		case r.Step() == 0:
			return modeltest.Call("bash", call{Command: `rm "$PI_SESSION_FILE" && echo it went`})
		}
		return modeltest.Say("tidied")
	})
	w.Expect(0, "-p", "the parent's prompt")
	harness.Contains(t, w.Sh("cat "+filepath.Join(w.StateDir, "children")+"/*.jsonl"), "tidy the state", `"text":"it went"`, "tidied")
}
