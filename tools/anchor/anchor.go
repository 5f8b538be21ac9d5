// Package anchor is the pack behind the anchored preset: the first request, and
// the first after each compaction, shows the model a bare prompt and few tools.
package anchor

import (
	"context"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Pack holds back all but the named tools, and all injected context, until the
// model has replied. It must come after the pack that compacts.
func Pack(a *agent.Agent, tools []string) *agent.Pack {
	return &agent.Pack{Name: "anchor", Hooks: agent.Hooks{
		BeforeStep: func(_ context.Context, step *agent.Step) error {
			step.OmitState = anchoring(a.Log())
			return nil
		},
		Declare: func(declared []*agent.Tool) []*agent.Tool {
			if !anchoring(a.Log()) {
				return declared
			}
			return slices.DeleteFunc(declared, func(t *agent.Tool) bool { return !slices.Contains(tools, t.Name) })
		},
		BeforeRequest: func(_ context.Context, req *agent.Request) error {
			if req.Purpose == agent.PurposeStep && anchoring(a.Log()) {
				req.System = "You are a software engineer, working in " + a.Workspace() + "."
			}
			return nil
		},
	}}
}

// anchoring reports that the model has not replied since the start or the last compaction.
func anchoring(log *session.Log) bool {
	items := log.Context()
	since := -1
	if len(items) > 0 && items[0].Entry.Type == session.TypeCompaction {
		since = items[0].Entry.Seq
	}
	return !slices.ContainsFunc(items, func(item session.Item) bool {
		return item.Message.Role == llm.RoleAssistant && !item.Message.Failed() && item.Entry.Seq > since
	})
}
