package goal

import (
	"context"
	"errors"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// confirmation is a final check that has passed.
type confirmation struct {
	// steps is how many the model had taken. Another outdates it.
	steps int
	// workspace is as the check left it.
	workspace Workspace
	beside    processes
}

func (c *confirmation) holdsAt(steps int) bool { return c != nil && c.steps == steps }

// Confirm is the last step before a verdict of success: it runs a completed goal's check
// once more. It reports whether the agent may have work again, in which case the caller waits
// for that and calls it anew. A goal that fails for good is then [Keeper.Unmet].
func (k *Keeper) Confirm(ctx context.Context) (again bool, err error) {
	k.confirming.Lock()
	defer k.confirming.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(k.agent.Life(), cancel)()
	k.answerForReceipt() // the run may have had commands alone
	k.dropOutdatedConfirmation(ctx)
	g, steps := k.awaitingConfirmation()
	if g == nil {
		return false, nil
	}
	if g.Check != "" && k.awaitLastJobs(ctx) {
		return true, ctx.Err()
	}
	if passed, driven, err := k.finalCheck(ctx, g); !passed {
		k.tellIfDisproved()
		if driven {
			k.agent.Wake()
		}
		return driven, err
	}
	k.noteConfirmation(ctx, g, steps)
	k.mu.Lock()
	again = k.steps != steps
	k.mu.Unlock()
	// Work that woke the agent while the check ran makes the check stale.
	if again || k.agent.Busy() || slices.ContainsFunc(k.agent.Work(), func(w agent.Work) bool { return w.Awaited }) {
		return true, nil
	}
	return false, k.storeFinalCheckDue(g, false)
}

func (k *Keeper) tellIfDisproved() {
	if unmet := k.Unmet(); unmet != nil {
		k.opts.Disproved(unmet, k.current().driven())
	}
}

// storeFinalCheckDue does nothing if g is no longer the goal.
func (k *Keeper) storeFinalCheckDue(g *goal, due bool) error {
	_, err := goals.Transact(k.agent.Log(), func(now *goal) ([]session.Record, error) {
		if now == nil || now.ID != g.ID || now.Revision != g.Revision || now.FinalCheckDue == due {
			return nil, nil
		}
		marked := *now
		marked.FinalCheckDue = due
		record, err := session.CustomRecord(goalType, marked)
		return []session.Record{record}, err
	})
	err = errors.Join(err, k.agent.Log().Sync())
	k.opts.ProofChanged()
	return err
}

// oweFinalCheck is called at each step. An unattended run that goes on after a final check
// owes another, and if it is cut short first, a later one must not take the goal for proved.
func (k *Keeper) oweFinalCheck() error {
	if g, _ := k.awaitingConfirmation(); g != nil && !g.FinalCheckDue && k.opts.Unattended() {
		return k.storeFinalCheckDue(g, true)
	}
	return nil
}

// noteConfirmation remembers a final check that has passed, and the files that it has left.
func (k *Keeper) noteConfirmation(ctx context.Context, g *goal, steps int) {
	passed := &confirmation{steps: steps}
	if g.Check == "" {
		passed.workspace = k.survey(ctx, g.Check)
	} else {
		passed.workspace, passed.beside = *k.checked.Load(), processes{k.remnantIDs(), proc.OwnServers()}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.confirmed = passed
}

// confirmedGoal returns the goal and its final check, if the model has taken no step since that passed.
func (k *Keeper) confirmedGoal() (*goal, *confirmation) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if g := k.current(); g != nil && g.ID == k.ownGoal && k.confirmed.holdsAt(k.steps) {
		return g, k.confirmed
	}
	return nil, nil
}

// dropOutdatedConfirmation calls for another final check if things have changed without a step of the model's.
func (k *Keeper) dropOutdatedConfirmation(ctx context.Context) {
	g, confirmed := k.confirmedGoal()
	if g == nil {
		return
	}
	// Where there is no checkpoint, tests and check scripts are still compared.
	if changes, _ := k.changesSince(ctx, confirmed.workspace, g.Check); len(changes) > 0 || k.disturbed.Load() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.confirmed = nil
	}
}

// AwaitsConfirmation reports whether the goal was completed in answer to the user's
// last message, or by an unattended run, and [Keeper.Confirm] has yet to pass it.
func (k *Keeper) AwaitsConfirmation() bool {
	g, _ := k.awaitingConfirmation()
	k.mu.Lock()
	defer k.mu.Unlock()
	return g != nil && (g.FinalCheckDue || k.accepted != nil && k.accepted.goalID == g.ID)
}

