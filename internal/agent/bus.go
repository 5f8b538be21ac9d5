package agent

import (
	"context"
	"slices"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// bus hands events to listeners without ever making the sender wait.
type bus struct {
	mu        sync.Mutex
	listeners []*Subscription
	attended  bool    // a front end has subscribed
	unheard   []Event // warnings from before that
	changes   chan struct{}
}

// maxUnheard bounds the warnings kept for an agent that no front end ever attends.
const maxUnheard = 100

// Subscription is one listener. It hears every event, in order, on a goroutine
// of its own; while it lags, deltas and progress reports are merged.
type Subscription struct {
	agent    *Agent
	listen   func(Event)
	done     chan struct{}
	panicked bool // belongs to the listener's goroutine

	mu      sync.Mutex
	stirred *sync.Cond
	queue   []Event
	sent    int // events queued so far, and
	heard   int // those delivered
	stale   bool
	closed  bool
}

// Subscribe starts a listener.
func (a *Agent) Subscribe(listen func(Event)) *Subscription { return a.subscribe(listen, false) }

// Attend is Subscribe for a front end: the first one also gets the warnings from start-up.
func (a *Agent) Attend(listen func(Event)) *Subscription { return a.subscribe(listen, true) }

func (a *Agent) subscribe(listen func(Event), attends bool) *Subscription {
	b := &a.bus
	s := &Subscription{agent: a, listen: listen, done: make(chan struct{})}
	s.stirred = sync.NewCond(&s.mu)
	b.mu.Lock()
	defer b.mu.Unlock()
	if attends {
		s.queue, s.sent = b.unheard, len(b.unheard)
		b.unheard, b.attended = nil, true
	}
	b.listeners = append(b.listeners, s)
	go s.deliver()
	return s
}

// Emit tells every listener of an event. It never blocks.
func (a *Agent) Emit(e Event) {
	e.Text = secret.Mask(e.Text)
	b := &a.bus
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.attended && (e.Type == Warning || e.Type == Info) && len(b.unheard) < maxUnheard {
		b.unheard = append(b.unheard, e)
	}
	if e.Type == StateChanged && b.changes != nil {
		close(b.changes)
		b.changes = nil
	}
	for _, s := range b.listeners {
		s.push(e)
	}
}

// Changed says that a pack's widgets, work or commands may differ now.
func (a *Agent) Changed() { a.Emit(Event{Type: StateChanged}) }

// Changes returns a channel that is closed at the next [Agent.Changed]. Take it
// before reading the state that you are waiting on.
func (a *Agent) Changes() <-chan struct{} {
	b := &a.bus
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changes == nil {
		b.changes = make(chan struct{})
	}
	return b.changes
}

func (b *bus) close() {
	b.mu.Lock()
	listeners := slices.Clone(b.listeners)
	b.mu.Unlock()
	for _, s := range listeners {
		s.Close()
	}
}

func (s *Subscription) push(e Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.merge(e) {
		return
	}
	s.queue, s.sent = append(s.queue, e), s.sent+1
	s.stirred.Broadcast()
}

// maxMergedDelta keeps merging linear in the size of a reply.
const maxMergedDelta = 4096

// merge folds e into an event that still waits, if nothing is lost by that.
func (s *Subscription) merge(e Event) bool {
	switch e.Type {
	case StateChanged:
		waiting := s.stale
		s.stale = true
		return waiting
	case MessageUpdate:
		if len(s.queue) == 0 {
			return false
		}
		last := &s.queue[len(s.queue)-1].Delta
		adds := e.Delta.Type == llm.TextDelta || e.Delta.Type == llm.ThinkingDelta || e.Delta.Type == llm.ToolCallDelta
		if adds && last.Type == e.Delta.Type && last.Index == e.Delta.Index && len(last.Text) < maxMergedDelta {
			last.Text, last.Usage = last.Text+e.Delta.Text, e.Delta.Usage
			return true
		}
	case ToolUpdate:
		for i := len(s.queue) - 1; i >= 0 && s.queue[i].Type == ToolUpdate; i-- {
			if s.queue[i].Call.ID == e.Call.ID {
				s.queue[i] = e
				return true
			}
		}
	}
	return false
}

func (s *Subscription) deliver() {
	defer close(s.done)
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		for len(s.queue) == 0 {
			if s.closed {
				return
			}
			s.stirred.Wait()
		}
		batch := s.queue
		s.queue, s.stale = nil, false
		s.mu.Unlock()
		for _, e := range batch {
			s.hear(e)
		}
		s.mu.Lock()
		s.heard += len(batch)
		s.stirred.Broadcast()
	}
}

// hear lets a listener that panics miss that event and spoil nothing else.
func (s *Subscription) hear(e Event) {
	err := debuglog.Guard(func() error { s.listen(e); return nil })
	if err != nil && !s.panicked {
		s.panicked = true // it is told once, since the warning is an event too
		s.agent.Warn("a listener missed the event %s: %v", e.Type, err)
	}
}

// maxBacklog is how many events a listener may fall behind before the loop waits for it.
const maxBacklog = 10000

// awaitListeners bounds the listeners' queues without dropping an event: a run
// whose output nobody reads takes no further step.
func (b *bus) awaitListeners(ctx context.Context) {
	b.mu.Lock()
	listeners := slices.Clone(b.listeners)
	b.mu.Unlock()
	for _, s := range listeners {
		s.awaitBacklog(ctx)
	}
}

func (s *Subscription) awaitBacklog(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stirred.Broadcast()
	})()
	for s.sent-s.heard > maxBacklog && ctx.Err() == nil {
		s.stirred.Wait()
	}
}

// Flush waits until the listener has heard everything emitted so far. The listener must not call it.
func (s *Subscription) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sent := s.sent; s.heard < sent; {
		s.stirred.Wait()
	}
}

// Close lets the listener hear what is queued, and waits for it. The listener must not call it.
func (s *Subscription) Close() {
	b := &s.agent.bus
	b.mu.Lock()
	b.listeners = slices.DeleteFunc(b.listeners, func(other *Subscription) bool { return other == s })
	b.mu.Unlock()
	s.mu.Lock()
	s.closed = true
	s.stirred.Broadcast()
	s.mu.Unlock()
	<-s.done
}
