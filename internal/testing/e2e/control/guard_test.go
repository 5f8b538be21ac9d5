package control_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func offer(live *harness.Live, name string, run func(context.Context, *agent.Call) string) {
	live.Session().Install(&agent.Pack{Name: name, Tools: []*agent.Tool{agent.NewTool(name, "A tool.", agent.Harmless,
		func(ctx context.Context, call *agent.Call, _ struct{}) (string, error) { return run(ctx, call), nil })}})
}

func TestRepeatsAreNudgedAtThreeFiveAndEight(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *Request) Reply {
		if r.N > 9 {
			return Say("ok")
		}
		return Call("missing", []string{`{"a":1,"b":{"c":2,"d":3}}`, `{"b":{"d":3,"c":2}, "a":1}`}[r.N%2])
	})
	w.Open(roster.Options{}).Prompt("go")
	for i, r := range w.Model.Requests() {
		equal(t, "nudged", strings.Contains(r.Last().Text, "times in a row"), i == 3 || i == 5 || i == 8)
	}
}

func TestADeadlineCancelsOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("stuck", args{}).Call("patient", args{"timeout": 9999, "timeout_ms": 5}), Say("went on")))
	w.Configure(`{"toolTimeoutMs": {"stuck": 20}}`)
	live := w.Open(roster.Options{})
	cancelled := make(chan struct{})
	offer(live, "stuck", func(ctx context.Context, _ *agent.Call) string { <-ctx.Done(); close(cancelled); return "half of it" })
	offer(live, "patient", func(ctx context.Context, call *agent.Call) string {
		if <-cancelled; ctx.Err() != nil {
			return "cancelled too"
		}
		return string(call.Args)
	})
	equal(t, "answer", live.Prompt("go").Reply.Content.Text(), "went on")
	results := w.Model.Last().Results()
	harness.Contains(t, results[0].Text, "Error: TOOL_TIMEOUT", "half of it")
	equal(t, "the other call", results[1].Text, `{"timeout":600,"timeout_ms":5}`)
	equal(t, "notices", len(w.Entries("pi-dsh/tool-timeout")), 1)
}

func TestNotifyOnlyWarns(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("slow", args{}), Say("ok")))
	w.Configure(`{"defaultToolTimeoutMs": 10, "toolTimeoutAction": "notify"}`)
	live := w.Open(roster.Options{})
	offer(live, "slow", func(ctx context.Context, _ *agent.Call) string {
		harness.Eventually(t, "the warning", func() bool { return strings.Contains(live.Told(), "deadline") })
		if ctx.Err() != nil {
			return "cancelled"
		}
		return "finished"
	})
	live.Prompt("go")
	harness.Contains(t, w.Model.Last().Results()[0].Text, "finished", "TOOL_TIMEOUT")
}

func TestLargeResultsSpillToAPrivateFile(t *testing.T) {
	t.Parallel()
	whole := "HEAD" + strings.Repeat("語", 70000) + "TAIL\n\n"
	w := harness.New(t, Replies(Call("large", args{}), Say("ok")))
	live := w.Open(roster.Options{})
	offer(live, "large", func(context.Context, *agent.Call) string { return whole })
	live.Prompt("go")
	saved, _ := filepath.Glob(filepath.Join(w.StateDir, "spill", live.Session().ID(), "*"))
	if len(saved) != 1 || w.Read(saved[0]) != whole {
		t.Fatalf("saved %v", saved)
	}
	result := w.Model.Last().Results()[0].Text
	harness.Contains(t, result, "HEAD", "TAIL", saved[0])
	info, _ := os.Stat(saved[0])
	if len(result) > 50000 || strings.ContainsRune(result, utf8.RuneError) || info.Mode().Perm() != 0o600 {
		t.Errorf("%d bytes inline, file mode %v", len(result), info.Mode())
	}
}

func TestAResultThatCannotBeSavedStaysWhole(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("large", args{}), Say("ok")))
	w.Write(filepath.Join(w.StateDir, "spill"), "in the way")
	live := w.Open(roster.Options{})
	offer(live, "large", func(context.Context, *agent.Call) string { return strings.Repeat("x", 60000) })
	live.Prompt("go")
	equal(t, "size", len(w.Model.Last().Results()[0].Text), 60000)
	harness.Contains(t, live.Told(), "could not be saved")
}

func TestAClampedWaitStaysAWholeNumber(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	w.Configure(`{"defaultToolTimeoutMs": 90500}`)
	live := w.Open(roster.Options{})
	type wait struct {
		Timeout int `json:"timeout"`
	}
	live.Session().Install(&agent.Pack{Name: "wait", Tools: []*agent.Tool{agent.NewTool("wait", "A tool.", agent.Harmless,
		func(_ context.Context, _ *agent.Call, in wait) (wait, error) { return in, nil })}})
	equal(t, "arguments", live.ToolOK("wait", args{"timeout": 100}), `{"timeout":90}`)
	agent.FindTool(live.Session().Tools(), "wait").Detached = true
	equal(t, "a detached tool's", live.ToolOK("wait", args{"timeout": 100}), `{"timeout":100}`)
}
