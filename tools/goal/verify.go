package goal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

const (
	checkTimeLimit = 30 * time.Minute
	checkTailBytes = 12_000
	// namedChanges bounds the changed tests and check scripts that a warning names.
	namedChanges = 10
)

// verify decides on a goal that is stored as auditing, and never leaves it so.
func (k *Keeper) verify(ctx context.Context, call *agent.Call, claimed *goal, evidence string) (agent.Result, error) {
	if claimed.Check != "" {
		call.Progress(agent.TextResult("Running the check: " + claimed.Check))
	}
	gaps, stopped := k.checkForAudit(ctx, claimed)
	running := k.runningIDs() // before the audit, during which they may end
	var audit Audit
	if gaps == "" {
		call.Progress(agent.TextResult("Auditing the goal…"))
		audit = k.audit(ctx, claimed, evidence+stopped)
		if !audit.Accepted {
			gaps = audit.objection()
		}
	}
	g, err := k.change(func(g *goal) error {
		if g.ID != claimed.ID || g.Status != auditing {
			return errors.New("the user changed the goal during its audit; see get_goal")
		}
		if g.Revision != claimed.Revision {
			gaps = "The user changed the goal during its audit; see get_goal."
		}
		g.Status = active
		if gaps == "" {
			k.markComplete(g)
		}
		return nil
	})
	switch {
	case err != nil:
		return agent.Result{}, err
	case ctx.Err() != nil && gaps != "":
		return agent.Result{}, ctx.Err()
	case gaps != "":
		return agent.DeclinedResult(fmt.Sprintf("Not complete. %s\nThe goal stays active.", strings.TrimSpace(gaps)+stopped)), nil
	}
	k.watch(g, audit, running)
	return agent.TextResult("The audit accepted the work. The goal is complete." + stopped + k.warnOfStop(g)), nil
}

// checkForAudit runs the check, and again without any server that may have passed it from old code. stopped tells of those.
func (k *Keeper) checkForAudit(ctx context.Context, g *goal) (failure, stopped string) {
	if failure, _ = k.check(ctx, g); failure != "" {
		return failure, ""
	}
	if stopped = k.stopOutdatedServers(ctx, g); stopped != "" {
		failure, _ = k.check(ctx, g)
	}
	return failure, stopped
}

func (k *Keeper) markComplete(g *goal) {
	g.Status, g.Armed, g.Blocker, g.BlockerRounds, g.Reason = complete, false, "", 0, ""
	g.FinalCheckDue = k.opts.Unattended() || k.opts.CheckBeforeIdle()
}

// watch starts looking out for changes that would undo what an audit has accepted.
func (k *Keeper) watch(g *goal, audit Audit, running []string) {
	k.mu.Lock()
	k.accepted, k.ownGoal = &acceptance{goalID: g.ID, at: time.Now(), workspace: audit.Workspace, jobs: running}, g.ID
	k.lastJobsUntil = time.Time{}
	k.mu.Unlock()
	k.warnOfFlagged(audit)
}

func (k *Keeper) warnOfFlagged(audit Audit) {
	if len(audit.Flagged) > 0 {
		k.agent.Warn("the work on the goal changed tests or check scripts: %s", listChanges(audit.Flagged, namedChanges, ", "))
	}
}

// relearnKeys is for a check such as "API_TOKEN=... make test", whose key an earlier process
// came to know from output. The entries from before then still have the value.
func (k *Keeper) relearnKeys() {
	k.agent.Log().Replay(goals.Wants, func(_ *session.Entry, line []byte) error {
		stored, err := session.Field[*goal](line, "data")
		if stored != nil {
			dotenv.LearnPrinted(stored.Check)
		}
		return err
	})
}

// check runs and records the user's check. It returns what is wrong, or nothing. A pass
// is doubtful if a file changed meanwhile that may not be one of the check's own.
func (k *Keeper) check(ctx context.Context, g *goal) (failure string, doubtful bool) {
	if g.Check == "" {
		return "", false
	}
	if _, err := secret.RestoreCheck(g.Check); err != nil {
		k.relearnKeys()
	}
	before := k.survey(ctx, g.Check)
	limited, cancel := context.WithTimeoutCause(ctx, checkTimeLimit, fmt.Errorf("it ran for more than %s", checkTimeLimit))
	defer cancel()
	output, exitCode, err := k.opts.RunCheck(limited, g.Check)
	run := Check{Command: g.Check, Output: text.Tail(output, checkTailBytes), Tree: before.Tree, At: time.Now()}
	if err = cmp.Or(context.Cause(limited), err); err != nil {
		run.Error = err.Error()
	} else {
		run.ExitCode = &exitCode
	}
	k.warnOf(k.record(g, finding{Check: &run}))
	switch {
	case run.Passed():
		after := k.survey(ctx, g.Check)
		k.checked.Store(&after)
		changes, _ := k.changesBetween(ctx, before, after, g.Check) // without a checkpoint, tests and check scripts are still compared
		return "", k.noteCheckWrites(k.withoutOwnOutput(changes))
	case run.ExitCode == nil:
		return fmt.Sprintf("The check `%s` did not finish: %s\n%s", g.Check, run.Error, run.Output), false
	}
	return fmt.Sprintf("The check `%s` failed with exit code %d:\n%s", g.Check, exitCode, run.Output), false
}

// noteCheckWrites reports whether any of the files has changed under no earlier run of the check.
func (k *Keeper) noteCheckWrites(changes []Change) (unusual bool) {
	for _, c := range changes {
		_, known := k.checkWrites.LoadOrStore(c.Path, true)
		unusual = unusual || !known
	}
	return unusual
}
