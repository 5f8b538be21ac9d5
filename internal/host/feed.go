package host

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

const (
	// maxBacklog is how many events may wait for a client before it is dropped.
	maxBacklog = 10_000
	// patientBacklog is how many may wait for a lossless client before the agent waits too.
	patientBacklog = 1000
)

// feed numbers a conversation's events and hands them to its watchers. It keeps what it has
// told them, which may lag behind the agent, so that a snapshot and the events after it fit
// together with no gap and no repeat.
type feed struct {
	// unsent bears on the verdict of a root session's run. A child's feed has none.
	unsent *unsent

	mu       sync.Mutex // guards everything here and in the watchers
	seq      int64
	watchers map[*watcher]bool
	ended    bool
	// drained is closed when a watcher takes events or goes; it is nil while nobody waits for that.
	drained chan struct{}

	log      *session.Log
	heard    *agent.Subscription
	leaf     *session.Entry
	known    int // entries before this Seq have been told of
	progress progress
	// runs counts the runs that did anything, in any session, and newestRun is how the last of them ended.
	runs      int
	newestRun agent.Outcome
	settler   settler
	questions []*pendingQuestion
}

type watcher struct {
	api.Watch
	queue   []api.Event
	dropped bool
	stirred chan struct{}
}

func newFeed() *feed { return &feed{watchers: map[*watcher]bool{}} }

// follow turns to a conversation. subscribe is nil for one that has ended, and state and root are nil for a child's.
func (f *feed) follow(log *session.Log, subscribe func(func(agent.Event)) *agent.Subscription, state func() *api.State, root *roster.Session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.turnSettlerTo(root)
	// Subscribing comes first, so that an entry is told of twice rather than never. known drops the repeat.
	if subscribe != nil {
		f.heard = subscribe(func(e agent.Event) { f.hear(e, state, root) })
	}
	f.log, f.leaf, f.known, f.progress = log, log.Leaf(), 0, progress{}
	if f.leaf != nil {
		f.known = f.leaf.Seq + 1
	}
	f.send(api.Event{Type: api.SessionChanged, Snapshot: new(f.snapshot(f.seq + 1))})
}

// hear runs on the subscription's goroutine. It asks the packs before it takes the lock,
// since a pack may hold its own while it puts a question.
func (f *feed) hear(heard agent.Event, state func() *api.State, root *roster.Session) {
	e := translate(heard)
	if e.Type == api.Settled || e.Type == api.StateChanged {
		defer f.sendSettledIfFinal()
	}
	switch {
	case e.Type == api.StateChanged && state != nil && f.wantsState():
		e.State = state()
	case e.Type == api.StateChanged:
		return
	case e.Type == api.Settled && root != nil:
		f.describeSettled(root, &e, *heard.Outcome)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch e.Type {
	case api.EntryAppended:
		if heard.Entry.Seq < f.known {
			return
		}
		f.leaf, f.known = heard.Entry, heard.Entry.Seq+1
		if heard.Entry.Role == api.RoleAssistant {
			f.progress.forget(api.MessageStart, api.MessageUpdate)
		}
		e.Entry = readEntry(f.log, heard.Entry, f.wants(func(w api.Watch) bool { return w.Messages }))
	case api.Rewound:
		f.leaf = heard.Entry
	case api.RunStart:
		f.sendSettledAsFollowed()
	case api.RunEnd:
		f.settler.begin()
		if f.wants(func(w api.Watch) bool { return w.RunMessages }) {
			e.Messages = messagesOf(f.log, heard.Entries)
		}
	case api.Settled:
		if e.Outcome.Status != api.Completed || e.Outcome.Reply != nil {
			f.runs, f.newestRun = f.runs+1, *heard.Outcome
		}
	}
	f.progress.apply(e)
	if e.Type == api.Settled {
		f.settle(e, *heard.Outcome)
	} else {
		f.send(e)
	}
}

func (f *feed) wants(detail func(api.Watch) bool) bool {
	for w := range f.watchers {
		if detail(w.Watch) {
			return true
		}
	}
	return false
}

func (f *feed) wantsState() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.wants(func(w api.Watch) bool { return w.State })
}

