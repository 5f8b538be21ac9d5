package terminal

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/internal/permit"
)

// approveMode leaves in the call the widest sandbox mode that it may act in.
func approveMode(box *sandbox.Sandbox) func(context.Context, *agent.Call) error {
	return func(ctx context.Context, call *agent.Call) (err error) {
		if err := refuseUnknownArguments(call); err != nil {
			return err
		}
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

// refuseUnknownArguments stops a call that would pass for a success without having done
// what was meant: a command given to terminal_open, say. A description does no harm.
func refuseUnknownArguments(call *agent.Call) error {
	known := gjson.GetBytes(call.Tool.Schema, "properties")
	for name := range gjson.ParseBytes(call.Args).ForEach {
		if name.Str != "description" && !known.Get(gjson.Escape(name.Str)).Exists() {
			advice := ""
			if name.Str == "command" {
				advice = "; to run a command in a terminal, give it to terminal_send as input"
			}
			return fmt.Errorf("nothing was done: %s has no argument %q, only %s%s", call.Name, name.Str, known.Get("@keys").Raw, advice)
		}
	}
	return nil
}
