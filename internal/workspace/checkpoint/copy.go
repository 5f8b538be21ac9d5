package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
)

// At returns the recorder of another folder, which leaves out what this one does.
func (w *Workspace) At(root string) *Workspace {
	return w.Workspace(root, w.exclude...)
}

// Copy returns the recorder of a folder that was filled from tree. It records all that
// tree does, ignored or not, and stores only the files that differ from it.
func (s *Store) Copy(ctx context.Context, root string, tree Tree) (*Workspace, error) {
	listing, err := s.Differences(ctx, Empty, tree)
	if err != nil {
		return nil, err
	}
	w := s.Workspace(root)
	w.passingRoots = []string{w.root, filepath.Clean(root)}
	w.tree, w.records = tree, make(map[string]record, len(listing))
	for _, c := range listing {
		w.records[c.Path] = record{State: c.After}
		if c.After.hasBlob() {
			w.include(c.Path)
		}
	}
	// This learns the files' numbers, by which moves are followed. A failure comes again with the next one.
	_, _ = w.Snapshot(ctx)
	return w, nil
}

func (w *Workspace) isCopy() bool { return w.passingRoots != nil }

// portableTarget makes a link relative if it leads into a copy by that copy's own path, which no merge could keep.
func (w *Workspace) portableTarget(link string, target []byte) []byte {
	for _, root := range w.passingRoots {
		if within, err := filepath.Rel(root, string(target)); err == nil && filepath.IsLocal(within) {
			relative, _ := filepath.Rel(filepath.Dir(link), within) // both are local
			return []byte(relative)
		}
	}
	return target
}

// InRepository reports whether the path is a .git, or lies in one.
func (c Change) InRepository() bool { return repositoryOf(c.Path) != "" }

// Repository is the .git that the path is or lies in, or is empty.
func (c Change) Repository() string { return repositoryOf(c.Path) }

// NewRepositories finds each .git that changes add with all of its history.
// One that is a pointer, or that borrows objects, would break once the other repository goes.
func NewRepositories(changes []Change) map[string]bool {
	added := map[string]bool{}
	for _, c := range changes {
		if c.IsNestedRepository() && c.Before.Kind == Absent && c.After.Kind == Folder {
			added[c.Path] = true
		}
	}
	for _, c := range changes {
		if c.Path == c.Repository()+"/objects/info/alternates" {
			delete(added, c.Repository())
		}
	}
	return added
}

// IsNestedRepository reports whether the path is the .git of a folder within the workspace.
func (c Change) IsNestedRepository() bool {
	return repositoryOf(c.Path) == c.Path && filepath.Dir(c.Path) != "."
}

// Dir is the store's bare repository.
func (s *Store) Dir() string { return s.dir }

// WrittenInIgnored lists the ignored folders of tree in which something under root has changed after a Unix millisecond.
func (s *Store) WrittenInIgnored(ctx context.Context, root string, tree Tree, after int64) (folders []string, err error) {
	listing, err := s.Differences(ctx, Empty, tree)
	written := errors.New("written")
	for _, c := range listing {
		if c.After.Kind.Recorded() || c.After.Content != "" || c.After.Kind == Special {
			continue
		}
		if filepath.WalkDir(filepath.Join(root, c.Path), func(_ string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			if info, err := entry.Info(); err != nil || info.ModTime().UnixMilli() > after {
				return written
			}
			return nil
		}) != nil {
			folders = append(folders, c.Path)
		}
	}
	return folders, err
}
