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
	for _, children := range byExecution {
		slices.SortFunc(children, func(a, b finishedChild) int { return a.number - b.number })
		if len(children[0].restoresSince) == 0 {
			continue
		}
		takenBack, err := r.takenBack(ctx, children)
		if err == nil && len(takenBack) == 0 {
			continue
		}
		for _, child := range children {
			changed, changedErr := r.pathsOf(ctx, child.Worked.span())
			if ctx.Err() != nil {
				return // a stop tells nothing of the work
			}
			if err != nil || changedErr != nil || slices.ContainsFunc(changed, func(path string) bool { return takenBack[path] }) {
				r.giveUp(child)
			}
		}
	}
}

// takenBack gives the files that were restored and now lack work of one execution's children, which are in the order
// they finished. The work is judged together, since a later child may have rewritten an earlier one's.
func (r *run) takenBack(ctx context.Context, children []finishedChild) (map[string]bool, error) {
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
	paths := map[string]bool{}
	for _, path := range append(missing, again.Conflicts...) {
		if _, found := slices.BinarySearch(restored, path); found {
			paths[path] = true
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
