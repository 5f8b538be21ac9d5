package checkpoint

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// partialFile is where a file is written before it takes its name. The name is
// fixed, so that finishing a restore that was killed also clears away what that one left.
const partialFile = ".pi-dsh-restoring"

// Restore changes dir, which must be as from recorded it, to be as to did. From
// [Empty], it fills an empty folder. Each file is replaced in one step, and
// nothing outside dir is touched, whatever links it holds.
func (s *Store) Restore(ctx context.Context, dir string, from, to Tree) error {
	changes, err := s.Differences(ctx, from, to)
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, func(c Change) bool { return !c.Recorded() })
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, c := range changes {
		if c.Before.Kind == Folder && c.Before.Perm&0o700 != 0o700 {
			_ = root.Chmod(c.Path, c.Before.Perm|0o700) // if it stays closed, what is done inside it says so
		}
	}
	for _, c := range slices.Backward(changes) {
		if err := makeWay(root, c); err != nil {
			return err
		}
	}
	if err := s.fill(ctx, root, changes); err != nil {
		return err
	}
	// Last, because a folder's permissions may forbid filling it.
	for _, c := range slices.Backward(changes) {
		if c.After.Kind == Folder {
			err = errors.Join(err, root.Chmod(c.Path, c.After.Perm))
		}
	}
	return err
}

// makeWay removes what is in the way of a change. A file that is merely replaced is not in the way.
func makeWay(root *os.Root, c Change) error {
	if c.Before.Kind == Absent || c.Before.Kind == c.After.Kind || c.Before.hasBlob() && c.After.hasBlob() {
		return nil
	}
	err := root.Remove(c.Path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTEMPTY) && c.After.Kind == Absent {
		return nil
	}
	return err
}

// openBlobs starts a git that reads blob after blob. The caller must call done.
func (s *Store) openBlobs(ctx context.Context) (read func(id string) ([]byte, error), done func(), err error) {
	cmd := s.command(ctx, "cat-file", "--batch")
	requests, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, nil, failure(cmd, err)
	}
	blobs := bufio.NewReader(stdout)
	return func(id string) ([]byte, error) { return readBlob(requests, blobs, id) }, func() {
		requests.Close()
		stdout.Close()
		_ = cmd.Wait() // whatever went wrong showed as a missing blob
	}, nil
}

func (s *Store) fill(ctx context.Context, root *os.Root, changes []Change) error {
	read, done, err := s.openBlobs(ctx)
	if err != nil {
		return err
	}
	defer done()
	// Hard links that get the same content stay one file.
	type version struct {
		inode
		State
	}
	written := map[version]string{}
	for _, c := range changes {
		var file inode
		var names uint64
		if c.Before.Kind == File && c.After.Kind == File {
			file, names = inodeOf(root.Lstat(c.Path))
		}
		twin, hasTwin := written[version{file, c.After}]
		if names > 1 && !hasTwin {
			written[version{file, c.After}] = c.Path
		}
		switch {
		case hasTwin:
			err = relink(root, c.Path, twin)
		case c.After.Kind == Folder:
			err = root.MkdirAll(c.Path, 0o700)
		case c.After.hasBlob():
			var content []byte
			if content, err = read(c.After.Content); err == nil {
				err = replace(root, c.Path, c.After, content)
			}
		}
		if err != nil {
			return fmt.Errorf("cannot restore %s: %w", c.Path, err)
		}
	}
	return nil
}

func readBlob(requests io.Writer, blobs *bufio.Reader, id string) ([]byte, error) {
	var size int
	fmt.Fprintln(requests, id)
	if _, err := fmt.Fscanf(blobs, id+" blob %d\n", &size); err != nil {
		return nil, errors.New("its content is missing from the checkpoint store")
	}
	content := make([]byte, size+1) // git adds a newline
	_, err := io.ReadFull(blobs, content)
	return content[:size], err
}

func replace(root *os.Root, name string, state State, content []byte) (err error) {
	partial := path.Join(path.Dir(name), partialFile)
	_ = root.Remove(partial)
	if state.Kind == Link {
		err = root.Symlink(string(content), partial)
	} else if err = root.WriteFile(partial, content, 0o600); err == nil {
		keepOwner(root, name, partial)
		err = root.Chmod(partial, state.Perm)
	}
	if err == nil {
		err = root.Rename(partial, name)
	}
	if err != nil {
		_ = root.Remove(partial)
	}
	return err
}

func relink(root *os.Root, name, twin string) error {
	partial := path.Join(path.Dir(name), partialFile)
	_ = root.Remove(partial)
	if err := root.Link(twin, partial); err != nil {
		return err
	}
	return root.Rename(partial, name)
}

// keepOwner gives a replacement the owner of the file that it replaces, where that is allowed.
func keepOwner(root *os.Root, name, replacement string) {
	if old, err := root.Lstat(name); err == nil {
		owner := old.Sys().(*syscall.Stat_t)
		_ = root.Lchown(replacement, int(owner.Uid), int(owner.Gid))
	}
}
