package models

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func eachAPI(t *testing.T, test func(t *testing.T, api string)) {
	t.Parallel()
	for _, api := range modeltest.APIs() {
		t.Run(api, func(t *testing.T) { t.Parallel(); test(t, api) })
	}
}

func shell(command string) modeltest.Reply {
	return modeltest.Call("bash", map[string]string{"command": command, "description": "Run it"})
}

func TestAToolTurnAndItsResumeKeepReasoningAndThePrefix(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		w := harness.New(t, modeltest.Replies(
			modeltest.Call("bash", `{"command":"touch never`),
			shell("echo made > made.txt").Think("Try again.").Ending(modeltest.FinishStop),
			modeltest.Say("Made it."), modeltest.Say("Still here."),
		))
		if out := w.Expect(0, "--model", modeltest.RouteOf(api), "-p", "make it").Stdout; out != "Made it.\n" || !w.Exists("made.txt") || w.Exists("never") {
			t.Errorf("stdout = %q, made.txt %v, never %v", out, w.Exists("made.txt"), w.Exists("never"))
		}
		w.Expect(0, "-c", "-p", "again")
		requests := w.Model.Requests()
		for i := 1; i < len(requests); i++ {
			w.Must(requests[i].Extends(requests[i-1]))
		}
		if last := w.Model.Last(); last.API != api || last.Of(modeltest.Assistant)[1].Thinking != "Try again." {
			t.Errorf("resumed over %s with %+v", last.API, last.Messages)
		}
	})
}

func TestRetriesGiveOnlyTheWholeAnswer(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		const wait = 200 * time.Millisecond
		w := harness.New(t, modeltest.Replies(modeltest.Fail(429, "Too many tokens, please wait").RetryAfter(wait), modeltest.Say("half").Cut(), shell("touch never").Garble(), modeltest.Say("whole")))
		if out := w.Expect(0, "--model", modeltest.RouteOf(api), "-p", "go").Stdout; out != "whole\n" || w.Exists("never") {
			t.Errorf("stdout = %q, never %v", out, w.Exists("never"))
		}
		requests := w.Model.Requests()
		if waited := requests[1].Time.Sub(requests[0].Time); waited < wait || !bytes.Equal(requests[0].Body, requests[3].Body) {
			t.Errorf("waited %s, then sent %s", waited, requests[3].Body)
		}
	})
}

func TestRetriesEndAndNameTheCause(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Always(modeltest.Fail(503, "down for "+modeltest.APIKey)))
	exit := w.Expect(1, "-p", "go")
	harness.Contains(t, exit.Stderr, "HTTP 503: down for [redacted]", "16 attempts")
	harness.Lacks(t, exit.Stdout+exit.Stderr+w.Read(w.Sessions()[0]), modeltest.APIKey)
	if n := w.Model.Count(); n != 16 {
		t.Errorf("%d requests, want 16", n)
	}
}

func TestAnOutageInMidRunIsSatOutUnlessTheUserSetsALimit(t *testing.T) {
	t.Parallel()
	outage := func(failures int) *harness.World {
		down := slices.Repeat([]modeltest.Reply{modeltest.Fail(503, "down")}, failures)
		return harness.New(t, modeltest.Replies(slices.Concat([]modeltest.Reply{shell("true")}, down, []modeltest.Reply{modeltest.Say("back")})...))
	}
	harness.Contains(t, outage(15).Expect(0, "-p", "go").Stdout, "back")
	harness.Contains(t, outage(16).Expect(1, "-p", "go").Stderr, "gave up after 16 attempts")
	w := outage(3)
	w.Write(filepath.Join(w.AgentDir, "settings.json"), `{"retry":{"baseDelayMs":1,"maxRetries":2}}`)
	harness.Contains(t, w.Expect(1, "--model", modeltest.Route, "-p", "go").Stderr, "gave up after 3 attempts")
}

func TestAnOversizedEventIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Always(modeltest.Reply{Raw: "data: " + strings.Repeat("x", 33<<20) + "\n\n"}))
	harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "the reply is larger than 32 MiB")
	if n := w.Model.Count(); n != 1 {
		t.Errorf("%d requests, want 1", n)
	}
}

func TestAStallEndsAtTheIdleTimeout(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Always(modeltest.Say("half").Stall()))
	w.Write(filepath.Join(w.AgentDir, "settings.json"), `{"httpIdleTimeoutMs":50,"retry":{"baseDelayMs":1,"maxRetries":2}}`)
	exit := w.Expect(1, "--model", modeltest.Route, "-p", "go")
	harness.Contains(t, exit.Stderr, "stalled for 50ms", "3 attempts")
	harness.Lacks(t, exit.Stdout, "half")
}

func TestTheWaitBeforeARetryIsShownAndCanBeInterrupted(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(modeltest.Fail(429, "slow down").RetryAfter(55*time.Second)))
	run := w.Start("--mode", "json", "-p", "go")
	harness.Eventually(t, "the retry's event", func() bool { return bytes.Contains([]byte(run.Stdout()), []byte(`"delayMs":55000`)) })
	run.Signal(syscall.SIGINT)
	if exit := run.Wait(); exit.Code != 130 {
		t.Errorf("exit = %+v", exit)
	}
}

func TestFallbackModelsCarryOneTurnThroughEveryProtocol(t *testing.T) {
	t.Parallel()
	apis := modeltest.APIs()
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch {
		case r.API == apis[r.Step()]:
			if r.Step() == len(apis)-1 {
				return modeltest.Say("finished")
			}
			return shell("echo " + r.API + " >> trail").Think("My turn.")
		case r.Step() == 2:
			return modeltest.Fail(500, "broken")
		}
		return modeltest.Fail(429, "You exceeded your current quota")
	})
	w.Configure(`{"fallbackModels":["` + modeltest.RouteOf(apis[1]) + `","` + modeltest.RouteOf(apis[2]) + `","` + modeltest.RouteOf(apis[3]) + `"]}`)
	exit := w.Expect(0, "-p", "go")
	harness.Contains(t, exit.Stderr, "quota", "broken", "going on with "+modeltest.RouteOf(apis[3]))
	harness.Contains(t, w.Read("trail"), apis[:3]...)
	// Four replies, one request for each spent quota, and four for the broken server.
	if exit.Stdout != "finished\n" || w.Model.Count() != 10 {
		t.Errorf("stdout = %q after %d requests", exit.Stdout, w.Model.Count())
	}
}

// The scripted model refuses a request in which either program loses the other's signatures.
func TestReasoningSurvivesATripThroughPi(t *testing.T) {
	testenv.Need(t, "pi")
	eachAPI(t, func(t *testing.T, api string) {
		w := harness.New(t, modeltest.Replies(shell("true").Think("ours"), modeltest.Say("one"), shell("true").Think("theirs"), modeltest.Say("two"), modeltest.Say("three")))
		w.Expect(0, "--model", modeltest.RouteOf(api), "-p", "start")
		if exit := w.Launch(w.Command("pi", "-c", "-p", "go on")).Wait(); exit.Code != 0 {
			t.Fatalf("pi: %+v", exit)
		}
		if got := w.Model.Last().Of(modeltest.Assistant)[0].Thinking; got != "ours" {
			t.Errorf("Pi replayed %q", got)
		}
		w.Expect(0, "-c", "-p", "finish")
		if replies := w.Model.Last().Of(modeltest.Assistant); len(replies) != 4 || replies[0].Thinking != "ours" || replies[2].Thinking != "theirs" {
			t.Errorf("replayed %+v", replies)
		}
	})
}
