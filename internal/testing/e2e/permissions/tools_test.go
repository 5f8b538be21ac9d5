package permissions

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestEditReplacesEveryMatch(t *testing.T) {
	w := world(t, `{}`)
	w.Write("a", "old old\r\nkeep\nold\r\nend\r\n")
	w.Write("long", strings.Repeat("x,", 200_000))
	l := w.Open(roster.Options{})
	l.ToolOK("read", args{"path": "a"})
	l.ToolFails("edit", args{"path": "a", "oldText": "old", "newText": "new"}, "replaceAll")
	l.ToolFails("edit", args{"path": "a", "oldText": "absent", "newText": "new", "replaceAll": true}, "is not in the file")
	edits := []args{{"oldText": "old\n", "newText": "old\nmore\n", "replaceAll": true}, {"oldText": "keep", "newText": "kept"}}
	harness.Contains(t, l.ToolOK("edit", args{"path": "a", "edits": edits}), "3 replacements")
	if got := w.Read("a"); got != "old old\r\nmore\nkept\nold\r\nmore\r\nend\r\n" {
		t.Errorf("a = %q", got)
	}
	l.ToolOK("read", args{"path": "long"})
	l.ToolOK("edit", args{"path": "long", "oldText": ",", "newText": ";", "replaceAll": true})
	if w.Read("long") != strings.Repeat("x;", 200_000) {
		t.Error("not every match was replaced")
	}
}

func TestTheModelAsksTheUser(t *testing.T) {
	w := world(t, `{}`, modeltest.Call("ask_user_question", args{"questions": []args{
		{"question": "Which store?", "options": []string{"SQLite", "Postgres"}},
		{"question": "Which systems?", "options": `["Linux", {"label": "macOS", "description": "On ARM"}]`, "multiple": true},
		{"question": "What name?"},
		{"question": "What else?"},
	}}), modeltest.Say("ok"))
	l := w.Open(roster.Options{Mode: roster.ModeRPC})
	attend(l, "Postgres", "macOS", "Something else…", "Plan 9", "Done", "ledger")
	l.Prompt("start")
	harness.Contains(t, l.Events(agent.ToolEnd)[0].Result.Content.Text(), "Which store?\n→ Postgres\n", "→ macOS\n→ Plan 9\n", "→ ledger", `dismissed "What else?"`)
	w.Must(l.Close())
	if agent.FindTool(w.Open(roster.Options{}).Session().Tools(), "ask_user_question") != nil {
		t.Error("it is offered with nobody to ask")
	}
}

func TestOutputSchema(t *testing.T) {
	bad := modeltest.Say(`{"n": "x"}`)
	w := world(t, `{}`, modeltest.Say("It is 3."), bad, modeltest.Say(`{"n": "x", "n": 3}`), modeltest.Say("```json\n{\n \"n\": 9007199254740993\n}\n```"), bad, bad, bad, bad, bad, modeltest.Say(`{}`))
	w.Write("s.json", "\uFEFF{\"type\": \"object\",\r\n\"required\": [\"n\"], \"properties\": {\"n\": {\"type\": \"integer\"}}}")
	if got := w.Expect(0, "-p", "--output-schema", "s.json", "count").Stdout; got != `{"n":9007199254740993}`+"\n" {
		t.Errorf("stdout = %q", got)
	}
	if failed := w.Expect(1, "-p", "--output-schema", "s.json", "count"); failed.Stdout != "" || !strings.Contains(failed.Stderr, "does not fit") {
		t.Errorf("an answer that never fits gave %+v", failed)
	}
	w.Write("s.json", `{"allOf": [{"dependencies": {"n": ["unit"]}}]}`) // draft-07, though it does not say so
	if got := w.Expect(0, "-p", "--output-schema", "s.json", "count").Stdout; got != "{}\n" {
		t.Errorf("stdout = %q", got)
	}
	w.Write("s.json", `{"name": "count", "strict": true, "schema": {"type": "object"}}`)
	harness.Contains(t, w.Expect(2, "-p", "--output-schema", "s.json", "count").Stderr, "wraps a JSON Schema")
	w.Write("s.json", `{"type": 3}`)
	harness.Contains(t, w.Expect(2, "-p", "--output-schema", "s.json", "count").Stderr, "s.json is not a JSON Schema")
}
