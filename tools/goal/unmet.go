package goal

import (
	"errors"
	"fmt"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Unfinished reports whether there is a goal that is not complete.
func (k *Keeper) Unfinished() bool {
	g := k.current()
	return g != nil && g.Status != complete
}

// Active reports whether there is a goal that goes on by itself.
func (k *Keeper) Active() bool {
	g := k.current()
	return g.driven() || g != nil && g.Status == auditing
}

func (k *Keeper) wasPursued() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.stake >= pursuing
}

// Unmet says why the goal is not complete, whichever run left it so. It is nil
// if there is no such goal, or if this process has neither set it nor run the model.
func (k *Keeper) Unmet() error {
	g := k.current()
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.stake == looking || g == nil:
		return nil
	case g.Status != complete:
		return g.unmet()
	case k.lateCheck == lateCheckOwed && g.FinalCheckDue:
		return errUnchecked
	}
	return nil
}

// Unchecked is an error if an unattended run owes a completed goal its final check.
func (k *Keeper) Unchecked() error {
	k.answerForReceipt()
	if g, _ := k.awaitingConfirmation(); g != nil && k.opts.Unattended() {
		return g.unmet()
	}
	return nil
}

// Unproved reports whether a session has a goal that is not complete, or that awaits its final check.
func Unproved(log *session.Log) bool {
	g := goals.Get(log)
	return g != nil && !g.proved()
}

// UnmetWithoutPack is [Keeper.Unmet] for a session that runs without this pack, and so can prove no goal.
func UnmetWithoutPack(log *session.Log) error {
	if !Unproved(log) {
		return nil
	}
	return errors.New("the session has a goal that is not proved, and the goal pack is off; turn it on, or use a preset that has it, to finish or clear the goal")
}

func (g *goal) unmet() error {
	if g.Status == complete {
		return errors.New("the goal has yet to pass its last check; /goal clear drops it")
	}
	why := g.why()
	if why != "" {
		why = ": " + why
	}
	return fmt.Errorf("the goal is %s after %s%s; /goal resume goes on with it, and /goal clear drops it", g.toldStatus(), text.Count(g.RoundsStarted, "round"), why)
}
