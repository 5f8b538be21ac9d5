package subagents

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff"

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

// checkUncommittedKept refuses a merge in which git may have discarded uncommitted work that the child began with.
// On a runner it cannot, since the only commit there holds that work. planned is what the merge would do to Root.
func (p *Places) checkUncommittedKept(ctx context.Context, r *Record, planned checkpoint.Span) error {
	c, w := r.Changes, r.Worktree
	if c.Deliberate || w == nil || w.Base == "" {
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
	work := uncommittedWork{root: c.Root, commit: w.Base, store: p.Files.Store, listings: map[string]map[string]string{}}
	began := slices.Concat(c.MergedFrom, []checkpoint.Tree{c.Start})[0]
	if work.changes, err = p.Files.Changes(ctx, began, c.Last); err != nil {
		return err
	}
	var lost []string
	for _, change := range work.changes {
		if !written[change.Path] {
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
		listPaths(lost), w.Path, c.Root)
}

// uncommittedWork compares a child's changes with what the user had committed.
type uncommittedWork struct {
	root, commit string
	store        *checkpoint.Store
	changes      []checkpoint.Change
	// listings has the id of each committed file, by repository and name.
	listings map[string]map[string]string
	// arrived has the lines that the child's changes add to any file, once they are needed.
	arrived map[string]int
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
	committed, before, after = withLastNewline(committed), withLastNewline(before), withLastNewline(after)
	if c.Verb() != "deleted" && after == committed {
		return before != committed, nil
	}
	if c.Verb() == "deleted" {
		moved, err := u.wereMoved(ctx, linesOnlyIn(before, committed))
		return !moved, err
	}
	for _, added := range lostHunks(committed, before, after) {
		if moved, err := u.wereMoved(ctx, added); err != nil || !moved || len(added) == 0 {
			return true, err
		}
	}
	return false, nil
}

// lostHunks finds the uncommitted hunks of before that after lacks, and gives the new lines that each had added.
func lostHunks(committed, before, after string) (lost [][]string) {
	inCommitted, inBefore, inAfter := countLines(committed), countLines(before), countLines(after)
	newWords := setOf(wordsOf(linesOnlyIn(after, committed)))
	remaining := udiff.Lines(committed, after)
	for _, hunk := range udiff.Lines(committed, before) {
		added, removed := linesNotIn(hunk.New, inCommitted), linesNotIn(committed[hunk.Start:hunk.End], inBefore)
		asCommitted := !slices.ContainsFunc(remaining, func(e udiff.Edit) bool { return e.Start <= hunk.End && hunk.Start <= e.End })
		words := wordsOf(added)
		switch {
		case len(added)+len(removed) == 0:
			// Its lines are also elsewhere in the file, so a diff may place it in several ways.
			if asCommitted && (hasMore(inBefore, inAfter, hunk.New) || hasMore(inAfter, inBefore, committed[hunk.Start:hunk.End])) {
				lost = append(lost, nil)
			}
		case countIn(inAfter, added) > 0 || countIn(inAfter, removed) < len(removed):
		case asCommitted || 2*countIn(newWords, words) < max(len(words), 1): // otherwise the child has only reworded it
			lost = append(lost, added)
		}
	}
	return lost
}

// hasMore reports whether one text has any of some lines more often than another.
func hasMore(one, other map[string]int, lines string) bool {
	return slices.ContainsFunc(linesOnlyIn(lines, ""), func(line string) bool { return one[line] > other[line] })
}

// wereMoved reports whether at least half of some lines have turned up in other files.
func (u *uncommittedWork) wereMoved(ctx context.Context, lines []string) (bool, error) {
	if u.arrived == nil && len(lines) > 0 {
		u.arrived = map[string]int{}
		for _, c := range u.changes {
			before, after, err := u.contents(ctx, c)
			if err != nil {
				return false, err
			}
			for _, line := range linesOnlyIn(after, before) {
				u.arrived[line]++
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

func withLastNewline(text string) string { return strings.TrimSuffix(text, "\n") + "\n" }

func wordsOf(lines []string) []string {
	return strings.FieldsFunc(strings.Join(lines, " "), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// linesOnlyIn lists the lines of text that other lacks, whatever their indentation.
func linesOnlyIn(text, other string) []string { return linesNotIn(text, countLines(other)) }

func linesNotIn(text string, known map[string]int) (lines []string) {
	for line := range countLines(text) {
		if line != "" && known[line] == 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

func countLines(text string) map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(text) {
		counts[strings.TrimSpace(line)]++
	}
	return counts
}

func setOf(items []string) map[string]int {
	set := map[string]int{}
	for _, item := range items {
		set[item] = 1
	}
	return set
}

func countIn(set map[string]int, items []string) (n int) {
	for _, item := range items {
		n += min(set[item], 1)
	}
	return n
}
