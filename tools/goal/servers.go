package goal

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// A server may answer a check from code that it loaded before the last edit. Nothing tells who wrote a file
// that no tool's edit did, so source code counts, and settings, and any other file that the goal began with. Once the model has had to
// start a server again, only newer source code does, or a server that keeps data in the workspace would never be new enough.

var (
	outputSuffixes = []string{".log", ".out", ".pid", ".lock", ".pyc", ".db", ".sqlite", ".sqlite3"}
	// inputSuffixes are those of settings and pages, which a server reads and seldom writes.
	inputSuffixes = []string{".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".env", ".properties", ".html", ".css", ".vue", ".svelte", ".tmpl"}
)

// noteLastChange finds when the work last changed, if anything runs that may be older.
func (k *Keeper) noteLastChange(ctx context.Context, g *goal) {
	start := k.Proof().Start
	if start == nil || g.Check == "" || len(k.opts.Jobs.Remnants()) == 0 {
		return
	}
	k.mu.Lock()
	restartedAt := k.restartedAt
	k.mu.Unlock()
	from := start.Workspace
	if restartedAt != nil {
		from = *restartedAt
	}
	changes, _ := k.changesSince(ctx, from, g.Check) // without a checkpoint, the tools' edits still count
	if restartedAt == nil && from.Tree != "" {
		// A file that was changed and put back, as by git stash, is no change, but a server may have loaded it between.
		for path := range k.filesIn(ctx, from.Tree) {
			changes = append(changes, Change{Path: path, Verb: changed})
		}
	}
	for _, c := range changes {
		suffix := filepath.Ext(c.Path)
		_, byCheck := k.checkWrites.Load(c.Path)
		mayBeInput := restartedAt == nil && (c.Verb != added || slices.Contains(inputSuffixes, suffix)) && !slices.Contains(outputSuffixes, suffix)
		if byCheck || !mayBeInput && !slices.Contains(sourceSuffixes, suffix) {
			continue
		}
		if at := changedAt(config.ResolvePath(c.Path, k.agent.Workspace())); at.Before(time.Now()) {
			k.noteChange(at)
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

func (k *Keeper) noteChange(at time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if at.After(k.lastChange) {
		k.lastChange = at
	}
}

// outdated reports whether r began, or began to serve, before the work last changed.
func (k *Keeper) outdated(r jobs.Remnant) bool {
	began := r.Started
	if r.Server {
		began = r.ServerStarted
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return began.Before(k.lastChange)
}
