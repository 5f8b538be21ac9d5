package subagents

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// Shell runs a command on this machine, under a child's sandbox and with the mark of its [CommandKind.Owner].
type Shell func(ctx context.Context, child Record, command Command, out io.Writer) (exitCode int, err error)

// Places makes, records and merges the places of isolated children. It is safe for concurrent use.
type Places struct {
	// Dir takes the worktrees, and is made on first use.
	Dir string
	// Files records the root's workspace.
	Files *checkpoint.Workspace
	// Setup is a command that each new place runs first.
	Setup string
	Shell Shell
	// MarkOf, if set, gives the mark on an owner's processes. KillGrace is how long they get to end.
	MarkOf    func(owner string) proc.Mark
	KillGrace time.Duration
	// MayWrite, if set, refuses a merge that would write a path.
	MayWrite func(path string) error
	// Step, if set, wraps each merge so that it can be undone. merge gives what IsUndone may later be asked about.
	Step func(ctx context.Context, merge func() ([]checkpoint.Span, error)) error
	// WritesOutside, if set, is told within a Step of each file that the merge changes and Files does not record.
	WritesOutside func(path string)
	// IsUndone, if set, reports whether an undo or a rewind has taken a merge back.
	IsUndone func(merge checkpoint.Span) bool
	// RestoresSince, if set, gives what undos and rewinds have changed after a [Changes.MergedAt], oldest first.
	RestoresSince func(position int) []checkpoint.Span

	// gitMu keeps removals from contending for the lock on a repository's packed refs.
	gitMu sync.Mutex
	// filesMu is held by a merge, so that neither a child nor another merge starts from half of it.
	filesMu   sync.Mutex
	recorders sync.Map // by root
}

// plainPlaces serves a program that names only a folder for worktrees, and has no sandbox.
func plainPlaces(dir string) *Places {
	return &Places{
		Dir: dir, Files: checkpoint.Open(dir, "").Workspace(dir),
		Shell: func(ctx context.Context, _ Record, command Command, out io.Writer) (int, error) {
			return jobs.Run(ctx, jobs.Bash(command.Script, command.Dir), out)
		},
	}
}

// Changes are what an isolated child has made of its files. Stored ones are never changed in place.
type Changes struct {
	// Root is the folder that the child has a copy of, and that a merge changes.
	Root string `json:"root"`
	// A merge brings what leads from Start to Last, and then moves Start there. Both are
	// empty if Root is past the limits of checkpoints.
	Start checkpoint.Tree `json:"start,omitempty"`
	Last  checkpoint.Tree `json:"last,omitempty"`
	// Files are the first of the Count files that it has changed, as in "added a.go".
	Files []string `json:"files,omitempty"`
	Count int      `json:"count,omitempty"`
	// LeftOut are paths that it wrote and no merge carries, such as those that git ignores.
	LeftOut []string `json:"leftOut,omitempty"`
	// Deliberate says that no command of git can have made any of them, so they may take uncommitted work away.
	Deliberate bool `json:"deliberate,omitempty"`
	// Merged says that Files are in Root.
	Merged bool `json:"merged,omitempty"`
	// MergedFrom holds what Start was before each merge, oldest first.
	MergedFrom []checkpoint.Tree `json:"mergedFrom,omitempty"`
	// MergedAt is the session's length at the last merge that no step of the session names. Only an earlier release set it.
	MergedAt int `json:"mergedAt,omitempty"`
	// Earlier holds the merges from its earlier copies, oldest first, and Undone those of them that the next merge makes again.
	Earlier []checkpoint.Span `json:"earlier,omitempty"`
	Undone  []checkpoint.Span `json:"undone,omitempty"`
	// Dropped says that the user has thrown them away.
	Dropped bool `json:"dropped,omitempty"`
	// Merging is a merge that has begun: Root is being changed from its first tree to its second.
	Merging []checkpoint.Tree `json:"merging,omitempty"`
	// MergingUpTo is what Last was when that merge began. The child may have worked on since.
	MergingUpTo checkpoint.Tree `json:"mergingUpTo,omitempty"`
	// Problem says why its files could not be recorded.
	Problem string `json:"problem,omitempty"`
}

// UnmarshalJSON also reads the form of an earlier release, whose "inherited" counts those of MergedFrom that belong in Earlier.
func (c *Changes) UnmarshalJSON(data []byte) error {
	type fields Changes
	stored := struct {
		*fields
		Inherited int `json:"inherited"`
	}{fields: (*fields)(c)}
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	if n := min(stored.Inherited, len(c.MergedFrom)); n > 0 {
		c.Earlier, c.MergedFrom = c.merges()[:len(c.Earlier)+n], c.MergedFrom[n:]
	}
	return nil
}

