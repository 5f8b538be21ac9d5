//go:build linux

package faults_test

import (
	"errors"
	"flag"
	"fmt"
	"io"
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

const (
	// smallDisksEnv names the folder of small file systems, in the copy of a test that has them.
	smallDisksEnv = "FAULTS_SMALL_DISKS"
	diskSize      = 16 << 20
)

// bubblewrap returns the start of a command line that sees the same files, but for some mounts.
func bubblewrap(t *testing.T, mounts ...string) []string {
	argv := slices.Concat([]string{testenv.Need(t, "bwrap"), "--dev-bind", "/", "/"}, mounts, []string{"--"})
	if out, err := exec.Command(argv[0], append(argv[1:], "true")...).CombinedOutput(); err != nil {
		testenv.Missing(t, "bubblewrap cannot mount here: "+string(out))
	}
	return argv
}

// smallDisks returns a folder with n small file systems, named by number. Mounting them takes a copy of the
// test inside bubblewrap, so the original runs that copy and gets no folder.
func smallDisks(t *testing.T, n int) (dir string) {
	if dir = os.Getenv(smallDisksEnv); dir != "" {
		return dir
	}
	dir = t.TempDir()
	mounts := []string{"--die-with-parent", "--setenv", smallDisksEnv, dir}
	for number := range n {
		mounts = append(mounts, "--size", fmt.Sprint(diskSize), "--tmpfs", filepath.Join(dir, fmt.Sprint(number)))
	}
	argv := slices.Concat(bubblewrap(t, mounts...), os.Args[:1], []string{"-test.v", "-test.run=^" + t.Name() + "$"})
	for _, name := range []string{"test.parallel", "seed", "session"} {
		argv = append(argv, "-"+name+"="+flag.Lookup(name).Value.String())
	}
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	var out strings.Builder
	cmd.Stdout = io.MultiWriter(&out, t.Output())
	cmd.Stderr = cmd.Stdout
	if err := cmd.Run(); err != nil || !strings.Contains(out.String(), "--- PASS") {
		t.Fatalf("the run on small disks failed: %v", err)
	}
	return ""
}

// moveTo puts all that the program stores on a disk.
func (tr *trial) moveTo(disk string) {
	tr.Must(os.CopyFS(disk, os.DirFS(tr.AgentDir)))
	tr.Must(os.RemoveAll(tr.AgentDir))
	tr.Must(os.Symlink(disk, tr.AgentDir))
}

func (tr *trial) filler() string { return filepath.Join(tr.AgentDir, "filler") }

// fillDisk leaves a few pages free, so that any of the next writes may be the one that fails.
func (tr *trial) fillDisk() {
	const page = 4096
	var disk syscall.Statfs_t
	tr.Must(syscall.Statfs(tr.AgentDir, &disk))
	size := max(int64(disk.Bavail)-tr.random.Int64N(10), 0) * page
	if err := os.WriteFile(tr.filler(), make([]byte, size), 0o600); !errors.Is(err, syscall.ENOSPC) {
		tr.Must(err)
	}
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
