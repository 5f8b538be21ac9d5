package schedule

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

const (
	// tick is how often the host reads the clock, which suspend and jumps move without warning.
	tick = time.Second
	// rescanTicks covers changes that leave the folder's time as it was.
	rescanTicks   = 30
	busyTicks     = 5
	failureTicks  = 300
	maxConcurrent = 16
)

// ErrBusy is what [Host.Resume] returns for a session that is open elsewhere.
var ErrBusy = errors.New("the session is open in another process")

// Host opens sessions that have reminders due.
type Host struct {
	Dir string
	// Resume opens a book's session as its only writer, which keeps two hosts
	// from firing one occurrence. The session collects what is due, and Resume
	// returns when that work has ended.
	Resume func(context.Context, *Book) error
	// Report hears of each session that was run, or could not be. Calls may overlap.
	Report func(owner Owner, err error)
}

// watched is the little that the host remembers of a store.
type watched struct {
	info os.FileInfo
	book *Book // only while a clock that goes back could change due
	due  time.Time
	ever bool
	// rest counts the ticks until it may be tried again; running has no end.
	rest    int
	running bool
}

type visit struct {
	store Store
	err   error
}

// Once runs what is due now and waits for it. It fails if any session did.
func (h *Host) Once(ctx context.Context) error {
	mark, err := hold(visitMark(h.Dir))
	if err != nil {
		return err
	}
	unlock(mark)
	now := time.Now()
	if err := os.Chtimes(mark.Name(), now, now); err != nil {
		return err
	}
	known := map[Store]*watched{}
	failures, err := h.scan(known)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var visits sync.WaitGroup
	slots := make(chan struct{}, maxConcurrent)
	for store, w := range known {
		if !w.isDue(now) {
			continue
		}
		slots <- struct{}{}
		visits.Go(func() {
			defer func() { <-slots }()
			if err := h.visit(ctx, store); err != nil && !errors.Is(err, ErrBusy) {
				mu.Lock()
				defer mu.Unlock()
				failures++
			}
		})
	}
	visits.Wait()
	if failures > 0 && ctx.Err() == nil {
		return fmt.Errorf("reminders failed in %d of %d sessions", failures, len(known))
	}
	return ctx.Err()
}

// Run watches until ctx ends, and then waits for the sessions that it is stopping.
func (h *Host) Run(ctx context.Context) error {
	mark, err := hold(hostMark(h.Dir))
	if err != nil {
		return err
	}
	defer unlock(mark)
	known, ended, running := map[Store]*watched{}, make(chan visit), 0
	defer func() {
		for ; running > 0; running-- {
			<-ended
		}
	}()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var seen time.Time
	for ticks := 0; ; ticks++ {
		if info, err := os.Stat(h.Dir); err == nil && (!info.ModTime().Equal(seen) || ticks%rescanTicks == 0) {
			seen = info.ModTime()
			if _, err := h.scan(known); err != nil {
				h.Report(Owner{}, err)
			}
		}
		now := time.Now()
		for store, w := range known {
			if w.rest = max(w.rest-1, 0); w.rest == 0 && !w.running && running < maxConcurrent && w.isDue(now) {
				w.running, running = true, running+1
				go func() { ended <- visit{store, h.visit(ctx, store)} }()
			}
		}
		for ticked := false; !ticked; {
			select {
			case v := <-ended:
				running, seen = running-1, time.Time{}
				known[v.store].restAfter(v.err)
			case <-ticker.C:
				ticked = true
			case <-ctx.Done():
				return nil
			}
		}
	}
}

func (w *watched) isDue(now time.Time) bool {
	if w.book != nil {
		w.due, w.ever = w.book.NextDue(now)
	}
	return w.ever && !w.due.After(now)
}

func (w *watched) restAfter(err error) {
	w.running = false
	switch {
	case errors.Is(err, ErrBusy):
		w.rest = busyTicks
	case errors.As(err, new(stillDue)):
		w.rest = failureTicks
	}
}

// scan reads the stores that have changed, and counts those that are damaged.
func (h *Host) scan(known map[Store]*watched) (damaged int, err error) {
	stores, err := Stores(h.Dir)
	present := make(map[Store]bool, len(stores))
	for _, store := range stores {
		info, err := os.Stat(store.Path)
		if err != nil {
			continue // deleted meanwhile
		}
		if present[store] = true; known[store] == nil {
			known[store] = &watched{}
		}
		w := known[store]
		if w.info != nil && os.SameFile(w.info, info) && w.info.ModTime().Equal(info.ModTime()) && w.info.Size() == info.Size() {
			continue
		}
		w.info, w.book, w.ever = info, nil, false
		if book, err := store.Read(); err != nil {
			damaged++
			h.Report(Owner{}, err)
		} else if book.Owner.SessionFile != "" {
			w.watch(book)
		}
	}
	for store, w := range known {
		if !present[store] && !w.running {
			delete(known, store)
		}
	}
	return damaged, err
}

func (w *watched) watch(book *Book) {
	if w.due, w.ever = book.NextDue(time.Now()); w.due.IsZero() {
		return
	}
	for _, r := range book.Active() {
		if !r.Skipped.To.IsZero() {
			w.book = &Book{Reminders: book.Reminders}
		}
	}
}

// stillDue is a failure that left the reminders unfired, so that trying again at once would spin.
type stillDue struct{ error }

func (h *Host) visit(ctx context.Context, store Store) error {
	started := time.Now()
	isDue := func(b *Book) bool {
		due, ever := b.NextDue(started)
		return ever && !due.After(started)
	}
	book, err := store.Read()
	if err != nil || ctx.Err() != nil || !isDue(book) {
		return err
	}
	mark, err := hold(sessionMark(h.Dir, book.Owner.SessionFile))
	if err == nil {
		err = h.Resume(ctx, book)
		unlock(mark)
	}
	if errors.Is(err, ErrBusy) || ctx.Err() != nil {
		return err
	}
	_, noteErr := store.Update(func(b *Book) error {
		if err == nil {
			err = b.unfinishedSince(book)
		}
		if isDue(b) {
			if err == nil {
				err = errors.New("the session did not take its reminders")
			}
			b.noteNotStarted(started, err)
			err = stillDue{err}
		}
		return nil
	})
	if noteErr != nil {
		err = stillDue{errors.Join(err, noteErr)}
	}
	h.Report(book.Owner, err)
	return err
}
