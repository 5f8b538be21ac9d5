package goal

import (
	"context"
	"errors"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// An extension hears that a run has settled after the run's final check, and may still change the work then.
// So the check is made once more when the handlers are done. It is no run, or they would hear of its end too.

const lateCheckID = "goal-late-check"

// lateCheck is where the newest run stands with that check.
type lateCheck int

const (
	noLateCheck lateCheck = iota
	// lateCheckWanted is a run that has passed its own final check.
	lateCheckWanted
	// lateCheckOwed is one that has then ended well. It is no success while the final check is due.
	lateCheckOwed
)

var errUnchecked = errors.New("the work is not finished: the goal's final check has yet to follow an extension's agent_settled handler")

// beforeRun takes over a late check that is still owed, since the run makes a final check of its own.
func (k *Keeper) beforeRun(context.Context, *agent.Run) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runs++
	k.lateCheck = noLateCheck
	return nil
}

// lateCheckFollows is asked as a run ends.
func (k *Keeper) lateCheckFollows(outcome agent.Outcome) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.lateCheck != noLateCheck && outcome.Status == agent.Completed
}

// awaitedLateCheck reports whether the last run left its receipt to a late check, which a close may forestall.
func (k *Keeper) awaitedLateCheck() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.lateCheck == lateCheckOwed
}

// planLateCheck holds the verdict on a run back until its late check is over.
func (k *Keeper) planLateCheck(_ *agent.Run, outcome agent.Outcome) {
	if !k.lateCheckFollows(outcome) {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lateCheck = lateCheckOwed
	k.lateChecks.Add(1)
	run := k.runs
	k.checkingLate.Go(func() {
		k.awaitHandlersAndCheck(run)
		k.lateChecks.Add(-1)
		k.agent.Changed()
	})
}

func (k *Keeper) lateCheckWork() []agent.Work {
	if k.lateChecks.Load() == 0 {
		return nil
	}
	return []agent.Work{{ID: lateCheckID, Label: "the goal's final check", Awaited: true, Routine: true}}
}

// owesLateCheck is false once another run has begun, or an exit, which has a check of its own.
func (k *Keeper) owesLateCheck(run int) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.runs == run && !k.leaving && k.agent.Life().Err() == nil
}

func (k *Keeper) awaitHandlersAndCheck(run int) {
	isHandler := func(w agent.Work) bool { return w.Routine && w.ID != lateCheckID }
	k.agent.WaitUntil(k.agent.Life(), func() bool {
		if !k.owesLateCheck(run) {
			return true
		}
		return !slices.ContainsFunc(k.agent.Work(), isHandler) && !errors.Is(k.checkLate(run), agent.ErrBusy)
	})
}

// checkLate has the agent to itself, so that an abort stops the check and a prompt waits for it.
func (k *Keeper) checkLate(run int) error {
	k.confirming.Lock()
	defer k.confirming.Unlock()
	return k.agent.Exclusive(k.untilInterrupt, func(ctx context.Context) error {
		if !k.owesLateCheck(run) {
			return nil
		}
		interrupted, err := k.checkBeforeIdle(ctx, false)
		if !interrupted {
			k.tellIfDisproved()
			k.issueIfEnded()
		}
		if ctx.Err() != nil {
			return nil
		}
		k.warnOf(err)
		if interrupted || k.current().driven() {
			k.agent.Wake()
		}
		return nil
	})
}
