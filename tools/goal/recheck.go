package goal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// maxReopenings keeps a check that passes only every other time from using up the rounds.
const maxReopenings = 2

const notComparable = "files may have changed after its audit, and cannot be compared: "

// acceptance is an audit's acceptance that the user has not spoken since.
type acceptance struct {
	goalID string
	at     time.Time
	// workspace is what was accepted, with whatever later runs of the check wrote.
	workspace Workspace
	// touched means that a call since, or a job that has ended since, may have changed something.
	touched bool
	// busy means that a command which the goal leaves running was at work just before jobs was listed.
	busy bool
	// jobs are the ids of the jobs, daemons and children that were at work when the files were last looked at.
	jobs []string
}

// relapse is why a completed goal no longer counts as met.
type relapse struct {
	// reason is for the user, and details for the model.
	reason, details string
}

// noteChange sees the calls of the whole tree.
func (k *Keeper) noteChange(_ context.Context, call *agent.Call, result *agent.Result) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.accepted != nil && result.Ran && call.Tool.Effect != agent.Harmless {
		k.accepted.touched = true
	}
}

// takeAcceptance returns g's acceptance, if it is still watched, and starts looking for changes afresh.
func (k *Keeper) takeAcceptance(g *goal) (_ acceptance, watched bool) {
	k.mu.Lock()
	accepted := k.accepted
	k.mu.Unlock()
	if accepted == nil || g == nil || g.Status != complete || accepted.goalID != g.ID {
		return acceptance{}, false
	}
	busy := k.leavesCommandRunning(g) // first, so that a command which ends now is seen either to run or to have ended
	running := k.runningIDs()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.accepted != accepted { // the user has spoken meanwhile
		return acceptance{}, false
	}
	taken := *accepted
	taken.busy = busy
	taken.touched = taken.touched || slices.ContainsFunc(taken.jobs, func(id string) bool { return !slices.Contains(running, id) })
	k.accepted.touched, k.accepted.jobs = false, running
	return taken, true
}

func (k *Keeper) runningIDs() (ids []string) {
	for _, w := range k.running() {
		if !w.Outlives { // a shell job is listed for a moment after its processes have gone
			ids = append(ids, w.ID)
		}
	}
	for _, r := range k.opts.Jobs.Remnants() {
		ids = append(ids, cmp.Or(r.JobID, strconv.Itoa(r.PID)))
	}
	return ids
}

// recheck takes back a completion that the work after it has undone.
func (k *Keeper) recheck(ctx context.Context) error {
	g := k.current()
	accepted, watched := k.takeAcceptance(g)
	if !watched {
		return nil
	}
	found, anyChange := k.compareWithAudit(ctx, g, accepted)
	if anyChange || accepted.touched {
		found = cmp.Or(k.checkAgain(ctx, g), found)
	}
	if found == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	_, err := k.reopen(g, *found, true)
	return err
}

// compareWithAudit finds changes since the audit that the check cannot vouch for.
func (k *Keeper) compareWithAudit(ctx context.Context, g *goal, accepted acceptance) (_ *relapse, anyChange bool) {
	now := k.survey(ctx, g.Check)
	changes, partial := k.changesBetween(ctx, accepted.workspace, now, g.Check)
	if g.Check == "" && accepted.touched { // a check would make its ignored output anew, for the model to clean up again
		changes = append(changes, k.deletedUnrecorded(ctx, accepted.workspace, now)...)
	}
	const again = " Finish the work, then complete the goal for a new audit, as your last call."
	switch suspect := flagged(changes); {
	case len(suspect) > 0:
		return &relapse{"tests or check scripts changed after its audit", listChanges(suspect, namedChanges, ", ") + "." + again}, true
	case g.Check == "" && accepted.touched && len(changes) > 0:
		return &relapse{"files changed after its audit", listChanges(changes, namedChanges, ", ") + "." + again}, true
	case accepted.touched && partial != nil:
		return &relapse{notComparable + partial.Error(), "Complete the goal for a new audit, as your last call."}, true
	case accepted.touched || accepted.busy:
		if lost := k.undone(ctx, g, changes, now); len(lost) > 0 {
			return &relapse{"work was undone after its audit", listChanges(lost, namedChanges, ", ") + "." + again}, true
		}
	}
	return nil, len(changes) > 0
}

