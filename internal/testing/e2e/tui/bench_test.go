package tui_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// wakeUps counts how often the program's threads go to sleep in a period, which each does once for every waking.
func wakeUps(t testing.TB, s *harness.Screen, period time.Duration) int {
	t.Helper()
	count := func() (total int) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", s.Cmd.Process.Pid)) // the pattern is well formed
		if len(threads) == 0 {
			t.Skip("counting wake-ups needs /proc")
		}
		for _, thread := range threads {
			status, _ := os.ReadFile(thread) // a thread may have ended
			var switches int
			_, rest, _ := strings.Cut(string(status), "\nvoluntary_ctxt_switches:")
			if _, err := fmt.Sscan(rest, &switches); err == nil {
				total += switches
			}
		}
		return total
	}
	before := count()
	time.Sleep(period)
	return count() - before
}

func BenchmarkIdleWakeUps(b *testing.B) {
	w := harness.New(b, modeltest.Always(modeltest.Say("Done.")))
	s := w.OnScreen(w.Command(harness.PlainBinary(b)))
	s.Await("─ dsh")
	say(s, "hello", "Done.")
	time.Sleep(2 * time.Second) // the renderer stops its clock after half a second
	total := 0
	for b.Loop() {
		total += wakeUps(b, s, time.Second)
	}
	b.ReportMetric(float64(total)/float64(b.N), "wakeups/s")
}
