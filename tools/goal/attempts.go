package goal

import (
	"context"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// Pursued returns the objective and check of a goal that is active and armed.
func (k *Keeper) Pursued() (objective, check string, ok bool) {
	if g := k.current(); g.driven() {
		return g.Objective, g.Check, true
	}
	return "", "", false
}

// AuditAttempt has ask judge changes that were made in a copy of the workspace, where the check
// has just passed. It records nothing. objection is empty if the audit accepts them.
func (k *Keeper) AuditAttempt(ctx context.Context, ask Auditor, changes checkpoint.Span) (audit Audit, objection string) {
	g := k.current()
	if g == nil {
		return Audit{Error: errNoGoal.Error()}, errNoGoal.Error()
	}
	proof := k.Proof()
	proof.Check = &Check{Command: g.Check}
	start := &Start{Workspace: Workspace{Tree: changes.From}}
	if k.opts.Checkpoints == nil {
		start = nil
	}
	audit = k.askAuditor(ctx, ask, k.auditTask(g, proof, "", nil), start, Workspace{Tree: changes.To}, g.Check)
	if audit.Accepted {
		return audit, ""
	}
	return audit, audit.objection()
}

// Adopt completes the goal with an attempt's merged work, if that passes the check and an audit
// here too: a merge carries neither commits nor ignored files, which the attempt's own audit
// may have counted. Otherwise it says why not, and the goal stays active.
func (k *Keeper) Adopt(ctx context.Context, evidence string) (failure string, err error) {
	claimed := k.current()
	if !claimed.driven() {
		return "", errors.New("the goal was changed or stopped during its attempts")
	}
	failure, stopped := k.checkForAudit(ctx, claimed)
	if failure != "" {
		return failure + stopped, ctx.Err()
	}
	audit := k.audit(ctx, claimed, evidence+stopped)
	if !audit.Accepted {
		return audit.objection(), ctx.Err()
	}
	g, err := k.change(func(g *goal) error {
		if g.ID != claimed.ID || g.Revision != claimed.Revision {
			return errors.New("the goal was changed during its check")
		}
		k.markComplete(g)
		return nil
	})
	if err == nil {
		k.seen.Store(g) // the model is told in this step
		k.watch(g, audit, k.runningIDs())
	}
	return "", err
}

// GiveUp blocks the goal for a reason, and returns the error that says so.
func (k *Keeper) GiveUp(reason string) error {
	g, err := k.change(func(g *goal) error {
		g.block(reason)
		return nil
	})
	if err != nil {
		return err
	}
	return g.unmet()
}
