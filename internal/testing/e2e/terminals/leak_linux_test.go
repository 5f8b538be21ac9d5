package terminals

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// holdings is what terminals could leak.
type holdings struct{ descriptors, goroutines, processes, files int }

func holdingsOf(w *harness.World) holdings {
	descriptors, err := os.ReadDir("/proc/self/fd")
	w.Must(err)
	files, _ := filepath.Glob(filepath.Join(w.StateDir, "terminals/*/*"))
	h := holdings{descriptors: len(descriptors), goroutines: runtime.NumGoroutine(), files: len(files)}
	// Shells and tmux servers are told by their folder, and unreaped children by their parent.
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		dir, _ := os.Readlink(process + "/cwd")
		status, _ := os.ReadFile(process + "/status")
		if dir == w.Workspace || strings.Contains(string(status), fmt.Sprintf("PPid:\t%d\n", os.Getpid())) {
			h.processes++
		}
	}
	return h
}

// cycle uses count terminals, which end in every way that one can, and waits for all to be as before.
func cycle(tb testing.TB, count int) (heapGrowth int64) {
	testenv.Need(tb, "tmux")
	w := harness.New(tb, nil)
	live := w.Open(roster.Options{})
	use := func(i int) {
		id := strings.Fields(live.ToolOK("terminal_open", args{"durable": i%5 == 4}))[0]
		input := []string{"echo up", "sleep 600 & echo up", "echo up; exit", "sh -c 'echo up; exec sleep 600'"}[i%4]
		live.ToolOK("terminal_send", with(typing(input, "^up"), "terminal_id", id))
		live.ToolOK("terminal_close", args{"terminal_id": id})
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	use(0)
	before, heapBefore := holdingsOf(w), heap()
	for i := range count {
		use(i)
	}
	w.Must(os.Rename(w.Workspace, w.Workspace+".away"))
	live.ToolFails("terminal_open", args{}, "no such file")
	live.ToolFails("terminal_open", args{"durable": true}, "no such file")
	live.ToolFails("bash_persistent", args{"command": "true"}, "no such file")
	w.Must(os.Rename(w.Workspace+".away", w.Workspace))

	var now holdings
	defer func() { tb.Logf("before %+v, after %+v", before, now) }()
	harness.Eventually(tb, "a return to what was held before", func() bool {
		now = holdingsOf(w)
		return now.descriptors <= before.descriptors && now.goroutines <= before.goroutines && now.processes <= before.processes && now.files <= before.files
	})
	return heap() - heapBefore
}

func TestTerminalsLeakNothing(t *testing.T) { cycle(t, 20) } // not parallel: it counts for the whole process

// Benchmark500Terminals's heap growth includes the events that the harness keeps.
func Benchmark500Terminals(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(float64(cycle(b, 500))/1024, "heap-KiB")
	}
}