// awaitingConfirmation returns the completed goal, if its check is not yet the last thing that happened to it.
func (k *Keeper) awaitingConfirmation() (_ *goal, steps int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	g := k.current()
	if g == nil || g.Status != complete || k.stake == looking {
		return nil, 0
	}
	if g.FinalCheckDue {
		k.ownGoal = g.ID
	} else if g.ID != k.ownGoal || k.confirmed.holdsAt(k.steps) {
		return nil, 0
	}
	return g, k.steps
}

// finalCheck runs a completed goal's check, and reopens the goal if that fails. driven means that the model is to go on.
func (k *Keeper) finalCheck(ctx context.Context, g *goal) (passed, driven bool, err error) {
	if late := k.startedSinceAudit(g); late != nil && ctx.Err() == nil {
		driven, err = k.reopen(g, *late, true)
		return false, driven, err
	}
	_, watched := k.watched(g)
	k.noteEndedJobs(g)
	stopped, found := k.stopRemnants(ctx, g)
	if len(stopped) > 0 { // the auditor was told that they would be stopped
		running := k.runningIDs()
		k.updateAcceptance(func(a *acceptance) { a.jobs = running })
	}
	if doubt := k.compareWithAudit(ctx, g, len(stopped) > 0); found == nil && doubt != "" {
		found = k.proveAgain(ctx, g, doubt)
	}
	if found == nil {
		found = k.checkAgain(ctx, g)
	}
	if found != nil && found.checkFailed {
		found.details += k.spareNextTime(stopped)
	}
	if ctx.Err() != nil || found == nil {
		return ctx.Err() == nil, false, ctx.Err()
	}
	// After a message of the user's, the model is not sent to undo what that may have asked for.
	driven, err = k.reopen(g, *found, watched)
	return false, driven, err
}

// checksBeforeIdle reports whether the run that is ending is to make the final check.
func (k *Keeper) checksBeforeIdle() bool {
	// An unattended process answers for its goal's check even after later prompts.
	g, _ := k.awaitingConfirmation()
	due := k.AwaitsConfirmation() || g != nil && k.opts.Unattended()
	if !due || !k.opts.CheckBeforeIdle() {
		return false
	}
	// Before an exit the check stops commands, so it leaves awaited work to end first. That work's notice starts another run.
	return !k.exiting() || !slices.ContainsFunc(k.running(), func(w agent.Work) bool { return w.Awaited })
}

// checkBeforeIdle is the final check as the last part of a run. It reports whether input or a notice came first.
// If handlersFollow, another check stays due.
func (k *Keeper) checkBeforeIdle(ctx context.Context, handlersFollow bool) (interrupted bool, err error) {
	// A client takes the run's end for the verdict, and a child may still change what was accepted.
	if k.awaitWork(ctx, false, k.checksBeforeIdle) {
		return true, nil
	}
	g, steps := k.awaitingConfirmation()
	if g == nil {
		return false, nil
	}
	if g.Check != "" {
		k.awaitLastJobs(ctx)
	}
	if k.hasInput() || ctx.Err() != nil {
		return ctx.Err() == nil, ctx.Err()
	}
	passed, _, err := k.finalCheck(ctx, g)
	if !passed || g.FinalCheckDue && k.exiting() { // an exit has a check of its own
		return false, err
	}
	if handlersFollow {
		late := lateCheckWanted
		if k.exiting() {
			late = noLateCheck
		}
		k.mu.Lock()
		k.lateCheck = late
		k.mu.Unlock()
		return false, k.storeFinalCheckDue(g, true)
	}
	k.noteConfirmation(ctx, g, steps)
	return false, k.storeFinalCheckDue(g, false)
}

// Leave says that the process is about to exit with the goal's verdict. A final check
// that a run has made no longer counts, since jobs may have changed things since.
// ranModel covers the process's earlier sessions too, such as the one that this was forked from.
func (k *Keeper) Leave(ranModel bool) {
	k.confirming.Lock() // a late check that is under way is no work to be cut off
	defer k.confirming.Unlock()
	busy := k.agent.Busy()
	k.mu.Lock()
	defer k.mu.Unlock()
	if ranModel || busy { // a run that has yet to take its first step answers for the goal too
		k.stake = max(k.stake, pursuing)
	}
	k.leaving, k.confirmed = true, nil
}

// HandOff says that the work goes on in another session, where the check cannot be the last thing that happens.
// A completed goal that this process still answers for is no longer proved, and the error says so.
func (k *Keeper) HandOff() error {
	g := k.current()
	if g == nil || g.Status != complete || !k.wasPursued() {
		return nil
	}
	_, watched := k.watched(g)
	if answersFor := g.FinalCheckDue || watched || k.opts.Unattended() && !k.metEarlier(g); !answersFor {
		return nil
	}
	return errors.Join(errors.New("an extension left the session before its goal's final check; resume the session to prove it"), k.storeFinalCheckDue(g, true))
}
