package subagents

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// StartNote warns whoever works in a copy that git could discard work there. It is empty for any other place.
func (r Record) StartNote() string {
	if !r.Changes.Recorded() || r.Worktree == nil || r.Worktree.Branch == "" {
		return ""
	}
	return "Your copy began with the user's uncommitted work. Commit only what you were asked to, and don't discard the rest with git checkout, reset, stash or clean: your changes could then not be merged."
}

// checkUncommittedKept refuses a merge that would discard uncommitted work that the child began with.
// Many commands of git can do that, so it is told from the files alone. planned is what the merge would do to Root.
func (p *Places) checkUncommittedKept(ctx context.Context, r *Record, planned checkpoint.Span) error {
	c := r.Changes
	work := uncommittedWork{root: c.Root, store: p.Files.Store, listings: map[string]map[string]string{}}
	keep := ""
	if w := r.Worktree; w != nil {
		work.commit, keep = w.Base, " To keep the work, put it back in "+w.Path+"."
	} else if root, head := p.origin(ctx, c.Root); root == c.Root {
		work.commit, work.onRunner = head, true
	}
	if work.commit == "" {
		return nil
	}
	changes, err := p.Files.Changes(ctx, planned.From, planned.To)
	if err != nil {
		return err
	}
	written := map[string]bool{}
	for _, change := range changes {
		written[change.Path] = true
	}
	span := checkpoint.Span{From: slices.Concat(c.MergedFrom, []checkpoint.Tree{c.Start})[0], To: c.Last}
	lost, err := work.discardedBy(ctx, span)
	if err == nil && r.Workflow != "" && countIn(written, lost) > 0 {
		lost, err = work.exceptMadeBy(ctx, p.stagesBefore(r), span, lost)
	}
	lost = slices.DeleteFunc(lost, func(name string) bool { return !written[name] })
	if err != nil || len(lost) == 0 {
		return err
	}
	return fmt.Errorf("nothing was merged, because that would discard uncommitted work in %s.%s If it is meant to go, make the same change to those files in %s. Then merge again",
		listPaths(lost), keep, c.Root)
}

// stagesBefore gives the merges that a workflow's child follows, latest first: those of the children that had ended when
// its script asked for it. One that only waited for a slot knows nothing of the siblings that were merged meanwhile.
func (t *Tree) stagesBefore(child *Record) (merges []checkpoint.Span) {
	stages := t.matching(func(r *Record) bool {
		return r.Workflow == child.Workflow && r.SettledAt <= child.AskedAt && r.Changes.Recorded() && r.Changes.Root == child.Changes.Root && len(r.Changes.MergedFrom) > 0
	})
	slices.SortFunc(stages, func(a, b Record) int { return cmp.Compare(b.SettledAt, a.SettledAt) })
	for _, r := range stages {
		merges = append(merges, checkpoint.Span{From: r.Changes.MergedFrom[0], To: r.Changes.Start})
	}
	return merges
}

// exceptMadeBy takes from the files that a span has lost those in which only the work of some merges, given latest first, is gone.
func (u uncommittedWork) exceptMadeBy(ctx context.Context, merges []checkpoint.Span, span checkpoint.Span, lost []string) ([]string, error) {
	for i, merge := range merges {
		merges[i] = merge.Reversed()
	}
	users, err := u.store.Replay(ctx, span.From, merges...)
	if err != nil {
		return nil, err
	}
	goneBefore, beforeErr := u.discardedBy(ctx, checkpoint.Span{From: users.Tree, To: span.From})
	gone, err := u.discardedBy(ctx, checkpoint.Span{From: users.Tree, To: span.To})
	// If a merge had moved the user's work, any of the lost files may have held it.
	if !slices.ContainsFunc(gone, func(name string) bool { return !slices.Contains(lost, name) && !slices.Contains(goneBefore, name) }) {
		lost = slices.DeleteFunc(lost, func(name string) bool { return !slices.Contains(gone, name) && !slices.Contains(users.Conflicts, name) })
	}
	return lost, cmp.Or(beforeErr, err)
}

// discardedBy lists the files whose uncommitted work a span discards.
func (u uncommittedWork) discardedBy(ctx context.Context, span checkpoint.Span) (names []string, err error) {
	if u.changes, err = u.store.Changes(ctx, span.From, span.To); err != nil {
		return nil, err
	}
	for _, change := range u.changes {
		if discarded, err := u.isDiscardedBy(ctx, change); err != nil {
			return nil, fmt.Errorf("nothing was merged, because %s cannot be compared with its last commit: %w", checkpoint.Printable(change.Path), err)
		} else if discarded {
			names = append(names, change.Path)
		}
	}
	return names, nil
}

// uncommittedWork compares a child's changes with what the user had committed.
type uncommittedWork struct {
	root, commit string
	// onRunner says that the child had no history to go back to, so lines that it rewrote were not lost to git.
	onRunner bool
	store    *checkpoint.Store
	changes  []checkpoint.Change
	// listings has the id of each committed file, by repository and name.
	listings map[string]map[string]string
	// arrived has the lines that the child's changes add to any file, once they are needed.
	arrived map[string]bool
}