// flush waits until everything that the agent has emitted has been sent on.
func (f *feed) flush() {
	f.mu.Lock()
	heard := f.heard
	f.mu.Unlock()
	if heard != nil {
		heard.Flush()
		f.sendSettledIfFinal()
	}
}

func (f *feed) countRuns() int {
	f.flush()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.runs
}

// lastRunSince is how the newest run ended, unless it is among the first count.
func (f *feed) lastRunSince(count int) agent.Outcome {
	f.flush()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.runs == count {
		return agent.Outcome{}
	}
	return f.newestRun
}

func (f *feed) publish(e api.Event) (seq int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.send(e)
	return f.seq
}

func (f *feed) send(e api.Event) {
	f.seq++
	e.Seq = f.seq
	for w := range f.watchers {
		switch last := len(w.queue) - 1; {
		case e.Type == api.StateChanged && !w.State:
			continue
		case e.Type == api.StateChanged && last >= 0 && w.queue[last].Type == api.StateChanged:
			w.queue[last] = e
		case len(w.queue) >= maxBacklog && !w.Lossless:
			w.queue, w.dropped = nil, true
			delete(f.watchers, w)
		default:
			w.queue = append(w.queue, e)
		}
		select {
		case w.stirred <- struct{}{}:
		default:
		}
	}
}

// end sends the last event.
func (f *feed) end() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sendSettled()
	f.send(api.Event{Type: api.Closed})
	f.ended = true
	clear(f.watchers)
}

func (f *feed) snapshot(seq int64) api.Snapshot {
	now := api.Snapshot{Seq: seq, Leaf: idOf(f.leaf), InProgress: f.progress.retell()}
	if f.log != nil {
		now.Header = f.log.Header()
	}
	for _, q := range f.questions {
		now.Questions = append(now.Questions, q.Question)
	}
	return now
}

func (f *feed) watch(ctx context.Context, wanted api.Watch) (api.Snapshot, iter.Seq[api.Event], error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		return api.Snapshot{}, nil, agent.ErrClosed
	}
	// The newest entry may have been told of without its message, and its MessageEnd be yet to come.
	if f.leaf != nil && len(f.progress.told) > 0 {
		f.progress.forgetCall(readEntry(f.log, f.leaf, true).Message)
	}
	w := &watcher{Watch: wanted, stirred: make(chan struct{}, 1)}
	f.watchers[w] = true
	leave := func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.watchers, w)
		f.signalDrained()
	}
	stop := context.AfterFunc(ctx, leave)
	return f.snapshot(f.seq), func(yield func(api.Event) bool) {
		defer leave()
		defer stop()
		for {
			e, found := f.next(ctx, w)
			if !found || !yield(e) || e.Type == api.Closed {
				return
			}
		}
	}, nil
}

// next waits for a watcher's next event. There is none once ctx has ended or the watcher has been dropped.
func (f *feed) next(ctx context.Context, w *watcher) (api.Event, bool) {
	for ctx.Err() == nil {
		f.mu.Lock()
		if len(w.queue) > 0 {
			e := w.queue[0]
			w.queue[0], w.queue = api.Event{}, w.queue[1:]
			f.signalDrained()
			f.mu.Unlock()
			return e, true
		}
		dropped := w.dropped
		f.mu.Unlock()
		if dropped {
			break
		}
		select {
		case <-w.stirred:
		case <-ctx.Done():
		}
	}
	return api.Event{}, false
}

func (f *feed) signalDrained() {
	if f.drained != nil {
		close(f.drained)
		f.drained = nil
	}
}

// waitForRoom returns once no lossless watcher is far behind.
func (f *feed) waitForRoom(ctx context.Context) error {
	for {
		f.mu.Lock()
		behind := slices.ContainsFunc(slices.Collect(maps.Keys(f.watchers)), func(w *watcher) bool { return w.Lossless && len(w.queue) > patientBacklog })
		if behind && f.drained == nil {
			f.drained = make(chan struct{})
		}
		drained := f.drained
		f.mu.Unlock()
		if !behind {
			return nil
		}
		select {
		case <-drained:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
