package goal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// maxReopenings keeps a check that passes only every other time from using up the rounds.
const maxReopenings = 2

const staleAudit = "a command or an edit came after its audit"

// acceptance is an audit's acceptance that the user has not spoken since.
type acceptance struct {
	goalID string
	at     time.Time
	// workspace is what was accepted, with whatever later runs of the check wrote.
	workspace Workspace
	// jobs are the ids of the jobs, daemons and children that were at work when they were last looked at.
	jobs []string
}

// relapse is why a completed goal no longer counts as met.
type relapse struct {
	// reason is for the user, and details for the model.
	reason, details string
	checkFailed     bool
	// serverStopped means that the check passed until an outdated server was stopped. Only the model can start that again.
	serverStopped bool
}

// aroundCall sees the calls of the whole tree. It comes first, so that no kill can lose the mark.
func (k *Keeper) aroundCall(ctx context.Context, call *agent.Call, next func(context.Context) agent.Result) agent.Result {
	if call.MayChangeThings() {
		k.disturb() // an audit that is under way would take the mark back
		g := k.current()
		k.markStale(g)
		// If this run is cut short, a later one must not take the goal for proved.
		if _, watched := k.watched(g); watched && !g.FinalCheckDue {
			k.warnOf(k.storeFinalCheckDue(g, true))
		}
		defer k.timeCall(ctx, g, call)()
	}
	return next(ctx)
}

func (k *Keeper) disturb() { k.disturbed.Store(true) }

// markStale records that a completed goal's audit no longer holds. Checkpoints
// cannot show that a command did no harm, since they see only a part of the workspace.
func (k *Keeper) markStale(g *goal) {
	if g != nil && g.Status == complete && !k.Proof().Stale {
		k.warnOf(k.record(g, finding{Stale: true}))
	}
}

// watched returns g's acceptance, unless the user has spoken since.
func (k *Keeper) watched(g *goal) (_ acceptance, found bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.accepted == nil || g == nil || g.Status != complete || k.accepted.goalID != g.ID {
		return acceptance{}, false
	}
	return *k.accepted, true
}

// noteEndedJobs makes the audit stale if work that it could not see the end of has ended.
func (k *Keeper) noteEndedJobs(g *goal) {
	accepted, watched := k.watched(g)
	if !watched {
		return
	}
	running := k.runningIDs()
	if slices.ContainsFunc(accepted.jobs, func(id string) bool { return !slices.Contains(running, id) }) {
		k.markStale(g)
	}
	k.updateAcceptance(func(a *acceptance) { a.jobs = running })
}

func (k *Keeper) updateAcceptance(edit func(*acceptance)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.accepted != nil {
		edit(k.accepted)
	}
}

func (k *Keeper) runningIDs() (ids []string) {
	for _, w := range k.running() {
		if !w.Outlives { // a shell job is listed for a moment after its processes have gone
			ids = append(ids, w.ID)
		}
	}
	return append(ids, k.remnantIDs()...)
}

func (k *Keeper) remnantIDs() (ids []string) {
	for _, r := range k.opts.Jobs.Remnants() {
		ids = append(ids, remnantID(r))
	}
	return ids
}

func remnantID(r jobs.Remnant) string { return cmp.Or(r.JobID, strconv.Itoa(r.PID)) }