func (u *uncommittedWork) isDiscardedBy(ctx context.Context, c checkpoint.Change) (bool, error) {
	repository, id, err := u.findCommitted(ctx, c.Path)
	if isNew := id == ""; err != nil || isNew && c.Verb() != "deleted" || !isNew && id == c.Before.Content {
		return false, err
	}
	var committed string
	switch {
	case id == "":
	case repository == u.root:
		committed, err = git(ctx, repository, "cat-file", "--filters", "--path="+c.Path, id)
	default:
		committed, err = askNested(ctx, repository, "cat-file", "blob", id)
	}
	if err != nil {
		return false, err
	}
	before, after, err := u.contents(ctx, c)
	if err != nil {
		return false, err
	}
	if c.Verb() != "deleted" && sameText(after, committed) {
		return !sameText(before, committed), nil
	}
	added, removed := linesOnlyIn(before, committed), linesOnlyIn(committed, before)
	if c.Verb() == "deleted" {
		moved, err := u.wereMoved(ctx, added)
		return !moved, err
	}
	kept := lineSet(after)
	if u.onRunner || len(added)+len(removed) == 0 || countIn(kept, added) > 0 || countIn(kept, removed) < len(removed) {
		return false, nil
	}
	if len(added) == 0 {
		return true, nil
	}
	// The lines that the user added are gone, unless the child has only reworded or moved them.
	words := strings.FieldsFunc(strings.Join(added, " "), partsWords)
	if newWords := setOf(strings.FieldsFunc(strings.Join(linesOnlyIn(after, committed), " "), partsWords)); 2*countIn(newWords, words) >= max(len(words), 1) {
		return false, nil
	}
	moved, err := u.wereMoved(ctx, added)
	return !moved, err
}

// wereMoved reports whether at least half of some lines have turned up in other files.
func (u *uncommittedWork) wereMoved(ctx context.Context, lines []string) (bool, error) {
	if u.arrived == nil && len(lines) > 0 {
		u.arrived = map[string]bool{}
		for _, c := range u.changes {
			before, after, err := u.contents(ctx, c)
			if err != nil {
				return false, err
			}
			for _, line := range linesOnlyIn(after, before) {
				u.arrived[line] = true
			}
		}
	}
	return 2*countIn(u.arrived, lines) >= len(lines), nil
}

func (u *uncommittedWork) contents(ctx context.Context, c checkpoint.Change) (before, after string, err error) {
	old, err := u.store.Content(ctx, c.Before)
	if err != nil {
		return "", "", err
	}
	now, err := u.store.Content(ctx, c.After)
	return string(old), string(now), err
}

// findCommitted gives the innermost repository that holds a file, and its id there, which is empty if it is not committed.
func (u *uncommittedWork) findCommitted(ctx context.Context, name string) (repository, id string, err error) {
	folder := path.Dir(name)
	for folder != "." && !disk.NameTaken(filepath.Join(u.root, folder, ".git")) {
		folder = path.Dir(folder)
	}
	repository = filepath.Join(u.root, folder)
	if u.listings[folder] == nil {
		var listing string
		if folder == "." {
			listing, err = git(ctx, repository, "ls-tree", "-r", "-z", u.commit)
		} else {
			listing, _ = askNested(ctx, repository, "ls-tree", "-r", "-z", "HEAD") // it fails before the first commit
		}
		u.listings[folder] = map[string]string{}
		for entry := range strings.SplitSeq(listing, "\x00") {
			about, file, _ := strings.Cut(entry, "\t")
			if _, id, isFile := strings.Cut(about, " blob "); isFile {
				u.listings[folder][path.Join(folder, file)] = id
			}
		}
	}
	return repository, u.listings[folder][name], err
}

// askNested never fetches, since a sandboxed agent may have written the settings that say how.
func askNested(ctx context.Context, repository string, args ...string) (string, error) {
	cmd := proc.Git(ctx, repository, args...)
	cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL=")
	out, err := cmd.Output()
	return string(out), err
}

func sameText(a, b string) bool { return strings.TrimSuffix(a, "\n") == strings.TrimSuffix(b, "\n") }

func partsWords(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// linesOnlyIn lists the lines of text that other lacks, whatever their indentation.
func linesOnlyIn(text, other string) (lines []string) {
	known := lineSet(other)
	for line := range lineSet(text) {
		if !known[line] {
			lines = append(lines, line)
		}
	}
	return lines
}

func lineSet(text string) map[string]bool {
	set := map[string]bool{"": true}
	for line := range strings.Lines(text) {
		set[strings.TrimSpace(line)] = true
	}
	return set
}

func setOf(items []string) map[string]bool {
	set := map[string]bool{}
	for _, item := range items {
		set[item] = true
	}
	return set
}

func countIn(set map[string]bool, items []string) (n int) {
	for _, item := range items {
		if set[item] {
			n++
		}
	}
	return n
}
