package print

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/outlet"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// Streams are where a run writes. Text for a terminal is made inert.
type Streams struct {
	Stdout, Stderr io.Writer
	StdoutTerminal bool
	// Quiet keeps the lines of progress off Stderr.
	Quiet bool
}

// patience is how long a write may block once the run has been told to stop.
const patience = time.Second

// output writes whole lines, one at a time.
type output struct {
	// stop ends the run early, when its reader has gone.
	stop func()

	mu             sync.Mutex // keeps the two apart where they share a terminal
	stdout, stderr *outlet.Outlet
}

func newOutput(ctx context.Context, streams Streams, stop func()) *output {
	return &output{stop: stop, stdout: outlet.New(streams.Stdout, ctx.Done(), patience), stderr: outlet.New(streams.Stderr, ctx.Done(), patience)}
}

func (o *output) print(data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stdout.Send(data) != nil {
		o.stop()
	}
}

// tell writes a line on stderr, which ends up on a terminal sooner or later.
func (o *output) tell(line string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_ = o.stderr.Send([]byte(text.Inert(line) + "\n")) // there is nowhere else to say it
}

// failure says why stdout is incomplete, if it is.
func (o *output) failure() error {
	err := o.stdout.Err()
	if errors.Is(err, outlet.ErrUnread) {
		err = api.ErrInterrupted
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write the output: %w", err)
}
