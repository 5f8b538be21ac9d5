package agent

import (
	"context"
	"errors"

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

	stored []*session.Entry
}

// Step is one request, its reply, and the calls in that reply.
type Step struct {
	Agent *Agent
	Run   *Run
	// Inputs were stored at the start of this step.
	Inputs []*Input
	// OmitState, set before the step, holds back the packs' State until a later one.
	OmitState bool

	Reply   *llm.Message
	Results []*llm.Message
	// Continue, set after the step, asks for another; Stop ends the run at once, without BeforeSettle.
	Continue, Stop bool

	begun bool
}

// HasUserInput reports whether a person's message began this step.
func (s *Step) HasUserInput() bool {
	for _, input := range s.Inputs {
		if input.Source == FromUser {
			return true
		}
	}
	return false
}

func (a *Agent) run(ctx context.Context) Outcome {
	run := &Run{Agent: a}
	err := recovered(func() error { return runHooks(ctx, a, run, func(h *Hooks) hook[*Run] { return h.BeforeRun }) })
	a.Emit(Event{Type: RunStart})
	if err == nil {
		err = recovered(func() error { return run.loop(ctx) })
	} else {
		a.TakeBack() // or the same inputs would start the same failing run again
	}
	outcome := Outcome{Reply: run.Reply}
	switch {
	case ctx.Err() != nil:
		outcome.Status = Aborted
	case err != nil:
		outcome.Status, outcome.Err = Failed, err
	case run.Reply != nil && run.Reply.StopReason == llm.StopLength:
		outcome.Status, outcome.Err = Failed, ErrCutOff
	}
	a.Emit(Event{Type: RunEnd, Entries: run.stored})
	for h := range a.hooks() {
		if h.AfterRun != nil {
			h.AfterRun(run, outcome)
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
		inputs := r.Agent.take(ctx, !replyDue)
		if len(inputs) == 0 && !replyDue {
			more, err := r.beforeSettle(ctx)
			if err != nil {
				return err
			}
			if !more && len(r.Agent.Queued()) == 0 {
				return nil
			}
			inputs = r.Agent.take(ctx, true)
		}
		step := &Step{Agent: r.Agent, Run: r, Inputs: inputs}
		if err := step.take(ctx); err != nil || step.Stop {
			return err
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

func (s *Step) take(ctx context.Context) error {
	a := s.Agent
	defer func() {
		if s.begun {
			a.Emit(Event{Type: StepEnd, Message: s.Reply, Results: s.Results})
		}
	}()
	if err := s.storeInputs(ctx); err != nil {
		return err
	}
	if err := runHooks(ctx, a, s, func(h *Hooks) hook[*Step] { return h.BeforeStep }); err != nil {
		return err
	}
	if !a.AwaitsReply() {
		return nil
	}
	s.begin()
	declared := a.DeclaredTools()
	if err := s.askModel(ctx, declared); err != nil {
		return err
	}
	s.Run.Steps, s.Run.Reply = s.Run.Steps+1, s.Reply
	if err := s.runCalls(ctx, declared); err != nil || ctx.Err() != nil {
		return err
	}
	return runHooks(ctx, a, s, func(h *Hooks) hook[*Step] { return h.AfterStep })
}

func (s *Step) storeInputs(ctx context.Context) error {
	var err error
	for _, m := range s.Agent.takeAsides() {
		err = errors.Join(err, s.Store(ctx, m))
	}
	for _, input := range s.Inputs {
		m := input.Message
		if m == nil {
			m = llm.NewUser(input.Content)
		}
		var entry *session.Entry
		if err == nil {
			s.announce(m)
			entry, err = s.keep(ctx, m)
		}
		input.receipt.settle(entry, err)
	}
	return err
}

// AwaitsReply reports whether the conversation ends in something that the model has not answered.
func (a *Agent) AwaitsReply() bool {
	items := a.Log().Context()
	for i := len(items) - 1; i >= 0; i-- {
		if m := items[i].Message; !m.Failed() {
			return m.Role != llm.RoleAssistant
		}
	}
	return false
}

// Store adds a message to the conversation. Any records follow it in the same write.
func (s *Step) Store(ctx context.Context, m *llm.Message, with ...session.Record) error {
	s.announce(m)
	_, err := s.keep(ctx, m, with...)
	return err
}

func (s *Step) begin() {
	if !s.begun {
		s.begun = true
		s.Agent.Emit(Event{Type: StepStart})
	}
}

// announce gives listeners a copy, because a BeforeStore hook may yet change m.
func (s *Step) announce(m *llm.Message) {
	s.begin()
	draft := *m
	s.Agent.Emit(Event{Type: MessageStart, Message: &draft})
}

// keep stores m even if a hook fails or the run is being aborted: it has happened.
func (s *Step) keep(ctx context.Context, m *llm.Message, with ...session.Record) (*session.Entry, error) {
	hookErr := runHooks(ctx, s.Agent, m, func(h *Hooks) hook[*llm.Message] { return h.BeforeStore })
	entry, err := s.Agent.commit(m, with...)
	if err != nil {
		return nil, err
	}
	s.Run.stored = append(s.Run.stored, entry)
	return entry, hookErr
}

func (a *Agent) commit(m *llm.Message, with ...session.Record) (*session.Entry, error) {
	entry, err := a.Log().Append(append([]session.Record{session.MessageRecord(m)}, with...)...)
	if err != nil {
		return nil, err
	}
	for range with {
		entry = entry.Parent
	}
	a.Emit(Event{Type: MessageEnd, Message: m, Entry: entry})
	if m.Usage != nil {
		a.chargeAncestors(m.Provider, m.Model, *m.Usage)
	}
	return entry, nil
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
