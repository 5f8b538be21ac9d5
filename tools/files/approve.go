package files

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/internal/permit"
)

// widening is how write and edit ask for more than the standing sandbox mode.
type widening struct {
	Permissions   string `json:"sandbox_permissions,omitempty" doc:"After a sandbox denial: danger-full-access"`
	Justification string `json:"justification,omitempty"`
}

// preview, as a call's Approved, has a change worked out but not stored.
type preview struct{}

// pathOf gives the path that a call will open, before links are followed.
func (w *workspace) pathOf(call *agent.Call) string {
	// Decoded as the tool decodes it, so that a key given twice or in capitals means the same here.
	var name string
	if call.Name == "read_image" {
		in, _ := agent.Args[readImageArgs](call) // they have been validated
		name = in.Path
	} else {
		in, _ := agent.Args[lsArgs](call)
		name = in.Path
	}
	path := w.absolute(name)
	switch similar := lookalike(path); call.Name {
	case "read", "read_image", "edit":
		return similar
	case "write":
		if w.hasRead(similar) {
			return similar
		}
	}
	return path
}

// modeOf gives the sandbox mode of a write or an edit.
func (w *workspace) modeOf(call *agent.Call) sandbox.Mode {
	if call.ReadOnly {
		return sandbox.ReadOnly
	}
	if _, previewed := call.Approved.(preview); previewed && asksForMode(call) {
		return sandbox.FullAccess
	}
	approved, _ := call.Approved.(sandbox.Mode)
	return cmp.Or(approved, w.sandbox.Mode())
}

// withRemedy adds to a sandbox's denial what this caller can do about it, if a wider mode would help.
func (w *workspace) withRemedy(call *agent.Call, path string, denial error) error {
	switch {
	case call.Approved == (preview{}) || call.ReadOnly || w.sandbox.Policy(sandbox.FullAccess).CheckWrite(path) != nil:
		return denial
	case call.Agent.Parent() != nil:
		return fmt.Errorf("%w. If the write is needed, say so in your report", denial)
	case !call.Agent.CanAsk():
		return fmt.Errorf("%w. Nobody is here to approve more. If the write is needed, say so in your reply", denial)
	}
	return fmt.Errorf(`%w. To ask the user, try again with sandbox_permissions "danger-full-access" and a justification`, denial)
}

func asksForMode(call *agent.Call) bool {
	return gjson.GetBytes(call.Args, "sandbox_permissions").Str != ""
}

// approveChanges lets a tool show its diff beforehand, and ask for a wider sandbox with it.
func (w *workspace) approveChanges(tool *agent.Tool) {
	run := tool.Run
	tool.Preview = func(ctx context.Context, call *agent.Call) (string, error) {
		result, err := run(ctx, &agent.Call{Name: call.Name, Args: call.Args, Agent: call.Agent, Parent: call.Parent, ReadOnly: call.ReadOnly, Approved: preview{}})
		return result.SharedDetails().Diff, err
	}
	tool.Approve = func(ctx context.Context, call *agent.Call) error {
		if !asksForMode(call) || call.ReadOnly {
			return nil
		}
		in, err := agent.Args[widening](call)
		if err != nil {
			return err
		}
		request := permit.Request{Permissions: in.Permissions, Justification: in.Justification}
		if request.Diff, err = tool.Preview(ctx, call); err != nil {
			return err
		}
		if request.File, err = resolve(w.pathOf(call)); err != nil {
			return err
		}
		call.Approved, err = permit.Decide(ctx, call, w.sandbox, request)
		return err
	}
}
