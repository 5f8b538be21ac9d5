package cleanup

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/tools/checkpoints"
)

// Usage is the disk space that one kind of thing takes.
type Usage struct {
	What  string `json:"what"`
	Bytes int64  `json:"bytes"`
}

// Usage measures the sessions and each part of the state folder.
func (c Cleaner) Usage() []Usage {
	usage := []Usage{{What: "sessions"}}
	for _, f := range c.Sessions() {
		usage[0].Bytes += f.Size
	}
	usage = append(usage, Usage{"checkpoints", diskSize(checkpoint.Dir(c.StateDir))})
	for _, part := range [][2]string{{"children", "children"}, {"worktrees", "worktrees"}, {"job logs", "jobs"}, {"terminal logs", "terminals"}, {"long outputs", "spill"}} {
		usage = append(usage, Usage{part[0], diskSize(filepath.Join(c.StateDir, part[1]))})
	}
	return usage
}

func diskSize(root string) (size int64) {
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // what cannot be read is not counted
		}
		if info, err := entry.Info(); err == nil {
			size += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return nil
	})
	return size
}

// FreeCheckpoints removes the checkpoints that no session refers to any more, and packs the rest.
// With only, it frees just those sessions', since a session on a disk that is not mounted would seem gone too.
func (c Cleaner) FreeCheckpoints(ctx context.Context, only ...string) error {
	store := checkpoint.Open(c.StateDir, "")
	owners, err := store.Owners(ctx)
	if err != nil {
		return err
	}
	gone := slices.DeleteFunc(slices.Clone(owners), func(owner string) bool {
		return checkpoint.OwnerExists(owner) || only != nil && !slices.Contains(only, owner)
	})
	if len(gone) == 0 && only != nil {
		return nil
	}
	// A session that was moved, imported or forked by Pi refers to trees that it never wrote.
	for _, f := range c.Sessions() {
		if len(gone) == 0 {
			break
		}
		log, err := session.ReadAnyVersion(f.Path)
		if err != nil {
			continue // it cannot use its checkpoints either
		}
		if err := errors.Join(checkpoint.Open(c.StateDir, f.Path).Keep(ctx, checkpoints.Trees(log)), log.Close()); err != nil {
			return err
		}
	}
	return store.Release(ctx, gone...)
}
