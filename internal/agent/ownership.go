package agent

import (
	"context"
	"errors"
)

// Wake makes sure that waiting input is taken and the BeforeSettle hooks are
// asked once more, in a new run if need be.
func (a *Agent) Wake() {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	a.wake()
}

// Wakes counts the requests for a run, also those that a run under way has taken on.
func (a *Agent) Wakes() int {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	return a.inbox.wakes
}

func (a *Agent) wake() {
	in := &a.inbox
	if in.shut {
		return
	}
	in.wanted = true
	in.wakes++
	if in.busy == nil {
		in.busy = make(chan struct{})
		go a.serve(a.beginWork(a.life))
	}
	a.Changed()
}

func (a *Agent) beginWork(parent context.Context) context.Context {
	ctx, cancel := context.WithCancel(parent)
	a.inbox.cancel = cancel
	return ctx
}

// serve owns the agent until nothing is waiting. Close waits for it.
func (a *Agent) serve(ctx context.Context) {
	var outcome Outcome
	for ctx != nil {
		outcome = a.run(ctx, outcome)
		ctx = a.release(new(outcome)) // listeners keep it
	}
}

// release ends a piece of work. It gives the context for another run if
// something came meanwhile, and otherwise goes idle.
func (a *Agent) release(outcome *Outcome) context.Context {
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	in.cancel()
	a.recordWithdrawals()
	if err := a.storeAsides(); err != nil {
		a.Warn("%v", err)
	}
	var next context.Context
	if in.wanted && !in.shut {
		next = a.beginWork(a.life)
	} else {
		// A prompt is left over when its run was stopped before the first step.
		if err := a.save(in.inputs); err != nil {
			a.Warn("%v", err)
		}
		close(in.busy)
		in.busy = nil
	}
	if outcome != nil {
		// A wake that found nothing to do must not hide how the work before it ended.
		if *outcome != (Outcome{}) {
			in.outcome = *outcome
		}
		a.Emit(Event{Type: Settled, Outcome: outcome})
	}
	a.Changed()
	return next
}

// forgetWakes keeps a run that failed from being repeated for what it was woken for.
func (a *Agent) forgetWakes() {
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	in.wanted = in.wanted && len(in.inputs) > 0
}

// Exclusive runs fn in the caller's goroutine with the agent to itself, as a
// manual compaction needs. Abort cancels it. It fails with [ErrBusy] unless idle.
func (a *Agent) Exclusive(ctx context.Context, fn func(context.Context) error) error {
	in := &a.inbox
	in.mu.Lock()
	if in.closed || in.busy != nil {
		defer in.mu.Unlock()
		if in.closed {
			return ErrClosed
		}
		return ErrBusy
	}
	in.busy = make(chan struct{})
	ctx = a.beginWork(ctx)
	defer context.AfterFunc(a.life, in.cancel)()
	in.mu.Unlock()
	a.Changed()
	defer func() {
		if next := a.release(nil); next != nil {
			go a.serve(next)
		}
	}()
	return errors.Join(fn(ctx), a.Log().Sync())
}

// Abort stops the current run and returns at once. Queued input stays queued,
// for [Agent.TakeBack] or the next run.
func (a *Agent) Abort() {
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.busy != nil {
		in.wanted = false
		in.cancel()
	}
}

// Shut keeps any further run from starting. Input is still accepted, and waits
// in the log for the next time that the session is opened.
func (a *Agent) Shut() {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	a.inbox.shut = true
}

func (a *Agent) closeInbox() {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	a.inbox.shut, a.inbox.closed = true, true
}

// releaseSenders ends the wait of those who hold a receipt, once the last run is over.
func (a *Agent) releaseSenders() {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	a.recordWithdrawals()
	for _, input := range a.inbox.inputs {
		input.receipt.settle(nil, ErrClosed)
	}
}

// Busy reports whether a run or an exclusive task is under way.
func (a *Agent) Busy() bool {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	return a.inbox.busy != nil
}

// LastOutcome is [Agent.Wait] without the waiting. While the agent is not idle, the outcome is an earlier run's.
func (a *Agent) LastOutcome() (_ Outcome, idle bool) {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	return a.inbox.outcome, a.inbox.busy == nil
}

// Wait returns, once the agent is idle, how its last run ended.
func (a *Agent) Wait(ctx context.Context) (Outcome, error) {
	for {
		a.inbox.mu.Lock()
		busy, outcome := a.inbox.busy, a.inbox.outcome
		a.inbox.mu.Unlock()
		if busy == nil {
			return outcome, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return Outcome{}, ctx.Err()
		}
	}
}
