// Package outlet writes to a pipe whose reader may stop reading. Such a reader
// holds the program up, but cannot keep it from stopping.
package outlet

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

// pieceSize is small enough that a slow reader can be told from one that has stopped.
const pieceSize = 64 << 10

// ErrUnread is a write that was given up.
var ErrUnread = errors.New("nobody reads it")

// Outlet writes one whole text at a time. It is safe for concurrent use.
type Outlet struct {
	to       io.Writer
	stopping <-chan struct{}
	patience time.Duration

	mu  sync.Mutex
	err error // after which nothing more is written
}

// New makes an outlet whose writes block for as long as they must until stopping
// is closed, and from then on for no longer than patience.
func New(to io.Writer, stopping <-chan struct{}, patience time.Duration) *Outlet {
	return &Outlet{to: to, stopping: stopping, patience: patience}
}

// Send writes data, which must not change afterwards. Once it has failed it always does.
func (o *Outlet) Send(data []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for piece := range slices.Chunk(data, pieceSize) {
		if o.err == nil {
			o.err = o.write(piece)
		}
	}
	return o.err
}

// Err says why the output is incomplete, if it is.
func (o *Outlet) Err() error { return o.Send(nil) }

// write leaves a stuck write behind, since nothing can interrupt one. It ends with the process.
func (o *Outlet) write(data []byte) error {
	written := make(chan error, 1)
	go func() {
		_, err := o.to.Write(data)
		written <- err
	}()
	select {
	case err := <-written:
		return err
	case <-o.stopping:
	}
	select {
	case err := <-written:
		return err
	case <-time.After(o.patience):
		return ErrUnread
	}
}
