package jobs

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const commandChars = 100

// Remnant is what still runs of one command: a job, or a daemon that no job accounts for.
type Remnant struct {
	// JobID is empty for a daemon. PID is then its oldest process, and Label that one's command line.
	JobID   string
	PID     int
	Label   string
	Started time.Time
	// Server means that one of its processes listens on a port. ServerStarted is when the oldest of those began.
	// A Unix socket does not count, since a script may open one just to talk to its own workers.
	Server        bool
	ServerStarted time.Time
	// EndsWithProgram means that it runs under something that this program closes as it exits, such as a terminal.
	EndsWithProgram bool

	leader proc.ID
}

// OpenForWriting lists the files that its processes keep open to write to.
func (r Remnant) OpenForWriting() (files []os.FileInfo) {
	for _, id := range r.leader.Tree() {
		files = append(files, id.OpenForWriting()...)
	}
	return files
}

func (r Remnant) String() string {
	if r.JobID != "" {
		return fmt.Sprintf("job %s (%s)", r.JobID, r.Label)
	}
	return fmt.Sprintf("process %d (%s)", r.PID, r.Label)
}

func (r Remnant) withServerAmong(members []proc.ID) Remnant {
	slices.SortFunc(members, func(a, b proc.ID) int { return cmp.Compare(a.Start, b.Start) })
	if i := slices.IndexFunc(members, proc.ID.ListensOnPort); i >= 0 {
		r.Server, r.ServerStarted = true, members[i].Started()
	}
	return r
}

// Remnants lists the jobs that have processes, and then all else that bears the table's mark:
// daemons, what a child agent or an earlier run left behind, and commands in terminals.
func (t *Table) Remnants() []Remnant {
	var list []Remnant
	var seen []proc.ID
	for _, status := range t.List() {
		j, err := t.find(status.ID)
		if err != nil || status.Kind != KindShell {
			continue
		}
		r := t.recordOf(j)
		if !r.hasProcesses(j.stem) {
			continue
		}
		if members := r.Process.Tree(); len(members) > 0 {
			seen = append(append(seen, members...), r.Process)
			list = append(list, Remnant{JobID: r.ID, Label: r.Label, Started: r.Started, leader: r.Process}.withServerAmong(members))
		}
	}
	return append(list, daemons(t.opts.Mark, seen)...)
}

// Daemons lists all that bears a mark, for an owner that has no jobs.
func Daemons(mark proc.Mark) []Remnant { return daemons(mark, nil) }

func daemons(mark proc.Mark, seen []proc.ID) (list []Remnant) {
	for _, leader := range mark.Sessions() {
		// A listed command may have forked since. Taken for a daemon, that child would get its whole session stopped.
		if slices.ContainsFunc(seen, func(id proc.ID) bool { return id.PID == leader.PID }) {
			continue
		}
		members := slices.DeleteFunc(leader.Tree(), func(id proc.ID) bool { return slices.Contains(seen, id) })
		seen = append(seen, members...)
		if pid, command := mark.Describe(members); pid != 0 {
			oldest := proc.Identify(pid)
			r := Remnant{PID: pid, Label: RemnantLabel(command), Started: oldest.Started(), EndsWithProgram: leader.DescendsFromSelf() || oldest.DescendsFromSelf(), leader: leader}
			list = append(list, r.withServerAmong(members))
		}
	}
	return list
}

// RemnantLabel makes a command line safe and short enough to show.
func RemnantLabel(command string) string {
	return text.Clip(text.OneLine(text.Inert(secret.Mask(command))), commandChars)
}

// Stop ends a remnant as [Table.Kill] ends a job.
func (t *Table) Stop(ctx context.Context, r Remnant, reason string) error {
	if r.JobID == "" {
		t.opts.Mark.StopIn(r.leader, t.opts.KillGrace)
		return nil
	}
	_, _, err := t.Kill(ctx, r.JobID, reason)
	return err
}
