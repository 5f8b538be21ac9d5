package lsp

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

var errGivenUp = errors.New("it keeps failing, so it is off until /reload")

// slot keeps one server running, and gives it to one user at a time.
type slot struct {
	pool   *pool
	server Server
	mode   sandbox.Mode
	life   context.Context
	end    context.CancelFunc
	// behind is set from when a check takes too long until one ends well. Edits do not wait meanwhile.
	behind atomic.Bool

	// turn holds a value while somebody uses the fields below.
	turn     chan struct{}
	client   *client
	failures int
	// untold are errors that were found after their edit's result had gone.
	untold []problem
}

// use runs work on the server, which it starts if need be.
func (s *slot) use(ctx context.Context, work func(context.Context, *client) error) error {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	var err error
	select {
	case s.turn <- struct{}{}:
		err = debuglog.Guard(func() error { return s.run(ctx, work) })
		<-s.turn
	case <-ctx.Done():
		err = ctx.Err()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("it gave no answer in a minute")
	}
	return err
}

func (s *slot) run(ctx context.Context, work func(context.Context, *client) error) (err error) {
	switch {
	case s.life.Err() != nil:
		return errors.New("it has been shut down")
	case s.failures >= maxStarts:
		return errGivenUp
	case s.client != nil && s.client.ended():
		s.stop()
	}
	if s.client == nil {
		if s.client, err = start(s.server, s.pool.Sandbox, s.mode); err != nil {
			return s.failed(err)
		}
		if err := s.client.initialize(ctx); err != nil {
			if errors.Is(err, context.Canceled) {
				s.stop()
				return err
			}
			return s.failed(err)
		}
	}
	if err = work(ctx, s.client); errors.Is(err, jsonrpc.ErrClosed) {
		return s.failed(err)
	}
	if err == nil {
		s.failures = 0
	}
	return err
}

// failed ends the server, and adds what it last printed to the cause.
func (s *slot) failed(cause error) error {
	if c := s.client; c != nil {
		s.stop()
		if errors.Is(cause, jsonrpc.ErrClosed) {
			cause = errors.New("it stopped")
		}
		if printed := c.stderr.String(); printed != "" {
			cause = fmt.Errorf("%w: %s", cause, printed)
		}
	}
	if s.failures++; s.failures == maxStarts {
		s.pool.agent.Warn("The language server %s is off until /reload: %v", s.server.name, cause)
	}
	return cause
}

func (s *slot) stop() {
	if s.client != nil {
		s.client.stop()
		s.client = nil
	}
}

func (s *slot) close() {
	s.end()
	s.turn <- struct{}{}
	s.stop()
	<-s.turn
}
