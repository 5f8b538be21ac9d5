package acp

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

var errCancelled = jsonrpc.Errorf(jsonrpc.CodeCancelled, "cancelled before it took effect")

// hosted is one session as the client knows it.
type hosted struct {
	*client
	server *server
	id     string
	feed   *feed

	app      atomic.Pointer[roster.App]
	heard    atomic.Pointer[agent.Subscription]
	starting atomic.Bool
	// published is closed, by letHear, once the client may be sent updates.
	published chan struct{}
	letHear   func()
	// requests counts the places in line that have not been left.
	requests sync.WaitGroup
	close    func() error

	mu     sync.Mutex // guards the fields below; the feed's lock comes first
	closed bool
	// epoch lasts until the next cancel. Prompts and questions end with the one that they began in.
	epoch    context.Context
	endEpoch context.CancelFunc
	// lastInLine is closed when the newest request lets the next go ahead.
	lastInLine chan struct{}
	// turns are the prompts that have not reached the inbox, and the commands that run.
	turns map[*turn]bool
	// aborted is set while a cancelled run winds down, and closed when it has.
	aborted   chan struct{}
	switching bool
	attempts  map[string]*attempt
}

func newHosted(srv *server, id string) *hosted {
	s := &hosted{
		client: srv.client, server: srv, id: id, published: make(chan struct{}), lastInLine: make(chan struct{}),
		turns: map[*turn]bool{}, attempts: map[string]*attempt{},
	}
	close(s.lastInLine)
	s.feed = &feed{host: s}
	s.epoch, s.endEpoch = context.WithCancel(srv.life)
	s.letHear = sync.OnceFunc(func() { close(s.published) })
	s.close = sync.OnceValue(s.shutDown)
	return s
}

// session returns the agent, which exists for a request whose turn has come.
func (s *hosted) session() *roster.Session { return s.app.Load().Session() }

// catchUp returns when the client has been sent every event so far.
func (s *hosted) catchUp() {
	if heard := s.heard.Load(); heard != nil {
		heard.Flush()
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
		return nil, notOpen(s.id)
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
	s.abort()
	s.endEpoch()
	s.epoch, s.endEpoch = context.WithCancel(s.life)
}

// abort is called with the lock held.
func (s *hosted) abort() {
	if s.app.Load() == nil {
		return
	}
	current := s.session()
	if current.Busy() && s.aborted == nil {
		s.aborted = make(chan struct{})
	}
	current.Abort()
	current.TakeBack()
}

// windDown notes that a cancelled run is over, and reports whether the client must still wait for a turn.
func (s *hosted) windDown(settled bool) (turnsLeft bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.aborted != nil && (settled || !s.session().Busy()) {
		close(s.aborted)
		s.aborted = nil
	}
	for t := range s.turns {
		turnsLeft = turnsLeft || t.local || t.ctx.Err() != nil
	}
	return turnsLeft
}

func (s *hosted) awaitAbort() {
	s.mu.Lock()
	aborted := s.aborted
	s.mu.Unlock()
	if aborted != nil {
		<-aborted
	}
}

func (s *hosted) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// refuseMore is the first half of closing.
func (s *hosted) refuseMore() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.abort()
	s.endEpoch()
}

func (s *hosted) shutDown() (err error) {
	s.requests.Wait()
	s.letHear()
	if opened := s.app.Load(); opened != nil {
		err = opened.Close()
	}
	s.feed.mute()
	s.server.forget(s)
	return err
}
