package subagents

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// gitTimeout leaves room to check out a very large repository.
const gitTimeout = 10 * time.Minute

// Worktree is a child's own checkout. A stored one is never changed in place.
type Worktree struct {
	Repo   string `json:"repo"`
	Path   string `json:"path"`
	Branch string `json:"branch"`
	Base   string `json:"base"`
	// Prefix is the child's folder within it.
	Prefix  string `json:"prefix"`
	Removed bool   `json:"removed,omitempty"`

	// What was found when the child last settled. Head is the branch or commit
	// checked out then, if it was not Branch.
	Commits     int    `json:"commits,omitempty"`
	Uncommitted int    `json:"uncommitted,omitempty"`
	Ignored     int    `json:"ignored,omitempty"`
	Head        string `json:"head,omitempty"`
	// Problem says why it could not be inspected or removed.
	Problem string `json:"problem,omitempty"`
}

// git runs outside any sandbox, so it starts no hook or monitor.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", dir, "-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false"}, args...)...)
	cmd.Env = proc.ForGit(proc.Environ())
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	p, untie, err := proc.StartTied(cmd, time.Second)
	if err == nil {
		err = p.Wait()
		untie()
	}
	if err != nil {
		return "", fmt.Errorf("git %s: %s", args[0], cmp.Or(text.Clip(text.OneLine(stderr.String()), 500), err.Error()))
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

// slug makes a label safe in a branch's and a file's name.
func slug(label string) string {
	words := strings.FieldsFunc(strings.ToLower(label), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	return cmp.Or(strings.TrimRight(text.Head(strings.Join(words, "-"), 40), "-"), "task")
}

func planWorktree(ctx context.Context, spec *Spec, label, dir string) (*Worktree, error) {
	out, err := git(ctx, spec.Cwd, "rev-parse", "--show-toplevel", "--show-prefix", "HEAD")
	found := strings.Split(out, "\n")
	if len(found) != 3 {
		return nil, fmt.Errorf("a worktree needs a git repository with a commit at %s (%w); leave out isolation", spec.Cwd, cmp.Or(err, errors.New("its path holds a line break")))
	}
	if spec.Repository != "" {
		if allowed, _ := git(ctx, spec.Repository, "rev-parse", "--show-toplevel"); allowed != found[0] {
			return nil, fmt.Errorf("under the sandbox a worktree can only be made of the workspace's own repository, not of %s", found[0])
		}
	}
	name := fmt.Sprintf("%s-%06x", slug(label), rand.N(1<<24))
	return &Worktree{Repo: found[0], Path: filepath.Join(dir, name), Branch: "pi-dsh/" + name, Base: found[2], Prefix: found[1]}, nil
}

func (w *Worktree) exists() bool {
	_, err := os.Lstat(w.Path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (w *Worktree) hasBranch(ctx context.Context) bool {
	_, err := git(ctx, w.Repo, "rev-parse", "--verify", "--quiet", "refs/heads/"+w.Branch)
	return err == nil
}

// ensureWorktree makes the checkout if it is missing: from its branch if that is
// still there, else from HEAD as it is now, which may hold what a resumed child
// was waiting for. It is not cancelled, since half a checkout would look like work.
func (t *Tree) ensureWorktree(r *Record) error {
	if r.Worktree == nil {
		return nil
	}
	ctx, old := context.Background(), r.Worktree
	w := &Worktree{Repo: old.Repo, Path: old.Path, Branch: old.Branch, Base: old.Base, Prefix: old.Prefix}
	r.Worktree = w
	if w.exists() {
		return nil
	}
	t.gitMu.Lock()
	defer t.gitMu.Unlock()
	if err := os.MkdirAll(filepath.Dir(w.Path), 0o700); err != nil {
		return err
	}
	// --force gets past git's memory of a folder that somebody deleted by hand.
	add := []string{"worktree", "add", "--quiet", "--force", w.Path, w.Branch}
	if !w.hasBranch(ctx) {
		if head, err := git(ctx, w.Repo, "rev-parse", "HEAD"); err == nil && head != w.Base {
			w.Base = head
			if err := t.host.Save(*r); err != nil {
				return err
			}
		}
		add = append(add[:4], "-b", w.Branch, w.Path, w.Base)
	}
	if _, err := git(ctx, w.Repo, add...); err != nil {
		return err
	}
	return os.MkdirAll(r.Cwd, 0o755)
}

// reviewWorktree counts a settled child's work, and removes a checkout that
// holds none. Any doubt keeps it.
func (t *Tree) reviewWorktree(r *Record) {
	if r.Worktree == nil {
		return
	}
	w := *r.Worktree
	r.Worktree = &w
	t.gitMu.Lock()
	defer t.gitMu.Unlock()
	ctx := context.Background()
	if !w.exists() {
		w.Problem = "the folder is gone; the branch remains"
		if w.Removed = !w.hasBranch(ctx); w.Removed {
			w.Problem = "neither the folder nor the branch exists"
		}
		return
	}
	untouched, err := w.inspect(ctx)
	if w.Removed = false; err == nil && untouched {
		if _, err = git(ctx, w.Repo, "worktree", "remove", w.Path); err == nil {
			w.Removed = true
			_, err = git(ctx, w.Repo, "update-ref", "-d", "refs/heads/"+w.Branch, w.Base)
		}
	}
	if err != nil {
		w.Problem = err.Error()
	}
}

func (w *Worktree) inspect(ctx context.Context) (untouched bool, err error) {
	ask := func(args ...string) (out string) {
		if err == nil {
			out, err = git(ctx, w.Path, args...)
		}
		return out
	}
	// Looking into a nested repository would run whatever its configuration names.
	status := ask("status", "--porcelain", "--untracked-files=all", "--ignored=matching", "--ignore-submodules=dirty")
	head := ask("rev-parse", "--abbrev-ref", "HEAD")
	if head == "HEAD" {
		head = ask("rev-parse", "HEAD")
	}
	commits := ask("rev-list", "--count", "HEAD", "refs/heads/"+w.Branch, "^"+w.Base, "--")
	// Only this checkout's reflog holds a commit that was made and then reset.
	visited := strings.Fields(ask("rev-list", "--walk-reflogs", "HEAD", "--"))
	stashed := strings.Contains(ask("stash", "list", "--format=%gs"), " "+w.Branch+":")
	if err != nil {
		return false, err
	}
	w.Commits, _ = strconv.Atoi(commits)
	w.Uncommitted, w.Ignored, w.Head, w.Problem = 0, 0, "", ""
	for line := range strings.Lines(status) {
		if strings.HasPrefix(line, "!!") {
			w.Ignored++
		} else {
			w.Uncommitted++
		}
	}
	if head != w.Branch {
		w.Head = head
	}
	moved := slices.ContainsFunc(visited, func(commit string) bool { return commit != w.Base })
	return status == "" && w.Commits == 0 && w.Head == "" && !moved && !stashed, nil
}
