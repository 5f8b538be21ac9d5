package subagent

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// remnants watches what a child's commands leave running, since that is stopped when the child ends.
type remnants struct {
	find func() []jobs.Remnant
	// possible is set by a command, and cleared by a search that finds nothing.
	possible, reminded atomic.Bool
}

func (r *remnants) noteCall(_ context.Context, call *agent.Call, _ *agent.Result) {
	if call.Tool != nil && call.Tool.Effect == agent.RunsCommands {
		r.possible.Store(true)
	}
}

func (r *remnants) list() []jobs.Remnant {
	if !r.possible.Swap(false) {
		return nil
	}
	found := r.find()
	if len(found) > 0 {
		r.possible.Store(true)
	}
	return found
}

// reminder is for a child that wants to end. It is empty if nothing runs, or the child has had it.
func (r *remnants) reminder() string {
	if r.reminded.Load() {
		return ""
	}
	var names []string
	for _, left := range r.list() {
		names = append(names, left.String())
	}
	if len(names) == 0 {
		return ""
	}
	r.reminded.Store(true)
	return "Your commands left these running: " + strings.Join(names, ", ") + ". They are stopped when you finish. " +
		"Wait for any whose work is needed and check its outcome, stop those that nobody needs, and then finish again."
}
