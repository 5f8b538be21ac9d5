package subagent

import (
	"context"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// maxResultReminders bounds how often a child is asked for the structured result that it owes.
const maxResultReminders = 2

// askForMore sends back a child that has ended in prose while its commands still run, or although
// it must give a structured result. One that waits for children of its own has not ended.
func (c *child) askForMore(ctx context.Context, step *agent.Step) error {
	if len(step.Results) > 0 || step.Continue || c.hasLiveChildren() {
		return nil
	}
	request := c.remnants.reminder()
	if request == "" && c.record.RequireStructured && c.reminders < maxResultReminders {
		c.reminders++
		request = "A reply in prose does not count. Give your result by calling structured_output."
	}
	if request == "" {
		return nil
	}
	step.Continue = true
	return step.Store(ctx, llm.NewCustom(agent.AskAgainType, request, false))
}

func (c *child) hasLiveChildren() bool {
	return slices.ContainsFunc(c.family.tree.Outstanding(), func(r subagents.Record) bool {
		return r.ParentID == c.record.ID && r.Presence == subagents.Live
	})
}
