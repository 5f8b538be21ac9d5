package mcp_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func TestPermissionRulesBindMCPTools(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	configure(w, args{"notes": notes(w, nil)})
	w.Configure(`{"permissions": {"deny": ["mcp__notes__delete_*", "read(.env)"], "allow": ["mcp__notes__delete_all"]}}`)
	live := w.Open(roster.Options{Ask: true})
	connected(t, live, "notes")
	live.ToolOK("mcp__notes__echo", args{"text": "marked read-only"})
	live.ToolFails("mcp__notes__echo", args{"text": "./.env"}, "denied")
	live.ToolFails("mcp__notes__delete_all", args{"text": ""}, "denied")
	live.ToolFails("mcp__notes__save_note", args{"text": "milk"}, "nobody to ask")
	if w.Exists("note.txt") {
		t.Error("a refused call was made")
	}
	live.Type("/permissions allow mcp__notes__*")
	live.ToolOK("mcp__notes__save_note", args{"text": "milk"})
}
