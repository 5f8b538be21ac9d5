package agent

import (
	"cmp"
	"context"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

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

	begun       bool
	tookNotices bool
	// collectsOwed marks a step that is taken only because earlier work has no answer.
	collectsOwed bool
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
	if !a.AwaitsReply() && !s.collectsOwed {
		return nil
	}
	s.begin()
	if err := s.tellOfUnfinished(ctx); err != nil {
		return err
	}
	tools := a.toolset()
	if err := s.askModel(ctx, tools); err != nil {
		return err
	}
	s.Run.Steps, s.Run.Reply = s.Run.Steps+1, s.Reply
	if err := s.runCalls(ctx, tools); err != nil || ctx.Err() != nil {
		return err
	}
	if err := s.requireAnswer(ctx, slices.Concat(tools.declared, tools.waiting)); err != nil {
		return err
	}
	return runHooks(ctx, a, s, func(h *Hooks) hook[*Step] { return h.AfterStep })
}

// storeInputs tries every message whatever became of the one before, since all have left the queue.
func (s *Step) storeInputs(ctx context.Context) error {
	var err error
	for _, aside := range s.Agent.takeAsides() {
		s.announce(aside.Message)
		_, keepErr := s.keepQueued(ctx, aside.Message, aside.ID)
		err = cmp.Or(err, keepErr)
	}
	for _, input := range s.Inputs {
		m, inboxID := llm.NewUser(input.Content), ""
		if input.Message != nil {
			m = new(*input.Message) // hooks may change it, while listeners still read the queue
		}
		if input.saved {
			inboxID = input.ID
		}
		s.announce(m)
		entry, keepErr := s.keepQueued(ctx, m, inboxID)
		s.Agent.stored(input, entry, keepErr)
		err = cmp.Or(err, keepErr)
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

// Store adds a message to the conversation.
func (s *Step) Store(ctx context.Context, m *llm.Message) error {
	s.announce(m)
	_, err := s.keep(ctx, m)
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
func (s *Step) keep(ctx context.Context, m *llm.Message) (*session.Entry, error) {
	return s.keepQueued(ctx, m, "")
}

// keepQueued is keep for a message that the log has as waiting under inboxID.
func (s *Step) keepQueued(ctx context.Context, m *llm.Message, inboxID string) (*session.Entry, error) {
	hookErr := runHooks(ctx, s.Agent, m, func(h *Hooks) hook[*llm.Message] { return h.BeforeStore })
	entry, err := s.Agent.commit(m, inboxID)
	if err != nil {
		return nil, err
	}
	s.Run.stored = append(s.Run.stored, entry)
	return entry, hookErr
}

func (a *Agent) commit(m *llm.Message, inboxID string) (*session.Entry, error) {
	record := session.MessageRecord(m)
	record.InboxID = inboxID
	entry, err := a.Log().Append(record)
	if err != nil {
		return nil, err
	}
	a.Emit(Event{Type: MessageEnd, Message: m, Entry: entry})
	if m.Usage != nil {
		a.chargeAncestors(m.Provider, m.Model, *m.Usage)
	}
	return entry, nil
}
