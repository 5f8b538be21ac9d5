//go:build linux

package checkpoints_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// timeSteps runs the binary through some shell steps. It returns how long the first request took to come, and each step.
func timeSteps(w *harness.World, recording bool, steps int, command string, thinking time.Duration) (first time.Duration, each []time.Duration) {
	disabled := map[bool]string{true: `"title"`, false: `"title","checkpoints"`}[recording]
	w.Write(filepath.Join(w.StateDir, "plugins.json"), `{"disabled":[`+disabled+`]}`)
	var mu sync.Mutex
	var times []time.Time
	w.Model.SetScript(func(*model.Request) model.Reply {
		mu.Lock()
		defer mu.Unlock()
		times = append(times, time.Now())
		time.Sleep(thinking)
		if len(times) > steps {
			return model.Say("Done.")
		}
		return bash(fmt.Sprint(command, " # ", len(times)))
	})
	cmd := w.Command(harness.PlainBinary(w.T), "-p", "go")
	start := time.Now()
	w.Must(cmd.Run())
	for i := range steps {
		each = append(each, times[i+1].Sub(times[i]))
	}
	return times[0].Sub(start), each
}

func median(all []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(all))[len(all)/2]) / float64(time.Millisecond)
}

// BenchmarkCost compares runs with and without checkpoints. The first step, which copies the workspace, is reported apart.
func BenchmarkCost(b *testing.B) {
	for _, tt := range []struct {
		name, command string
		files, steps  int
		thinking      time.Duration
	}{
		{"small workspace, no change", "true", 50, 200, 0},
		{"50,000 files, a change in each step, model of 500 ms", "date +%N >> d0/f0", 50_000, 20, 500 * time.Millisecond},
	} {
		b.Run(tt.name, func(b *testing.B) {
			w := harness.New(b, model.Replies())
			for i := range tt.files {
				w.Write(fmt.Sprintf("d%d/f%d", i/25, i), fmt.Sprintf("%01000d\n", i))
			}
			w.Sh("git init -q; git add .; sync")
			for b.Loop() {
				firstWithout, without := timeSteps(w, false, tt.steps, tt.command, tt.thinking)
				firstWith, with := timeSteps(w, true, tt.steps, tt.command, tt.thinking)
				b.ReportMetric(median(with)-median(without), "ms-more/step")
				b.ReportMetric(median(with)/median(without), "x/step")
				b.ReportMetric(float64((with[0] - without[0]).Milliseconds()), "ms-more/first-change")
				b.ReportMetric(float64((firstWith-firstWithout).Microseconds())/1000, "ms-more/first-request")
			}
		})
	}
}
