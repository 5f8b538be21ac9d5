package control_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

type args = map[string]any

func bash(command string) Reply { return Call("bash", args{"command": command}) }

func todos(pairs ...string) Reply {
	list := []args{}
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, args{"content": pairs[i], "status": pairs[i+1]})
	}
	return Call("todo_write", args{"todos": list})
}

func window(tokens int) func(*config.Model) {
	return func(m *config.Model) { m.ContextWindow = tokens }
}

func isSummary(r *Request) bool { return r.AsksForSummary() || len(r.Tools) == 0 }

func isAudit(r *Request) bool { return r.HasTool("structured_output") }

func verdict(word string, gaps ...string) Reply {
	return Call("structured_output", args{"verdict": word, "gaps": append([]string{}, gaps...)})
}

// lastState returns the data of the newest custom entry of a type.
func lastState(w *harness.World, customType string) gjson.Result {
	entries := w.Entries(customType)
	if len(entries) == 0 {
		return gjson.Result{}
	}
	return entries[len(entries)-1].Get("data")
}

// update makes an update_goal call that names the goal as it is stored now.
func update(w *harness.World, action string, more ...string) Reply {
	g := lastState(w, "pi-dsh/goal")
	call := args{"goal_id": g.Get("id").Str, "revision": g.Get("revision").Int(), "action": action}
	for i := 0; i < len(more); i += 2 {
		call[more[i]] = more[i+1]
	}
	return Call("update_goal", call)
}

// inTurn is Replies for replies that are made only when their turn comes.
func inTurn(steps ...func() Reply) Script {
	return func(r *Request) Reply {
		if r.N > len(steps) {
			return Fail(400, "the script has ended")
		}
		return steps[r.N-1]()
	}
}

func just(reply Reply) func() Reply { return func() Reply { return reply } }

func answering(answers ...api.Answer) (harness.AskFunc, *[]api.Question) {
	var asked []api.Question
	return func(_ context.Context, q api.Question) (api.Answer, error) {
		asked = append(asked, q)
		return answers[len(asked)-1], nil
	}, &asked
}

func await(w *harness.World, n int) {
	w.T.Helper()
	_, err := w.Model.Wait(w.T.Context(), n)
	w.Must(err)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func allResults(r *Request) string {
	var all []string
	for _, m := range r.Of(ToolResult) {
		all = append(all, m.Text)
	}
	return strings.Join(all, "\n")
}

func fixture(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// claimsEachRound does no work, and has an auditor that accepts anything.
func claimsEachRound(r *Request) Reply {
	switch {
	case isAudit(r):
		return verdict("accept")
	case startsRound(r):
		return Call("update_goal", args{"action": "complete"})
	}
	return Say("Done.")
}
