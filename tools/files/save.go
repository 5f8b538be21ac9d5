package files

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// target is a resolved path that may be written.
type target struct {
	path string
	// confined is set under a sandbox, where a running command could swap a link
	// into the path after it was checked.
	confined bool
}

// errKeepInode says that no new file can stand in for the old one.
var errKeepInode = errors.New("the file must be written in place")

// save stores content so that a failure leaves the old content. It renames a
// complete copy over the file when nothing could tell the difference, because
// that survives a crash too, and otherwise writes in place.
func (t target) save(old original, content string) error {
	dir, err := t.openFolder(filepath.Dir(t.path))
	if err != nil {
		return err
	}
	defer dir.Close()
	name := filepath.Base(t.path)
	if old.info == nil {
		return create(dir, name, 0o666, func(file *os.File) error { return fill(file, content) })
	}
	// Opened even for a rename, which would otherwise replace a read-only file.
	file, err := dir.OpenFile(name, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := t.verify(file, t.path); err != nil {
		return err
	}
	if err = replace(dir, name, file, old.info, content); errors.Is(err, errKeepInode) {
		return overwrite(file, old, content)
	}
	return err
}

// openFolder opens a folder, making it first if need be.
func (t target) openFolder(path string) (*os.Root, error) {
	dir, err := os.OpenRoot(path)
	if errors.Is(err, fs.ErrNotExist) {
		var parent *os.Root
		if parent, err = t.openFolder(filepath.Dir(path)); err != nil {
			return nil, err
		}
		defer parent.Close()
		if err = parent.Mkdir(filepath.Base(path), 0o777); err == nil || errors.Is(err, fs.ErrExist) {
			dir, err = parent.OpenRoot(filepath.Base(path))
		}
	}
	if err != nil || !t.confined {
		return dir, err
	}
	self, err := dir.Open(".")
	if err == nil {
		err = errors.Join(t.verify(self, path), self.Close())
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// verify checks that an open file is where the sandbox allowed it to be.
func (t target) verify(file *os.File, path string) error {
	if !t.confined {
		return nil
	}
	if actual, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", file.Fd())); err == nil && !strings.EqualFold(actual, path) {
		return errors.New("its path was changed meanwhile; try again")
	}
	return nil
}

// create makes a new file whole or not at all.
func create(dir *os.Root, name string, mode fs.FileMode, write func(*os.File) error) error {
	file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Close()); err != nil {
		_ = dir.Remove(name) // the first error is the one to report
		return fmt.Errorf("%w; nothing was changed", cause(err))
	}
	return nil
}

func fill(file *os.File, content string) error {
	_, err := file.WriteString(content)
	return err
}

// cause drops a temporary file's name from an error.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func replace(dir *os.Root, name string, old *os.File, info fs.FileInfo, content string) error {
	stat := statOf(info)
	if stat.Nlink > 1 {
		return errKeepInode
	}
	temporary, opened := ".pi-dsh-"+rand.Text(), false
	err := create(dir, temporary, 0o600, func(file *os.File) error {
		opened = true
		if file.Chown(int(stat.Uid), int(stat.Gid)) != nil || file.Chmod(info.Mode()) != nil || attributes(file) != attributes(old) {
			return errKeepInode
		}
		if err := fill(file, content); err != nil {
			return err
		}
		return file.Sync()
	})
	switch {
	case !opened: // the folder is closed to us, or not on a disk
		return errKeepInode
	case err == nil && dir.Rename(temporary, name) != nil: // as for a file mounted into a container
		return errors.Join(errKeepInode, dir.Remove(temporary))
	}
	return err
}

// attributes gives a file's extended attributes, which include its ACL, in comparable form.
func attributes(file *os.File) string {
	buffer := make([]byte, 1<<16) // the most that the kernel returns
	size, _ := unix.Flistxattr(int(file.Fd()), buffer)
	var all strings.Builder
	for name := range strings.SplitSeq(string(buffer[:max(size, 0)]), "\x00") {
		if size, err := unix.Fgetxattr(int(file.Fd()), name, buffer); err == nil {
			fmt.Fprintf(&all, "%q=%q", name, buffer[:size])
		}
	}
	return all.String()
}

// overwrite grows the file before it touches an old byte, so a full disk stops
// it while there is nothing to undo but the length.
func overwrite(file *os.File, old original, content string) error {
	oldSize := old.info.Size()
	shared := min(oldSize, int64(len(content)))
	_, err := file.WriteAt([]byte(content[shared:]), shared)
	written := 0
	if err == nil {
		// Write, unlike WriteAt, counts the bytes of a write that fails halfway.
		written, err = file.WriteString(content[:shared])
	}
	if err == nil {
		err = file.Truncate(int64(len(content)))
	}
	if err == nil {
		return file.Sync()
	}
	undo := file.Truncate(oldSize)
	if written > len(old.content) {
		undo = errors.New("it is too large to keep a copy of")
	} else if undo == nil {
		_, undo = file.WriteAt([]byte(old.content[:written]), 0)
	}
	if undo != nil {
		return fmt.Errorf("%w, and its old content could not be put back (%w); check the file and tell the user", cause(err), cause(undo))
	}
	return fmt.Errorf("%w; nothing was changed", cause(err))
}
