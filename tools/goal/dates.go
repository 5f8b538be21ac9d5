package goal

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// dating says when each file of the work had last changed, at one moment.
type dating struct {
	taken     time.Time
	workspace Workspace
	files     []datedChange
}

// follows reports whether d was taken after all the servers had begun.
func (d *dating) follows(servers []jobs.Remnant) bool {
	return d != nil && !slices.ContainsFunc(servers, func(r jobs.Remnant) bool { return servingSince(r).After(d.taken) })
}

// dateFiles also has those that are as the goal found them, since a server may have loaded a change that git stash took back.
func (k *Keeper) dateFiles(ctx context.Context, start Workspace, check string) *dating {
	d := &dating{taken: time.Now(), workspace: k.survey(ctx, check)}
	byPath := map[string]Change{}
	if start.Tree != "" {
		for path := range k.filesIn(ctx, start.Tree) {
			byPath[path] = Change{Path: path, Verb: changed}
		}
	}
	changes, _ := k.changesBetween(ctx, start, d.workspace, check) // without a checkpoint, the tools' edits still count
	for _, c := range k.withoutOwnOutput(changes) {
		// A new file outside the workspace is known only because the check names it, as it may a process's id or port.
		if c.Verb != added || !filepath.IsAbs(c.Path) {
			byPath[c.Path] = c
		}
	}
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		file := config.ResolvePath(path, k.agent.Workspace())
		if at := changedAt(file); at.Before(time.Now()) {
			d.files = append(d.files, datedChange{Change: byPath[path], at: at})
		}
	}
	return d
}

// keepDates gives a file its earlier date if it is still the same. Its time moves without a change
// when a generator writes it again, or, if it is deleted, when anything else comes or goes in its folder.
func (k *Keeper) keepDates(ctx context.Context, earlier, now *dating, check string) {
	changes, err := k.changesBetween(ctx, earlier.workspace, now.workspace, check)
	if errors.Is(err, errNoStart) || earlier.workspace.NoTree != now.workspace.NoTree {
		return
	}
	dates := map[string]time.Time{}
	for _, c := range earlier.files {
		dates[c.Path] = c.at
	}
	for _, c := range changes {
		delete(dates, c.Path)
	}
	for i, c := range now.files {
		if at, same := dates[c.Path]; same {
			now.files[i].at = at
		}
	}
}

// changedAt goes by the inode's time, which mv and cp -p cannot carry over, and by the folder of a file that has been deleted.
func changedAt(path string) time.Time {
	var file unix.Stat_t
	if unix.Lstat(path, &file) == nil {
		return time.Unix(0, file.Ctim.Nano())
	} else if folder := filepath.Dir(path); folder != path {
		return changedAt(folder)
	}
	return time.Time{}
}
