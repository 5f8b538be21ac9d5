package programs

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

// BenchmarkWorkflow sends items through a review and a verification child each.
// The goals: under 150 MB at 1,000 agents, and a cost per agent there of at most
// 1.5 times that at 100. Peak memory is the larger of pi-dsh's and the script's process.
func BenchmarkWorkflow(b *testing.B) {
	for _, agents := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(agents, "-agents"), func(b *testing.B) {
			var cpu, peak float64
			harness.PlainBinary(b)
			for b.Loop() {
				w := harness.New(b, withChildren(inTurn(workflow(reviewAndVerify, args{"args": args{"items": agents / 2}})), answer))
				w.Configure(fmt.Sprintf(`{"workflowMaxAgents": %d, "workflowMaxItemsPerCall": %[1]d}`, agents))
				p := w.Start("-p", "go")
				// On a busy machine the whole run takes longer than one wait may.
				for asked := 1000; asked <= agents; asked += 1000 {
					harness.Eventually(b, "more children", func() bool { return len(w.Model.Requests()) >= asked })
				}
				p.Wait()
				harness.Contains(b, w.Model.Last().Text(), fmt.Sprintf("%d agents started.\n%d", agents, agents/2))
				state := p.Cmd.ProcessState
				cpu += (state.UserTime() + state.SystemTime()).Seconds()
				peak = max(peak, peakMB(state.SysUsage().(*syscall.Rusage)))
			}
			b.ReportMetric(1000*cpu/float64(b.N*agents), "cpu-ms/agent")
			b.ReportMetric(1000*b.Elapsed().Seconds()/float64(b.N*agents), "ms/agent")
			b.ReportMetric(peak, "peak-MB")
		})
	}
}

func peakMB(usage *syscall.Rusage) float64 {
	if runtime.GOOS == "darwin" {
		return float64(usage.Maxrss) / 1e6
	}
	return float64(usage.Maxrss) * 1024 / 1e6
}

// BenchmarkSubCall reads a small file from a program, through the whole pipeline.
// Starting pi-dsh and the backend is spread over the calls.
func BenchmarkSubCall(b *testing.B) {
	const loop = `for (let i = 0; i < %d; i++) await tools.read({path: "a.txt", limit: i + 1}); return "all"`
	for _, tt := range []struct{ backend, code string }{
		{"js", loop}, {"node", loop}, {"python", "for i in range(%d): tools.read(path='a.txt', limit=i + 1)\nresult = 'all'"},
	} {
		b.Run(tt.backend, func(b *testing.B) {
			harness.PlainBinary(b)
			w := harness.New(b, inTurn(runCode(tt.backend, fmt.Sprintf(tt.code, b.N))))
			w.Write("a.txt", "text")
			b.ResetTimer()
			w.Expect(0, "-p", "go")
			harness.Contains(b, results(w)[0], `"all"`)
		})
	}
}
