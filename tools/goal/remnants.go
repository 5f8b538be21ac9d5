package goal

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/jobs"
)

// A check that has passed says nothing of what a command does later. So a process that exits with
// a goal's verdict first stops what its commands have left running, and only then runs the check.
// Servers stay, since the check or the user may need them, and so does a command that the check has failed without,
// unless they could pass it for the wrong reason. What is older than the goal always stays: the user asked for
// that, and it may hold hours of work.

const (
	// lastJobWait is how long commands get to end by themselves, or to start listening.
	lastJobWait = 15 * time.Second
	// lookEvery paces the watch on daemons, whose end nothing reports.
	lookEvery = 250 * time.Millisecond
	// maxSweeps allows for a command that starts another as it is stopped.
	maxSweeps = 3

	howToStay = " A server is left running only if it began after your last edit, and not in a terminal or a persistent shell."
)

// exiting reports whether the goal's verdict becomes the exit code.
func (k *Keeper) exiting() bool {
	k.mu.Lock()
	leaving := k.leaving
	k.mu.Unlock()
	return leaving || k.opts.Unattended()
}

// awaitLastJobs gives what still runs a short while to end, once for each acceptance. It reports whether it waited.
func (k *Keeper) awaitLastJobs(ctx context.Context) (waited bool) {
	k.mu.Lock()
	if k.lastJobsUntil.IsZero() {
		k.lastJobsUntil = time.Now().Add(lastJobWait)
	}
	ctx, cancel := context.WithDeadline(ctx, k.lastJobsUntil)
	k.mu.Unlock()
	defer cancel()
	for ctx.Err() == nil {
		changes := k.agent.Changes()
		if len(k.running())+len(k.opts.Jobs.Remnants()) == 0 || k.agent.Busy() && k.hasInput() {
			break
		}
		waited = true
		select {
		case <-changes:
		case <-time.After(lookEvery):
		case <-ctx.Done():
		}
	}
	return waited
}

// mustStop reports whether g's final check would stop r.
func (k *Keeper) mustStop(g *goal, r jobs.Remnant) bool {
	if start := k.Proof().Start; start != nil && r.Started.Before(start.At) {
		return false
	}
	if g.Check == "" || !k.exiting() {
		return false
	}
	// Only where the model can still start it again. A client that leaves waits for no more work.
	if k.opts.Unattended() && (r.EndsWithProgram || k.outdated(r)) {
		return true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return !r.Server && !slices.Contains(k.needed, r.Label)
}

func (k *Keeper) toStop(g *goal) []jobs.Remnant {
	return slices.DeleteFunc(k.opts.Jobs.Remnants(), func(r jobs.Remnant) bool { return !k.mustStop(g, r) })
}

// startedSinceAudit finds commands that the model began after g was accepted. Nobody has judged
// whether the work is done without them, so stopping them could pass off unfinished work as done.
func (k *Keeper) startedSinceAudit(g *goal) *relapse {
	accepted, watched := k.watched(g)
	if !watched {
		return nil
	}
	late := slices.DeleteFunc(k.toStop(g), func(r jobs.Remnant) bool { return r.Started.Before(accepted.at) })
	if len(late) == 0 {
		return nil
	}
	return &relapse{reason: "a command that began after its audit still runs: " + listRemnants(late), details: "Wait for it or stop it, then complete the goal again."}
}

// stopRemnants returns what it has stopped, and a relapse if something would not stop.
func (k *Keeper) stopRemnants(ctx context.Context, g *goal) (stopped []jobs.Remnant, _ *relapse) {
	for sweep := 0; ctx.Err() == nil; sweep++ {
		left := k.toStop(g)
		if len(left) == 0 {
			break
		}
		if sweep == maxSweeps {
			return stopped, &relapse{reason: "its check proves nothing while this runs, which could not be stopped: " + listRemnants(left)}
		}
		var stopping sync.WaitGroup
		for _, r := range left {
			stopping.Go(func() { _ = k.opts.Jobs.Stop(ctx, r, "before the goal's final check") }) // the next sweep finds what is left
		}
		stopping.Wait()
		k.agent.Warn("stopped before the goal's final check, so that its result stays true: %s", listRemnants(left))
		stopped = append(stopped, left...)
	}
	return stopped, nil
}

// spareNextTime is for a check that has failed after some commands were stopped. It returns what the model is told.
func (k *Keeper) spareNextTime(ctx context.Context, g *goal, stopped []jobs.Remnant) string {
	if len(stopped) == 0 {
		return ""
	}
	now := k.survey(ctx, g.Check)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.restartedAt = &now
	for _, r := range stopped {
		k.needed = append(k.needed, r.Label)
	}
	return "\nThese were stopped just before: " + listRemnants(stopped) + ". If the check needs one, start it again with the same call." + howToStay
}

// warnOfStop is for the model, which can still wait for work that matters.
func (k *Keeper) warnOfStop(g *goal) string {
	left := k.toStop(g)
	if len(left) == 0 {
		return ""
	}
	return "\nThese will be stopped once you end your turn, so first wait for any that must finish: " + listRemnants(left) + "." + howToStay
}

// stillRunning describes, for the auditor, the work that has not ended.
func (k *Keeper) stillRunning(g *goal) (labels []string) {
	remnants := k.opts.Jobs.Remnants()
	for _, w := range k.running() {
		if !slices.ContainsFunc(remnants, func(r jobs.Remnant) bool { return r.JobID == w.ID }) {
			labels = append(labels, w.Label)
		}
	}
	for _, r := range remnants {
		if k.mustStop(g, r) {
			r.Label += " (it will be stopped if you accept)"
		} else if r.Server && g.Check != "" && k.outdated(r) {
			r.Label += " (it began before the last edit, so the check may have been answered from old code)"
		}
		labels = append(labels, r.Label)
	}
	return labels
}

func listRemnants(remnants []jobs.Remnant) string {
	names := make([]string, len(remnants))
	for i, r := range remnants {
		names[i] = r.String()
	}
	return strings.Join(names, ", ")
}
