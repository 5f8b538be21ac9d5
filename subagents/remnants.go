package subagents

import (
	"slices"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// Nothing that was started for a child outlives it, or it could change files after the
// child's report, or answer a later check. Each kind of command has an owner of its own,
// by which its processes are found, so those of the parent and the user are left alone.

// briefHelperTime lets a short-lived helper, such as git's upkeep after a commit, end unmentioned.
const briefHelperTime = 250 * time.Millisecond

// machine is where a child's commands run. Each method reads all its processes, so they are not for each step.
type machine interface {
	Remnants(owner string) []jobs.Remnant
	StopRemnants(owner string)
}

type thisMachine struct{ places *Places }

func (m thisMachine) mark(owner string) proc.Mark {
	if m.places.MarkOf == nil {
		return ""
	}
	return m.places.MarkOf(owner)
}

func (m thisMachine) Remnants(owner string) []jobs.Remnant { return jobs.Daemons(m.mark(owner)) }

func (m thisMachine) StopRemnants(owner string) { m.mark(owner).Stop(m.places.KillGrace) }

func (t *Tree) machineOf(place Place) machine {
	if remote, ok := place.(machine); ok {
		return remote
	}
	return thisMachine{t.places}
}

// Remnants lists what a child's own commands have left running, but for what ends within a moment.
func (t *Tree) Remnants(id string) []jobs.Remnant {
	m := t.machineOf(t.Place(id))
	if len(m.Remnants(id)) == 0 {
		return nil
	}
	time.Sleep(briefHelperTime)
	return m.Remnants(id)
}

// stopRemnants ends what a child's own commands have left running, and says what became of each.
func (t *Tree) stopRemnants(id string) (fates []string) {
	unfinished := t.Remnants(id)
	if len(unfinished) == 0 {
		return nil
	}
	m := t.machineOf(t.Place(id))
	m.StopRemnants(id)
	alive := m.Remnants(id)
	for _, left := range unfinished {
		fate := " was stopped"
		if slices.ContainsFunc(alive, func(other jobs.Remnant) bool { return other.PID == left.PID }) {
			fate = " could not be stopped"
		}
		fates = append(fates, left.String()+fate)
	}
	return fates
}

// stopServices ends what the setup has started for a child, and what a check that was cut off has left.
// They are no work of the child's, so its report does not name them. place is nil if it is not open.
func (t *Tree) stopServices(r Record, place Place) {
	if t.places.Setup != "" && (r.Changes != nil || r.Worktree != nil) {
		t.machineOf(place).StopRemnants(Setup.Owner(r.ID))
	}
	if place == nil && (r.Check != "" || r.Worktree != nil) {
		t.machineOf(place).StopRemnants(Check.Owner(r.ID))
	}
}
