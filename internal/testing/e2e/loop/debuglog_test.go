package loop_test

import (
	"context"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestTheDebugLogTellsWhatHappenedAndKeepsNoSecret(t *testing.T) {
	t.Parallel()
	const theirKey = "their-key-0123456789abcdef"
	w := harness.New(t, Replies(
		Fail(500, "overloaded for "+APIKey),
		bash("echo private words; exit 3"),
		Call("subagent_theirs", args{"task": "work"}),
		Say("done"), Say("done"),
	))
	w.Configure(`{"sandboxMode": "danger-full-access", "externalSubagents": {"theirs": {"type": "codex", "command": "sh",
		"args": ["-c", "printf \"bad login $THEIR_KEY\" >&2; exit 1"], "env": {"THEIR_KEY": "` + theirKey + `"}}}}`)
	w.Write("debug.log", "")
	w.Must(os.Chmod(w.Path("debug.log"), 0o644))
	w.Env = append(w.Env, "PI_DSH_LOG=debug.log")
	w.Expect(0, "-p", "a private prompt")

	log := w.Read("debug.log")
	harness.Lacks(t, log, APIKey, theirKey, "private")
	records := gjson.Parse("[" + strings.ReplaceAll(strings.TrimSpace(log), "\n", ",") + "]")
	for query, want := range map[string]string{
		`#(msg=="request started").model`:      "scripted/model",
		`#(msg=="request ended").error`:        "overloaded",
		`#(msg=="retry").attempt`:              "1",
		`#(msg=="tool ended").exitCode`:        "3",
		`#(msg=="external agent stderr").line`: "bad login",
	} {
		harness.Contains(t, records.Get(query).String(), want)
	}
	if info, err := os.Stat(w.Path("debug.log")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the log has the mode %v: %v", info.Mode(), err)
	}
}

func TestADebugLogThatCannotBeWrittenStopsTheStart(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	w.Env = append(w.Env, "PI_DSH_LOG=no/such/folder/log")
	harness.Contains(t, w.Expect(2, "-p", "hello").Stderr, "PI_DSH_LOG must name a file")
}

func TestAListenersPanicIsToldWithItsStack(t *testing.T) {
	t.Parallel()
	live := harness.New(t, Always(Say("ok"))).Open(roster.Options{})
	live.Session().Subscribe(func(agent.Event) { panic("deaf") })
	live.Prompt("go")
	harness.Eventually(t, "the warning", func() bool { return strings.Contains(live.Told(), "internal error: deaf") })
	harness.Contains(t, live.Told(), "debuglog_test.go")
}

func TestTheLoopWaitsForAListenerThatIsFarBehind(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	live := w.Open(roster.Options{})
	unblock := make(chan struct{})
	var heard, heardAtRequest atomic.Int64
	live.Session().Subscribe(func(agent.Event) { <-unblock; heard.Add(1) })
	live.Session().Install(&agent.Pack{Name: "probe", Hooks: agent.Hooks{BeforeRequest: func(context.Context, *agent.Request) error {
		heardAtRequest.Store(heard.Load())
		return nil
	}}})
	const backlog = 10001
	for range backlog {
		live.Session().Emit(agent.Event{Type: agent.StepStart})
	}
	live.Type("stopped while it waits")
	live.Session().Abort()
	live.Settle()
	live.Type("go")
	time.AfterFunc(50*time.Millisecond, func() { close(unblock) })
	live.Settle()
	if heardAtRequest.Load() == 0 {
		t.Error("the model was asked while the listener had heard nothing")
	}
}

func TestACrashOfAJobsSupervisorLeavesItsStack(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it finds the supervisor in /proc")
	}
	t.Parallel()
	w := harness.New(t, Replies(Call("bash", args{"command": "sleep 5", "run_in_background": true}), Say("started")))
	w.Expect(0, "-p", "go")
	// The supervisor is the only process that has this file open.
	pid := w.Sh(`for fd in /proc/[0-9]*/fd/2; do [ "$fd" -ef "` + w.StateDir + `/panics.log" ] && echo "$fd"; done | cut -d/ -f3`)
	w.Sh("kill -SEGV " + pid)
	harness.Eventually(t, "the stack", func() bool { return strings.Contains(w.Read(w.StateDir+"/panics.log"), "goroutine ") })
}
