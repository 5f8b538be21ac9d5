package subagents

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// Worktree is a child's own checkout. A stored one is never changed in place.
type Worktree struct {
	// Repo is the folder that it is a copy of. Branch and Base are empty if git has no commit of that.
	Repo   string `json:"repo"`
	Path   string `json:"path"`
	Branch string `json:"branch"`
	Base   string `json:"base"`
	// Refs is a digest of the tags and the other branches that it began with. It is empty if it shares those of Repo, as an earlier release's does.
	Refs string `json:"refs,omitempty"`
	// Prefix is the child's folder within it.
	Prefix  string `json:"prefix"`
	Removed bool   `json:"removed,omitempty"`
	// Unready is set until the child is let in, so that half a checkout is never taken for work.
	Unready bool `json:"unready,omitempty"`
	// ReadyAt is when that was, in Unix milliseconds.
	ReadyAt int64 `json:"readyAt,omitempty"`

	// What was found when the child last settled. Head is the branch or commit
	// checked out then, if it was not Branch.
	Commits     int    `json:"commits,omitempty"`
	Uncommitted int    `json:"uncommitted,omitempty"`
	Ignored     int    `json:"ignored,omitempty"`
	Head        string `json:"head,omitempty"`
	// SetAside means that it has stashed work, changed other refs, or made commits that its branch does not hold.
	SetAside bool `json:"setAside,omitempty"`
	// Problem says why it could not be inspected or removed.
	Problem string `json:"problem,omitempty"`
}

// origin finds the folder that a child in cwd gets a copy of: its repository or,
// without one, the workspace. head is empty unless a worktree can be made of it.
func (p *Places) origin(ctx context.Context, cwd string) (root, head string) {
	top, err := git(ctx, cwd, "rev-parse", "--show-toplevel")
	home, _ := os.UserHomeDir() // without one, no repository holds it
	if _, holdsHome := below(top, home); err == nil && !holdsHome {
		if _, notIgnored := git(ctx, cwd, "check-ignore", "--quiet", cwd); notIgnored != nil || top == p.Files.Root() {
			head, _ = git(ctx, top, "rev-parse", "--verify", "--quiet", "HEAD") // it fails before the first commit
			return top, head
		}
	}
	if _, inside := p.Files.Relative(cwd); inside {
		return p.Files.Root(), ""
	}
	return p.Files.At(cwd).Root(), ""
}

// below gives path relative to folder, if it lies in it.
func below(folder, path string) (relative string, inside bool) {
	relative, err := filepath.Rel(folder, path)
	return relative, err == nil && filepath.IsLocal(relative)
}

// Plan gives a record a place of its own, with no effect on the world. If
// repository is set, it is a folder of the only repository that may be copied.
func (p *Places) Plan(ctx context.Context, r *Record, repository string) error {
	root, head := p.origin(ctx, r.Cwd)
	if repository != "" {
		if allowed, _ := p.origin(ctx, repository); allowed != root {
			return fmt.Errorf("under the sandbox a worktree can only be made of the workspace's own repository, not of %s", root)
		}
	}
	prefix, _ := p.recorderOf(root).Relative(r.Cwd)
	r.Changes = &Changes{Root: root}
	if r.Runner != "" {
		r.Cwd = filepath.Join(root, prefix)
		return nil
	}
	name := fmt.Sprintf("%s-%06x", slug(r.Label), rand.N(1<<24))
	w := &Worktree{Repo: root, Path: filepath.Join(p.Dir, name), Base: head, Unready: true}
	if prefix != "." {
		w.Prefix = prefix + "/"
	}
	if head != "" {
		w.Branch = "pi-dsh/" + name
	}
	r.Worktree, r.Workspace, r.Cwd = w, w.Path, filepath.Join(w.Path, w.Prefix)
	return nil
}

