package subagents

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// NoteUndone makes a settled child's changes unmerged again if their merge was undone,
// or nothing is left of it. Its worktree may be gone by then, so only another merge can bring them back.
// beneath are the changes of earlier merges that were undone, which it may have built on.
func (t *Tree) NoteUndone(ctx context.Context, address string, beneath ...*Changes) (Record, error) {
	return t.alter(address, func(r *Record) error { return t.places.noteUndone(ctx, r, t.places.isGone(beneath), t.store) })
}

// Reassess is [Tree.NoteUndone] for the changes of a child that this tree lacks, as a forked session's does. It stores nothing.
func (t *Tree) Reassess(ctx context.Context, merged *Changes, beneath ...*Changes) (*Changes, error) {
	r := Record{Changes: merged}
	err := t.places.noteUndone(ctx, &r, t.places.isGone(beneath), storeNothing)
	return r.Changes, err
}

// AfterUndos gives a record as it is to be shown: a merge that was taken back is not made. It stores nothing, since a redo may follow.
func (t *Tree) AfterUndos(ctx context.Context, r Record) Record {
	if r.Presence == Settled && r.Changes.Recorded() && slices.ContainsFunc(r.Changes.merges(), t.places.isNamedUndone) {
		_ = t.places.noteUndone(ctx, &r, t.places.wasRestored, storeNothing) // a merge looks again, and reports any error
	}
	return r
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
	undone, err := t.places.leftNothing(ctx, merged.Root, checkpoint.Span{From: merged.MergedFrom[0], To: merged.Start}, takenBack)
	return err == nil && !undone
}

// merges lists those that are in place, oldest first.
func (c *Changes) merges() []checkpoint.Span {
	merges, starts := slices.Clone(c.Earlier), append(slices.Clip(c.MergedFrom), c.Start)
	for i, from := range c.MergedFrom {
		merges = append(merges, checkpoint.Span{From: from, To: starts[i+1]})
	}
	return merges
}

// undoTest tells whether the latest merge of c is to be made again.
type undoTest func(ctx context.Context, c *Changes, merge checkpoint.Span) (bool, error)

// wasRestored goes by the record of undos. For a merge that is older than that record,
// the last restore that changed one of its files tells, if nothing of it is left either.
func (p *Places) wasRestored(ctx context.Context, c *Changes, merge checkpoint.Span) (bool, error) {
	if undone := p.isNamedUndone(merge); undone || c.MergedAt == 0 || p.RestoresSince == nil {
		return undone, nil
	}
	for _, restore := range slices.Backward(p.RestoresSince(c.MergedAt)) {
		// A span that cannot be read has no files.
		merged, _ := p.Files.Changes(ctx, merge.From, merge.To)
		restored, _ := p.Files.Changes(ctx, restore.From, restore.To)
		verbs := map[string]string{}
		for _, change := range restored {
			verbs[filepath.Join(p.Files.Root(), change.Path)] = change.Verb()
		}
		for _, change := range merged {
			switch verb, touched := verbs[filepath.Join(c.Root, change.Path)]; {
			case !touched:
			case change.Verb() == "added" && verb != "deleted":
				return false, nil // a redo, or an undo of something later
			default:
				return p.leftNothing(ctx, c.Root, merge, nil)
			}
		}
	}
	return false, nil
}

func (p *Places) isNamedUndone(merge checkpoint.Span) bool {
	return p.IsUndone != nil && p.IsUndone(merge)
}

// isGone also looks at the files, since git or rm can take a merge back too. It does not once
// there is newer work, which must not bring back files that were moved or deleted on purpose.
func (p *Places) isGone(beneath []*Changes) undoTest {
	return func(ctx context.Context, c *Changes, merge checkpoint.Span) (gone bool, err error) {
		if gone, err = p.wasRestored(ctx, c, merge); gone || !c.Merged {
			return gone, err
		}
		if gone, err = p.leftNothing(ctx, c.Root, merge, nil); err != nil || gone || len(beneath) == 0 {
			return gone, err
		}
		return p.leftNothing(ctx, c.Root, merge, beneath)
	}
}

// noteUndone takes the merges that are undone off a record, latest first.
func (p *Places) noteUndone(ctx context.Context, r *Record, isUndone undoTest, save func(Record) error) error {
	p.filesMu.Lock()
	defer p.filesMu.Unlock()
	if !r.Changes.Recorded() || r.Changes.Merging != nil {
		return nil
	}
	for _, merge := range slices.Backward(r.Changes.merges()) {
		c := *r.Changes
		if undone, err := isUndone(ctx, &c, merge); err != nil || !undone {
			return err
		}
		if latest := len(c.MergedFrom) - 1; latest >= 0 {
			c.Start, c.MergedFrom = merge.From, c.MergedFrom[:latest]
		} else {
			c.Earlier, c.Undone = c.Earlier[:len(c.Earlier)-1], append([]checkpoint.Span{merge}, c.Undone...)
		}
		c.Merged = false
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

// unmergedWork is all that the next merge is to bring, as one change. Where the work
// of two copies conflicts the later counts, since the child built it on the earlier.
func (p *Places) unmergedWork(ctx context.Context, c *Changes) (checkpoint.Span, error) {
	own := checkpoint.Span{From: c.Start, To: c.Last}
	if len(c.Undone) == 0 {
		return own, nil
	}
	joined, err := p.Files.Replay(ctx, c.Undone[0].To, append(slices.Clone(c.Undone[1:]), own)...)
	if err != nil {
		return own, err
	}
	return checkpoint.Span{From: c.Undone[0].From, To: joined.Tree}, nil
}

// takeUpUndone readies a record for a new copy. Work whose merge was undone is now in no folder, and the child counts on it.
func (p *Places) takeUpUndone(ctx context.Context, r *Record) {
	// What the checkpoints can no longer tell of, they cannot bring back either.
	_ = p.noteUndone(ctx, r, p.wasRestored, storeNothing)
	c := *r.Changes
	if work, err := p.unmergedWork(ctx, &c); err == nil && c.Merging == nil {
		c.Start, c.Last, c.Undone = work.From, work.To, nil
		r.Changes = &c
	}
}

// leftNothing reports whether taking a merge back would change no file, were those beneath it there.
// An undo stops at the edge of the workspace, so of a merge that crossed it only the part inside counts.
func (p *Places) leftNothing(ctx context.Context, root string, merge checkpoint.Span, beneath []*Changes) (bool, error) {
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
