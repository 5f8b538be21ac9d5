package debuglog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// maxPanicFile is the size at which the file of panics is renamed and begun again.
const maxPanicFile = 1 << 20

// site is where a panic happened: the innermost calls of its stack.
type site [16]uintptr

var panics struct {
	sync.Mutex
	path  string
	saved map[site]bool
}

// SavePanicsIn names the file for the stacks of recovered panics. It is created on first use.
func SavePanicsIn(path string) {
	panics.Lock()
	defer panics.Unlock()
	panics.path, panics.saved = path, map[site]bool{}
}

// Guard runs fn and turns its panic into an error, so that a fault costs one
// call and not hours of work. The error says where the stack was saved, or
// holds the stack if it could not be saved.
func Guard(fn func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = describePanic(cause)
		}
	}()
	return fn()
}

func describePanic(cause any) error {
	what, stack := secret.Mask(fmt.Sprint(cause)), string(debug.Stack())
	Log("panic", "cause", what, "stack", stack)
	var where site
	runtime.Callers(0, where[:])
	panics.Lock()
	defer panics.Unlock()
	if !panics.saved[where] && savePanic(panics.path, what, stack) != nil {
		return fmt.Errorf("internal error: %s\n%s", what, stack)
	}
	panics.saved[where] = true
	return fmt.Errorf("internal error: %s (its stack is in %s)", what, panics.path)
}

func savePanic(path, what, stack string) error {
	file, err := openPanicFile(path)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%s panic: %s\n%s\n", time.Now().Format(time.RFC3339), what, stack)
	return errors.Join(err, file.Close())
}

// OpenPanicFile opens the file of panics, as the stderr of a copy of this program
// that would otherwise crash unseen. The caller closes it.
func OpenPanicFile() (*os.File, error) {
	panics.Lock()
	defer panics.Unlock()
	return openPanicFile(panics.path)
}

func openPanicFile(path string) (*os.File, error) {
	if path == "" {
		return nil, errors.New("no file is named for panics")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.Size() > maxPanicFile {
		_ = os.Rename(path, path+".old") // failing that, the file grows
	}
	return openPrivate(path)
}
