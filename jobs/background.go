package jobs

import (
	"context"
	"errors"
)

// errMoved ends the wait for a command that the user has sent to the background.
var errMoved = errors.New("moved to the background")

// MoveToBackground makes a job of each movable command that is being waited for, and counts them.
func (t *Table) MoveToBackground() (moved int) {
	t.movable.Range(func(_, stopWaiting any) bool {
		stopWaiting.(context.CancelCauseFunc)(errMoved)
		moved++
		return true
	})
	return moved
}

// untilMoved returns a context that MoveToBackground ends.
func (t *Table) untilMoved(ctx context.Context) (_ context.Context, release func()) {
	ctx, stopWaiting := context.WithCancelCause(ctx)
	t.movable.Store(ctx, stopWaiting)
	return ctx, func() {
		t.movable.Delete(ctx)
		stopWaiting(nil)
	}
}
