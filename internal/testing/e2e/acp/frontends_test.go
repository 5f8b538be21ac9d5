package acp_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// frontEnd sends one line to the latest session, and returns once it has shown some text.
type frontEnd func(w *harness.World, line, shown string, fails bool)

func headless(flags ...string) frontEnd {
	return func(w *harness.World, line, shown string, fails bool) {
		exit := w.Run(append([]string{"-c", line}, flags...)...)
		if (exit.Code != 0) != fails {
			w.T.Errorf("it exited %d: %s", exit.Code, exit.Stderr)
		}
		harness.Contains(w.T, exit.Stdout+exit.Stderr, shown)
	}
}

func inEditor(version int) frontEnd {
	return func(w *harness.World, line, shown string, fails bool) {
		e := connect(w, version)
		e.session = e.must("session/list", args{}).Get("sessions.0.sessionId").Str
		e.must("session/resume", args{"sessionId": e.session, "cwd": w.Workspace})
		end := e.begin(line)()
		if (end != "end_turn") != fails {
			w.T.Errorf("it ended with %s", end)
		}
		harness.Contains(w.T, e.transcript()+end, shown)
	}
}

func onScreen(w *harness.World, line, shown string, _ bool) {
	screen := w.TUI("-c")
	screen.Await("─ dsh")
	screen.Type(harness.PasteOn+line+harness.PasteOff, "\r")
	screen.Await(shown)
}

func overRPC(w *harness.World, line, shown string, _ bool) {
	cmd := w.Command(harness.Binary(w.T), "-c", "--mode", "rpc")
	stdin, err := cmd.StdinPipe()
	w.Must(err)
	agent := w.Launch(cmd)
	w.Must(json.NewEncoder(stdin).Encode(args{"type": "prompt", "message": line}))
	harness.Eventually(w.T, shown, func() bool { return strings.Contains(agent.Stdout(), shown) })
	w.Must(stdin.Close())
	agent.Wait()
}

// It is here because an editor is the hardest front end to drive.
func TestEveryFrontEndGivesTheSameResult(t *testing.T) {
	t.Parallel()
	frontEnds := map[string]frontEnd{
		"print": headless("-p"), "json": headless("--mode", "json"), "rpc": overRPC, "tui": onScreen, "acp1": inEditor(1), "acp2": inEditor(2),
	}
	for _, tt := range []struct {
		name, line, shown string
		fails             bool
		// requests counts those to the model, with the two that made the file.
		requests int
		fileKept bool
	}{
		{name: "a message", line: "greet me", shown: "greetings", requests: 3, fileKept: true},
		{name: "no answer", line: "say nothing", shown: "no answer", fails: true, requests: 5, fileKept: true},
		{name: "a command of the host's", line: "/undo", shown: "Took back", requests: 2},
		{name: "a command that fails", line: "/sandbox nonsense", shown: "unknown sandbox mode", fails: true, requests: 2, fileKept: true},
	} {
		for name, run := range frontEnds {
			t.Run(tt.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				w := harness.New(t, func(r *model.Request) model.Reply {
					switch {
					case r.Contains("greet me"):
						return model.Say("greetings")
					case r.Contains("say nothing"):
						return model.Say("")
					case r.Step() == 0:
						return model.Call("write", args{"path": "made", "content": "x"})
					}
					return model.Say("done")
				})
				w.Expect(0, "-p", "make a file")
				run(w, tt.line, tt.shown, tt.fails)
				if requests, kept := len(w.Model.Requests()), w.Exists("made"); requests != tt.requests || kept != tt.fileKept {
					t.Errorf("the model got %d requests, and the file is there: %v", requests, kept)
				}
			})
		}
	}
}
