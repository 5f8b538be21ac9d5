package jobs

import (
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

func TestAJobThatKeepsForkingIsOneRemnant(t *testing.T) {
	dir := t.TempDir()
	table := open(t, t.TempDir())
	table.opts.Mark = proc.NewMark(dir)
	job := must(table.Start(Shell{Command: Bash("while :; do sleep 0.2 & sleep 0.002; done", dir)}))
	for range 20 {
		if found := table.Remnants(); len(found) != 1 || found[0].JobID != job.ID {
			t.Fatalf("got %v", found)
		}
	}
}

func TestADaemonThatClearsItsEnvironmentIsARemnant(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows another process's limits")
	}
	dir := t.TempDir()
	table := open(t, t.TempDir())
	worktree := proc.NewMark(dir)
	table.opts.Mark = worktree.Within("one")
	const script = `env -i setsid -f sh -c 'echo $$; exec sleep 600 >/dev/null 2>&1'`
	daemon := proc.Identify(must(strconv.Atoi(strings.TrimSpace(must(table.Run(t.Context(), Shell{Command: Bash(script, dir)}, Foreground{})).Output))))
	defer daemon.Stop(0)
	found := table.Remnants()
	if len(found) != 1 || found[0].PID != daemon.PID {
		t.Fatalf("got %v, want only process %d", found, daemon.PID)
	}
	if len(worktree.Sessions()) != 1 || len(worktree.Within("another").Sessions()) != 0 {
		t.Error("the daemon counts for the wrong owner")
	}
	if err := table.Stop(t.Context(), found[0], ""); err != nil || daemon.Alive() {
		t.Errorf("error %v; still alive: %t", err, daemon.Alive())
	}
}

func TestStoppingARemnantSparesTheUsersServerThatRanIt(t *testing.T) {
	table := open(t, t.TempDir())
	table.opts.Mark = proc.NewMark(t.TempDir())
	cmd := exec.Command("sh", "-c", string(table.opts.Mark)+"=1 sh -c 'echo; sleep 600; :'; sleep 600")
	out := must(cmd.StdoutPipe())
	server := must(proc.Start(cmd))
	defer server.Stop(0)
	must(out.Read(make([]byte, 1)))
	if err := table.Stop(t.Context(), table.Remnants()[0], ""); err != nil || len(table.Remnants()) > 0 || !server.ID.Alive() {
		t.Errorf("error %v; left: %v; the server is alive: %t", err, table.Remnants(), server.ID.Alive())
	}
}
