package goal

import (
	"context"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// An extension hears of the session's end after the final check, and may still change files then.
// No auditor can run any more, but the check can.

// noteClosing records the files before any other pack closes, if the exit code is to vouch for a check.
func (k *Keeper) noteClosing() error {
	if g := k.confirmedGoal(); g != nil && g.Status == complete && g.Check != "" && k.exiting() {
		k.closing = new(k.survey(context.Background(), g.Check))
	}
	return nil
}

// checkAfterClosing runs the check if files have changed since noteClosing. Only its first call does anything.
func (k *Keeper) checkAfterClosing() error {
	ctx, g, before := context.Background(), k.current(), k.closing
	k.closing = nil
	if before == nil || g == nil {
		return nil
	}
	changes, _ := k.changesSince(ctx, *before, g.Check) // without a checkpoint, tests and check scripts are still compared
	if len(changes) == 0 {
		return nil
	}
	// A detached run has stored its success already, which must not stand after a kill.
	if err := k.storeFinalCheckDue(g, true); err != nil {
		return err
	}
	failed := k.checkAgain(ctx, g)
	if failed == nil {
		return k.storeFinalCheckDue(k.current(), false)
	}
	failed.reason += ", and files changed as the session closed: " + listChanges(changes, namedChanges, ", ")
	_, err := k.reopen(g, *failed, false)
	return errors.Join(api.NewError(api.CodeGoalUnmet, errors.New("the goal is not met: "+failed.reason)), err)
}
