package print

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// Streams are where a run writes. Text for a terminal is made inert, and only a terminal is shown progress.
type Streams struct {
	Stdout, Stderr                 io.Writer
	StdoutTerminal, StderrTerminal bool
}

// patience is how long a write may block once the run has been told to stop.
const patience = time.Second

// output writes whole lines, one at a time. A reader that does not read holds the
// run up, but cannot keep it from stopping.
type output struct {
	stopped <-chan struct{}
	// stop ends the run early, when its reader has gone.
	stop func()

	mu             sync.Mutex // guards the fields below
	stdout, stderr stream
}

type stream struct {
	io.Writer
	err error // after which nothing more is written
}

func newOutput(ctx context.Context, streams Streams, stop func()) *output {
	return &output{stopped: ctx.Done(), stop: stop, stdout: stream{Writer: streams.Stdout}, stderr: stream{Writer: streams.Stderr}}
}

func (o *output) print(data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.write(&o.stdout, data)
	if o.stdout.err != nil {
		o.stop()
	}
}

// tell writes a line on stderr, which ends up on a terminal sooner or later.
func (o *output) tell(line string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.write(&o.stderr, []byte(text.Inert(line)+"\n"))
}

// write leaves a stuck write behind, since nothing can interrupt one. It ends with the process.
func (o *output) write(to *stream, data []byte) {
	if to.err != nil {
		return
	}
	written, w := make(chan error, 1), to.Writer
	go func() {
		_, err := w.Write(data)
		written <- err
	}()
	select {
	case to.err = <-written:
		return
	case <-o.stopped:
	}
	select {
	case to.err = <-written:
	case <-time.After(patience):
		to.err = api.ErrInterrupted
	}
}

// failure says why stdout is incomplete, if it is.
func (o *output) failure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stdout.err == nil {
		return nil
	}
	return fmt.Errorf("cannot write the output: %w", o.stdout.err)
}
