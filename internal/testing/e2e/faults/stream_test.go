//go:build linux

package faults_test

import (
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// poison is a reply that looks whole until its stream goes wrong.
func poison(fault model.Fault) model.Reply {
	reply := model.Say("poison").Call("bash", args{"command": "touch poison"})
	reply.Fault = fault
	return reply
}

var streamFaults = []model.Fault{model.FaultCut, model.FaultEOF, model.FaultStall, model.FaultGarble, model.FaultError}

func (tr *trial) setRetries(retries string) {
	path := filepath.Join(tr.AgentDir, "settings.json")
	tr.Write(path, `{"defaultProvider":"scripted","defaultModel":"model","httpIdleTimeoutMs":400,"retry":{"baseDelayMs":1,"maxAgentDelayMs":1,"maxRetries":`+retries+`}}`)
}

func (tr *trial) auditPoison() {
	if tr.Exists("poison") {
		tr.T.Error("a call from a broken stream was run")
	}
	for _, r := range tr.Model.Requests() {
		for _, m := range r.Of(model.Assistant) {
			if strings.Contains(m.Raw, "poison") {
				tr.T.Fatalf("request %d replays part of a broken stream", r.N)
			}
		}
	}
}

func TestBrokenStreamsAreRetried(t *testing.T) {
	t.Parallel()
	for number, api := range model.APIs() {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, number)
			tr.setRetries("100")
			var mu sync.Mutex
			broken := 0
			tr.Model.SetScript(func(r *model.Request) model.Reply {
				mu.Lock()
				defer mu.Unlock()
				if broken < 2*len(streamFaults) && tr.random.IntN(2) == 0 {
					broken++
					return poison(streamFaults[broken%len(streamFaults)])
				}
				return tr.worker.reply(r)
			})
			tr.worker.finishAfter(20)
			if exit := tr.begin(nil, "--model", model.RouteOf(api)); exit.Code != 0 {
				t.Fatalf("the goal was not completed: %+v", exit)
			}
			tr.audit()
			tr.auditPoison()
			if mu.Lock(); broken < len(streamFaults) {
				t.Errorf("only %d streams broke", broken)
			}
			mu.Unlock()
		})
	}
}

func TestAModelThatStaysBrokenFailsTheRun(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, 0)
	tr.setRetries("1")
	for i, fault := range streamFaults {
		tr.Model.SetScript(func(r *model.Request) model.Reply {
			if isLead(r) && r.Step() < 4*(i+1) {
				return tr.worker.reply(r)
			}
			return poison(fault)
		})
		var exit harness.Exit
		if i == 0 {
			exit = tr.begin(nil)
		} else {
			exit = tr.resume(nil)
		}
		if exit.Code != 1 || exit.Stderr == "" {
			t.Fatalf("fault %d: %+v", fault, exit)
		}
	}
	tr.setRetries("100")
	tr.Model.SetScript(tr.worker.reply)
	tr.finish()
	tr.auditPoison()
}
