package extensions

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// BenchmarkStart times one whole printed reply, with warm caches.
func BenchmarkStart(b *testing.B) {
	for _, extension := range []string{"none", "permission-gate.ts", "todo.ts", "minimal-mode.ts"} {
		for _, program := range []string{"pi-dsh", "pi"} {
			b.Run(extension+"/"+program, func(b *testing.B) {
				w := newWorld(b)
				w.Model.SetScript(modeltest.Always(say("done")))
				flags := []string{"--no-session", "-p", "go"}
				if extension != "none" {
					flags = append(flags, "-e", example(extension))
				}
				path := program
				if program == "pi-dsh" {
					path = harness.PlainBinary(b)
				}
				run(w, path, flags...)
				for b.Loop() {
					run(w, path, flags...)
				}
			})
		}
	}
}

// BenchmarkGate times a call that does nothing, alone and through Pi's permission gate.
func BenchmarkGate(b *testing.B) {
	for name, extensions := range map[string][]string{"none": nil, "permission-gate.ts": {example("permission-gate.ts")}} {
		b.Run(name, func(b *testing.B) {
			s := open(newWorld(b), extensions...).Session()
			s.Install(&agent.Pack{Name: "idle", Tools: []*agent.Tool{agent.NewTool("bash", "", agent.Harmless, doNothing)}})
			for b.Loop() {
				if result := s.CallTool(b.Context(), nil, "bash", json.RawMessage(`{"command": "ls"}`)); result.IsError {
					b.Fatal(result.Content.Text())
				}
			}
		})
	}
}

func doNothing(context.Context, *agent.Call, struct {
	Command string `json:"command"`
}) (string, error) {
	return "", nil
}
