package checkpoint

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// storeLock is a lock on the store: shared for writers, exclusive for creating it and for removing objects.
type storeLock struct {
	store *Store
	file  *os.File
}

// exists looks for the folder that git init makes last.
func (s *Store) exists() bool {
	_, err := os.Stat(filepath.Join(s.dir, "objects", "info"))
	return err == nil
}

// lock creates the store if need be, and locks it.
func (s *Store) lock(ctx context.Context, how int) (*storeLock, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.Open(s.dir)
	if err != nil {
		return nil, err
	}
	l := &storeLock{s, file}
	if !s.exists() {
		if err = l.take(syscall.LOCK_EX); err == nil {
			// Not cancelled, because it is short and the next step would only begin it again.
			err = l.run(context.WithoutCancel(ctx), "", "init", "--quiet", "--bare", "--template=", "--object-format=sha1")
		}
	}
	if err == nil {
		err = l.take(how)
	}
	if err != nil {
		l.unlock()
		return nil, err
	}
	return l, nil
}

func (l *storeLock) take(how int) error {
	if err := syscall.Flock(int(l.file.Fd()), how); err != nil || how&syscall.LOCK_EX == 0 {
		return err
	}
	// No git is writing now, so these were left by one that was killed. A lock file would stop git for good.
	return filepath.WalkDir(l.store.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (strings.HasSuffix(entry.Name(), ".lock") || strings.HasPrefix(entry.Name(), "fast_import_crash_")) {
			err = os.Remove(path)
		}
		return err
	})
}

func (l *storeLock) unlock() {
	// A child between fork and exec shares the descriptor, and would keep the lock.
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	l.file.Close()
}

// command prepares a git that writes. It inherits the lock, and so keeps it if this program is killed.
func (l *storeLock) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := l.store.command(ctx, args...)
	cmd.ExtraFiles = []*os.File{l.file}
	return cmd
}

func (l *storeLock) run(ctx context.Context, input string, args ...string) error {
	cmd := l.command(ctx, args...)
	cmd.Stdin = strings.NewReader(input)
	return failure(cmd, cmd.Run())
}
