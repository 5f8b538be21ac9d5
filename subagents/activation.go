package subagents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
)

// activation is one stretch of a child's work. It holds a slot, and never
// outlasts the activation above it.
type activation struct {
	id, aboveID string
	above       *activation // nil under the root
	ctx         context.Context
	cancel      context.CancelCauseFunc
	worker      Worker // set under the tree's lock, before ready is closed
	place       Place  // set under the tree's lock, before the worker opens; nil unless it has its own
	release     func() // frees its slot
	standard    standard
	ready       chan struct{}
	done        chan struct{}
	report      Report // set before done is closed

	// gate makes "nothing new has come, so settle" a single step.
	gate      sync.Mutex
	delivered int
	closing   bool
	heardUser bool
	stopped   []string // the children that were cut short with it
}

// activate marks a child as live. The caller has a slot and the tree's lock.
func (t *Tree) activate(r Record, aboveID string, release func()) (*activation, Record, error) {
	a := &activation{id: r.ID, aboveID: aboveID, above: t.active[aboveID], release: release, standard: standard{check: r.Check}, ready: make(chan struct{}), done: make(chan struct{})}
	within := t.life
	if a.above != nil {
		within = a.above.ctx
	}
	switch {
	case t.life.Err() != nil:
		return nil, r, ErrClosed
	case within.Err() != nil || a.above == nil && aboveID != t.opts.RootID:
		return nil, r, errors.New("its parent has stopped")
	}
	a.ctx, a.cancel = context.WithCancelCause(within)
	r.Presence, r.Activation, r.ActivatedAt, r.Ending = Live, r.Activation+1, now(), Ending{}
	t.active[r.ID] = a
	t.putLocked(r)
	return a, r, nil
}

func (a *activation) wait(ctx context.Context) (Report, error) {
	select {
	case <-a.done:
		return a.report, nil
	case <-ctx.Done():
		return Report{}, ctx.Err()
	}
}

// supervise sees an activation through to its notice.
func (t *Tree) supervise(a *activation, r Record) {
	// Its own value, so that a descendant does not take this deadline for its own.
	expired := fmt.Errorf("its time limit of %d ms passed", r.TimeoutMs)
	if r.TimeoutMs > 0 {
		defer time.AfterFunc(time.Duration(r.TimeoutMs)*time.Millisecond, func() { a.cancel(expired) }).Stop()
	}
	err := t.drive(a)
	a.gate.Lock()
	a.closing, r.SteeredByUser = true, a.heardUser
	a.gate.Unlock()
	r.Unfinished = a.standard.stopped
	cause := context.Cause(a.ctx)
	a.cancel(nil)
	r.Stopped = t.outliveChildren(a)

	if a.worker.Progress().ToolCalls > 0 { // one that called no tool has started nothing
		r.Unfinished = append(r.Unfinished, t.stopRemnants(r.ID)...)
	}
	result := a.worker.Close()
	r.Progress = a.worker.Progress()
	var failure error
	switch {
	case err == nil && result.Err == nil:
		r.Status = Completed
	case err == nil || cause == nil:
		failure = cmp.Or(err, result.Err)
		r.Status, r.Error = Failed, failure.Error()
	case errors.Is(cause, expired):
		r.Status, r.StopReason, r.Error = Killed, Timeout, expired.Error()
	case errors.Is(cause, ErrClosed):
		r.Status, r.StopReason = Failed, HostExit
	default:
		r.Status, r.StopReason, r.StoppedByUser = Killed, Interrupted, errors.Is(cause, errStoppedByUser)
	}
	saveErr := t.settle(&r, a.place, result)
	t.retire(a, Report{Record: r, Text: result.Text, Data: result.Data, Err: failure}, saveErr)
}

// drive returns when the child has nothing left to do, to read or to wait for.
func (t *Tree) drive(a *activation) error {
	for {
		a.gate.Lock()
		seen := a.delivered
		a.gate.Unlock()
		done, err := a.worker.Wait(a.ctx)
		if err != nil {
			return err
		}
		// A child delivers its notice before it leaves the list, so one of the two checks sees it.
		changes := t.Changes()
		childless := len(t.under(a)) == 0
		if done || childless {
			sentBack, err := t.sendBack(a, done)
			if sentBack {
				continue
			}
			if done || err != nil {
				return err
			}
		}
		a.gate.Lock()
		quiet := a.delivered == seen
		a.closing = quiet && childless
		a.gate.Unlock()
		if quiet && childless {
			return nil
		}
		if quiet {
			select {
			case <-changes:
			case <-a.ctx.Done():
			}
		}
	}
}

// sendBack tells a child that has stopped why it may not end yet, if there is a reason.
func (t *Tree) sendBack(a *activation, final bool) (bool, error) {
	if final && a.standard.met {
		return false, nil // it passed as it gave its result, and nothing of it has run since
	}
	objection, err := t.objection(a.ctx, a)
	if objection == "" {
		return false, err
	}
	a.gate.Lock()
	defer a.gate.Unlock()
	if err := a.deliver(Message{Key: "objection:" + uuid.NewString(), From: Parent, Text: objection, Objection: true}); err != nil {
		return false, fmt.Errorf("it cannot go on (%w). %s", err, objection)
	}
	return true, nil
}

func (t *Tree) under(a *activation) []*activation {
	return t.activations(func(other *activation) bool { return other.above == a })
}

// outliveChildren waits for a cancelled activation's children, and names those that were cut short.
func (t *Tree) outliveChildren(a *activation) []string {
	for _, below := range t.under(a) {
		<-below.done
	}
	a.gate.Lock()
	defer a.gate.Unlock()
	return a.stopped
}

// retire frees the slot, sends any notice, and only then lets waiters go on. The
// slot goes first so that whoever reads the notice can use it.
func (t *Tree) retire(a *activation, report Report, saveErr error) {
	a.cancel(nil)
	a.release()
	t.put(report.Record)
	var err error
	switch {
	case report.ReportTo == "" || !a.launched():
	case a.above == nil:
		err = t.host.Deliver(noticeOf(report))
	default:
		a.above.gate.Lock()
		err = a.above.deliver(noticeOf(report))
		if a.above.ctx.Err() != nil && (report.StopReason == Interrupted || report.StopReason == HostExit) {
			a.above.stopped = append(a.above.stopped, a.id)
		}
		a.above.gate.Unlock()
	}
	if err = errors.Join(saveErr, err); err != nil {
		t.host.Warn(fmt.Errorf("the end of agent %s was not fully recorded: %w", report.Title(), err))
	}
	a.report = report
	t.mu.Lock()
	delete(t.active, a.id)
	t.mu.Unlock()
	close(a.done)
	t.Announce()
}

func (a *activation) launched() bool {
	select {
	case <-a.ready:
		return true
	default:
		return false
	}
}

// deliver needs the gate.
func (a *activation) deliver(m Message) error {
	a.delivered, a.heardUser = a.delivered+1, a.heardUser || m.From == User
	return a.worker.Deliver(m)
}
