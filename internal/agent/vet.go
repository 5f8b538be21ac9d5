package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
)

// Vet takes a call through the hooks that may rewrite or deny it, and does not run it.
// It is for work that another part does in a tool's place, such as running a check.
func (a *Agent) Vet(ctx context.Context, name string, args json.RawMessage) (*Call, error) {
	tools := a.Tools()
	call := &Call{ID: "call_" + rand.Text(), Name: name, Args: args, Agent: a, Tool: FindTool(tools, name)}
	if call.Tool == nil {
		return nil, unknownTool(name, tools)
	}
	return call, a.Screen(ctx, call)
}
