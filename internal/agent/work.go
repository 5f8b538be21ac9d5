package agent

import (
	"context"
	"slices"
)

// Work is something that goes on, or waits, outside the loop.
type Work struct {
	ID, Label string
	// Ready work is a message that the next step will store.
	Ready bool
	// Reports marks work that ends with a notice for the model.
	Reports bool
	// Awaited work holds a turn open, and no verdict is a success while it runs.
	// It must queue its notice before it leaves the list, and then call [Agent.Changed].
	Awaited bool
	// MayNeverEnd marks a command, which could be a server. Other work does not queue behind it.
	MayNeverEnd bool
	// Outlives marks work that runs on after the agent closes.
	Outlives bool
	// Routine marks work that follows every run and is soon over, so it is not announced.
	Routine bool
}

// Promised reports whether the model has yet to see the work's result.
func (w Work) Promised() bool { return w.Awaited && !w.Routine }

// Work lists every pack's outstanding work. The inbox comes early in a roster, so
// it is read late, and work that ends meanwhile is seen either as itself or as its notice.
func (a *Agent) Work() []Work {
	var all []Work
	for _, p := range slices.Backward(a.Packs()) {
		if p.Work != nil {
			all = append(all, p.Work()...)
		}
	}
	return all
}

// LeftOpen lists what every pack has left open.
func (a *Agent) LeftOpen() []string {
	var all []string
	for _, p := range a.Packs() {
		if p.LeftOpen != nil {
			all = append(all, p.LeftOpen()...)
		}
	}
	return all
}

// WaitQuiet is Wait, but it also waits for awaited [Work] and for the runs that
// it wakes. A run that fails or is aborted ends the wait at once.
func (a *Agent) WaitQuiet(ctx context.Context) (Outcome, error) {
	for {
		if outcome, err := a.Wait(ctx); err != nil || outcome.Status != Completed {
			return outcome, err
		}
		changes := a.Changes()
		if !slices.ContainsFunc(a.Work(), func(w Work) bool { return w.Awaited }) && !a.Busy() {
			return a.Wait(ctx)
		}
		select {
		case <-changes:
		case <-ctx.Done():
			return Outcome{}, ctx.Err()
		}
	}
}

// WaitUntil calls done now and after each [Agent.Changed], until that is true. It reports whether it was before ctx ended.
func (a *Agent) WaitUntil(ctx context.Context, done func() bool) bool {
	for {
		changes := a.Changes()
		if done() {
			return true
		}
		select {
		case <-changes:
		case <-ctx.Done():
			return false
		}
	}
}
