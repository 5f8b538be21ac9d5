package api

import (
	"context"
	"sync"
)

// Follower keeps one client in step with a session.
type Follower struct {
	session Session
	done    chan struct{}
	err     error // set before done is closed

	mu       sync.Mutex // guards the fields below
	handled  int64
	advanced chan struct{} // closed when handled grows; nil while nobody waits for that
}

// Follow watches a session, and calls handle with each event on a goroutine of its own. The
// first event is a [SessionChanged] with the snapshot, and so is the first after it has fallen
// behind. It goes on until ctx ends or the session closes.
func Follow(ctx context.Context, s Session, watch Watch, handle func(Event)) (*Follower, error) {
	snapshot, events, err := s.Watch(ctx, watch)
	if err != nil {
		return nil, err
	}
	f := &Follower{session: s, done: make(chan struct{})}
	go func() {
		defer close(f.done)
		for f.err == nil {
			handle(Event{Seq: snapshot.Seq, Type: SessionChanged, Snapshot: new(snapshot)})
			f.advance(snapshot.Seq)
			for e := range events {
				handle(e)
				f.advance(e.Seq)
				if e.Type == Closed {
					return
				}
			}
			if ctx.Err() != nil {
				return
			}
			snapshot, events, f.err = s.Watch(ctx, watch)
		}
	}()
	return f, nil
}

func (f *Follower) advance(seq int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.handled = seq
	if f.advanced != nil {
		close(f.advanced)
		f.advanced = nil
	}
}

// CatchUp returns once everything that has happened so far has been handled, or the
// following has ended. The handler must not call it.
func (f *Follower) CatchUp(ctx context.Context) error {
	mark, err := f.session.Do(ctx, Mark{})
	for err == nil {
		f.mu.Lock()
		if f.advanced == nil {
			f.advanced = make(chan struct{})
		}
		handled, advanced := f.handled, f.advanced
		f.mu.Unlock()
		if handled >= mark.Seq {
			return nil
		}
		select {
		case <-advanced:
		case <-f.done:
			return f.err
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// Wait returns once the last event has been handled. It fails if the session was lost.
func (f *Follower) Wait() error {
	<-f.done
	return f.err
}
