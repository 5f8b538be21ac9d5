package subagent

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// briefHelperTime lets a short-lived helper, such as git's upkeep after a commit, end unmentioned.
const briefHelperTime = 250 * time.Millisecond

// remnants watches what a child's commands leave running, since nothing waits for that once the child ends.
type remnants struct {
	find                 func() []jobs.Remnant
	ranCommand, reminded atomic.Bool
}

func (r *remnants) noteCall(_ context.Context, call *agent.Call, _ *agent.Result) {
	if call.Tool != nil && call.Tool.Effect == agent.RunsCommands {
		r.ranCommand.Store(true)
	}
}

// list reads every process of the machine, so it is for the child's end and not for each step.
func (r *remnants) list() []jobs.Remnant {
	if !r.ranCommand.Load() || len(r.find()) == 0 {
		return nil
	}
	time.Sleep(briefHelperTime)
	return r.find()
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
	return "Your commands left these running: " + strings.Join(names, ", ") + ". Once you finish, nothing waits for them and they may be stopped. " +
		"Wait for any whose work is needed and check its outcome, stop those that nobody needs, and then finish again."
}

// fates says, once the child has closed, what became of each that ran until then.
func (r *remnants) fates(unfinished []jobs.Remnant) (fates []string) {
	if len(unfinished) == 0 {
		return nil
	}
	alive := r.find()
	for _, left := range unfinished {
		fate := " was stopped"
		if slices.ContainsFunc(alive, func(other jobs.Remnant) bool { return other.PID == left.PID }) {
			fate = " ran on"
		}
		fates = append(fates, left.String()+fate)
	}
	return fates
}