// undone picks the changes that put a file back as the goal found it, as git stash does.
// A check seldom covers all of an objective, so it may pass without that work.
func (k *Keeper) undone(ctx context.Context, g *goal, changes []Change, now Workspace) []Change {
	start := k.Proof().Start
	if start == nil || len(changes) == 0 {
		return nil
	}
	standing, err := k.changesBetween(ctx, start.Workspace, now, g.Check)
	if err != nil {
		return nil
	}
	differs := map[string]bool{}
	for _, c := range standing {
		differs[c.Path] = true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return differs[c.Path] || c.Verb == deleted && k.checkOutput[c.Path] })
}

// alteredSinceAudit is compareWithAudit once the user has spoken again, and may have asked for new files.
// If the run that completed the goal was cut short, what it did after the audit has yet to be looked at.
// An unattended run answers for the goal's work until it exits, so a later prompt that undoes some counts too.
func (k *Keeper) alteredSinceAudit(ctx context.Context, g *goal) *relapse {
	audits := slices.DeleteFunc(slices.Clone(k.Proof().Audits), func(a Audit) bool { return !a.Accepted }) // the last may have been cut off
	mustKeepWork := g.FinalCheckDue || k.opts.Unattended()
	if len(audits) == 0 || g.Check == "" && !mustKeepWork {
		return nil
	}
	now := k.survey(ctx, g.Check)
	audited := audits[len(audits)-1].Workspace
	changes, partial := k.changesBetween(ctx, audited, now, g.Check)
	reason, altered := "tests or check scripts changed", slices.DeleteFunc(flagged(changes), func(c Change) bool { return c.Verb == added })
	switch {
	case g.Check == "" && g.FinalCheckDue && partial != nil:
		return &relapse{reason: notComparable + partial.Error()}
	case g.Check == "" && g.FinalCheckDue:
		reason, altered = "files changed", slices.DeleteFunc(changes, func(c Change) bool { return c.Verb == added })
		altered = append(altered, k.deletedUnrecorded(ctx, audited, now)...)
	case g.Check == "", len(altered) == 0 && mustKeepWork:
		reason, altered = "work was undone", k.undone(ctx, g, changes, now)
	}
	if len(altered) == 0 {
		return nil
	}
	return &relapse{reason: reason + " after its audit: " + listChanges(altered, namedChanges, ", ")}
}

// auditAgain lets an auditor, who sees the user's later messages, tell a rename or a refactoring from lost work.
// It returns altered unless the audit accepts.
func (k *Keeper) auditAgain(ctx context.Context, g *goal, altered *relapse) *relapse {
	audit := k.audit(ctx, g, "An audit accepted the work, and the user then asked for more. Since then, "+altered.reason)
	if !audit.Accepted {
		return altered
	}
	k.warnOfFlagged(audit)
	return nil
}

func (k *Keeper) checkAgain(ctx context.Context, g *goal) *relapse {
	if g.Check == "" {
		return nil // nothing vouches for what has changed, so it is still measured from the audit
	}
	if failure := k.check(ctx, g); failure != "" {
		return &relapse{"its check no longer passes", failure}
	}
	now := k.survey(ctx, g.Check)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.accepted != nil {
		k.accepted.workspace = now
	}
	return nil
}

// reopen makes a completed goal active again or, if the model is not to go on by itself, paused.
func (k *Keeper) reopen(done *goal, why relapse, drive bool) (driven bool, err error) {
	k.mu.Lock()
	k.reopenings++
	drive = drive && k.reopenings <= maxReopenings
	k.mu.Unlock()
	g, err := k.change(func(g *goal) error {
		if g.ID != done.ID || g.Revision != done.Revision {
			return errNoGoal
		}
		g.Status, g.Armed, g.FinalCheckDue = active, true, false
		if !drive {
			g.pause(why.reason)
		}
		return nil
	})
	switch {
	case errors.Is(err, errNoGoal): // the user has moved on
		return false, nil
	case err != nil:
		return false, err
	case !drive:
		k.tellStopped(g)
		return false, nil
	}
	k.agent.Warn("the goal is active again: %s", why.reason)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.news = "The goal is active again: " + why.reason + ". " + why.details + "\n"
	return true, nil
}
