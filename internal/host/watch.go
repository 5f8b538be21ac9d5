package host

import (
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Watch implements [api.Session].
func (h *Host) Watch(ctx context.Context, wanted api.Watch) (api.Snapshot, iter.Seq[api.Event], error) {
	watch := h.watchSession
	if wanted.Item != nil {
		watch = h.watchItem
	}
	snapshot, events, err := watch(ctx, wanted)
	return snapshot, events, failure(err).Err()
}

func (h *Host) watchSession(ctx context.Context, wanted api.Watch) (api.Snapshot, iter.Seq[api.Event], error) {
	snapshot, events, err := h.feed.watch(ctx, wanted)
	if err == nil && wanted.State && snapshot.Header.ID != "" {
		s := h.session()
		snapshot.State = h.state(s)
		s.Changed() // so that no older state, already on its way, has the last word
	}
	return snapshot, events, err
}

// views are the items that clients have open: a child's *session.Log or an agent.Console, by id.
type views struct{ open sync.Map }

var errViewClosed = errors.New("that view is no longer open")

func (h *Host) watchItem(ctx context.Context, wanted api.Watch) (none api.Snapshot, _ iter.Seq[api.Event], _ error) {
	if h.App() == nil {
		return none, nil, errNotStarted
	}
	item, err := findItem(h.session(), *wanted.Item)
	if err != nil {
		return none, nil, err
	}
	viewing, leave, err := h.enter(ctx)
	if err != nil {
		return none, nil, err
	}
	var opened view
	switch {
	case wanted.Console != nil && item.Attach != nil:
		opened, err = viewConsole(item, *wanted.Console)
	case wanted.Console == nil && item.Transcript != nil:
		opened, err = viewConversation(ctx, item, wanted)
	default:
		err = usagef("%q has nothing of that kind to watch", item.Text)
	}
	if err != nil {
		leave()
		return none, nil, err
	}
	id := rand.Text()
	opened.snapshot.View = id
	h.views.open.Store(id, opened.subject)
	viewing, stop := context.WithCancel(viewing)
	context.AfterFunc(viewing, func() {
		defer leave()
		h.views.open.Delete(id)
		opened.close()
	})
	return opened.snapshot, func(yield func(api.Event) bool) {
		defer stop()
		opened.events(yield)
	}, nil
}

type view struct {
	subject  any
	snapshot api.Snapshot
	events   iter.Seq[api.Event]
	close    func()
}

func viewConversation(ctx context.Context, item agent.Item, wanted api.Watch) (view, error) {
	opened, err := item.Transcript()
	if err != nil {
		return view{}, err
	}
	f := newFeed()
	if opened.Live != nil {
		f.follow(opened.Log, opened.Live.Subscribe, nil, nil)
	} else {
		f.follow(opened.Log, nil, nil, nil)
	}
	snapshot, events, err := f.watch(ctx, wanted)
	return view{subject: opened.Log, snapshot: snapshot, events: events, close: func() {
		if f.heard != nil {
			f.heard.Close()
		}
		f.end()
		opened.Close()
	}}, err
}

// viewConsole reads only as fast as the client does, so nothing piles up here.
func viewConsole(item agent.Item, size api.Size) (view, error) {
	console, err := item.Attach(size.Cols, size.Rows)
	if err != nil {
		return view{}, err
	}
	events := func(yield func(api.Event) bool) {
		buffer := make([]byte, 32<<10)
		for seq := int64(1); ; seq++ {
			n, err := console.Read(buffer)
			if n > 0 && !yield(api.Event{Seq: seq, Type: api.ConsoleOutput, Data: slices.Clone(buffer[:n])}) {
				return
			}
			if err != nil {
				yield(api.Event{Seq: seq + 1, Type: api.Closed})
				return
			}
		}
	}
	return view{subject: console, events: events, close: func() { _ = console.Close() }}, nil // nothing more is wanted of it
}

func subjectOf[T any](v *views, id string) (T, error) {
	opened, _ := v.open.Load(id)
	subject, found := opened.(T)
	if !found {
		return subject, errViewClosed
	}
	return subject, nil
}

func (v *views) typeIn(r api.TypeInConsole) error {
	console, err := subjectOf[agent.Console](v, r.View)
	if err == nil {
		_, err = console.Write(r.Data)
	}
	return err
}

func (v *views) resize(r api.ResizeConsole) error {
	console, err := subjectOf[agent.Console](v, r.View)
	if err != nil {
		return err
	}
	return console.Resize(r.Size.Cols, r.Size.Rows)
}

// Entries implements [api.Session].
func (h *Host) Entries(ctx context.Context, page api.Page) ([]api.Entry, error) {
	_, leave, err := h.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	var log *session.Log
	switch {
	case page.Last == "":
		return nil, nil
	case page.View != "":
		log, err = subjectOf[*session.Log](&h.views, page.View)
	case h.App() == nil:
		err = errNotStarted
	default:
		log = h.session().Log()
	}
	var entries []api.Entry
	if err == nil {
		entries, err = readPage(log, page)
	}
	return entries, failure(err).Err()
}
