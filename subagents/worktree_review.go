package subagents

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/workspace/scratch"
)

// reviewWorktree counts a settled child's work, and removes a checkout that
// holds none that is unmerged. Any doubt keeps it.
func (p *Places) reviewWorktree(ctx context.Context, r *Record) {
	if r.Worktree == nil {
		return
	}
	w := *r.Worktree
	r.Worktree = &w
	var err error
	switch {
	case w.Unready:
		err = p.removeWorktree(ctx, &w, false)
	case w.Removed:
	case !w.exists():
		w.Problem = "the folder is gone; the branch remains"
		if w.Removed = !w.hasBranch(ctx); w.Removed {
			w.Problem = "neither the folder nor the branch exists"
		}
	default:
		err = w.inspect(ctx, !r.Changes.Recorded())
		spare := w.Commits+w.Uncommitted+w.Ignored == 0
		if c := r.Changes; c.Recorded() {
			spare = !c.Unmerged() && len(c.LeftOut) == 0 && c.Problem == ""
		}
		if err == nil && spare && w.Head == "" && !w.SetAside {
			err = p.removeWorktree(ctx, &w, false)
		}
	}
	if err != nil {
		w.Problem = err.Error()
	}
}

// removeWorktree deletes the folder. A branch with commits of its own goes only with dropCommits.
func (p *Places) removeWorktree(ctx context.Context, w *Worktree, dropCommits bool) error {
	if err := scratch.Remove(w.Path); err != nil && w.exists() && !w.Unready {
		return err
	}
	if w.Removed, w.Problem = true, ""; w.Branch == "" {
		return nil
	}
	p.gitMu.Lock()
	defer p.gitMu.Unlock()
	_, _ = git(ctx, w.Repo, "worktree", "remove", "--force", "--force", w.Path) // git knows only those that an earlier release linked
	tip, err := git(ctx, w.Repo, "rev-parse", "--verify", "--quiet", "refs/heads/"+w.Branch)
	if err != nil || tip != w.Base && !dropCommits {
		return nil
	}
	if checkedOutIn, _ := git(ctx, w.Repo, "for-each-ref", "--format=%(worktreepath)", "refs/heads/"+w.Branch); checkedOutIn != "" {
		return nil // the user has taken it over
	}
	w.Commits = 0
	_, err = git(ctx, w.Repo, "update-ref", "-d", "refs/heads/"+w.Branch, tip)
	return err
}

// inspect asks git what the child has done. Files are counted only if no checkpoint tells of them.
func (w *Worktree) inspect(ctx context.Context, countFiles bool) (err error) {
	if w.Branch == "" {
		return nil
	}
	ask := func(args ...string) (out string) {
		if err == nil {
			out, err = git(ctx, w.Path, args...)
		}
		return out
	}
	var status string
	if countFiles {
		// Looking into a nested repository would run whatever its configuration names.
		status = ask("status", "--porcelain", "--untracked-files=all", "--ignored=matching", "--ignore-submodules=dirty")
	}
	head := ask("rev-parse", "--abbrev-ref", "HEAD")
	if head == "HEAD" {
		head = ask("rev-parse", "HEAD")
	}
	commits := strings.Fields(ask("rev-list", "HEAD", "refs/heads/"+w.Branch, "^"+w.Base, "--"))
	// Only this checkout's reflog holds a commit that was made and then reset.
	visited := strings.Fields(ask("rev-list", "--walk-reflogs", "HEAD", "--"))
	stashes := ask("stash", "list", "--format=%gs")
	aside := strings.Contains(stashes, " "+w.Branch+":")
	if w.Refs != "" {
		aside = stashes != "" || w.Refs != w.digestRefs(ask("for-each-ref", refFormat))
	}
	if err != nil {
		return err
	}
	w.Commits, w.Uncommitted, w.Ignored, w.Head, w.Problem = len(commits), 0, 0, "", ""
	for line := range strings.Lines(status) {
		if strings.HasPrefix(line, "!!") {
			w.Ignored++
		} else {
			w.Uncommitted++
		}
	}
	if countFiles {
		w.Uncommitted += w.filledSubmodules(ctx)
	}
	if head != w.Branch {
		w.Head = head
	}
	w.SetAside = aside || slices.ContainsFunc(visited, func(commit string) bool { return commit != w.Base && !slices.Contains(commits, commit) })
	return w.publish(ctx, visited)
}

// filledSubmodules counts the submodules that hold anything. git status is silent about those that were never checked out.
func (w *Worktree) filledSubmodules(ctx context.Context) (n int) {
	index, _ := git(ctx, w.Path, "ls-files", "-z", "--stage") // git status has just read it
	for line := range strings.SplitSeq(index, "\x00") {
		if mode, name, _ := strings.Cut(line, "\t"); strings.HasPrefix(mode, "160000") {
			entries, _ := os.ReadDir(filepath.Join(w.Path, name))
			n += min(len(entries), 1)
		}
	}
	return n
}
