package files

import (
	"context"
	"os"
	"sync"
	"syscall"
)

// Locks makes checking a file's version and changing the file one step among
// the agents that share it. The zero value is ready for use.
type Locks struct {
	held sync.Map // lockKey → a channel that closes on release
}

// lockKey is a resolved path or, for a file with several names, its inode.
type lockKey struct {
	path  string
	inode uint64
}

func (l *Locks) lock(ctx context.Context, path string) (unlock func(), err error) {
	key := lockKey{path: path}
	if info, err := os.Stat(path); err == nil && statOf(info).Nlink > 1 {
		key = lockKey{inode: statOf(info).Ino}
	}
	mine := make(chan struct{})
	for {
		theirs, taken := l.held.LoadOrStore(key, mine)
		if !taken {
			return func() { l.held.Delete(key); close(mine) }, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func statOf(info os.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }
