//go:build linux

package faults_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// smallDiskEnv names a small file system, in the copy of a test that has one.
const smallDiskEnv = "FAULTS_SMALL_DISK"

// bubblewrap returns the start of a command line that sees the same files, but for some mounts.
func bubblewrap(t *testing.T, mounts ...string) []string {
	argv := slices.Concat([]string{testenv.Need(t, "bwrap"), "--dev-bind", "/", "/"}, mounts, []string{"--"})
	if out, err := exec.Command(argv[0], append(argv[1:], "true")...).CombinedOutput(); err != nil {
		testenv.Missing(t, "bubblewrap cannot mount here: "+string(out))
	}
	return argv
}

func TestTheDiskFillsAtRandomMoments(t *testing.T) {
	t.Parallel()
	disk := os.Getenv(smallDiskEnv)
	if disk == "" {
		disk = t.TempDir()
		argv := append(bubblewrap(t, "--size", "8388608", "--tmpfs", disk, "--setenv", smallDiskEnv, disk),
			os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$", fmt.Sprint("-seed=", *seed))
		out, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).CombinedOutput()
		if t.Logf("%s", out); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatal("the run on a small disk failed")
		}
		return
	}

	tr := newTrial(t, 0)
	tr.Must(os.CopyFS(disk, os.DirFS(tr.AgentDir)))
	tr.Must(os.RemoveAll(tr.AgentDir))
	tr.Must(os.Symlink(disk, tr.AgentDir))
	tr.begin(func(p *harness.Process, event gjson.Result) {
		if event.Get("type").Str == "tool_execution_start" {
			p.Kill()
		}
	})
	filler := filepath.Join(disk, "filler")
	for range 12 {
		const size, page = 8 << 20, 4096
		if err := os.WriteFile(filler, make([]byte, size), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk did not fill: %v", err)
		}
		info, err := os.Stat(filler)
		tr.Must(err)
		tr.Must(os.Truncate(filler, info.Size()-page*tr.random.Int64N(10)))
		exit := tr.resume(nil)
		if exit.Code != 1 || !strings.Contains(exit.Stderr, "no space left on device") {
			t.Fatalf("on a full disk: %+v", exit)
		}
		tr.Must(os.Remove(filler))
	}
	tr.finish()
}

// readOnly is a command that cannot write in a folder, even as root.
func (tr *trial) readOnly(t *testing.T, dir string, args ...string) *exec.Cmd {
	argv := slices.Concat(bubblewrap(t, "--ro-bind", dir, dir), []string{harness.PlainBinary(t)}, args)
	return tr.Command(argv[0], argv[1:]...)
}

func TestAReadOnlyStateFolderRefusesOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, 0)
	tr.Model.SetScript(model.Replies(
		model.Call("bash", args{"command": "touch job; " + endless, "run_in_background": true}).
			Call("subagent", args{"task": "Help."}).
			Call("schedule_create", args{"title": "Reminder", "prompt": "Look.", "after_seconds": 1}).
			Call("bash", args{"command": "seq 100000"}),
		model.Say("Done."),
	))
	exit := tr.Launch(tr.readOnly(t, tr.StateDir, "-p", "Work.")).Wait()
	results := tr.Model.Last().Of(model.ToolResult)
	if exit.Code != 0 || len(results) != 4 {
		t.Fatalf("%d results: %+v", len(results), exit)
	}
	for _, result := range results {
		harness.Contains(t, result.Text, "read-only file system")
	}
	harness.Contains(t, results[3].Text, "1\n2\n", "99999\n100000")
	if tr.Exists("job") || len(tr.processes()) > 0 {
		t.Errorf("a job that was refused ran: %v", tr.processes())
	}
}

func TestTheStateFolderTurnsReadOnlyMidway(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, 0)
	busy := func(p *harness.Process, _ gjson.Result) {
		if kinds := tr.acknowledged(); kinds["bash"] > 0 && kinds["subagent"] > 1 && kinds["schedule_create"] > 1 {
			p.Kill()
		}
	}
	tr.begin(busy)
	// Twice, so that whatever could not be marked as delivered has its chance to come again.
	for range 2 {
		last := tr.Model.Count() + 15
		tr.Model.SetScript(func(r *model.Request) model.Reply {
			if isLead(r) && r.N > last {
				return model.Fail(400, "Enough.")
			}
			return tr.worker.reply(r)
		})
		if exit := tr.watch(tr.readOnly(t, tr.StateDir, "--mode", "json", "-c", "/goal resume"), nil); !strings.Contains(exit.Stderr, "Enough.") {
			t.Fatalf("the run did not go on: %+v", exit)
		}
	}
	tr.Model.SetScript(tr.worker.reply)
	tr.finish()
}

func TestAGateHoldsWhateverBecomesOfItsCache(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "pi")
	tr := newTrial(t, 0)
	temporary := t.TempDir()
	tr.Env = append(tr.Env, "TMPDIR="+temporary)
	tr.Write(filepath.Join(tr.AgentDir, "extensions", "gate.ts"), `export default (pi) => pi.on("tool_call", () => ({ block: true }));`)
	holds := func(when string, cmd *exec.Cmd) {
		tr.Model.SetScript(model.Replies(model.Call("bash", args{"command": "touch ran"}), model.Say("Done.")))
		if exit := tr.Launch(cmd).Wait(); exit.Code != 0 || tr.Exists("ran") {
			t.Fatalf("%s: %+v", when, exit)
		}
	}
	holds("read-only", tr.readOnly(t, tr.StateDir, "-p", "Work."))
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	holds("writable", tr.command("-p", "Work."))
	tr.Sh("truncate -s 0 " + tr.StateDir + "/extensions/cache/*js")
	holds("emptied", tr.command("-p", "Work."))
}

func TestAReadOnlySessionFolderStopsTheRunBeforeAnyWork(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, 0)
	tr.Model.SetScript(model.Always(model.Say("Hello.")))
	refused := func(advice string, args ...string) {
		t.Helper()
		before := tr.Model.Count()
		exit := tr.Launch(tr.readOnly(t, tr.AgentDir, args...)).Wait()
		if exit.Code != 1 || exit.Stdout != "" || tr.Model.Count() != before {
			t.Errorf("%q: %d requests, %+v", args, tr.Model.Count()-before, exit)
		}
		harness.Contains(t, exit.Stderr, "read-only file system", advice)
	}
	refused("--session-dir", "-p", "Hi.")
	tr.Launch(tr.command("-p", "Hi.")).Wait()
	refused("--fork", "-c", "-p", "Again.")
	if exit := tr.Launch(tr.readOnly(t, tr.AgentDir, "--no-session", "-p", "Hi.")).Wait(); exit.Code != 0 || exit.Stdout != "Hello.\n" {
		t.Errorf("without a session: %+v", exit)
	}
}
