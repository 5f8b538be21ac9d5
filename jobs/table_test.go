package jobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// heard is a table with all that its listener was told.
type heard struct {
	*Table
	mu   sync.Mutex
	told []string
}

func open(t testing.TB, root string) *heard {
	h := &heard{Table: NewTable(Options{Root: root, Session: "session", KillGrace: 50 * time.Millisecond})}
	tell := func(news string) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.told = append(h.told, news)
		return nil
	}
	h.Restore(Listener{
		Ended:   func(s Status) error { return tell(s.ID + " " + string(s.State)) },
		Matched: func(s Status, line string) error { return tell(s.ID + " printed " + line) },
		Warn:    func(error) { _ = tell("warning") },
	})
	t.Cleanup(func() {
		h.Close()
		for _, left := range Leftovers(root) {
			_ = left.Kill("the test ended", 0)
		}
	})
	return h
}

func (h *heard) expect(t *testing.T, want ...string) {
	t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Equal(h.told, want) {
		t.Errorf("the listener was told %q, want %q", h.told, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestRestoreFromStoredFiles(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(root, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	table := open(t, root)
	table.expect(t, "bash-1 printed compiled", "bash-1 completed", "bash-2 failed", "workflow-3 failed", "warning", "bash-5 killed")
	if r := must(table.Read("bash-5")); r.Output != "last\n" || r.Missed != 1000 || r.Reason != "too loud" {
		t.Errorf("read %+v", r)
	}
	if r := must(table.Read("bash-1")); r.Output != "compiled\n" || *r.ExitCode != 2 {
		t.Errorf("read %+v", r)
	}
	next := must(table.Start(Shell{Command: Bash("true", root)}))
	if next.ID != "bash-6" {
		t.Errorf("the next job is %s, want bash-6", next.ID)
	}
	must(table.Wait(t.Context(), next.ID))
	table.Close()
	open(t, root).expect(t, "warning")
}

func TestTasks(t *testing.T) {
	root := t.TempDir()
	table := open(t, root)
	release := make(chan struct{})
	blocked := func(ctx context.Context, out io.Writer) (string, error) {
		_, _ = io.WriteString(out, "phase one\n")
		select {
		case <-release:
			return "the result", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	killed := must(table.Go(Task{Kind: "terminal"}, blocked))
	if status, wasRunning, err := table.Kill(t.Context(), killed.ID, "enough"); err != nil || !wasRunning || status.Summary() != "killed (enough)" {
		t.Errorf("kill gave %v, %t, %v", status, wasRunning, err)
	}

	done := must(table.Go(Task{Kind: "workflow"}, blocked))
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	if status := must(table.Wait(expired, done.ID)); status.State != Running {
		t.Errorf("an expired wait gave %v", status)
	}
	close(release)
	eventually(t, "the end", func() bool { return table.List()[1].State == Completed })
	if first, second := must(table.Read(done.ID)), must(table.Read(done.ID)); first.Output+first.Result != "phase one\nthe result" || second.Output+second.Result != "" {
		t.Errorf("read %+v, then %+v", first, second)
	}

	must(table.Go(Task{Kind: "workflow"}, func(context.Context, io.Writer) (string, error) { return "", errors.New("broke") }))
	eventually(t, "the failure", func() bool { return table.List()[2].Summary() == "failed (broke)" })
	must(table.Go(Task{Kind: "workflow"}, func(ctx context.Context, _ io.Writer) (string, error) { <-ctx.Done(); return "", nil }))
	table.Close()
	table.expect(t, "workflow-2 completed", "workflow-3 failed")
	open(t, root).expect(t, "workflow-4 killed")
}

func TestLostSupervisorFailsTheJobAndLeavesNoOrphan(t *testing.T) {
	root := t.TempDir()
	table := open(t, root)
	job := must(table.Start(Shell{Command: Bash("sleep 600", root)}))
	r := must(readRecord(filepath.Join(table.dir, job.ID)))
	if err := must(os.FindProcess(r.Supervisor.PID)).Kill(); err != nil {
		t.Fatal(err)
	}
	if status := must(table.Wait(t.Context(), job.ID)); status.State != Failed || len(r.Process.Tree()) > 0 {
		t.Errorf("got %v, with processes %v", status, r.Process.Tree())
	}
}

func TestAnEndedJobKeepsWhatItLeftButNoStrangerWithItsNumber(t *testing.T) {
	root := t.TempDir()
	table := open(t, root)
	ended := func(script string) (string, record) {
		stem := filepath.Join(table.dir, must(table.Wait(t.Context(), must(table.Start(Shell{Command: Bash(script, root)})).ID)).ID)
		r := must(readRecord(stem))
		eventually(t, "the supervisor to go", func() bool { return !r.Supervisor.Alive() })
		return stem, r
	}
	daemon := must(proc.Start(exec.Command("sh", "-c", "sleep 600 &")))
	defer daemon.Stop(0)
	<-daemon.Done()
	stem, reused := ended("true")
	reused.Process.PID = daemon.ID.PID
	must(stem, writeJSON(stem+recordSuffix, reused))
	_, own := ended("sleep 600 >/dev/null 2>&1 &")

	left := Leftovers(root)
	if len(left) != 1 || left[0].ID != own.ID {
		t.Errorf("got %+v", left)
	}
	must(stem, errors.Join(stopShell(stem, reused, "", 0), left[0].Kill("", 0)))
	if len(daemon.ID.Tree()) == 0 || len(own.Process.Tree()) > 0 {
		t.Errorf("the stranger has %v, the job %v", daemon.ID.Tree(), own.Process.Tree())
	}
}

func TestOldFilesExpireUnlessTheirJobLives(t *testing.T) {
	root := t.TempDir()
	table := open(t, root)
	must(table.Wait(t.Context(), must(table.Start(Shell{Command: Bash("true", root)})).ID))
	must(table.Start(Shell{Command: Bash("sleep 600", root)}))
	long := must(table.Run(t.Context(), Shell{Command: Bash("seq 1000", root)}, Foreground{MaxOutput: 100}))
	eventually(t, "the first supervisor to go", func() bool { return len(Leftovers(root)) == 1 })
	table.Close()
	must(table.dir, os.WriteFile(table.dir+"/notes.log", nil, 0o600))
	for _, path := range must(filepath.Glob(table.dir + "/*")) {
		if err := os.Chtimes(path, time.Time{}, time.Now().AddDate(0, 0, -8)); err != nil {
			t.Fatal(err)
		}
	}
	if err := NewTable(Options{Root: root, Session: "later"}).prepare(); err != nil {
		t.Fatal(err)
	}
	if left := must(filepath.Glob(table.dir + "/*")); long.File == "" || !slices.Equal(left, []string{table.dir + "/bash-2.json", table.dir + "/bash-2.log", table.dir + "/notes.log"}) {
		t.Errorf("left %q", left)
	}
}

func TestUnwritableStateFolderLosesNoProcess(t *testing.T) {
	dir := t.TempDir()
	table := open(t, "/dev/null/jobs")
	if _, err := table.Start(Shell{Command: Bash("sleep 600", dir)}); err == nil || len(table.List()) > 0 {
		t.Errorf("error %v, jobs %v", err, table.List())
	}
	outcome := must(table.Run(t.Context(), Shell{Command: Bash("seq 1000", dir)}, Foreground{MaxOutput: 100}))
	if !strings.Contains(outcome.Output, "could not be saved") || !strings.HasSuffix(outcome.Output, "\n1000\n") {
		t.Errorf("got %q", outcome.Output)
	}
}

func TestRunStreamsAndTakesLongScripts(t *testing.T) {
	var out strings.Builder
	script := fmt.Sprintf("wc -c <<'END'\n%s\nEND\necho $# >&2; exit 4", strings.Repeat("世", 100_000))
	if code := must(Run(t.Context(), Bash(script, t.TempDir()), &out)); code != 4 || !slices.Equal(strings.Fields(out.String()), []string{"300001", "0"}) {
		t.Errorf("exit code %d, output %q", code, out.String())
	}
}

type census struct{ descriptors, goroutines, processes int }

func takeCensus() census {
	return census{len(must(os.ReadDir("/dev/fd"))), runtime.NumGoroutine(), len(proc.Identify(os.Getpid()).Tree())}
}

// churn runs jobs to every kind of end, and checks that they leave nothing behind.
func churn(t testing.TB, count int) {
	root := t.TempDir()
	table := open(t, root)
	must(table.Run(t.Context(), Shell{Command: Bash("true", root)}, Foreground{})) // the poller and the lifeline start once
	before := takeCensus()
	for i := range count {
		switch i % 4 {
		case 0:
			must(table.Wait(t.Context(), must(table.Start(Shell{Command: Bash("echo done", root)})).ID))
		case 1:
			_, _, _ = table.Kill(t.Context(), must(table.Start(Shell{Command: Bash("sleep 600 & sleep 600", root)})).ID, "")
		case 2:
			promoted := must(table.Run(t.Context(), Shell{Command: Bash("yes", root)}, Foreground{Timeout: time.Millisecond, MaxOutput: 100}))
			_, _, _ = table.Kill(t.Context(), promoted.JobID, "")
		case 3:
			_, _ = table.Start(Shell{Command: Bash("true", root+"/missing")})
			must(table.Wait(t.Context(), must(table.Start(Shell{Command: Bash("exit 1", root)})).ID))
		}
	}
	eventually(t, fmt.Sprintf("a return to %+v", before), func() bool {
		now := takeCensus()
		return now.descriptors <= before.descriptors && now.goroutines <= before.goroutines && now.processes <= before.processes && len(Leftovers(root)) == 0
	})
}

func TestJobsLeakNothing(t *testing.T) { churn(t, 12) }

func Benchmark500Jobs(b *testing.B) {
	for b.Loop() {
		churn(b, 500)
	}
}

func BenchmarkShortCommand(b *testing.B) {
	table := open(b, b.TempDir())
	for b.Loop() {
		must(table.Run(b.Context(), Shell{Command: Bash("echo hi", "/")}, Foreground{Timeout: time.Minute, MaxOutput: 50_000}))
	}
}

func Benchmark500MB(b *testing.B) {
	table := open(b, b.TempDir())
	b.ReportAllocs()
	for b.Loop() {
		must(table.Run(b.Context(), Shell{Command: Bash("yes 'a line of output' | head -c 500000000", "/")}, Foreground{MaxOutput: 50_000}))
	}
}

func TestWithoutJobsTheTimeoutKillsAndCloseEndsWhatIsLeft(t *testing.T) {
	root := t.TempDir()
	table := open(t, root)
	slow := must(table.Run(t.Context(), Shell{Command: Bash("sleep 600", root)}, Foreground{NoJob: true, Timeout: time.Millisecond}))
	if !slow.TimedOut || slow.ExitCode != nil || slow.JobID != "" {
		t.Errorf("got %+v", slow)
	}
	left := must(table.Run(t.Context(), Shell{Command: Bash("sleep 600 & printf $!", root)}, Foreground{NoJob: true, MaxOutput: 100}))
	child := proc.Identify(must(strconv.Atoi(left.Output)))
	before := child.Alive()
	table.Close()
	if !before || child.Alive() || len(must(os.ReadDir(root))) > 0 {
		t.Errorf("alive before closing: %t, after: %t; files: %v", before, child.Alive(), must(os.ReadDir(root)))
	}
}
