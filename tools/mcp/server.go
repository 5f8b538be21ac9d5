package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// relistPause spaces the listings of a server that keeps announcing changes.
const relistPause = 500 * time.Millisecond

type phase string

const (
	connecting phase = "connecting"
	connected  phase = "connected"
	failed     phase = "failed"
	disabled   phase = "disabled"
	skipped    phase = "skipped, being pi-dsh itself"
)

// status is how a server is doing at one moment. It is replaced, never changed.
type status struct {
	phase        phase
	err          error
	link         *link
	instructions string
	// tools outlast a lost connection, since calling one reconnects.
	tools []*agent.Tool
	// settled is closed when the attempt to connect is over.
	settled chan struct{}
}

// server keeps one entry connected.
type server struct {
	Entry
	client *Client
	output output
	status atomic.Pointer[status]

	namedNoisy, namedSlow atomic.Bool

	mu     sync.Mutex // held while a connection is replaced
	hangUp func()     // ends the present connection and waits for that
}

func (c *Client) newServer(e Entry) *server {
	s := &server{Entry: e, client: c, hangUp: func() {}}
	first := status{phase: connecting, settled: make(chan struct{})}
	switch {
	case e.Enabled != nil && !*e.Enabled:
		first.phase = disabled
	case e.isOwnProgram(c.opts.Workspace):
		first.phase = skipped
	}
	s.status.Store(&first)
	return s
}

func (s *server) now() *status { return s.status.Load() }

func (s *server) inUse() bool { return s.now().phase != disabled && s.now().phase != skipped }

func (s *server) set(next status) {
	s.status.Store(&next)
	s.client.install()
}

// connect starts a new connection, unless somebody has acted since the caller saw from.
func (s *server) connect(from *status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.now() != from || s.client.life.Err() != nil {
		return
	}
	s.hangUp()
	ctx, cancel := context.WithCancel(s.client.life)
	var running sync.WaitGroup
	s.hangUp = func() { cancel(); running.Wait() }
	attempt := status{phase: connecting, tools: from.tools, settled: make(chan struct{})}
	s.set(attempt)
	running.Go(func() { s.run(ctx, attempt) })
}

func (s *server) disconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hangUp()
}

// run holds one connection from its start to its end.
func (s *server) run(ctx context.Context, state status) {
	settle := sync.OnceFunc(func() { close(state.settled) })
	defer settle()
	fail := func(what string, err error) {
		if ctx.Err() == nil {
			s.client.agent.Warn("the MCP server %s %s: %v", s.Name, what, err)
			s.set(status{phase: failed, err: err, tools: state.tools})
		}
	}
	if s.OAuth != nil || s.Auth != nil {
		fail("cannot be used", errors.New(`pi-dsh supports neither OAuth ("oauth") nor a provider's token ("auth"); put a token in "headers"`))
		return
	}
	l, listed, err := s.dial(ctx)
	if err != nil {
		fail("did not connect", err)
		return
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	defer l.close()
	hello := l.session.InitializeResult()
	// Behind a wrapper, only its greeting gives it away.
	if hello.ServerInfo != nil && hello.ServerInfo.Name == ownName {
		s.set(status{phase: skipped})
		return
	}
	state.phase, state.link, state.instructions, state.tools = connected, l, hello.Instructions, s.adapt(listed)
	s.set(state)
	settle()

	lost := make(chan error, 1)
	watching.Go(func() { lost <- l.session.Wait() })
	var relist <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case err := <-lost:
			fail("was lost, and reconnects when it is next called", l.explain(ctx, errors.Join(errors.New("the connection closed"), err)))
			return
		case <-l.stale:
			if relist == nil {
				relist = time.After(relistPause)
			}
		case <-relist:
			relist = nil
			if listed, err := s.relist(ctx, l); err == nil {
				state.tools = s.adapt(listed)
				s.set(state)
			} else if ctx.Err() == nil {
				s.client.agent.Warn("the MCP server %s did not list its changed tools: %v", s.Name, err)
			}
		}
	}
}

func (s *server) relist(ctx context.Context, l *link) ([]*sdk.Tool, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout(), s.errSilent())
	defer cancel()
	listed, err := l.listTools(ctx)
	if err != nil {
		return nil, l.explain(ctx, err)
	}
	return listed, nil
}

// await waits until the server is no longer connecting, or ctx ends.
func (s *server) await(ctx context.Context) *status {
	if now := s.now(); now.phase == connecting {
		select {
		case <-now.settled:
		case <-ctx.Done():
		}
	}
	return s.now()
}

// ready gives the connection, after making a new one if the last was lost.
func (s *server) ready(ctx context.Context) (*link, error) {
	if now := s.now(); now.phase == failed {
		s.connect(now)
	}
	switch now := s.await(ctx); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case s.client.life.Err() != nil:
		return nil, fmt.Errorf("the MCP server %s has been disconnected, so nothing was run", s.Name)
	case now.phase != connected:
		return nil, fmt.Errorf("the MCP server %s is not connected (%s), so nothing was run", s.Name, now)
	default:
		return now.link, nil
	}
}

func (s *server) noisy() {
	if !s.namedNoisy.Swap(true) {
		s.client.agent.Warn("the MCP server %[1]s prints lines that are not MCP messages, which are ignored; /mcp %[1]s shows them", s.Name)
	}
}
