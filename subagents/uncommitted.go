package subagents

import (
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
func (p *Places) checkUncommittedKept(ctx context.Context, w *Worktree, c Changes, planned checkpoint.Span) error {
	if w == nil || w.Branch == "" {
		return nil
	}
	written, err := p.Files.Changes(ctx, planned.From, planned.To)
	if err != nil {
		return err
	}
	first := slices.Concat(c.MergedFrom, []checkpoint.Tree{c.Start})[0]
	changes, err := p.Files.Changes(ctx, first, c.Last)
	if err != nil {
		return err
	}
	work := uncommittedWork{w: w, store: p.Files.Store, changes: changes, listings: map[string]map[string]string{}}
	var lost []string
	for _, change := range changes {
		if _, isWritten := slices.BinarySearchFunc(written, change.Path, func(c checkpoint.Change, name string) int { return strings.Compare(c.Path, name) }); !isWritten {
			continue
		}
		if discarded, err := work.isDiscardedBy(ctx, change); err != nil {
			return fmt.Errorf("nothing was merged, because %s cannot be compared with its last commit: %w", checkpoint.Printable(change.Path), err)
		} else if discarded {
			lost = append(lost, change.Path)
		}
	}
	if len(lost) == 0 {
		return nil
	}
	return fmt.Errorf("nothing was merged, because that would discard uncommitted work in %s. To keep the work, put it back in %s. If it is meant to go, make the same change to those files in %s. Then merge again",
		listPaths(lost), w.Path, w.Repo)
}

// uncommittedWork compares a child's changes with what the user had committed.
type uncommittedWork struct {
	w       *Worktree
	store   *checkpoint.Store
	changes []checkpoint.Change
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
	case repository == u.w.Repo:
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
	if len(added)+len(removed) == 0 || countIn(kept, added) > 0 || countIn(kept, removed) < len(removed) {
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
	for folder != "." && !disk.NameTaken(filepath.Join(u.w.Repo, folder, ".git")) {
		folder = path.Dir(folder)
	}
	repository = filepath.Join(u.w.Repo, folder)
	if u.listings[folder] == nil {
		var listing string
		if folder == "." {
			listing, err = git(ctx, repository, "ls-tree", "-r", "-z", u.w.Base)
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
