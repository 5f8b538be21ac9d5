package checkpoint

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
)

// Span is the change that leads from one checkpoint to another.
type Span struct {
	From Tree `json:"from"`
	To   Tree `json:"to"`
}

// Reversed is the span that takes s back.
func (s Span) Reversed() Span { return Span{s.To, s.From} }

// Replayed is the outcome of [Store.Replay].
type Replayed struct {
	// Tree has the spans' version of each path in conflict, wherever that can be had.
	Tree Tree
	// Conflicts are the paths that the base and the spans changed in ways that do not merge.
	Conflicts []string
	// Unrecorded are the changes that could not be made because one side is unknown.
	Unrecorded []Change
}

// Replay makes the changes of spans, in order, to the checkpoint base, merging
// files by lines. It writes a tree to the store, and touches no workspace.
func (s *Store) Replay(ctx context.Context, base Tree, spans ...Span) (*Replayed, error) {
	differences, err := s.differencesOf(ctx, spans)
	if err != nil {
		return nil, err
	}
	return s.replay(ctx, base, differences)
}

func (s *Store) differencesOf(ctx context.Context, spans []Span) (all [][]Change, err error) {
	all = make([][]Change, len(spans))
	for i, span := range spans {
		if all[i], err = s.Differences(ctx, span.From, span.To); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *Store) replay(ctx context.Context, base Tree, differences [][]Change) (*Replayed, error) {
	listing, err := s.Differences(ctx, Empty, base)
	if err != nil {
		return nil, err
	}
	r := &replay{store: s, base: make(map[string]State, len(listing)), edited: map[string]State{}, merged: map[string][]byte{}, conflicts: map[string]bool{}, unrecorded: map[string]Change{}}
	for _, c := range listing {
		r.base[c.Path] = c.After
	}
	for _, changes := range differences {
		if err := r.apply(ctx, changes); err != nil {
			return nil, err
		}
	}
	r.mendFolders()
	result := &Replayed{Conflicts: slices.Sorted(maps.Keys(r.conflicts))}
	for _, p := range slices.Sorted(maps.Keys(r.unrecorded)) {
		if _, covered := r.unrecorded[path.Dir(p)]; !covered {
			result.Unrecorded = append(result.Unrecorded, r.unrecorded[p])
		}
	}
	result.Tree, err = s.write(ctx, base, func(w writer) error {
		for p := range r.edited {
			w.remove(p, r.base[p])
		}
		for p, state := range r.edited {
			w.add(p, state, r.merged[state.Content])
		}
		return nil
	})
	return result, err
}

type replay struct {
	store        *Store
	base, edited map[string]State
	// merged holds, by blob id, content that the store does not have yet.
	merged     map[string][]byte
	conflicts  map[string]bool
	unrecorded map[string]Change
}

func (r *replay) current(p string) State {
	if state, edited := r.edited[p]; edited {
		return state
	}
	return r.base[p]
}

func (r *replay) apply(ctx context.Context, changes []Change) (err error) {
	// A nested repository's history is the user's, so it is only ever brought back or removed whole.
	cameOrWent := map[string]bool{}
	for _, c := range changes {
		if repository := repositoryOf(c.Path); repository == c.Path {
			cameOrWent[repository] = c.Before.Kind == Absent || c.After.Kind == Absent
		}
		if repository := repositoryOf(c.Path); repository != "" && !cameOrWent[repository] {
			continue
		}
		switch now := r.current(c.Path); {
		case now == c.After:
		case !c.Recorded():
			r.unrecorded[c.Path] = c
		case !now.Kind.Recorded():
			r.unrecorded[c.Path] = Change{c.Path, now, c.After}
		case now == c.Before:
			r.edited[c.Path] = c.After
		default:
			if r.edited[c.Path], err = r.merge(ctx, c, now); err != nil {
				return err
			}
		}
	}
	return nil
}

// merge joins a change with another that has led from the same state to now.
func (r *replay) merge(ctx context.Context, c Change, now State) (State, error) {
	result := c.After
	if c.Before.Perm == c.After.Perm && now.Kind == c.After.Kind {
		result.Perm = now.Perm
	}
	switch {
	case now.Kind == Folder && (c.After.Kind == Folder || c.After.Kind == Absent):
		return result, nil
	case now.Kind == Absent && c.Before.Kind == Folder && c.After.Kind == Folder:
		return now, nil
	case now.Kind == c.After.Kind && now.Content == c.After.Content:
		return result, nil
	case now.Kind != File || c.Before.Kind != File || c.After.Kind != File:
	case now.Content == c.Before.Content:
		return result, nil
	case c.Before.Content == c.After.Content:
		result.Content = now.Content
		return result, nil
	default:
		content, clean, err := r.mergeLines(ctx, now, c.Before, c.After)
		if err != nil || clean {
			result.Content = blobID(content)
			r.merged[result.Content] = append([]byte{}, content...)
			return result, err
		}
	}
	r.conflicts[c.Path] = true
	return c.After, nil
}

func (r *replay) mergeLines(ctx context.Context, ours, base, theirs State) (merged []byte, clean bool, err error) {
	dir, err := os.MkdirTemp(r.store.dir, "merge-")
	if err != nil {
		return nil, false, err
	}
	defer os.RemoveAll(dir)
	args := []string{"merge-file", "--stdout", "--quiet"}
	for i, state := range []State{ours, base, theirs} {
		content, pending := r.merged[state.Content]
		if !pending {
			if content, err = r.store.Content(ctx, state); err != nil {
				return nil, false, err
			}
		}
		file := filepath.Join(dir, "abc"[i:i+1])
		if err := os.WriteFile(file, content, 0o600); err != nil {
			return nil, false, err
		}
		args = append(args, file)
	}
	merged, err = r.store.git(ctx, args...)
	// git exits with the number of conflicts, or with 255 for binary files.
	if exit, is := errors.AsType[*exec.ExitError](err); is && exit.Exited() {
		return nil, false, nil
	}
	return merged, err == nil, err
}

// mendFolders gives every path a folder to lie in. A folder that still holds something stays.
func (r *replay) mendFolders() {
	present := slices.AppendSeq(slices.Collect(maps.Keys(r.base)), maps.Keys(r.edited))
	slices.Sort(present)
	for _, p := range slices.Compact(present) {
		if r.current(p).Kind != Absent {
			r.needFolder(path.Dir(p))
		}
	}
}

func (r *replay) needFolder(p string) {
	now := r.current(p)
	if p == "." || now.Kind == Folder {
		return
	}
	if now.Kind != Absent {
		r.conflicts[p] = true
	}
	r.edited[p] = State{Kind: Folder, Perm: 0o755}
	if r.base[p].Kind == Folder {
		r.edited[p] = r.base[p]
	}
	r.needFolder(path.Dir(p))
}
