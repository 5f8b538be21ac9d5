package terminal

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/terminals"
	"github.com/pi-dsh/pi-dsh/tools/internal/spill"
)

const (
	// overflowAfter is less than a shell keeps, so the file exists before anything is dropped.
	overflowAfter = 128 << 10
	maxOverflow   = 64 << 20
	// overflowShown is small enough not to be cut a second time.
	overflowShown = 16 << 10
)

// overflow saves a command's output in a file, if there is more than a shell keeps.
type overflow struct {
	folder spill.Folder
	name   string
	// inMemory is how much is held before the file is made.
	inMemory int

	pending []byte
	total   int
	file    *os.File
	err     error
}

func (o *overflow) Write(data []byte) (int, error) {
	room := max(maxOverflow-o.total, 0)
	if o.total += len(data); o.err != nil {
		return 0, o.err
	}
	if o.pending = append(o.pending, data[:min(len(data), room)]...); o.file == nil && o.total > o.inMemory {
		o.file, o.err = o.folder.Create(o.name, "txt")
	}
	if o.file != nil && len(o.pending) > 0 {
		_, o.err = o.file.Write(o.pending)
		o.pending = o.pending[:0]
	}
	return len(data), o.err
}

// finish returns the output to show, which names the file if it is not all there was.
func (o *overflow) finish(kept terminals.Output) string {
	if o.file == nil {
		return withMissed(kept)
	}
	if err := cmp.Or(o.err, o.file.Close()); err != nil || kept.Missed == 0 {
		_ = os.Remove(o.file.Name()) // it is incomplete or not needed
		return withMissed(kept)
	}
	saved := fmt.Sprintf("all %d bytes", o.total)
	if o.total > maxOverflow {
		saved = fmt.Sprintf("the first %d of %d bytes", maxOverflow, o.total)
	}
	return fmt.Sprintf("[… cut; %s are in %s …]\n%s", saved, o.file.Name(), text.Tail(kept.Text, overflowShown))
}

// finishWhole is finish for a program, which gets all of the output or an error.
func (o *overflow) finishWhole(result terminals.Result) (string, error) {
	switch {
	case result.Missed == 0:
		return o.finish(result.Output), nil
	case o.total <= o.inMemory:
		return string(o.pending), nil
	}
	ending := fmt.Sprintf("exited with %d", result.ExitCode)
	if o.file == nil {
		return "", errors.Join(spill.TooLongForProgram(ending, ""), o.err)
	}
	return "", errors.Join(spill.TooLongForProgram(ending, o.file.Name()), o.err, o.file.Close())
}
