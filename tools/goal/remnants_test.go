package goal_test

import (
	"context"
	"encoding/json"
	"os/exec"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/tools/goal"
)

// claimer is a model that completes the goal in its first reply.
type claimer struct{ claimed bool }

func (m *claimer) Stream(context.Context, *llm.Request, func(llm.Delta)) (*llm.Message, error) {
	if m.claimed {
		return &llm.Message{Role: llm.RoleAssistant, Content: llm.Text("Done."), StopReason: llm.StopDone}, nil
	}
	m.claimed = true
	call := llm.Block{Type: llm.BlockToolCall, ID: "1", Name: "update_goal", Arguments: json.RawMessage(`{"action": "complete"}`)}
	return &llm.Message{Role: llm.RoleAssistant, Content: llm.Content{call}, StopReason: llm.StopToolUse}, nil
}

// The process starts outside the fake clock, which it would stop.
func TestWhatDelaysTheFinalCheck(t *testing.T) {
	testenv.Need(t, "python3")
	for name, tt := range map[string]struct {
		code string
		wait time.Duration
	}{
		"a server, not at all": {`s = socket.create_server(("127.0.0.1", 0))`, 0},
		"another command":      {"pass", 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			mark := proc.NewMark(dir)
			cmd := exec.Command("python3", "-c", "import socket, time; "+tt.code+"; print(flush=True); time.sleep(600)")
			cmd.Env = proc.Environ(string(mark) + "=1")
			ready, err := cmd.StdoutPipe()
			must(t, err)
			process, err := proc.Start(cmd)
			must(t, err)
			defer process.Stop(0)
			_, err = ready.Read(make([]byte, 1))
			must(t, err)

			synctest.Test(t, func(t *testing.T) {
				a := agent.New(agent.Options{Log: session.New(session.Options{}), Workspace: dir, Model: &config.Model{}, Streamer: &claimer{}})
				defer a.Close()
				no := func() bool { return false }
				keeper := goal.New(a, goal.Options{
					Jobs: jobs.NewTable(jobs.Options{Root: dir, Mark: mark}), Unattended: no, CheckBeforeIdle: no, ProofChanged: func() {},
					RunCheck: func(context.Context, string) (string, int, error) { return "", 0, nil },
					Audit: func(context.Context, string, json.RawMessage) (json.RawMessage, error) {
						return json.RawMessage(`{"verdict": "accept"}`), nil
					},
				})
				a.Install(keeper.Pack())
				must(t, keeper.Set("finish", "true"))
				_, err := a.Submit(t.Context(), agent.Input{Content: llm.Text("go")})
				must(t, err)
				_, err = a.Wait(t.Context())
				must(t, err)
				start := time.Now()
				for again := true; again; {
					again, err = keeper.Confirm(t.Context())
					must(t, err)
				}
				must(t, keeper.Unmet())
				if got := time.Since(start); got != tt.wait {
					t.Errorf("the final check came after %s, want %s", got, tt.wait)
				}
			})
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
