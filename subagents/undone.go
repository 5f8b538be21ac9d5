package subagents

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// History is the record of the root's workspace.
type History interface {
	Position() int
	// RestoresSince gives the changes that undos and rewinds have made after a position.
	RestoresSince(position int) []checkpoint.Span
}

// NoteUndone makes a settled child's changes unmerged again if nothing is left of their merge,
// as after an undo. Its worktree may be gone by then, so only another merge can bring them back.
// beneath are the changes of earlier merges that were undone, which it may have built on.
func (t *Tree) NoteUndone(ctx context.Context, address string, beneath ...*Changes) (Record, error) {
	return t.alter(address, func(r *Record) error { return t.places.noteUndone(ctx, r, beneath, t.store) })
}

// Reassess is [Tree.NoteUndone] for the changes of a child that this tree lacks, as a forked session's does. It stores nothing.
func (t *Tree) Reassess(ctx context.Context, merged *Changes, beneath ...*Changes) (*Changes, error) {
	r := Record{Changes: merged}
	err := t.places.noteUndone(ctx, &r, beneath, storeNothing)
	return r.Changes, err
}

// IsBuiltOn reports whether a merge that seems undone was only replaced by later ones, which are given latest first.
func (t *Tree) IsBuiltOn(ctx context.Context, merged *Changes, later []*Changes) bool {
	if len(later) == 0 || !merged.Merged || len(merged.MergedFrom) == 0 {
		return false
	}
	var takenBack []*Changes
	for _, c := range later {
		takenBack = append(takenBack, &Changes{Root: c.Root, Start: c.Start, Last: c.MergedFrom[0]})
	}
	t.places.filesMu.Lock()
	defer t.places.filesMu.Unlock()
	undone, err := t.places.isUndone(ctx, merged.Root, checkpoint.Span{From: merged.MergedFrom[0], To: merged.Start}, takenBack)
	return err == nil && !undone
}

// noteUndone takes the merges that are undone off a record, latest first.
func (p *Places) noteUndone(ctx context.Context, r *Record, beneath []*Changes, save func(Record) error) error {
	p.filesMu.Lock()
	defer p.filesMu.Unlock()
	for r.Changes.Recorded() && len(r.Changes.MergedFrom) > 0 && r.Changes.Merging == nil {
		c, latest := *r.Changes, len(r.Changes.MergedFrom)-1
		if !c.Merged && !p.wasRestored(ctx, &c) {
			return nil // newer work must not bring back files that were moved or deleted on purpose
		}
		merge := checkpoint.Span{From: c.MergedFrom[latest], To: c.Start}
		undone, err := p.isUndone(ctx, c.Root, merge, nil)
		if err == nil && !undone && len(beneath) > 0 {
			undone, err = p.isUndone(ctx, c.Root, merge, beneath)
		}
		if err != nil || !undone {
			return err
		}
		c.Start, c.MergedFrom, c.Merged = c.MergedFrom[latest], c.MergedFrom[:latest], false
		c.Inherited = min(c.Inherited, latest)
		if err := p.listChanges(ctx, &c, c.Last); err != nil {
			return err
		}
		r.Changes = &c
		if err := save(*r); err != nil {
			return err
		}
	}
	return nil
}

// wasRestored reports whether an undo or a rewind may have taken the latest merge back. The last one
// that changed any of its files tells: it has not if it left a file that the merge added, as a redo does.
func (p *Places) wasRestored(ctx context.Context, c *Changes) bool {
	if p.History == nil || len(c.MergedFrom) == 0 {
		return false
	}
	for _, restore := range slices.Backward(p.History.RestoresSince(c.MergedAt)) {
		// A span that cannot be read has no files.
		merged, _ := p.Files.Changes(ctx, c.MergedFrom[len(c.MergedFrom)-1], c.Start)
		restored, _ := p.Files.Changes(ctx, restore.From, restore.To)
		verbs := map[string]string{}
		for _, change := range restored {
			verbs[filepath.Join(p.Files.Root(), change.Path)] = change.Verb()
		}
		for _, change := range merged {
			if verb, touched := verbs[filepath.Join(c.Root, change.Path)]; touched {
				return change.Verb() != "added" || verb == "deleted"
			}
		}
	}
	return false
}

// inheritMerges gives a child's new copy the merges of its last one, so that they too can be made again
// after an undo. Each then starts from the new copy with that merge taken back, as far as that is possible.
// Later edits that cannot be told apart from a merge count as part of it, since the child builds on both.
func (p *Places) inheritMerges(ctx context.Context, r *Record, before *Changes) {
	if before == nil || !r.Changes.Recorded() || r.Changes.Unmerged() {
		return
	}
	c := *r.Changes
	tree, merged := c.Start, before.Start
	for _, from := range slices.Backward(before.MergedFrom) {
		back, err := p.Files.Replay(ctx, tree, checkpoint.Span{From: merged, To: from})
		if err != nil || back.Tree == tree || p.revives(ctx, tree, back) {
			break
		}
		tree, merged = back.Tree, from
		c.MergedFrom, c.MergedAt = slices.Insert(c.MergedFrom, 0, tree), before.MergedAt
	}
	c.Inherited = len(c.MergedFrom)
	r.Changes = &c
}

// revives reports whether a replay has settled a conflict with a file that tree no longer has.
// A merge that started from there would delete the file, which may only have been moved.
func (p *Places) revives(ctx context.Context, tree checkpoint.Tree, replayed *checkpoint.Replayed) bool {
	changes, err := p.Files.Changes(ctx, tree, replayed.Tree)
	return err != nil || slices.ContainsFunc(changes, func(c checkpoint.Change) bool {
		return c.Verb() == "added" && slices.Contains(replayed.Conflicts, c.Path)
	})
}

// isUndone counts a merge as undone when taking it back would change no file, were those beneath it there.
// An undo stops at the edge of the workspace, so of a merge that crossed it only the part inside counts.
func (p *Places) isUndone(ctx context.Context, root string, merge checkpoint.Span, beneath []*Changes) (bool, error) {
	var spans []checkpoint.Span
	for _, c := range beneath {
		if c.Root == root {
			spans = append(spans, checkpoint.Span{From: c.Start, To: c.Last})
		}
	}
	now, back, err := p.recorderOf(root).Plan(ctx, append(spans, merge.Reversed())...)
	if err == nil && len(spans) > 0 {
		var restored *checkpoint.Replayed
		if restored, err = p.Files.Replay(ctx, now, spans...); err == nil {
			now = restored.Tree
		}
	}
	if err != nil || back.Tree == now || root == p.Files.Root() {
		return err == nil && back.Tree == now, err
	}
	merged, _, mergedErr := p.filesOf(ctx, root, merge)
	left, _, leftErr := p.filesOf(ctx, root, checkpoint.Span{From: now, To: back.Tree})
	return len(merged) > 0 && len(left) == 0, errors.Join(mergedErr, leftErr)
}