// Recorded reports whether checkpoints tell what the child has changed.
func (c *Changes) Recorded() bool { return c != nil && c.Start != "" }

// Unmerged reports whether a merge would bring anything.
func (c *Changes) Unmerged() bool { return c.Recorded() && c.Count > 0 && !c.Merged }

// LeftOutNote names the paths that no merge carries. It is empty if there are none.
func (c *Changes) LeftOutNote() string {
	if len(c.LeftOut) == 0 {
		return ""
	}
	names := make([]string, len(c.LeftOut))
	for i, path := range c.LeftOut {
		names[i] = checkpoint.Printable(path)
	}
	return "It also wrote what no merge carries, such as ignored files: " + strings.Join(names, ", ") + "."
}

const mostFilesListed = 30

func (p *Places) recorderOf(root string) *checkpoint.Workspace {
	if root == p.Files.Root() {
		return p.Files
	}
	known, found := p.recorders.Load(root)
	if !found {
		known, _ = p.recorders.LoadOrStore(root, p.Files.At(root))
	}
	return known.(*checkpoint.Workspace)
}

// Open readies the place that was planned for a record, or the one that it had before.
// runner is nil for a worktree. save stores the record ahead of each effect. After an
// error, too, the caller must call [Places.Close].
func (p *Places) Open(ctx context.Context, r *Record, runner *Runner, save func(Record) error) (place Place, err error) {
	if w := r.Worktree; w != nil && !w.Unready && w.exists() {
		if r.Changes.Recorded() && r.Changes.Deliberate {
			p.Collect(r, nil) // what was done there meanwhile is not the child's
		}
		if place, err = p.reopen(ctx, *r); err == nil {
			r.startTrace(ctx, place)
		}
		return place, err
	}
	// Until the new place is ready, the record tells of the last one, whose merges may yet be undone and made again.
	before := r.Changes
	place, err = p.openNew(ctx, r, runner, func(unready Record) error {
		unready.Changes = before
		return save(unready)
	})
	if err != nil {
		r.Changes = before
		_ = os.Remove(p.reachedFile(r.ID)) // what a failed setup sent home is not the child's work
		return nil, err
	}
	if before.Recorded() && r.Changes.Recorded() && !r.Changes.Unmerged() {
		r.Changes = new(*r.Changes)
		r.Changes.Earlier, r.Changes.MergedAt = before.merges(), before.MergedAt
	}
	return place, save(*r)
}

func (p *Places) openNew(ctx context.Context, r *Record, runner *Runner, save func(Record) error) (place Place, err error) {
	from, err := p.opening(ctx, r)
	if err != nil {
		return nil, err
	}
	if runner != nil {
		place, err = runner.Open(ctx, from)
	} else {
		place, err = p.openWorktree(ctx, r, from, save)
	}
	if err != nil {
		return nil, err
	}
	if err := p.prepare(ctx, r, place, from); err != nil {
		return nil, errors.Join(err, place.Close())
	}
	return place, nil
}

// opening starts a child from its own unmerged work if it has any, and else from
// the parent's files as they are now, which may hold what a resumed child was waiting for.
func (p *Places) opening(ctx context.Context, r *Record) (from Opening, err error) {
	if r.Changes == nil {
		// An earlier version made its worktree. What that child committed is only on its branch.
		if r.Changes = (&Changes{Root: r.Worktree.Repo}); r.Worktree.hasBranch(ctx) {
			return Opening{Root: r.Changes.Root}, nil
		}
	}
	p.takeUpUndone(ctx, r)
	id, root := r.ID, r.Changes.Root
	from = Opening{Child: *r, Store: p.Files.Store, Tree: r.Changes.Last, Root: root, Setup: p.Setup}
	from.Reached = func(tree checkpoint.Tree) {
		if os.MkdirAll(p.Dir, 0o700) == nil {
			_ = renameio.WriteFile(p.reachedFile(id), []byte(tree), 0o600) // it matters only after a kill
		}
	}
	if !r.Changes.Unmerged() {
		p.filesMu.Lock()
		from.Tree, err = p.recorderOf(root).Snapshot(ctx)
		p.filesMu.Unlock()
		r.Changes = &Changes{Root: root}
	}
	if checkpoint.IsLimit(err) && r.Worktree != nil && r.Worktree.Branch != "" {
		r.Changes, err = &Changes{Root: root, Problem: err.Error()}, nil
	}
	if err != nil {
		return from, fmt.Errorf("%s cannot be copied for an isolated child: %w", root, err)
	}
	from.Unrecorded, err = unrecordedFiles(ctx, from.Store, root, from.Tree)
	return from, err
}

