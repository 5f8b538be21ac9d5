package subagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// placeOwner returns the child itself or the ancestor whose place it shares. It is an empty record if there is none.
func (c *Children) placeOwner(r subagents.Record) subagents.Record {
	for r.ID != "" && r.Worktree == nil && r.Changes == nil {
		r, _ = c.tree.Find(r.ParentID) // the root has no record
	}
	return r
}

// SandboxOf returns a child's sandbox. In a worktree it is fenced off from the parent's checkout and from other worktrees.
func (c *Children) SandboxOf(r subagents.Record) *sandbox.Sandbox {
	box := c.opts.Sandbox
	if r.Workspace == "" {
		return box
	}
	c.unfenced.Do(func() {
		if _, err := box.Runner(); err != nil && box.Mode() == sandbox.FullAccess {
			c.root.Warn("An isolated child's file tools stay out of your checkout, but nothing here can hold its shell commands to that: %v", err)
		}
	})
	fenced := []string{c.opts.Places.Dir}
	if w := c.placeOwner(r).Worktree; w != nil {
		fenced, box = append(fenced, w.Repo), box.WithEnv(w.TraceEnv()...)
	}
	return box.Isolated(r.Workspace, fenced...)
}

// folderOf is a child's working folder as its own commands see it.
func (c *Children) folderOf(r subagents.Record) string {
	if remote, ok := c.tree.Place(r.ID).(interface{ Dir(relative string) string }); ok {
		r.Changes = c.placeOwner(r).Changes
		return remote.Dir(r.Folder())
	}
	return r.Cwd
}

// whereabouts names the machine that a child works on, or nothing for this one.
func (c *Children) whereabouts(r subagents.Record) string {
	if remote, ok := c.tree.Place(r.ID).(interface{ Where() string }); ok {
		return strings.TrimSpace(r.Runner + " " + remote.Where())
	}
	return r.Runner
}

func (c *Children) merge(ctx context.Context, address string) (told string, brought bool, err error) {
	before, err := c.tree.NoteUndone(ctx, address)
	if err != nil {
		return "", false, err
	}
	r, err := c.tree.Merge(ctx, address)
	_, conflict := errors.AsType[subagents.ConflictError](err)
	switch {
	case conflict && r.Worktree != nil && !r.Worktree.Removed:
		return "", false, fmt.Errorf("%w. Its versions are in %s; make the two sides agree there or here, then merge again", err, r.Worktree.Path)
	case conflict:
		return "", false, fmt.Errorf("%w. Take back your own changes to those lines and merge again, or give the task to a new child", err)
	case err != nil && r.Worktree != nil && r.Presence == subagents.Settled && !r.Changes.Recorded():
		return "", false, fmt.Errorf("%w. %s", err, worktreeNote(r.Worktree))
	case err != nil:
		return "", false, err
	case !r.Changes.Merged:
		return "There is nothing to merge. " + placeNote(r), false, nil
	case before.Changes.Merged && before.Changes.Last == r.Changes.Last:
		return "Its changes were merged before, so nothing was done.", false, nil
	}
	return placeNote(r), true, nil
}

// mergeForUser tells the model too, since the files have changed under it.
func (c *Children) mergeForUser(ctx context.Context, address string) (string, error) {
	told, brought, err := c.merge(ctx, address)
	if !brought {
		return told, err
	}
	c.root.NoteSideEffect()
	r, _ := c.tree.Find(address) // the merge has found it
	return told, c.root.AddMessage(llm.NewCustom(kindMerged, "The user merged the changes of agent "+r.Title()+" into your files. "+told, false))
}

func (c *Children) drop(ctx context.Context, address string) (string, error) {
	r, err := c.tree.Drop(ctx, address)
	return "Dropped what " + r.Title() + " had not merged, with its worktree and branch.", err
}

