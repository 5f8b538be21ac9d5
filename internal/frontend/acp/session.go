package acp

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
)

var errCancelled = jsonrpc.Errorf(jsonrpc.CodeCancelled, "cancelled before it took effect")

// hosted is one session as the client knows it.
type hosted struct {
	*client
	server  *server
	opening Opening
	feed    *feed

	// link is set for a request whose turn has come. A change of preset replaces it.
	link     atomic.Pointer[link]
	starting atomic.Bool
	// requests counts the places in line that have not been left, and asking the open questions.
	requests, asking sync.WaitGroup
	close            func() error

	mu     sync.Mutex // guards the fields below; the feed's lock comes first
	closed bool
	// epoch lasts until the next cancel. Prompts and questions end with the one that they began in.
	epoch    context.Context
	endEpoch context.CancelFunc
	// lastInLine is closed when the newest request lets the next go ahead.
	lastInLine chan struct{}
	arrivals   map[*arrival]bool
	// stopped is set while a cancelled run winds down, and closed when it has.
	stopped   chan struct{}
	switching bool
	attempts  map[string]*attempt
}

// link is a session with the stream of its events.
type link struct {
	api.Session
	events *api.Follower
}

func newHosted(srv *server, o Opening) *hosted {
	s := &hosted{
		client: srv.client, server: srv, opening: o, lastInLine: make(chan struct{}),
		arrivals: map[*arrival]bool{}, attempts: map[string]*attempt{},
	}
	close(s.lastInLine)
	s.feed = &feed{host: s, questions: map[string]context.CancelFunc{}}
	s.epoch, s.endEpoch = context.WithCancel(srv.life)
	s.close = sync.OnceValue(s.shutDown)
	return s
}

// do carries out a request that no cancel should interrupt.
func (s *hosted) do(request api.Request) (api.Reply, error) {
	opened := s.link.Load()
	if opened == nil {
		return api.Reply{}, notOpen(s.opening.ID)
	}
	return opened.Do(context.Background(), request)
}

func (s *hosted) state() (*api.State, error) {
	reply, err := s.do(api.GetState{})
	return reply.State, err
}

// catchUp returns when the client has been sent every event so far.
func (s *hosted) catchUp() {
	if opened := s.link.Load(); opened != nil {
		_ = opened.events.CatchUp(context.Background()) // it fails only once the session has closed
	}
}

// place keeps a session's requests in their order of arrival without holding up the connection.
type place struct {
	host  *hosted
	ahead <-chan struct{}
	// pass lets the next request go ahead.
	pass func()
}

// enter must be called before the request is released.
func (s *hosted) enter() (*place, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, notOpen(s.opening.ID)
	}
	passed := make(chan struct{})
	p := &place{host: s, ahead: s.lastInLine, pass: sync.OnceFunc(func() { close(passed) })}
	s.lastInLine = passed
	s.requests.Add(1)
	return p, nil
}

func (p *place) wait(ctx context.Context) error {
	select {
	case <-p.ahead:
	case <-ctx.Done():
	}
	p.host.mu.Lock()
	defer p.host.mu.Unlock()
	if p.host.closed || ctx.Err() != nil {
		return errCancelled
	}
	return nil
}

func (p *place) leave() {
	// A request that gave up must not let those behind it overtake the one ahead.
	go func() {
		defer p.host.requests.Done()
		<-p.ahead
		p.pass()
	}()
}

// cancel ends the run, the prompts that wait and the open questions. Children and jobs go on.
func (s *hosted) cancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The run goes first, or it would take a dropped question for a refusal and carry on.
	s.abortLocked()
	s.endEpoch()
	s.epoch, s.endEpoch = context.WithCancel(s.life)
}

func (s *hosted) abort() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abortLocked()
}

func (s *hosted) abortLocked() {
	reply, _ := s.do(api.Abort{TakeBack: true}) // it fails only where nothing can be running
	if reply.Busy && s.stopped == nil {
		s.stopped = make(chan struct{})
	}
}

// noteStop notes that a cancelled run is over: it has settled, or nothing is running.
func (s *hosted) noteStop(settled bool) {
	s.mu.Lock()
	stopped := s.stopped
	s.mu.Unlock()
	if stopped == nil {
		return
	}
	if state, err := s.state(); !settled && err == nil && state.Busy {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	close(stopped)
	s.stopped = nil
}

func (s *hosted) awaitStop() {
	s.mu.Lock()
	stopped := s.stopped
	s.mu.Unlock()
	if stopped != nil {
		<-stopped
	}
}

// hasWorkBesideRuns reports whether a command runs, or something cancelled has yet to end.
func (s *hosted) hasWorkBesideRuns() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for a := range s.arrivals {
		if a.command || a.ctx.Err() != nil {
			return true
		}
	}
	return s.stopped != nil
}

// hasPromisedWork reports whether there is work whose result the model has yet to see.
func (s *hosted) hasPromisedWork() bool {
	reply, _ := s.do(api.GetWork{}) // a session that has closed has none
	return slices.ContainsFunc(reply.Work, api.Work.Promised)
}

// refuseMore is the first half of closing.
func (s *hosted) refuseMore() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.abortLocked()
	s.endEpoch()
}

// disconnect closes the session, and returns once its last event has been handled.
func (s *hosted) disconnect() error {
	opened := s.link.Load()
	if opened == nil {
		return nil
	}
	err := errors.Join(opened.Close(), opened.events.Wait())
	s.asking.Wait()
	return err
}

func (s *hosted) shutDown() error {
	s.requests.Wait()
	defer s.server.forget(s)
	return s.disconnect()
}
