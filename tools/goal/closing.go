package goal

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// An extension hears of the session's end after the final check, and may still change files then.
// No auditor can run any more, but the check can, and the work can be looked for.

// closing is how things stood as the session began to close.
type closing struct {
	workspace Workspace
	// work is what had changed since the goal began.
	work []Change
	// checked is the final check. Files may change before the close begins, and some processes end as soon as it does.
	checked *confirmation
}

// processes are those that ran beside a check, which may have needed them.
type processes struct {
	remnants []string
	// servers also covers what extensions and MCP servers have started.
	servers []proc.ID
}

// Interrupt stops a check that runs, or would run, as the session closes. The goal then stays unproved.
func (k *Keeper) Interrupt() { k.interrupt() }

// noteClosing records the files before any other pack closes, if the exit code is to vouch for a goal.
func (k *Keeper) noteClosing() error {
	if g, confirmed := k.confirmedGoal(); g != nil && g.Status == complete && k.exiting() {
		ctx := context.Background()
		now := k.survey(ctx, g.Check)
		k.closing = &closing{now, k.workUpTo(ctx, now, g), confirmed}
	}
	return nil
}

func (k *Keeper) workUpTo(ctx context.Context, now Workspace, g *goal) (work []Change) {
	if start := k.Proof().Start; start != nil {
		work, _ = k.changesBetween(ctx, start.Workspace, now, g.Check) // without a checkpoint, tests and check scripts are still compared
	}
	return work
}

// checkAfterClosing judges the files that have changed since the final check. Only its first call does anything.
func (k *Keeper) checkAfterClosing() error {
	ctx, g, before := context.Background(), k.current(), k.closing
	k.closing = nil
	if before == nil || g == nil {
		return nil
	}
	if len(before.checked.beside.servers) > 0 {
		k.opts.EndExtensions()
	}
	now := k.survey(ctx, g.Check)
	since := func(from Workspace) []Change {
		changes, _ := k.changesBetween(ctx, from, now, g.Check) // as in workUpTo
		return k.withoutOwnOutput(changes)
	}
	// A detached run has written its receipt since.
	changes := slices.DeleteFunc(since(before.checked.workspace), func(c Change) bool { return k.isReceiptFile(c.Path) })
	// A survey misses ignored files and those outside the workspace, so only the check can tell what a handler did to them.
	if len(changes) == 0 && (g.Check == "" || !k.opts.HasShutdownHandler() && !k.anyEnded(before.checked.beside)) {
		return nil
	}
	// A detached run has stored its success already, which must not stand after a kill.
	if err := k.storeFinalCheckDue(g, true); err != nil {
		return err
	}
	if lost := undone(since(before.workspace), before.work, k.workUpTo(ctx, now, g)); len(lost) > 0 {
		return k.failAtClose(g, "work on it was undone", lost)
	}
	switch failed := k.checkAgain(k.untilInterrupt, g); {
	case failed == nil:
		return k.storeFinalCheckDue(g, false)
	case k.untilInterrupt.Err() != nil:
		return api.ErrInterrupted
	case len(changes) == 0:
		return k.failAtClose(g, failed.reason, nil)
	default:
		return k.failAtClose(g, failed.reason+", and files changed", changes)
	}
}

func (k *Keeper) anyEnded(before processes) bool {
	if slices.ContainsFunc(before.servers, func(id proc.ID) bool { return !id.Alive() }) {
		return true
	}
	running := k.remnantIDs()
	return slices.ContainsFunc(before.remnants, func(id string) bool { return !slices.Contains(running, id) })
}

func (k *Keeper) failAtClose(g *goal, what string, changes []Change) error {
	reason := what + " as the session closed"
	if len(changes) > 0 {
		reason += ": " + listChanges(changes, namedChanges, ", ")
	}
	_, err := k.reopen(g, relapse{reason: reason}, false)
	k.tellIfDisproved()
	return errors.Join(api.NewError(api.CodeGoalUnmet, errors.New("the goal is not met: "+reason)), err)
}

// undone picks the changes that removed a file of the work, or put it back as the goal found it.
func undone(changes, workBefore, workAfter []Change) []Change {
	before, after := pathsOf(workBefore), pathsOf(workAfter)
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool {
		lost := before[c.Path] && c.Verb != hidden && (c.Verb == deleted || !after[c.Path])
		return !lost || filepath.Ext(c.Path) == ".pid" // a service that is stopped removes its own
	})
}

func pathsOf(changes []Change) map[string]bool {
	paths := map[string]bool{}
	for _, c := range changes {
		paths[c.Path] = true
	}
	return paths
}
