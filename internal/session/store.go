package session

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// ErrLocked means that another process is writing the session.
var ErrLocked = errors.New("the session is open in another process")

var errClosed = errors.New("the session is closed")

// store holds a log's bytes: in memory until the file is worth creating, and
// in the file alone from then on.
type store struct {
	path     string // empty keeps the bytes in memory for good
	file     *os.File
	memory   []byte
	size     int64
	torn     bool // the file does not end in a newline
	dirty    bool
	newFile  bool // its folder has not been synced yet
	readOnly bool
	closed   bool

	location   string      // where file should be found: path, with links resolved
	known      os.FileInfo // of file
	spare      *os.File    // a nameless copy of file, if one is kept
	triedSpare bool
	notes      []string // what happened to the file, until the user is told
	// stamp is the file's after the last read or write that the index knows of. It is zero once anything else has touched the file.
	stamp fileStamp
}

// lock takes the one writer's lock, which the kernel releases after a crash.
func lock(file *os.File) error {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return LockedError{file.Name()}
	}
	return err
}

// LockedError is [ErrLocked] with the file that it concerns.
type LockedError struct{ Path string }

func (e LockedError) Error() string {
	return fmt.Sprintf("%v: %s; join it with pi-dsh attach, close it there, or work on a copy with --fork", ErrLocked, e.Path)
}

func (e LockedError) Unwrap() error { return ErrLocked }

// read returns an entry's line, in buf if that is large enough.
func (s *store) read(e *Entry, buf []byte) ([]byte, error) { return s.readOn(e, 0, buf) }

// readOn is read with what follows the line, if the line is shorter than upTo bytes.
func (s *store) readOn(e *Entry, upTo int64, buf []byte) ([]byte, error) {
	size := max(int64(e.size), min(upTo, s.size-e.offset))
	buf = slices.Grow(buf[:0], int(size))[:size]
	if s.file == nil {
		return buf[:copy(buf, s.memory[e.offset:])], nil
	}
	n, err := s.source().ReadAt(buf, e.offset)
	if n < int(e.size) {
		return nil, fmt.Errorf("read entry %s: %w", e.ID, err)
	}
	return buf[:n], nil
}

// write appends whole lines and returns where they start. After a failure the
// store is as it was before.
func (s *store) write(lines []byte, needFile bool) (int64, error) {
	switch {
	case s.closed:
		return 0, errClosed
	case s.readOnly:
		return 0, fmt.Errorf("%s is open for reading only", s.path)
	}
	if s.file == nil && needFile && s.path != "" {
		if err := s.create(); err != nil {
			return 0, fmt.Errorf("cannot save the session: %w; make its folder writable, or use --session-dir or --no-session", err)
		}
	}
	start := s.size
	if s.file == nil {
		s.memory = append(s.memory, lines...)
		s.size += int64(len(lines))
		return start, nil
	}
	if err := s.verify(); err != nil {
		return 0, err
	}
	// Pi takes no lock, so its writes can only be noticed.
	before := stampOf(s.file)
	if before != (fileStamp{}) && before.Size != s.size {
		return 0, fmt.Errorf("another program changed %s; close that program and open the session again", s.path)
	}
	if s.torn {
		lines = append([]byte{'\n'}, lines...)
		start++
	}
	if n, err := s.file.Write(lines); err != nil {
		if s.file.Truncate(s.size) != nil && n > 0 {
			s.size, s.torn = s.size+int64(n), true
			s.extendSpare(lines[:n])
		}
		return 0, fmt.Errorf("cannot save the session: %w; what was saved before is intact", err)
	}
	s.size, s.torn, s.dirty = s.size+int64(len(lines)), false, true
	if before == s.stamp {
		s.stamp = stampOf(s.file)
	} else {
		s.stamp = fileStamp{}
	}
	s.extendSpare(lines)
	return start, nil
}

func (s *store) create() error {
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(s.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = claim(file, s.memory); err == nil {
		err = s.adopt(file, s.path)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	s.memory, s.dirty, s.newFile, s.stamp = nil, true, true, stampOf(file)
	return nil
}

// claim locks a file that must be empty and gives it its first lines.
func claim(file *os.File, lines []byte) error {
	if err := lock(file); err != nil {
		return err
	}
	if info, err := file.Stat(); err != nil || info.Size() > 0 {
		return errors.Join(fmt.Errorf("%s: %w", file.Name(), os.ErrExist), err)
	}
	if _, err := file.Write(lines); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// unsynced is what must be synced for the writes so far to survive a power cut.
type unsynced struct {
	file   *os.File
	folder string // set for a new file
}

// takeUnsynced marks the store as clean. The caller syncs what it gets, and needs no lock for that.
func (s *store) takeUnsynced() (unsynced, error) {
	if s.file == nil || s.readOnly || s.closed {
		return unsynced{}, nil
	}
	if err := s.verify(); err != nil || !s.dirty {
		return unsynced{}, err
	}
	pending := unsynced{file: s.file}
	if s.newFile {
		pending.folder = filepath.Dir(s.location)
	}
	s.dirty, s.newFile = false, false
	return pending, nil
}

func (u unsynced) sync() error {
	if u.file == nil {
		return nil
	}
	// A file that was closed meanwhile has been replaced by a synced copy.
	if err := u.file.Sync(); err != nil && !errors.Is(err, os.ErrClosed) {
		return fmt.Errorf("cannot save the session: %w", err)
	}
	if u.folder != "" {
		// Some file systems cannot sync a folder; the file's own sync is then all there is.
		if dir, err := os.Open(u.folder); err == nil {
			_ = dir.Sync()
			_ = dir.Close()
		}
	}
	return nil
}

func (s *store) close() error {
	if s.closed {
		return nil
	}
	pending, err := s.takeUnsynced()
	err = errors.Join(err, pending.sync())
	s.closed = true
	s.dropSpare()
	if s.file != nil {
		err = errors.Join(err, release(s.file))
	}
	return err
}

// release unlocks before it closes, because a child between fork and exec shares the descriptor.
func release(file *os.File) error {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	return file.Close()
}
