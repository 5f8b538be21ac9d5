package agent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

var note = session.NewSnapshot[string]("pi-dsh/note", session.OnBranch)

type noteArgs struct {
	Text string `json:"text" doc:"Replaces the note."`
}

func notePack(a *agent.Agent) *agent.Pack {
	write := agent.NewTool("note_write", "Keep a note for later.", agent.Harmless,
		func(_ context.Context, _ *agent.Call, in noteArgs) (string, error) {
			return "Noted.", note.Append(a.Log(), in.Text)
		})
	return &agent.Pack{
		Name:  "note",
		Tools: []*agent.Tool{write},
		State: func() string { return note.Get(a.Log()) },
		Widgets: func() []agent.Widget {
			return []agent.Widget{{ID: "note", Rank: agent.RankOther, Status: note.Get(a.Log())}}
		},
	}
}

func ExamplePack() {
	a := agent.New(agent.Options{Log: session.New(session.Options{})})
	defer a.Close()
	a.Install(notePack(a))

	result := a.CallTool(context.Background(), nil, "note_write", json.RawMessage(`{"text":"port 8080"}`))
	fmt.Println(result.Content.Text())
	fmt.Println(api.StatusLine(agent.Describe(a.Widgets())))
	// Output:
	// Noted.
	// dsh · port 8080
}

func ExampleSchemaOf() {
	type job struct {
		ID    string    `json:"id" doc:"From job_list."`
		Ended time.Time `json:"ended,omitzero"`
	}
	fmt.Println(string(agent.SchemaOf[job]()))
	// Output:
	// {"type":"object","properties":{"id":{"type":"string","description":"From job_list."},"ended":{"type":"string"}},"required":["id"]}
}
