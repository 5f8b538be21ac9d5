package subagents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// ConflictError refuses a merge whose changes do not fit the files as they are now.
type ConflictError struct{ Paths []string }

func (e ConflictError) Error() string {
	return "nothing was merged, because the changes conflict in " + listPaths(e.Paths)
}

func listPaths(paths []string) string {
	var names []string
	for _, path := range paths[:min(len(paths), mostFilesListed)] {
		names = append(names, checkpoint.Printable(path))
	}
	if more := len(paths) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

// Merge applies a settled child's changes to the files that it was copied from, by
// three-way merge. It applies each change once, however often it is called or killed.
func (t *Tree) Merge(ctx context.Context, address string) (Record, error) {
	return t.alter(address, func(r *Record) error { return t.places.Merge(ctx, r, t.store) })
}

// Drop deletes a settled child's worktree and branch, with whatever they hold.
func (t *Tree) Drop(ctx context.Context, address string) (Record, error) {
	return t.alter(address, func(r *Record) error { return t.places.Drop(ctx, r, t.store) })
}

// FinishMerges completes any merge that a kill cut short.
func (t *Tree) FinishMerges(ctx context.Context) (err error) {
	for _, r := range t.matching(func(r *Record) bool { return r.Changes != nil && r.Changes.Merging != nil }) {
		if _, mergeErr := t.Merge(ctx, r.ID); mergeErr != nil {
			err = errors.Join(err, fmt.Errorf("the merge of %s was cut short, and cannot be finished: %w", r.Title(), mergeErr))
		}
	}
	return err
}

func (t *Tree) store(r Record) error {
	t.put(r)
	return t.host.Save(r)
}

// alter changes a settled child that has a place of its own. Meanwhile it cannot be resumed.
func (t *Tree) alter(address string, change func(*Record) error) (Record, error) {
	t.mu.Lock()
	r, err := t.find(address)
	switch {
	case err != nil:
	case r.Presence == Live:
		err = fmt.Errorf("%s is still working; wait for it or interrupt it", address)
	case r.Changes == nil && r.Worktree == nil:
		err = fmt.Errorf("%s had no place of its own, so whatever it changed is in its parent's files already", address)
	case t.altering[r.ID]:
		err = fmt.Errorf("%s is being merged or dropped already", address)
	default:
		t.altering[r.ID] = true
	}
	t.mu.Unlock()
	if err != nil {
		return r, err
	}
	err = change(&r)
	t.mu.Lock()
	delete(t.altering, r.ID)
	t.mu.Unlock()
	t.Announce()
	return r, err
}

// Merge is [Tree.Merge] for any record whose place is closed.
func (p *Places) Merge(ctx context.Context, r *Record, save func(Record) error) error {
	if !r.Changes.Recorded() {
		return errors.New("no checkpoint holds its changes, so they must be merged with git")
	}
	if r.Changes.Dropped {
		return errors.New("its changes were dropped")
	}
	if r.Worktree != nil {
		// Somebody may have worked in the worktree since.
		p.Collect(r, nil)
	}
	if err := p.Apply(ctx, r, save); err != nil {
		return errors.Join(err, save(*r))
	}
	p.reviewWorktree(context.WithoutCancel(ctx), r)
	return save(*r)
}

// Apply merges the changes that a record knows of, and leaves its place alone.
func (p *Places) Apply(ctx context.Context, r *Record, save func(Record) error) error {
	if !r.Changes.Unmerged() {
		return nil
	}
	p.filesMu.Lock()
	defer p.filesMu.Unlock()
	if p.Step == nil {
		return p.apply(ctx, r, save)
	}
	return p.Step(ctx, func() ([]checkpoint.Span, error) {
		before := len(r.Changes.merges())
		err := p.apply(ctx, r, save)
		if p.isAnotherChilds(r.Changes.Root) {
			return nil, err // no undo reaches there
		}
		return r.Changes.merges()[before:], err
	})
}

// apply stores what it is about to do first. Doing that again is harmless, since
// each file is then either as it was before or as it is to be.
func (p *Places) apply(ctx context.Context, r *Record, save func(Record) error) error {
	c := *r.Changes
	files, upTo := p.recorderOf(c.Root), c.Last
	span, err := p.unmergedWork(ctx, &c)
	if err != nil {
		return err
	}
	if len(c.Merging) == 2 {
		span, upTo = checkpoint.Span{From: c.Merging[0], To: c.Merging[1]}, cmp.Or(c.MergingUpTo, c.Last)
	}
	now, planned, err := files.PlanMerge(ctx, span)
	if err != nil {
		return err
	}
	if len(planned.Conflicts) > 0 {
		return ConflictError{planned.Conflicts}
	}
	if c.Merging == nil {
		if err := p.checkUncommittedKept(ctx, r, checkpoint.Span{From: now, To: planned.Tree}); err != nil {
			return err
		}
	}
	if err := p.checkWrites(ctx, c.Root, now, planned.Tree); err != nil {
		return err
	}
	c.LeftOut = slices.Clone(c.LeftOut)
	for _, change := range planned.Unrecorded {
		if change.After.Kind != checkpoint.Absent {
			c.LeftOut = append(c.LeftOut, change.Path)
		}
	}
	c.Merging, c.MergingUpTo, c.LeftOut = []checkpoint.Tree{now, planned.Tree}, upTo, tidyPaths(c.LeftOut)
	r.Changes = new(c)
	if err := save(*r); err != nil {
		return err
	}
	if err := p.tellOfOutside(ctx, c.Root, checkpoint.Span{From: now, To: planned.Tree}); err != nil {
		return err
	}
	if err := files.Restore(context.WithoutCancel(ctx), c.Root, now, planned.Tree); err != nil {
		return fmt.Errorf("only some of the changes are merged: %w; once that is mended, merge again to finish", err)
	}
	if c.Earlier, c.Undone = slices.Concat(c.Earlier, c.Undone), nil; c.Start != upTo {
		c.MergedFrom = append(slices.Clip(c.MergedFrom), c.Start)
	}
	c.Start, c.Merging, c.MergingUpTo, c.Merged = upTo, nil, "", upTo == c.Last
	r.Changes = &c
	if err := save(*r); err != nil || c.Merged {
		return err
	}
	return p.apply(ctx, r, save) // the work since the merge that was cut short
}

// filesOf lists the files that a span changes in root, by whether they are in the workspace.
func (p *Places) filesOf(ctx context.Context, root string, span checkpoint.Span) (inside, outside []string, err error) {
	changes, err := p.Files.Changes(ctx, span.From, span.To)
	for _, c := range changes {
		path := filepath.Join(root, c.Path)
		if _, isInside := below(p.Files.Root(), path); isInside {
			inside = append(inside, path)
		} else {
			outside = append(outside, path)
		}
	}
	return inside, outside, err
}

func (p *Places) isAnotherChilds(root string) bool {
	_, inWorktree := below(disk.RealPath(p.Dir), root)
	_, holdsWorkspace := below(root, p.Files.Root())
	return inWorktree && !holdsWorkspace
}

func (p *Places) tellOfOutside(ctx context.Context, root string, span checkpoint.Span) error {
	if p.isAnotherChilds(root) || p.WritesOutside == nil || root == p.Files.Root() {
		return nil
	}
	_, outside, err := p.filesOf(ctx, root, span)
	for _, path := range outside {
		p.WritesOutside(path)
	}
	return err
}

func (p *Places) checkWrites(ctx context.Context, root string, from, to checkpoint.Tree) error {
	if p.MayWrite == nil {
		return nil
	}
	differences, err := p.Files.Differences(ctx, from, to)
	for _, d := range differences {
		if err := p.MayWrite(filepath.Join(root, d.Path)); err != nil {
			return fmt.Errorf("nothing was merged: %w", err)
		}
	}
	return err
}

// Drop is [Tree.Drop] for any record whose place is closed.
func (p *Places) Drop(ctx context.Context, r *Record, save func(Record) error) error {
	if r.Worktree != nil {
		w := *r.Worktree
		if err := p.removeWorktree(context.WithoutCancel(ctx), &w, true); err != nil {
			return err
		}
		r.Worktree = &w
	}
	if r.Runner != "" {
		if err := os.RemoveAll(p.keptDir(r.ID)); err != nil {
			return err
		}
		r.Kept = nil
	}
	// Work whose merge was undone goes too. What the checkpoints can no longer tell of cannot come back anyway.
	_ = p.noteUndone(ctx, r, p.wasRestored, storeNothing)
	if c := r.Changes; c != nil && !c.Merged {
		r.Changes = &Changes{Root: c.Root, Start: c.Start, Last: c.Start, Dropped: true}
	}
	return save(*r)
}
