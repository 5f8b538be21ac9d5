package goal

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// A check that has passed says nothing of what a command does later. So a process that exits with
// a goal's verdict first stops what its commands have left running, and only then runs the check.
// Servers stay, since the check or the user may need them, and so does a command that the check has failed without,
// unless they would end with the process. What is older than the goal always stays: the user asked for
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

// awaitLastJobs gives commands a short while to end, once for each acceptance. It reports whether it waited.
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
		if !k.anyMayEndSoon() || k.agent.Busy() && k.hasInput() {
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

// anyMayEndSoon reports whether anything runs but servers, which would only use up the wait.
func (k *Keeper) anyMayEndSoon() bool {
	work, remnants := k.running(), k.opts.Jobs.Remnants()
	return slices.ContainsFunc(remnants, func(r jobs.Remnant) bool { return !k.serves(r) }) ||
		slices.ContainsFunc(work, func(w agent.Work) bool { return !isAmong(remnants, w) })
}

func isAmong(remnants []jobs.Remnant, w agent.Work) bool {
	return slices.ContainsFunc(remnants, func(r jobs.Remnant) bool { return r.JobID == w.ID })
}

func (k *Keeper) predatesGoal(r jobs.Remnant) bool {
	start := k.Proof().Start
	return start != nil && r.Started.Before(start.At)
}

// mustStop reports whether g's final check would stop r.
func (k *Keeper) mustStop(g *goal, r jobs.Remnant) bool {
	if g.Check == "" || !k.exiting() || k.predatesGoal(r) {
		return false
	}
	// Only where the model can still start it again. A client that leaves waits for no more work.
	return k.opts.Unattended() && r.EndsWithProgram || !k.serves(r)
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
		k.stopAll(ctx, left, "before the goal's final check")
		k.agent.Warn("stopped before the goal's final check, so that its result stays true: %s", listRemnants(left))
		stopped = append(stopped, left...)
	}
	return stopped, nil
}

func (k *Keeper) stopAll(ctx context.Context, remnants []jobs.Remnant, reason string) {
	var stopping sync.WaitGroup
	for _, r := range remnants {
		stopping.Go(func() { _ = k.opts.Jobs.Stop(ctx, r, reason) }) // the next look finds what is left
	}
	stopping.Wait()
}

// spareNextTime is for a check that has failed after some commands were stopped. It returns what the model is told.
func (k *Keeper) spareNextTime(stopped []jobs.Remnant) string {
	if len(stopped) == 0 {
		return ""
	}
	k.mu.Lock()
	defer k.mu.Unlock()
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
func (k *Keeper) stillRunning(ctx context.Context, g *goal) (labels []string) {
	remnants := k.opts.Jobs.Remnants()
	for _, w := range k.running() {
		if !isAmong(remnants, w) {
			labels = append(labels, w.Label)
		}
	}
	outdated, _ := k.outdatedServers(ctx, g)
	for _, r := range remnants {
		if k.mustStop(g, r) {
			r.Label += " (it will be stopped if you accept)"
		} else if slices.ContainsFunc(outdated, func(s outdatedServer) bool { return remnantID(s.Remnant) == remnantID(r) }) {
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
