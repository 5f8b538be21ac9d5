package checkpoint

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"sync"
)

// noteMovedIn finds the paths whose files are older than the last checkpoint, yet were not in it under any name.
func (s *scan) noteMovedIn() {
	w := s.w
	recordedFiles := sync.OnceValue(func() map[uint64]bool {
		inodes := make(map[uint64]bool, len(w.records))
		for p, r := range w.records {
			inodes[r.Stamp.Inode] = inodes[r.Stamp.Inode] || !w.movedIn[p]
		}
		return inodes
	})
	var moved []string
	for p, found := range s.suspects {
		if w.scanned.IsZero() || !found.State.hasBlob() {
			continue
		}
		if old := w.records[p]; old.State.Kind != Absent && (!old.State.hasBlob() || old.Stamp.Inode == found.Stamp.Inode || old.State == found.State) {
			continue
		}
		if born, known := birthTime(w.root + "/" + p); known && w.scanned.Sub(born) > clockTick && !recordedFiles()[found.Stamp.Inode] {
			moved = append(moved, p)
		}
	}
	for p, found := range s.suspects {
		if found.State.Kind == Absent {
			delete(w.movedIn, p)
			delete(w.movedOver, p)
		}
	}
	for _, p := range moved {
		w.movedIn[p] = true
		if old := w.records[p].State; old.hasBlob() {
			w.movedOver[p] = old
		}
	}
}

// followMovesOut includes the ignored paths to which the files that a copy began with were moved, and reports whether there were any.
// Otherwise a merge would make only the half of the move that deletes the file. What was made in the copy stays ignored.
func (s *scan) followMovesOut() (found bool) {
	w := s.w
	gone := map[uint64]bool{}
	for p, now := range s.suspects {
		if old := w.records[p]; w.included[p] && old.State.Kind == File && now.State.Kind == Absent && repositoryOf(p) == "" {
			gone[old.Stamp.Inode] = true
		}
	}
	if len(gone) == 0 {
		return false
	}
	records := maps.Clone(w.records)
	maps.Copy(records, s.suspects)
	for p, r := range records {
		if r.State.Kind != Ignored {
			continue
		}
		// What cannot be read stays out, and is named as such.
		_ = filepath.WalkDir(w.root+"/"+p, func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return nil
			}
			file, _ := inodeOf(entry.Info())
			moved := name[len(w.root)+1:]
			if file.number == 0 || !gone[file.number] || w.included[moved] {
				return nil
			}
			// A new file may have been given the number of a deleted one.
			if born, known := birthTime(name); known && born.Before(w.scanned) {
				w.include(moved)
				found = true
			}
			return nil
		})
	}
	return found
}

// WithMovedIn adds to from the files that to has gained by a move from where nothing is recorded,
// such as an ignored folder or one outside the workspace, also over a recorded file. It also returns their paths.
func (w *Workspace) WithMovedIn(ctx context.Context, from, to Tree) (_ Tree, paths []string, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.movedIn) == 0 {
		return from, nil, nil
	}
	changes, err := w.Differences(ctx, from, to)
	if err != nil {
		return "", nil, err
	}
	needed := map[string]bool{} // the files, and the folders that they lie in
	replaced := map[string]bool{}
	for _, c := range changes {
		if old, found := w.movedOver[c.Path]; found && old == c.Before {
			replaced[c.Path] = true
			delete(w.movedOver, c.Path) // later changes to the file can be undone
		} else if c.Before.Kind != Absent || !w.movedIn[c.Path] {
			continue
		}
		paths = append(paths, c.Path)
		for p := c.Path; p != "."; p = path.Dir(p) {
			needed[p] = true
		}
	}
	if len(paths) == 0 {
		return from, nil, nil
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool { return c.Before.Kind != Absent && !replaced[c.Path] || !needed[c.Path] })
	replayed, err := w.replay(ctx, from, [][]Change{changes})
	// A conflict is a file that one of the folders has replaced, which an undo must bring back.
	if err != nil || len(replayed.Conflicts) > 0 {
		return from, nil, err
	}
	return replayed.Tree, paths, nil
}