func (p *Places) reachedFile(id string) string { return filepath.Join(p.Dir, id+".tree") }

func (p *Places) openWorktree(ctx context.Context, r *Record, from Opening, save func(Record) error) (Place, error) {
	old := r.Worktree
	w := Worktree{Repo: old.Repo, Path: old.Path, Branch: old.Branch, Base: old.Base, Prefix: old.Prefix, Unready: true}
	// An earlier release's folder may be gone, while git still holds its branch to be checked out there.
	if old.exists() || old.Refs == "" && !old.Unready {
		if err := p.removeWorktree(ctx, new(w), false); err != nil {
			return nil, err
		}
	}
	r.Worktree = new(w)
	if err := save(*r); err != nil {
		return nil, err
	}
	err := p.fillWorktree(ctx, &w, from)
	if r.Worktree = &w; err != nil {
		return nil, err
	}
	place := localPlace{child: *r, shell: p.Shell}
	if from.Tree != "" {
		place.files, err = from.Store.Copy(ctx, w.Path, from.Tree)
	}
	return place, err
}

func (p *Places) reopen(ctx context.Context, r Record) (_ Place, err error) {
	place := localPlace{child: r, shell: p.Shell}
	if r.Changes.Recorded() {
		place.files, err = p.Files.Copy(ctx, r.Worktree.Path, r.Changes.Last)
	}
	return place, err
}

// prepare runs the setup. The child's changes count from after it, so a merge brings none of the setup's.
func (p *Places) prepare(ctx context.Context, r *Record, place Place, from Opening) error {
	if from.Setup != "" && (r.Runner == "" || !r.Changes.Unmerged()) {
		failure, err := runToPass(ctx, place.Run, Command{Kind: Setup, Dir: ".", Script: from.Setup})
		if failure != "" {
			err = errors.New(failure)
		}
		if err != nil {
			return fmt.Errorf("worktreeSetup failed: %w", err)
		}
		// Unmerged work was done on top of an earlier setup, and this one must not change it.
		if r.Changes.Unmerged() {
			afterSetup, err := place.Tree(ctx)
			if err == nil {
				err = from.Store.Restore(ctx, r.Worktree.Path, afterSetup, from.Tree)
			}
			if err != nil {
				return err
			}
		}
	}
	if !r.Changes.Unmerged() && from.Tree != "" {
		start, err := place.Tree(ctx)
		if err != nil {
			return err
		}
		r.Changes = &Changes{Root: from.Root, Start: start, Last: start, Deliberate: r.isTraced()}
	}
	if r.Runner != "" {
		from.Reached(r.Changes.Last)
		return nil
	}
	r.startTrace(ctx, place)
	w := *r.Worktree
	w.Unready, w.ReadyAt = false, now()
	r.Worktree = &w
	return nil
}

// Close records what a child has left in its place, ends the place, and removes a worktree
// that holds no unmerged work. place is nil if it never opened, or the program was killed.
func (p *Places) Close(r *Record, place Place) (err error) {
	p.Collect(r, place)
	remote, isRemote := place.(remotePlace)
	if isRemote && len(r.Changes.LeftOut) > 0 {
		err = p.keepLeftOut(r, remote)
	}
	// A machine also ends when this program is killed.
	if isRemote && remote.LostMachine() || place == nil && r.ToolCalls > 0 && disk.Exists(p.reachedFile(r.ID)) {
		r.Kept = r.Kept.clone()
		r.Kept.MachineLost = true
	}
	if place != nil {
		err = errors.Join(err, place.Close())
	}
	if r.Worktree != nil {
		r.Worktree.endTrace()
	}
	p.reviewWorktree(context.Background(), r)
	return err
}

// keepLeftOut gives a child on a runner what a worktree that stays gives one here.
func (p *Places) keepLeftOut(r *Record, remote remotePlace) error {
	dir := p.keptDir(r.ID)
	into := dir
	if disk.Exists(dir) {
		// The new machine never had the earlier files, so one of the same name does not replace them.
		into = filepath.Join(dir, fmt.Sprintf("run-%d", r.Activation))
	}
	lost, err := remote.Keep(context.Background(), into)
	if err != nil {
		lost = slices.Clone(r.Changes.LeftOut)
	}
	r.Kept = r.Kept.clone()
	r.Kept.Lost = tidyPaths(append(lost, r.Kept.Lost...))
	if disk.Exists(dir) {
		r.Kept.Dir = dir
	}
	return err
}

func (p *Places) keptDir(id string) string { return filepath.Join(p.Dir, id+".kept") }