func (w *Worktree) exists() bool {
	_, err := os.Lstat(w.Path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (w *Worktree) hasBranch(ctx context.Context) bool {
	if w.Branch == "" {
		return false
	}
	_, err := git(ctx, w.Repo, "rev-parse", "--verify", "--quiet", "refs/heads/"+w.Branch)
	return err == nil
}

// addWorktree makes the folder, on its branch if that is still there, and else on HEAD as it is now.
func (p *Places) addWorktree(ctx context.Context, w *Worktree, withFiles bool) error {
	if err := os.MkdirAll(filepath.Dir(w.Path), 0o700); err != nil {
		return err
	}
	if err := os.Mkdir(w.Path, 0o755); err != nil || w.Branch == "" {
		return err
	}
	// The branch in Repo also keeps git from pruning the objects that the folder borrows.
	if !w.hasBranch(ctx) {
		if head, err := git(ctx, w.Repo, "rev-parse", "HEAD"); err == nil {
			w.Base = head
		}
		if _, err := git(ctx, w.Repo, "branch", "--no-track", w.Branch, w.Base); err != nil {
			return err
		}
	}
	err := w.initRepository(ctx)
	switch {
	case err != nil:
	case withFiles:
		_, err = git(ctx, w.Path, "read-tree", "--reset", "-u", "HEAD")
	default:
		if _, err = git(ctx, w.Path, "read-tree", "HEAD"); err == nil && disk.Exists(filepath.Join(w.Path, ".git/info/sparse-checkout")) {
			// Otherwise git commit -a would delete what a sparse checkout leaves out. It fails if the checkout is no longer sparse.
			_, _ = git(ctx, w.Path, "sparse-checkout", "reapply")
		}
	}
	return err
}

// fillWorktree makes the checkout. It is not cancelled, since a killed git leaves locks behind.
func (p *Places) fillWorktree(ctx context.Context, w *Worktree, from Opening) error {
	ctx = context.WithoutCancel(ctx)
	if err := p.addWorktree(ctx, w, from.Tree == ""); err != nil {
		return err
	}
	if from.Tree != "" {
		if err := from.Store.Restore(ctx, w.Path, checkpoint.Empty, from.Tree); err != nil {
			return err
		}
		if err := cloneNested(ctx, w, from); err != nil {
			return err
		}
	}
	for _, name := range from.Unrecorded {
		if err := copyFile(filepath.Join(w.Repo, name), w.Path, name); err != nil {
			return fmt.Errorf("cannot copy %s to the worktree: %w", name, err)
		}
	}
	return os.MkdirAll(filepath.Join(w.Path, w.Prefix), 0o755)
}

// cloneNested gives each submodule a repository of its own, which borrows the parent's objects.
// A copy of its .git file would lead nowhere, or into the parent's repository.
func cloneNested(ctx context.Context, w *Worktree, from Opening) error {
	listing, err := from.Store.Differences(ctx, checkpoint.Empty, from.Tree)
	if err != nil {
		return err
	}
	for _, c := range listing {
		if !c.IsNestedRepository() || c.After.Kind == checkpoint.Folder {
			continue
		}
		source, target := filepath.Join(w.Repo, filepath.Dir(c.Path)), filepath.Join(w.Path, filepath.Dir(c.Path))
		if err := os.RemoveAll(filepath.Join(w.Path, c.Path)); err != nil {
			return err
		}
		if top, _ := git(ctx, source, "rev-parse", "--show-toplevel"); top != source {
			continue // it is no repository in the parent's checkout either
		}
		if _, err := git(ctx, target, "clone", "--quiet", "--bare", "--shared", "--template=", source, ".git"); err != nil {
			return err
		}
		if _, err := git(ctx, target, "config", "core.bare", "false"); err != nil {
			return err
		}
		if _, err := git(ctx, target, "reset", "--quiet"); err != nil {
			return err
		}
	}
	return nil
}

// copyFile copies a file or link to a name within folder, and never follows a link out of that.
func copyFile(source, folder, name string) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	info, err := os.Lstat(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := root.Lstat(name); err == nil {
		return nil // the tree has it after all
	}
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	if target, err := os.Readlink(source); err == nil {
		return root.Symlink(target, name)
	}
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}

// includeFile names, in the form of .gitignore, the ignored files that a child needs.
const includeFile = ".worktreeinclude"

// unrecordedFiles lists the files of root that belong in a copy although tree lacks them.
func unrecordedFiles(ctx context.Context, store *checkpoint.Store, root string, tree checkpoint.Tree) (names []string, err error) {
	if tree != "" {
		listing, err := store.Differences(ctx, checkpoint.Empty, tree)
		if err != nil {
			return nil, err
		}
		for _, c := range listing {
			if c.After.Kind == checkpoint.TooLarge && !c.InRepository() {
				names = append(names, c.Path)
			}
		}
	}
	if _, err := os.Stat(filepath.Join(root, includeFile)); err != nil {
		return names, nil
	}
	list := []string{"ls-files", "-z", "--others", "--ignored", "--exclude-from=" + includeFile}
	if _, err := os.Lstat(filepath.Join(root, ".git")); err != nil {
		// git matches the patterns, and needs some repository for that.
		list = append([]string{"--git-dir=" + store.Dir(), "--work-tree=."}, list...)
	}
	found, err := git(ctx, root, list...)
	for name := range strings.SplitSeq(found, "\x00") {
		if name != "" && !strings.HasSuffix(name, "/") {
			names = append(names, name)
		}
	}
	return names, err
}

// localPlace is a worktree while its child is live.
type localPlace struct {
	child Record
	shell Shell
	// files is nil for a worktree that has no checkpoints.
	files *checkpoint.Workspace
}

func (l localPlace) Run(ctx context.Context, command Command, out io.Writer) (int, error) {
	command.Dir = filepath.Join(l.child.Workspace, command.Dir)
	return l.shell(ctx, l.child, command, out)
}

func (l localPlace) Tree(ctx context.Context) (checkpoint.Tree, error) {
	if l.files == nil {
		return "", nil
	}
	return l.files.Snapshot(ctx)
}

func (localPlace) Close() error { return nil }
