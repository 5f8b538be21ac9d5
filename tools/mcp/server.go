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
	signedOut  phase = "needs sign-in"
	expired    phase = "idle, since its session expired"
	disabled   phase = "disabled"
	skipped    phase = "skipped, being pi-dsh itself"
)

// status is how a server is doing at one moment. It is replaced, never changed.
type status struct {
	phase        phase
	err          error
	link         *link
	instructions string
	// What it offers outlasts a lost connection, since using it reconnects.
	offered
	// settled is closed when the attempt to connect is over.
	settled chan struct{}
}

// offered is a server's offer, as the agent has it.
type offered struct {
	tools   []*agent.Tool
	prompts []prompt
	// A server may serve resources that it links to, and yet have none to list.
	hasResources, servesResources bool
}

func (s *server) adaptOffer(l *link, found offer) offered {
	can := l.session.InitializeResult().Capabilities
	return offered{s.adapt(found.tools), s.adaptPrompts(found.prompts), found.hasResources, can != nil && can.Resources != nil}
}

// server keeps one entry connected.
type server struct {
	Entry
	client *Client
	output output
	status atomic.Pointer[status]

	namedNoisy, namedSlow atomic.Bool
	// linksResources is set once a result has linked to a resource.
	linksResources atomic.Bool
	signingIn      sync.Mutex // held while the user is asked to sign in

	mu     sync.Mutex // held while a connection is replaced
	hangUp func()     // ends the present connection and waits for that
	// dropped is set once the client has let the server go. A call that still holds one of its tools must not start it again.
	dropped atomic.Bool
}

func (c *Client) newServer(e Entry) *server {
	s := &server{Entry: e, client: c, hangUp: func() {}}
	first := status{phase: connecting, settled: make(chan struct{})}
	switch {
	case !e.enabled():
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
	s.connectIf(func(now *status) bool { return now == from })
}

// replace starts a new connection in place of old, unless somebody else has.
func (s *server) replace(old *link) {
	s.connectIf(func(now *status) bool { return now.link == old })
}

func (s *server) connectIf(wanted func(now *status) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !wanted(s.now()) || s.gone() {
		return
	}
	s.hangUp()
	ctx, cancel := context.WithCancel(s.client.life)
	var running sync.WaitGroup
	s.hangUp = func() { cancel(); running.Wait() }
	attempt := status{phase: connecting, offered: s.now().offered, settled: make(chan struct{})}
	s.set(attempt)
	running.Go(func() { s.run(ctx, attempt) })
}

func (s *server) gone() bool { return s.dropped.Load() || s.client.life.Err() != nil }

// disconnect ends the connection for good.
func (s *server) disconnect() {
	s.dropped.Store(true)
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
			next := status{phase: failed, err: err, offered: state.offered}
			if _, refused := errors.AsType[*signInError](err); refused {
				next.phase = signedOut
			}
			s.client.warn("the MCP server %s %s: %v", s.Name, what, err)
			s.set(next)
		}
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
	state.phase, state.link, state.instructions, state.offered = connected, l, hello.Instructions, s.adaptOffer(l, listed)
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
			if errors.Is(err, sdk.ErrSessionMissing) {
				s.set(status{phase: expired, instructions: state.instructions, offered: state.offered})
				return
			}
			fail("was lost, and reconnects when it is next called", l.explain(ctx, errors.Join(errors.New("the connection closed"), err)))
			return
		case <-l.stale:
			if relist == nil {
				relist = time.After(relistPause)
			}
		case <-relist:
			relist = nil
			if listed, err := s.relist(ctx, l); err == nil {
				state.offered = s.adaptOffer(l, listed)
				s.set(state)
			} else if ctx.Err() == nil {
				s.client.warn("the MCP server %s did not list what has changed: %v", s.Name, err)
			}
		}
	}
}

func (s *server) relist(ctx context.Context, l *link) (offer, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout(), s.errSilent())
	defer cancel()
	listed, err := l.list(ctx)
	if err != nil {
		return offer{}, l.explain(ctx, err)
	}
	return listed, nil
}

// await waits until the server is no longer connecting and its tools can be called, or ctx ends.
func (s *server) await(ctx context.Context) *status {
	if now := s.now(); now.phase == connecting || now.phase == connected {
		select {
		case <-now.settled:
		case <-ctx.Done():
		}
	}
	return s.now()
}

// ready gives the status of a live connection, after making a new one if the last was lost.
func (s *server) ready(ctx context.Context) (*status, error) {
	if now := s.now(); now.phase == failed || now.phase == signedOut || now.phase == expired {
		s.connect(now)
	}
	switch now := s.await(ctx); {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case s.gone():
		return nil, fmt.Errorf("the MCP server %s has been disconnected, so nothing was run", s.Name)
	case now.phase == signedOut:
		return nil, fmt.Errorf("the MCP server %s ran nothing: %w", s.Name, now.err)
	case now.phase != connected:
		return nil, fmt.Errorf("the MCP server %s is not connected (%s), so nothing was run", s.Name, now)
	default:
		return now, nil
	}
}

func (s *server) noisy() {
	if !s.namedNoisy.Swap(true) {
		s.client.warn("the MCP server %[1]s prints lines that are not MCP messages, which are ignored; /mcp %[1]s shows them", s.Name)
	}
}