// Collect brings a record's changes up to date with its place.
func (p *Places) Collect(r *Record, place Place) {
	if !r.Changes.Recorded() || r.Worktree != nil && (r.Worktree.Unready || !r.Worktree.exists()) {
		return
	}
	changes := *r.Changes
	if err := p.collect(context.Background(), *r, place, &changes); err != nil {
		changes.Problem = err.Error()
	}
	if r.Worktree != nil && changes.Last != r.Changes.Last {
		// Whoever has worked there while the place was closed has left no trace.
		changes.Deliberate = changes.Deliberate && place != nil && p.areDeliberate(context.Background(), r.Worktree, changes)
	}
	r.Changes = &changes
}

// lastTree gives, even with an error, the latest tree that is known.
func (p *Places) lastTree(ctx context.Context, r Record, place Place) (last checkpoint.Tree, err error) {
	if place == nil && r.Worktree != nil {
		if place, err = p.reopen(ctx, r); err != nil {
			return r.Changes.Last, err
		}
	}
	if place != nil {
		if last, err = place.Tree(ctx); err == nil {
			return last, nil
		}
	}
	reached, _ := os.ReadFile(p.reachedFile(r.ID)) // only a runner's child has one
	return cmp.Or(checkpoint.Tree(reached), r.Changes.Last), err
}

func (p *Places) collect(ctx context.Context, r Record, place Place, c *Changes) error {
	last, lastErr := p.lastTree(ctx, r, place)
	err := p.listChanges(ctx, c, last)
	if err != nil {
		return errors.Join(lastErr, err)
	}
	c.Problem = ""
	var folders []string
	if w := r.Worktree; w != nil {
		folders, err = p.Files.WrittenInIgnored(ctx, w.Path, last, w.ReadyAt)
		c.LeftOut = append(c.LeftOut, checkpoint.IndexOnly(ctx, w.Path, w.Base)...)
	} else if remote, ok := place.(remotePlace); ok && lastErr == nil {
		folders, err = remote.BesideTree(ctx)
	}
	c.LeftOut = tidyPaths(append(c.LeftOut, folders...))
	return errors.Join(lastErr, err)
}

// listChanges has c tell of the work that is unmerged once its copy is as last.
func (p *Places) listChanges(ctx context.Context, c *Changes, last checkpoint.Tree) error {
	differences, err := p.Files.Differences(ctx, c.Start, last)
	if err != nil {
		return err
	}
	var files []string
	c.Last, c.LeftOut = last, slices.Clone(c.LeftOut)
	if len(c.Undone) > 0 {
		work, workErr := p.unmergedWork(ctx, c)
		all, err := p.Files.Changes(ctx, work.From, work.To)
		if err = errors.Join(workErr, err); err != nil {
			return err
		}
		differences = append(slices.DeleteFunc(differences, func(d checkpoint.Change) bool { return d.Recorded() && !d.InRepository() }), all...)
	}
	hasChangeInside := map[string]bool{}
	for _, d := range differences {
		hasChangeInside[filepath.Dir(d.Path)] = true
	}
	newRepositories := checkpoint.NewRepositories(differences)
	for _, d := range differences {
		switch repository := d.Repository(); {
		case newRepositories[d.Path]:
			files = append(files, "added "+checkpoint.Printable(d.Path+"/"))
		case newRepositories[repository]:
		case d.IsNestedRepository() && d.Before.Kind != d.After.Kind, strings.HasPrefix(d.Path, repository+"/objects/"):
			c.LeftOut = append(c.LeftOut, repository)
		case d.InRepository():
		case !d.After.Kind.Recorded() || !d.Recorded() && d.After.Kind != checkpoint.Absent || d.Before.Kind == checkpoint.TooLarge:
			c.LeftOut = append(c.LeftOut, d.Path)
		case d.Recorded() && (d.Before.Content != "" || d.After.Content != ""):
			files = append(files, d.Verb()+" "+checkpoint.Printable(d.Path))
		case d.Recorded() && !hasChangeInside[d.Path]:
			files = append(files, folderVerb(d)+" "+checkpoint.Printable(d.Path+"/"))
		}
	}
	if len(files) > 0 || !c.Merged {
		c.Files, c.Count, c.Merged = slices.Clone(files[:min(len(files), mostFilesListed)]), len(files), false
	}
	c.LeftOut = tidyPaths(c.LeftOut)
	return nil
}

func folderVerb(c checkpoint.Change) string {
	switch {
	case c.Before.Kind == checkpoint.Absent:
		return "added"
	case c.After.Kind == checkpoint.Absent:
		return "deleted"
	}
	return "changed"
}

func tidyPaths(paths []string) []string {
	slices.Sort(paths)
	paths = slices.Compact(paths)
	return slices.Clone(paths[:min(len(paths), mostFilesListed)])
}
