package export_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/session/export"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

const markup = `"><script>alert(1)</script>`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func conversation() *session.Log {
	log := session.New(session.Options{Cwd: markup})
	fork := must(log.Append(session.Record{Type: session.TypeSessionInfo, Name: markup}))
	must(log.Append(session.MessageRecord(llm.NewUser(llm.Text("abandoned")))))
	log.MoveTo(fork)
	quoted := must(llm.Marshal(map[string]string{"command": markup, "diff": "+1 " + markup, markup: markup}))
	for _, m := range []*llm.Message{
		llm.NewUser(llm.Content{{Type: llm.BlockText, Text: markup}, {Type: llm.BlockImage, MimeType: "image/png", Data: markup}}),
		{Role: llm.RoleAssistant, StopReason: llm.StopError, ErrorMessage: markup, Content: llm.Content{
			{Type: llm.BlockThinking, Thinking: markup},
			{Type: llm.BlockText, Text: "**bold** Vec<T> " + markup + " [x](javascript:alert(1))\n\n<script>block</script>\n\n```" + markup + "\n```"},
			{Type: llm.BlockToolCall, ID: "1", Name: markup, Arguments: quoted},
		}},
		{Role: llm.RoleToolResult, ToolCallID: "1", ToolName: markup, Content: llm.Text(markup), Details: quoted},
		{Role: llm.RoleBashExecution, Execution: &llm.Execution{Command: markup, Output: markup}},
		llm.NewCustom(markup, markup, true), llm.NewCustom("state", "hidden", false),
	} {
		must(log.Append(session.MessageRecord(m)))
	}
	return log
}

func TestOutsideTextStaysTextInThePage(t *testing.T) {
	var page strings.Builder
	if err := export.HTML(&page, conversation()); err != nil {
		t.Fatal(err)
	}
	harness.Contains(t, page.String(), "<strong>bold</strong> Vec&lt;T&gt;", "&lt;script&gt;block", "default-src 'none'")
	harness.Lacks(t, page.String(), "<script", "javascript:", "abandoned", ">hidden", "%!")
}

func TestJSONLOpensAsTheSameBranch(t *testing.T) {
	log, path := conversation(), filepath.Join(t.TempDir(), "copy.JSONL")
	if err := export.File(log, path); err != nil {
		t.Fatal(err)
	}
	copied := must(session.OpenReadOnly(path))
	defer copied.Close()
	if len(copied.Entries()) != len(log.Branch()) || copied.Leaf().ID != log.Leaf().ID || len(copied.TakeDamage()) > 0 {
		t.Errorf("the copy has %d entries, the branch %d", len(copied.Entries()), len(log.Branch()))
	}
}

func TestOnlyAnEarlierPageIsReplaced(t *testing.T) {
	log, path := conversation(), filepath.Join(t.TempDir(), "index.html")
	for range 2 {
		if err := export.File(log, path); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(path, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := export.File(log, path); err == nil || string(must(os.ReadFile(path))) != "mine" {
		t.Errorf("somebody's file was replaced: %v", err)
	}
}
