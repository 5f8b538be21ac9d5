package api_test

import (
	"os"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// reopen starts on the stored session, and returns the question that it was left with.
func reopen(t *testing.T, script model.Script) (client, stream, *api.Question) {
	w := harness.New(t, script)
	stored, err := os.ReadFile("testdata/session.jsonl")
	w.Must(err)
	w.Write("old.jsonl", strings.ReplaceAll(string(stored), "WORKSPACE", w.Workspace))
	c := client{w, w.Host(roster.Options{Mode: roster.ModeRPC, Sandbox: "read-only", Session: roster.SessionOptions{Open: w.Path("old.jsonl")}})}
	events := c.watch(api.Watch{})
	c.do(api.Start{})
	q := events.until(api.QuestionAsked).Question
	if q.Title != "Run the second?" || q.Call.Name != "bash" {
		t.Fatalf("it asks %+v", q)
	}
	return c, events, q
}

func TestAStoredQuestionIsWithdrawnWhenTheUserMovesOn(t *testing.T) {
	t.Parallel()
	c, events, q := reopen(t, model.Replies(model.Say("Left alone.")))
	c.finish("Never mind.")
	if ended := events.until(api.QuestionEnded).Question; ended.ID != q.ID {
		t.Errorf("%s ended", ended.ID)
	}
	harness.Lacks(t, c.Model.Last().Text(), "abandoned")
}

func TestAnAnswerFromAfterARestartAllowsNoOtherCall(t *testing.T) {
	t.Parallel()
	c, events, q := reopen(t, model.Replies(
		model.Call("bash", map[string]any{"command": "touch other", "sandbox_permissions": "danger-full-access", "justification": "why not"}),
	))
	c.do(api.Respond{Question: q.ID, Answer: api.Answer{OK: true}})
	if next := events.until(api.QuestionAsked).Question; next.Command != "touch other" || c.Exists("other") {
		t.Errorf("it asks %+v", next)
	}
}
