package goal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

const (
	roundType = "pi-dsh/goal-round"
	// jobPatience is how long a running job puts off the pause of a stalled goal. It may be a server that never ends.
	jobPatience = 3 * time.Minute
)

// ticket names a round. It is void once the goal has moved on.
type ticket struct {
	GoalID   string `json:"goalId"`
	Revision int    `json:"revision"`
	Round    int    `json:"round"`
}

// roundDetails is stored with a round's message. A person is shown the gist in place of the prompt.
type roundDetails struct {
	ticket
	Gist string `json:"gist"`
}

func (g *goal) nextRound() ticket { return ticket{g.ID, g.Revision, g.RoundsStarted + 1} }

var errWithdrawn = errors.New("the round no longer fits the goal")

// judge reopens a completed goal that no longer holds. It reports whether input or a notice came first.
func (k *Keeper) judge(ctx context.Context) (interrupted bool, err error) {
	if k.checksBeforeIdle() {
		return k.checkBeforeIdle(ctx, k.opts.HasSettledHandler())
	}
	return false, k.recheck(ctx)
}

func (k *Keeper) judgeBeforeSettling(ctx context.Context, run *agent.Run) (bool, error) {
	if interrupted, err := k.judge(ctx); interrupted || err != nil {
		return interrupted, err
	}
	return k.askForRound(ctx, run)
}

// judgeBeforeStopping is for a run that a tool ends, which never settles.
func (k *Keeper) judgeBeforeStopping(ctx context.Context, step *agent.Step) (err error) {
	if step.Stop {
		_, err = k.judge(ctx)
	}
	return err
}