// unmerged names the settled children whose changes have not reached their parent's files.
// Attempts that lost are not meant to.
func (c *Children) unmerged() (lines []string) {
	var mergeable, unmergeable []string
	replaced := c.opts.Replaced()
	for _, r := range c.tree.List() {
		switch changes := r.Changes; {
		case r.Presence != subagents.Settled || r.Role == subagents.RoleAttempt || replaced[r.ID]:
		case changes.Unmerged() || !changes.Recorded() && r.HasUnmergeable():
			mergeable = append(mergeable, r.Title())
		// Beside merged work, ignored files are most likely what its build left.
		case r.HasUnmergeable() && len(changes.MergedFrom)+len(changes.Earlier) == 0:
			unmergeable = append(unmergeable, r.Title())
		}
	}
	add := func(format string, titles []string) {
		if len(titles) > 0 {
			lines = append(lines, fmt.Sprintf(format, text.Count(len(titles), "agent"), text.Clip(strings.Join(titles, ", "), 500)))
		}
	}
	add("the changes of %s are not merged: %s", mergeable)
	add("%s left work that no merge carries, such as ignored files or a stash: %s", unmergeable)
	return lines
}

// placeNote tells what a settled child changed in its own place, and what has become of that.
func placeNote(r subagents.Record) string {
	c, w := r.Changes, r.Worktree
	switch {
	case c != nil && c.Dropped:
		return "The user dropped its changes."
	case !c.Recorded() && w == nil:
		return "It changed no files."
	case !c.Recorded():
		return worktreeNote(w)
	}
	var lines []string
	add := func(when bool, line string) {
		if when {
			lines = append(lines, line)
		}
	}
	files := text.Count(c.Count, "file") + ": " + strings.Join(c.Files, ", ")
	if more := c.Count - len(c.Files); more > 0 {
		files += fmt.Sprintf(", and %d more", more)
	}
	add(c.Merged, "Merged "+files+".")
	add(c.Unmerged(), "It changed "+files+".\nThey are not merged; merge_agent or /agents merge applies them.")
	add(c.Problem != "", "Its latest changes could not be recorded: "+c.Problem)
	add(len(c.LeftOut) > 0, c.LeftOutNote())
	add(r.Kept.Note() != "", r.Kept.Note())
	if w == nil {
		add(len(lines) == 0, "It changed no files.")
		return strings.Join(lines, "\n")
	}
	add(w.Commits > 0, "Its branch "+w.Branch+" has "+text.Count(w.Commits, "commit")+".")
	add(w.Head != "", "It left "+w.Head+" checked out instead of its branch.")
	add(w.SetAside, "It set work aside; see git reflog, git show-ref and git stash list there.")
	add(w.Problem != "", "Its worktree "+w.Path+" was left as it is: "+w.Problem)
	add(w.Problem == "" && !w.Removed, "Its worktree is "+w.Path+".")
	add(len(lines) == 0, untouchedNote)
	return strings.Join(lines, "\n")
}

const untouchedNote = "It left its worktree untouched, so that was removed."

// worktreeNote is for a worktree whose changes no checkpoint holds, so that only git can bring them.
func worktreeNote(w *subagents.Worktree) string {
	switch {
	case w == nil:
		return ""
	case w.Problem != "":
		return fmt.Sprintf("Its worktree %s (branch %s) was left as it is: %s", w.Path, w.Branch, w.Problem)
	case w.Removed:
		return untouchedNote
	}
	here, repo, base := "git -C "+shellWord(w.Path), "git -C "+shellWord(w.Repo), text.Head(w.Base, 12)
	note := fmt.Sprintf("Its work is in the worktree %s, on branch %s, and is not merged: %s, %s", w.Path, w.Branch,
		text.Count(w.Commits, "commit"), text.Count(w.Uncommitted, "uncommitted file"))
	if w.Ignored > 0 {
		note += ", " + text.Count(w.Ignored, "ignored path")
	}
	if w.Head != "" {
		note += ". It left " + w.Head + " checked out instead"
	} else if w.Commits+w.Uncommitted+w.Ignored == 0 {
		note += ". It set work aside; see git reflog, git show-ref and git stash list there"
	}
	keep := repo + " pull --no-rebase --no-edit " + shellWord(w.Path) + " " + shellWord(cmp.Or(w.Head, w.Branch))
	if w.Uncommitted > 0 {
		keep = here + " add -A && " + here + " commit -m " + w.Branch + " && " + keep
	}
	return fmt.Sprintf("%s.\n  review: %s status --short && %s diff %s\n  keep: %s\n  drop: the user's /agents drop",
		note, here, here, base, keep)
}

func shellWord(s string) string {
	if strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
