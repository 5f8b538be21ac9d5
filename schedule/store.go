package schedule

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/pi-dsh/pi-dsh/config"
)

const bookVersion = 1

// Store is the file of one session's [Book].
type Store struct{ Path string }

// Stores lists the stores in a folder.
func Stores(dir string) ([]Store, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var stores []Store
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".json") && !strings.HasPrefix(name, ".") {
			stores = append(stores, Store{filepath.Join(dir, name)})
		}
	}
	return stores, err
}

// Read returns the book, which is empty if there is no file.
func (s Store) Read() (*Book, error) {
	data, err := config.ReadText(s.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return &Book{Version: bookVersion}, nil
	}
	var b *Book
	if err == nil {
		b, err = parseBook(data)
	}
	if err == nil {
		err = b.check()
	}
	if err != nil {
		return nil, refuse(Internal, "the reminders in %s are paused, because that file cannot be read (%v); mend the file or move it away", s.Path, err)
	}
	return b, nil
}

// parseBook refuses fields that it does not know, since saving would drop them.
func parseBook(data []byte) (*Book, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	if fields["tasks"] != nil && fields["reminders"] == nil {
		return fromTypeScript(data)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	b := &Book{}
	return b, decoder.Decode(b)
}

func (b *Book) check() error {
	if b.Version != bookVersion {
		return fmt.Errorf("its version is %d, and this pi-dsh reads %d", b.Version, bookVersion)
	}
	for i, r := range b.Reminders {
		if r.ID == "" || r.ScheduledAt.IsZero() {
			return fmt.Errorf("reminder %d lacks its id or time", i+1)
		}
		if !slices.Contains([]Kind{After, At, Every, Daily, Weekly, Cron}, r.Kind) {
			return fmt.Errorf("reminder %d is of the unknown kind %q", i+1, r.Kind)
		}
	}
	return nil
}

// Update reads, changes and saves the book as one step among all processes, and
// returns it once it is on disk. An error from change saves nothing.
func (s Store) Update(change func(*Book) error) (*Book, error) {
	dir := filepath.Dir(s.Path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// The folder is what is locked, since the file is replaced.
	folder, err := lockPath(dir, os.O_RDONLY, syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer unlock(folder)
	b, err := s.Read()
	if err != nil {
		return nil, err
	}
	before := quote(b)
	if err := change(b); err != nil || quote(b) == before {
		return b, err
	}
	if b.original != nil {
		if err := renameio.WriteFile(s.Path+originalSuffix, b.original, 0o600, renameio.WithTempDir(dir)); err != nil {
			return nil, fmt.Errorf("cannot keep a copy of the reminders before converting them: %w", err)
		}
		b.original = nil
	}
	var file bytes.Buffer
	switch err = json.Indent(&file, []byte(quote(b)+"\n"), "", " "); {
	case err != nil:
	case file.Len() > config.MaxFileBytes:
		err = fmt.Errorf("this session's reminders would take over %d MiB; delete some", config.MaxFileBytes>>20)
	case len(b.Reminders)+len(b.Outgoing)+len(b.History) == 0:
		if err = os.Remove(s.Path); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	default:
		err = renameio.WriteFile(s.Path, file.Bytes(), 0o600, renameio.WithTempDir(dir))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot save the reminders: %w", err)
	}
	_ = folder.Sync() // makes the rename last, where the file system can
	return b, nil
}

func lockPath(path string, flag, how int) (*os.File, error) {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// unlock does not rely on closing, because a child between fork and exec shares the descriptor.
func unlock(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	_ = file.Close()
}
