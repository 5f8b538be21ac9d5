package workflow

import (
	"context"
	"maps"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// forgetUndone drops the results of children that worked in the user's own files, if an undo or a rewind has
// taken that work back. They have no merge to repeat, and a check may pass without their work, so new children do it.
func (r *run) forgetUndone(ctx context.Context) {
	byExecution := map[int][]finishedChild{}
	for children := range maps.Values(r.finished) {
		for _, child := range children {
			if child.Worked != nil {
				byExecution[child.execution] = append(byExecution[child.execution], child)
			}
		}
	}
	r.reverted = map[int]bool{}
	for _, children := range byExecution {
		slices.SortFunc(children, func(a, b finishedChild) int { return a.number - b.number })
		followsRestore := len(children[0].restoresSince) > 0
		missing, err := r.missingWork(ctx, children)
		if err == nil && len(missing) == 0 || err != nil && !followsRestore {
			continue
		}
		for _, child := range children {
			changed, changedErr := r.pathsOf(ctx, child.Worked.span())
			if ctx.Err() != nil {
				return // a stop tells nothing of the work
			}
			lostBy := func(cause loss) bool {
				return slices.ContainsFunc(changed, func(path string) bool { return missing[path] == cause })
			}
			if followsRestore && (err != nil || changedErr != nil || lostBy(undo)) {
				r.giveUp(child)
			}
			r.reverted[child.number] = lostBy(command)
		}
	}
}

// loss is how a file has come to lack a child's work.
type loss int

const (
	undo loss = iota + 1
	// command is one such as git checkout or mv, which may or may not have been meant to discard the work.
	command
)

// missingWork gives the files that now lack work of one execution's children, which are in the order
// they finished. The work is judged together, since a later child may have rewritten an earlier one's.
func (r *run) missingWork(ctx context.Context, children []finishedChild) (map[string]loss, error) {
	first := slices.MinFunc(children, func(a, b finishedChild) int { return a.Worked.Order - b.Worked.Order })
	now, again, err := r.pack.Files.Plan(ctx, checkpoint.Span{From: first.Worked.From, To: children[len(children)-1].Worked.To})
	if err != nil {
		return nil, err
	}
	missing, err := r.pathsOf(ctx, checkpoint.Span{From: now, To: again.Tree})
	if err != nil {
		return nil, err
	}
	// A restore does not touch a file that had been moved or deleted since, and yet takes back the work on it.
	spans := slices.Clone(children[0].restoresSince)
	for _, child := range children {
		if r.pack.IsUndone(child.Worked.span()) {
			spans = append(spans, child.Worked.span())
		}
	}
	restored, err := r.pathsOf(ctx, spans...)
	slices.Sort(restored)
	paths := map[string]loss{}
	for _, path := range append(missing, again.Conflicts...) {
		if _, found := slices.BinarySearch(restored, path); found {
			paths[path] = undo
		} else if !slices.Contains(again.Conflicts, path) { // a conflict is a later edit of the work
			paths[path] = command
		}
	}
	return paths, err
}

func (r *run) pathsOf(ctx context.Context, spans ...checkpoint.Span) (paths []string, _ error) {
	for _, span := range spans {
		changes, err := r.pack.Files.Changes(ctx, span.From, span.To)
		if err != nil {
			return nil, err
		}
		for _, c := range changes {
			paths = append(paths, c.Path)
		}
	}
	return paths, nil
}
