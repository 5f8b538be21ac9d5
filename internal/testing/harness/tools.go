package harness

import (
	"context"
	"encoding/json"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// Tool takes one call through the session's pipeline, as a program's would go.
func (l *Live) Tool(name string, args any) agent.Result {
	l.world.T.Helper()
	encoded, err := json.Marshal(args)
	l.world.Must(err)
	ctx, cancel := context.WithTimeout(l.world.T.Context(), Patience)
	defer cancel()
	return l.Session().CallTool(ctx, nil, name, encoded)
}

// ToolOK returns the text of a call that must succeed.
func (l *Live) ToolOK(name string, args any) string {
	l.world.T.Helper()
	result := l.Tool(name, args)
	if result.IsError {
		l.world.T.Fatalf("%s %.200v failed: %s", name, args, result.Content.Text())
	}
	return result.Content.Text()
}

// ToolFails makes a call that must fail, with every part in its text.
func (l *Live) ToolFails(name string, args any, parts ...string) {
	l.world.T.Helper()
	result := l.Tool(name, args)
	if !result.IsError {
		l.world.T.Fatalf("%s %.200v succeeded: %.500s", name, args, result.Content.Text())
	}
	Contains(l.world.T, result.Content.Text(), parts...)
}
