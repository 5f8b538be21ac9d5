package checkpoints

import (
	"maps"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// The files alone do not tell a child's work that was undone from work that was moved or deleted on purpose.
// So a step names the work that it brings, and a restore names the work of the steps that it takes back.

// Work says, for each piece of a child's work that an entry affects, whether it is in the files afterwards.
type Work map[string]bool

func nameOf(work checkpoint.Span) string { return string(work.From + ".." + work.To) }

func brought(spans ...checkpoint.Span) Work {
	work := Work{}
	for _, span := range spans {
		work[nameOf(span)] = true
	}
	return work
}

func (w Work) reversed() Work {
	back := Work{}
	for name, present := range w {
		back[name] = !present
	}
	return back
}

// undoneWork is the set of what is taken back. It reads every branch, since there is only one workspace.
var undoneWork = session.NewFold(toolcall.CheckpointType, session.InFile, func(old map[string]bool, entry struct{ Work Work }) map[string]bool {
	changes := entry.Work.newTo(old)
	if len(changes) == 0 {
		return old
	}
	next := changes.reversed()
	for name := range old {
		next[name] = !changes[name]
	}
	maps.DeleteFunc(next, func(_ string, undone bool) bool { return !undone })
	return next
})

// newTo leaves out what is so already, which makes the rest exactly reversible.
func (w Work) newTo(undone map[string]bool) Work {
	changes := maps.Clone(w)
	maps.DeleteFunc(changes, func(name string, present bool) bool { return present != undone[name] })
	return changes
}

// IsUndone reports whether an undo or a rewind has taken back a merge, or what [Timeline.WorkSince] gave, and nothing has brought it again.
func (t *Timeline) IsUndone(work checkpoint.Span) bool {
	return t != nil && undoneWork.Get(t.agent.Log())[nameOf(work)]
}

// workOfMove is what taking some steps back, and making others, does to the children's work.
func workOfMove(back, forward []Step) Work {
	work := Work{}
	// A restore that went with a move of the conversation is no step of the branch where it ended.
	isStep := func(s Step) bool { return s.From != "" || s.Restoring == nil }
	for _, step := range slices.Backward(back) {
		if isStep(step) {
			maps.Copy(work, step.Work.reversed())
		}
	}
	for _, step := range forward {
		if isStep(step) {
			maps.Copy(work, step.Work)
		}
	}
	return work
}

// RestoresSince gives what undos and rewinds have changed, on any branch, since the log had so many entries.
func (t *Timeline) RestoresSince(entries int) (restores []checkpoint.Span) {
	if t == nil {
		return nil
	}
	log := t.agent.Log()
	all := log.Entries()
	for _, step := range Steps(log, all[min(entries, len(all)):]) {
		if step.Restoring != nil {
			restores = append(restores, checkpoint.Span{From: step.Restoring.From, To: step.Tree})
		}
	}
	return restores
}
