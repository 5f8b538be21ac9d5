package acp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"
)

// stuckAfter is how long a client that has closed our input may leave our output unread.
const stuckAfter = 3 * time.Second

var errClientGone = errors.New("the client has gone")

// pipes are the two streams to the client. They end the server once nobody is listening.
type pipes struct {
	in   io.Reader
	out  io.Writer
	stop context.CancelCauseFunc

	inputEnded atomic.Bool
	// steps counts the starts and ends of writes, so it is odd during one.
	steps atomic.Int64
}

func (p *pipes) Read(data []byte) (int, error) {
	n, err := p.in.Read(data)
	if err != nil {
		p.inputEnded.Store(true)
		p.stopIfStuck(0)
	}
	return n, err
}

// stopIfStuck looks again and again, for the short while that the process has left.
func (p *pipes) stopIfStuck(before int64) {
	now := p.steps.Load()
	if now == before && now%2 == 1 {
		p.stop(nil)
		return
	}
	time.AfterFunc(stuckAfter, func() { p.stopIfStuck(now) })
}

// Write goes in pieces, so that a slow reader of a long message is not taken for a stuck one.
func (p *pipes) Write(data []byte) (written int, _ error) {
	for piece := range slices.Chunk(data, 32<<10) {
		p.steps.Add(1)
		n, err := p.out.Write(piece)
		p.steps.Add(1)
		written += n
		if err != nil && p.inputEnded.Load() {
			p.stop(nil)
		}
		if err != nil {
			p.stop(fmt.Errorf("%w: %w", errClientGone, err))
			return written, err
		}
	}
	return written, nil
}
