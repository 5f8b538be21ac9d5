package subagents

import (
	"slices"
	"time"

	"github.com/pi-dsh/pi-dsh/jobs"
)

// briefHelperTime lets a short-lived helper, such as git's upkeep after a commit, end unmentioned.
const briefHelperTime = 250 * time.Millisecond

// Remnants finds what a child's commands have left running. It reads every process
// of their machine, so it is for the child's end and not for each step.
type Remnants func() []jobs.Remnant

// Lasting leaves out those that end within a moment.
func (find Remnants) Lasting() []jobs.Remnant {
	if len(find()) == 0 {
		return nil
	}
	time.Sleep(briefHelperTime)
	return find()
}

// Fates says, once the child has closed, what became of each that ran until then.
func (find Remnants) Fates(unfinished []jobs.Remnant) (fates []string) {
	if len(unfinished) == 0 {
		return nil
	}
	alive := find()
	for _, left := range unfinished {
		fate := " was stopped"
		if slices.ContainsFunc(alive, func(other jobs.Remnant) bool { return other.PID == left.PID }) {
			fate = " ran on"
		}
		fates = append(fates, left.String()+fate)
	}
	return fates
}
