package workflow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/subagents"
)

var errGivenUp = errors.New("is given up")

// request is one call of agent().
type request struct {
	subagents.Spec
	merge bool
	// askedAt is when the script asked, in Unix milliseconds, which may be long before a slot was free.
	askedAt int64
	// replaces names the recorded child whose repeated check has failed, if there is one.
	replaces string
}

// vet puts what a child's options will run past the gates that the same call of the model's would meet.
func (r *run) vet(ctx context.Context, child *subagents.Spec) error {
	if child.Check != "" {
		args, _ := json.Marshal(map[string]string{"command": child.Check}) // strings always encode
		call, err := r.pack.agent.Vet(ctx, "bash", args)
		if err != nil {
			return fmt.Errorf("%w: its check is refused: %w", subagents.ErrInvalid, err)
		}
		child.Check = gjson.GetBytes(call.Args, "command").Str
	}
	if child.External != "" {
		args, _ := json.Marshal(map[string]string{"task": child.Task}) // strings always encode
		if _, err := r.pack.agent.Vet(ctx, r.pack.ExternalTool(child.External), args); err != nil {
			return fmt.Errorf("%w: the external agent %q cannot be used: %w", subagents.ErrInvalid, child.External, err)
		}
	}
	// pi-dsh's own children are gated at each call, but a worktree and another vendor's agent are not.
	if child.Isolated() || child.External != "" || child.Check != "" {
		child.ReadOnly = r.pack.OnlyReading()
	}
	return nil
}

// noteUndone looks at a resumed run's merges in the order they were made. The script
// may ask in another, and a change that built on an undone one does not show alone as undone.
func (r *run) noteUndone(ctx context.Context) {
	children := slices.Concat(slices.Collect(maps.Values(r.finished))...)
	slices.SortFunc(children, func(a, b finishedChild) int { return a.mergedAt - b.mergedAt })
	if !r.findBuiltOn(ctx, children) {
		return
	}
	var undone []*subagents.Changes
	for _, child := range children {
		if child.mergedAt == 0 || r.builtOn[child.Merge] {
			continue
		}
		// An error comes again when the script asks for the child.
		record, err := r.pack.Tree.NoteUndone(ctx, child.Merge, undone...)
		inherited := record.ID == ""
		if inherited {
			record.Changes, err = r.pack.Tree.Reassess(ctx, child.changes, undone...)
		}
		if err != nil || !record.Changes.Unmerged() {
			continue
		}
		undone = append(undone, record.Changes)
		if inherited {
			r.giveUp(child)
		}
	}
}

// findBuiltOn tells the merges that a later one replaced, as by moving their files, from those that were undone.
// It reports whether any were undone.
func (r *run) findBuiltOn(ctx context.Context, children []finishedChild) (anyUndone bool) {
	type merge struct {
		id          string
		changes     *subagents.Changes
		seemsUndone bool
	}
	var merges, byHand []merge
	for _, child := range children {
		m := merge{id: child.Merge, changes: child.changes}
		if record, err := r.pack.Tree.Find(child.Merge); child.Merge != "" && err == nil {
			m.changes = record.Changes
		}
		switch {
		case !m.changes.Recorded():
		case child.mergedAt > 0:
			merges = append(merges, m)
		case m.changes.Merged: // with merge_agent, after the run's own merge was refused
			byHand = append(byHand, m)
		}
	}
	merges = append(merges, byHand...)
	var beneath, inPlace []*subagents.Changes
	for i, m := range merges {
		if now, err := r.pack.Tree.Reassess(ctx, m.changes, beneath...); err == nil && now.Unmerged() {
			merges[i].seemsUndone, beneath = true, append(beneath, now)
		}
	}
	r.builtOn = map[string]bool{}
	for _, m := range slices.Backward(merges) {
		r.builtOn[m.id] = m.seemsUndone && r.pack.Tree.IsBuiltOn(ctx, m.changes, inPlace)
		if m.seemsUndone && !r.builtOn[m.id] {
			anyUndone = true
		} else if len(m.changes.MergedFrom) > 0 {
			inPlace = append(inPlace, m.changes)
		}
	}
	return anyUndone
}

// giveUp has a new child take the place of one whose changes are gone and cannot be merged again.
func (r *run) giveUp(child finishedChild) {
	r.finished[child.Key] = slices.DeleteFunc(r.finished[child.Key], func(c finishedChild) bool { return c.number == child.number })
	if err := runs.Append(r.pack.agent.Log(), change{Run: r.id, GivenUp: child.name()}); err != nil {
		r.pack.agent.Warn("%v", err)
	}
}

// merge brings in a finished child's changes. The tree knows whether they are there or were undone, so a
// resumed run asks again. After a conflict the child's result is given up, and a resume starts a new child.
func (r *run) merge(ctx context.Context, child finishedChild) error {
	if child.Merge == "" || r.builtOn[child.Merge] {
		return nil
	}
	// The child is paid for, so stopping the run does not stop its merge.
	ctx = context.WithoutCancel(ctx)
	record, err := r.pack.Tree.NoteUndone(ctx, child.Merge)
	switch {
	case child.mergedAt > 0 && (record.ID == "" || err == nil && !record.Changes.Unmerged() && !record.Changes.Dropped):
		return nil // a fork lacks the child, but noteUndone has found its changes in place
	case err != nil:
	case record.Changes.Unmerged() && r.pack.OnlyReading():
		err = errors.New("its changes are not merged, because only reading is allowed now")
	default:
		record, err = r.pack.Tree.Merge(ctx, child.Merge)
	}
	unrecorded := err == nil && record.Changes.Problem != ""
	if unrecorded {
		err = errors.New("its latest changes could not be recorded, so they are not merged: " + record.Changes.Problem)
	}
	if err == nil {
		return runs.Append(r.pack.agent.Log(), change{Run: r.id, Merged: child.Merge, Changes: record.Changes})
	}
	lost := record.ID == "" || record.Changes != nil && record.Changes.Dropped // a fork of the session does not have the child
	if _, conflict := errors.AsType[subagents.ConflictError](err); conflict || lost || unrecorded {
		if err := runs.Append(r.pack.agent.Log(), change{Run: r.id, GivenUp: child.Merge}); err != nil {
			return err
		}
		return fmt.Errorf("agent %s %w: %w", child.Merge, errGivenUp, err)
	}
	return fmt.Errorf("agent %s: %w", child.Merge, err)
}