// recheck takes back a completion that the work after it has undone. An unattended run leaves that to its final check.
func (k *Keeper) recheck(ctx context.Context) error {
	g := k.current()
	_, watched := k.watched(g)
	// A check that a stopped run left due is still owed after the user has spoken.
	owed := g != nil && g.Status == complete && g.FinalCheckDue && !k.opts.CheckBeforeIdle()
	if !watched && !owed || k.opts.Unattended() {
		return nil
	}
	var found *relapse
	switch doubt := k.compareWithAudit(ctx, g, false); {
	case doubt != "":
		found = k.proveAgain(ctx, g, doubt)
	case owed:
		found = k.checkAgain(ctx, g)
	default:
		return ctx.Err()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if found == nil {
		return k.storeFinalCheckDue(g, false)
	}
	_, err := k.reopen(g, *found, watched)
	return err
}

// compareWithAudit says why g's audit no longer holds, or nothing. Any changed file counts, since nothing tells who wrote it.
func (k *Keeper) compareWithAudit(ctx context.Context, g *goal, stoppedCommands bool) (doubt string) {
	if k.disturbed.Load() {
		k.markStale(g)
	}
	proof := k.Proof()
	audits := slices.DeleteFunc(slices.Clone(proof.Audits), func(a Audit) bool { return !a.Accepted }) // the last may have been cut off
	if len(audits) == 0 && proof.Stale {                                                               // it was met before audits were recorded
		return staleAudit
	} else if len(audits) == 0 {
		return ""
	}
	audited := audits[len(audits)-1].Workspace
	accepted, watched := k.watched(g)
	if watched {
		audited = accepted.workspace
	}
	changes, partial := k.changesSince(ctx, audited, g.Check)
	// In this order, so that a command which has changed the files is seen either to run or to have ended.
	hadCommands := stoppedCommands || slices.ContainsFunc(k.opts.Jobs.Remnants(), func(r jobs.Remnant) bool { return !r.Server })
	k.noteEndedJobs(g)
	if suspect := flagged(changes); len(suspect) > 0 {
		changes = suspect
	}
	switch {
	case len(changes) > 0:
		doubt = "files changed after its audit: " + listChanges(changes, namedChanges, ", ")
	case k.Proof().Stale:
		doubt = staleAudit
	case partial != nil && (!watched || hadCommands):
		doubt = "files may have changed after its audit: " + partial.Error()
	}
	return doubt
}

// proveAgain runs the check and a new audit. The auditor sees the user's later
// messages, and so can tell a rename or a commit from lost work.
func (k *Keeper) proveAgain(ctx context.Context, g *goal, doubt string) *relapse {
	k.markStale(g) // a check that passes moves the accepted files on, and the audit may then be stopped
	failed, stopped := k.checkAgain(ctx, g), ""
	if failed == nil {
		if stopped = k.stopOutdatedServers(ctx, g); stopped != "" {
			k.noteEndedJobs(g) // or their end would make the new audit stale
			failed = k.checkAgain(ctx, g)
		}
	}
	if failed != nil {
		failed.reason += ", and " + doubt
		failed.details, failed.serverStopped = failed.details+stopped, stopped != ""
		return failed
	}
	k.agent.Inform("The goal is audited again, since the work may have changed.")
	audit := k.audit(ctx, g, "An audit accepted the work, but "+doubt+". Judge the work as it is now, also any that is in ignored files or outside the workspace."+stopped)
	if !audit.Accepted {
		return &relapse{reason: doubt + ", and a new audit did not accept the work", details: audit.objection() + stopped, serverStopped: stopped != ""}
	}
	k.updateAcceptance(func(a *acceptance) { a.workspace = audit.Workspace })
	k.warnOfFlagged(audit)
	return nil
}

func (k *Keeper) checkAgain(ctx context.Context, g *goal) *relapse {
	if g.Check == "" {
		return nil // nothing vouches for what has changed, so it is still measured from the audit
	}
	failure, doubtful := k.check(ctx, g)
	if doubtful { // only once, since a check may write a file with a new name each time
		failure, _ = k.check(ctx, g)
	}
	if failure != "" {
		return &relapse{reason: "its check no longer passes", details: failure, checkFailed: true}
	}
	k.updateAcceptance(func(a *acceptance) { a.workspace = *k.checked.Load() })
	return nil
}

// reopen makes a completed goal active again or, if the model is not to go on by itself, paused.
func (k *Keeper) reopen(done *goal, why relapse, drive bool) (driven bool, err error) {
	k.mu.Lock()
	k.reopenings++
	drive = (drive || why.serverStopped) && k.reopenings <= maxReopenings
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
