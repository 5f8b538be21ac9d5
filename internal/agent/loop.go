package agent

import (
	"context"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Status says how a run ended.
type Status int

// How a run can end.
const (
	Completed Status = iota
	Aborted
	Failed
)

// Outcome is the end of a run.
type Outcome struct {
	Status Status
	// Reply is the run's last whole reply, if it had one.
	Reply *llm.Message
	// EarlierAnswer is set if the model answered, was asked for more, and then gave no answer and made no call.
	EarlierAnswer *llm.Message
	// Err is why it failed.
	Err error
}

// ErrCutOff fails a run whose last reply ran into the model's output limit.
var ErrCutOff = errors.New("the reply was cut off at the model's output limit; ask it to go on")

// Run is the work from one wake-up until the agent settles. It belongs to the loop's goroutine.
type Run struct {
	Agent *Agent
	// Steps counts the replies so far, and Reply is the last.
	Steps int
	Reply *llm.Message
	// System, if a hook sets it, replaces the system prompt for the rest of the run.
	System string

	stored     []*session.Entry
	askedAgain int          // replies in a row that were no answer
	answer     *llm.Message // the last reply before those, if it was an answer
	// failureBefore is set for a run that began, with no pause, as the one before it failed.
	failureBefore error
	// owed is why earlier work has no answer of its own, although a newer message has been taken up.
	owed error
}

func (a *Agent) run(ctx context.Context, before Outcome) Outcome {
	run := &Run{Agent: a, failureBefore: before.Err}
	err := runHooks(ctx, a, run, func(h *Hooks) hook[*Run] { return h.BeforeRun })
	a.Emit(Event{Type: RunStart})
	if err == nil {
		err = debuglog.Guard(func() error { return run.loop(ctx) })
	} else if ctx.Err() == nil {
		a.refuseInputs()
	}
	outcome := Outcome{Reply: run.Reply}
	switch {
	case ctx.Err() != nil:
		outcome.Status = Aborted
	case err != nil:
		outcome.Status, outcome.Err = Failed, err
		if errors.Is(err, ErrNoAnswer) {
			outcome.EarlierAnswer = run.answer
		}
	case run.Reply != nil && run.Reply.StopReason == llm.StopLength:
		outcome.Status, outcome.Err = Failed, ErrCutOff
	}
	a.Emit(Event{Type: RunEnd, Entries: run.stored})
	if outcome.Status == Failed {
		a.forgetWakes() // before the hooks, which may wake it anew
	}
	for h := range a.hooks() {
		if h.AfterRun == nil {
			continue
		}
		if err := debuglog.Guard(func() error { h.AfterRun(run, outcome); return nil }); err != nil {
			a.Warn("after the run: %v", err)
		}
	}
	a.ReportDamage()
	if err := a.Log().Sync(); err != nil {
		outcome.Status, outcome.Err = Failed, errors.Join(outcome.Err, err)
	}
	return outcome
}

// maxEmptySteps ends a run whose hooks keep asking for steps and storing nothing.
const maxEmptySteps = 3

func (r *Run) loop(ctx context.Context) error {
	replyDue := false
	for empty := 0; empty < maxEmptySteps && ctx.Err() == nil; {
		r.Agent.bus.awaitListeners(ctx)
		if ctx.Err() != nil {
			break
		}
		inputs := r.Agent.take(ctx, !replyDue)
		answered := len(inputs) == 0 && !replyDue
		collects := answered && r.owed != nil && r.Reply != nil && r.Reply.StopReason != llm.StopLength
		if answered && !collects {
			more, err := r.beforeSettle(ctx)
			if err != nil {
				return err
			}
			if !more && len(r.Agent.Queued()) == 0 {
				return nil
			}
			inputs = r.Agent.take(ctx, true)
		}
		step := &Step{Agent: r.Agent, Run: r, Inputs: inputs, collectsOwed: collects}
		if err := step.take(ctx); err != nil {
			return err
		}
		if step.Stop {
			return r.owedAtStop()
		}
		replyDue = len(step.Results) > 0 || step.Continue
		if empty++; step.Reply != nil {
			empty = 0
		}
	}
	return nil
}

func (r *Run) beforeSettle(ctx context.Context) (bool, error) {
	for h := range r.Agent.hooks() {
		if h.BeforeSettle == nil || ctx.Err() != nil {
			continue
		}
		if more, err := h.BeforeSettle(ctx, r); more || err != nil {
			return more, err
		}
	}
	return false, ctx.Err()
}

// ReportDamage warns of whatever the log has found damaged and not yet told.
func (a *Agent) ReportDamage() {
	const mostShown = 5
	damage := a.Log().TakeDamage()
	for _, problem := range damage[:min(len(damage), mostShown)] {
		a.Warn("%s", problem)
	}
	if more := len(damage) - mostShown; more > 0 {
		a.Warn("%d more entries of the session are damaged", more)
	}
}
