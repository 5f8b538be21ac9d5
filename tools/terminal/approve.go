package terminal

import (
	"context"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/internal/permit"
)

// approveMode leaves in the call the widest sandbox mode that it may act in.
func approveMode(box *sandbox.Sandbox) func(context.Context, *agent.Call) error {
	return func(ctx context.Context, call *agent.Call) (err error) {
		call.Approved, err = permit.Decide(ctx, call, box, permit.Request{Command: commandOf(call), ReadOnly: call.ReadOnly})
		return err
	}
}

// commandOf is all that a call would run or type, for a person to approve.
func commandOf(call *agent.Call) string {
	if in, err := agent.Args[persistentArgs](call); err == nil && strings.HasSuffix(call.Name, persistentSuffix) {
		return in.Command
	}
	return call.Name + " " + string(call.Args)
}
