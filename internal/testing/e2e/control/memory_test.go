package control_test

import (
	"runtime"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// BenchmarkLongRunMemory reports the live heap's peak early and late in 2,000
// steps of 12 KB each, with pruning and compaction at work.
func BenchmarkLongRunMemory(b *testing.B) {
	const steps = 2000
	for b.Loop() {
		var peaks [4]float64
		step := 0
		server, err := Start(func(r *Request) Reply {
			if isSummary(r) {
				return Summary("A summary.")
			}
			if step++; step >= steps {
				return Say("Done.")
			}
			if step%5 == 0 {
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				quarter := &peaks[step*4/steps]
				*quarter = max(*quarter, float64(stats.HeapAlloc)/1e6)
			}
			return printing(step, 12000)
		}, Options{Unrecorded: true})
		w := harness.New(b, nil)
		w.Must(err)
		w.Must(server.WriteModels(w.AgentDir, window(128_000)))
		opened, err := roster.Open(b.Context(), roster.Options{Workspace: w.Workspace, AgentDir: w.AgentDir})
		w.Must(err)
		w.Must(opened.Start(b.Context(), roster.FrontEnd{}))
		_, err = opened.Session().Submit(b.Context(), agent.Input{Content: api.Text("go")})
		w.Must(err)
		outcome, err := opened.Session().WaitQuiet(b.Context())
		w.Must(err)
		w.Must(outcome.Err)
		w.Must(opened.Close())
		server.Close()
		b.ReportMetric(peaks[0], "MB-first-500")
		b.ReportMetric(peaks[3], "MB-last-500")
		b.ReportMetric(float64(len(w.Entries("compaction"))), "compactions")
		b.ReportMetric(float64(len(w.Entries("context_edit"))), "prunings")
		b.ReportMetric(float64(len(w.Read(w.Sessions()[0])))/1e6, "MB-log")
	}
}
