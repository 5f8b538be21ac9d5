package goal_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/goal"
)

// idler is a model that never calls a tool, and notes the last round and its time.
type idler struct {
	at    time.Time
	asked string
}

func (m *idler) Stream(_ context.Context, req *llm.Request, _ func(llm.Delta)) (*llm.Message, error) {
	for _, message := range req.Messages {
		if asked := message.Content.Text(); strings.HasPrefix(asked, "<goal_round>") {
			m.at, m.asked = time.Now(), asked
		}
	}
	return &llm.Message{Role: llm.RoleAssistant, Content: llm.Text("Waiting."), StopReason: llm.StopDone}, nil
}

// Real processes would stop the fake clock, so a pack stands for the work.
func TestWhatDelaysARoundAndAPause(t *testing.T) {
	for name, tt := range map[string]struct {
		work                     agent.Work
		lasts, lastRound, paused time.Duration
		hinted                   bool
	}{
		"a server, only the pause":            {agent.Work{Reports: true}, time.Hour, 0, 3 * time.Minute, true},
		"a short job, the pause till it ends": {agent.Work{Reports: true}, time.Second, 0, time.Second, true},
		"an overrun, the pause till it ends":  {agent.Work{Reports: true, Awaited: true, MayNeverEnd: true}, time.Hour, 0, time.Hour, true},
		"a child or workflow, until it ends":  {agent.Work{Reports: true, Awaited: true}, time.Hour, time.Hour, time.Hour, false},
		"a handler, not at all":               {agent.Work{Awaited: true}, time.Hour, 0, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				model, start := &idler{}, time.Now()
				a := agent.New(agent.Options{Log: session.New(session.Options{}), Workspace: t.TempDir(), Model: &config.Model{}, Streamer: model})
				defer a.Close()
				var ended atomic.Bool
				defer time.AfterFunc(tt.lasts, func() { ended.Store(true); a.Changed() }).Stop()
				keeper := goal.New(a, goal.Options{})
				a.Install(keeper.Pack(), &agent.Pack{Name: "work", Work: func() []agent.Work {
					if ended.Load() {
						return nil
					}
					return []agent.Work{tt.work}
				}})
				if err := keeper.Set("finish", ""); err != nil {
					t.Fatal(err)
				}
				if _, err := a.Submit(t.Context(), agent.Input{Content: llm.Text("go")}); err != nil {
					t.Fatal(err)
				}
				if _, err := a.Wait(t.Context()); err != nil {
					t.Fatal(err)
				}
				if got := model.at.Sub(start); got != tt.lastRound || strings.Contains(model.asked, "job_output") != tt.hinted {
					t.Errorf("the last round came after %s, want %s:\n%s", got, tt.lastRound, model.asked)
				}
				if got := time.Since(start); got != tt.paused {
					t.Errorf("the goal paused after %s, want %s", got, tt.paused)
				}
			})
		})
	}
}