// askForRound asks for the next round, once nothing else is outstanding.
func (k *Keeper) askForRound(ctx context.Context, _ *agent.Run) (bool, error) {
	if !k.current().driven() {
		return false, nil
	}
	stalled := k.stallNow(ctx)
	stuck := stalled.Rounds >= maxStalledRounds
	if interrupted := k.awaitWork(ctx, stuck, func() bool { return k.current().driven() }); interrupted || ctx.Err() != nil {
		return interrupted, ctx.Err()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.round = nil
	g := k.current()
	if !g.driven() {
		return false, nil
	}
	k.stake = max(k.stake, pursuing)
	if !stuck && g.RoundsStarted < g.MaxRounds {
		k.human, k.due = false, &dueRound{g.nextRound(), stalled, k.news + k.hint(stalled)}
		k.news = ""
		return true, nil
	}
	g, err := k.change(func(g *goal) error {
		if stuck {
			g.pause(fmt.Sprintf("%d rounds in a row made no progress", stalled.Rounds))
		} else {
			g.block(fmt.Sprintf("round-limit: all %d rounds are used", g.MaxRounds))
		}
		return nil
	})
	if err == nil {
		k.tellStopped(g)
	}
	return false, err
}

// tellStopped tells a user who is watching. An unattended run says it in its verdict instead.
func (k *Keeper) tellStopped(g *goal) {
	if !k.opts.Unattended() {
		k.agent.Warn("%v", g.unmet())
	}
}

// stallNow is the stall count if the round under way ends here.
func (k *Keeper) stallNow(ctx context.Context) stall {
	g := k.current()
	if !g.driven() {
		return stall{}
	}
	k.mu.Lock()
	round := k.round // complete, since the loop is here and makes no call
	k.mu.Unlock()
	var tree checkpoint.Tree
	if round != nil && round.succeeded {
		tree, _ = k.snapshot(ctx) // without one, rounds are compared by their calls alone
	}
	return g.Stall.after(round, tree)
}

// awaitWork waits for children and workflows, for as long as wanted holds. It waits for other jobs only
// if the goal is stuck, since the model may be waiting for one. It reports whether input or a notice
// came meanwhile, which goes first.
func (k *Keeper) awaitWork(ctx context.Context, stuck bool, wanted func() bool) (interrupted bool) {
	patient := stuck
	patience := time.NewTimer(jobPatience)
	defer patience.Stop()
	defer k.showWait("")
	for {
		changes := k.agent.Changes()
		if !wanted() {
			return false
		}
		work := k.agent.Work() // first, since work queues its notice before it leaves the list
		if k.hasInput() {
			return true
		}
		awaited := slices.IndexFunc(work, func(w agent.Work) bool {
			return w.Reports && (patient || w.Awaited && (stuck || !w.MayNeverEnd))
		})
		if awaited < 0 {
			return false
		}
		k.showWait(cmp.Or(work[awaited].Label, work[awaited].ID))
		select {
		case <-changes:
		case <-patience.C:
			patient = false
		case <-ctx.Done():
			return false
		}
	}
}

// hasInput reports whether a message or a notice waits for the next step.
func (k *Keeper) hasInput() bool {
	return len(k.agent.Queued()) > 0 || slices.ContainsFunc(k.agent.Work(), func(w agent.Work) bool { return w.Ready })
}

// running lists the jobs and children that are still at work.
func (k *Keeper) running() []agent.Work {
	return slices.DeleteFunc(k.agent.Work(), func(w agent.Work) bool { return !w.Reports })
}

// showWait tells the widget what the next round waits for, so that the wait does not look like a hang.
func (k *Keeper) showWait(label string) {
	if old, _ := k.awaited.Swap(label).(string); old != label {
		k.agent.Changed()
	}
}

// hint gives a model that gets nowhere the ways out: waiting for a long build, or reporting a blocker.
func (k *Keeper) hint(stalled stall) string {
	hint := ""
	if len(k.running()) > 0 {
		hint = "A job is still running. If you need its result, wait for it with job_output.\n"
	}
	if stalled.Rounds > 0 {
		hint += "Rounds that make no progress pause the goal. If only the user can solve what stands in the way, call update_goal with action block.\n"
	}
	return hint
}

// dueRound is a round that was asked for, with the stall count that it will store.
type dueRound struct {
	ticket
	stall stall
	news  string // whole lines for the round's message
}

// beforeStore puts the goal's start on record ahead of the user's message. Otherwise a fork
// or rewind to that message would keep the goal and the files, and forget what has changed.
func (k *Keeper) beforeStore(ctx context.Context, m *llm.Message) error {
	if m.Role != llm.RoleUser {
		return nil
	}
	return k.recordStart(ctx)
}

// beforeStep starts the round that is due. One that no longer fits is withdrawn
// by never being stored, so no request ever has to be rewritten.
func (k *Keeper) beforeStep(ctx context.Context, step *agent.Step) error {
	k.seen.Store(k.current())
	k.answerForReceipt()
	k.mu.Lock()
	due := k.due
	k.due, k.stake, k.issued = nil, max(k.stake, pursuing), nil
	k.steps++
	if step.HasUserInput() {
		k.stake = asked
		k.human, k.round, k.accepted, k.reopenings, k.news = !k.given, nil, nil, 0, ""
	}
	k.given = false
	k.mu.Unlock()
	if err := errors.Join(k.oweFinalCheck(), k.recordStart(ctx)); err != nil {
		return err
	}
	if due == nil || len(step.Inputs) > 0 || len(k.agent.Queued()) > 0 {
		return nil
	}
	g, err := goals.Update(k.agent.Log(), func(old *goal) (*goal, error) {
		if !old.driven() || old.nextRound() != due.ticket {
			return nil, errWithdrawn
		}
		counted := *old
		if old.BlockedInRound != old.RoundsStarted { // the round that has ended reported no blocker
			counted.Blocker, counted.BlockerRounds = "", 0
		}
		counted.RoundsStarted, counted.Stall = due.Round, due.stall
		return &counted, nil
	})
	if errors.Is(err, errWithdrawn) {
		return nil
	} else if err != nil {
		return err
	}
	k.mu.Lock()
	k.round = &tally{}
	k.mu.Unlock()
	m := llm.NewCustom(roundType, fmt.Sprintf("<goal_round>\nObjective: %s\nRound: %d/%d\n%sCheck where the work stands, then take the next concrete steps. When all of the objective is met and verified, call update_goal with action complete.\n</goal_round>",
		strconv.Quote(g.Objective), g.RoundsStarted, g.MaxRounds, due.news), true)
	if m.Details, err = llm.Marshal(roundDetails{due.ticket, fmt.Sprintf("Goal round %d of %d", g.RoundsStarted, g.MaxRounds)}); err != nil {
		return err
	}
	return step.Store(ctx, m)
}

func (k *Keeper) afterCall(_ context.Context, call *agent.Call, result *agent.Result) {
	if call.Name == createTool || call.Name == updateTool {
		k.seen.Store(k.current())
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.round != nil && call.FromModel {
		k.round.add(call, result)
	}
}

// afterRun keeps a goal from driving on past a stop or an error.
func (k *Keeper) afterRun(_ *agent.Run, outcome agent.Outcome) {
	k.mu.Lock()
	defer k.mu.Unlock()
	due, inRound := k.due != nil, k.round != nil
	k.human, k.due, k.round = false, nil, nil
	if outcome.Status == agent.Completed || !k.current().driven() {
		return
	}
	k.stake = max(k.stake, pursuing)
	_, err := k.change(func(g *goal) error {
		switch {
		case outcome.Status == agent.Aborted && k.agent.Life().Err() != nil && (inRound || due):
			g.pause("the session was closed during a round")
		case outcome.Status == agent.Aborted && k.agent.Life().Err() != nil:
			g.Armed, g.Reason = false, "the session was closed during a turn"
		case outcome.Status == agent.Aborted && (inRound || due):
			g.pause("the user stopped a round")
		case outcome.Status == agent.Aborted:
			g.Armed, g.Reason = false, "the user stopped the turn"
		case due:
			g.block(fmt.Sprintf("queue-failed: %v", outcome.Err))
		default:
			g.Armed, g.Reason = false, outcome.Err.Error()
		}
		return nil
	})
	k.warnOf(err)
}
