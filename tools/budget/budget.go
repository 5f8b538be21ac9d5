// Package budget is the pack that caps what a session spends, with all its
// children, audits and summaries.
package budget

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// ErrSpent refuses every request once a budget is used up.
var ErrSpent error = agent.FinalError{Reason: "the budget is spent"}

// ErrNoPrice refuses a money cap that could not be kept.
var ErrNoPrice = errors.New("a money cap needs a model with a known price")

// Limits are a session's caps. Zero is none.
type Limits struct {
	USD    float64 `json:"usd,omitempty"`
	Tokens int     `json:"tokens,omitempty"`
}

// chosen belongs to the session, as its spend does: rewinding restores neither.
var chosen = session.NewSnapshot[*Limits]("pi-dsh/budget", session.InSession)

type meter struct {
	agent      *agent.Agent
	configured Limits
	// unmet is a requested cap that could not be stored. It binds until another is chosen.
	unmet atomic.Pointer[Limits]

	// asking admits one request at a time to the offer, so that eight children raise one dialog.
	asking   chan struct{}
	declined *refusal
}

// refusal is an offer that was turned down. It holds until the user speaks or changes a cap.
type refusal struct {
	prompt *session.Entry // nil in a session that only has a goal
	limits Limits
}

// Pack caps the agent's tree. The configured limits hold until the session
// chooses its own; each requested limit that is set becomes such a choice.
func Pack(a *agent.Agent, configured, requested Limits) *agent.Pack {
	m := &meter{agent: a, configured: configured, asking: make(chan struct{}, 1)}
	return &agent.Pack{
		Name:      "budget",
		Commands:  []agent.Command{{Name: "budget", Description: "Show spend, or cap it", Usage: usage, Complete: agent.CompleteFrom("usd ", "tokens ", "off"), Run: m.command}},
		Widgets:   m.widgets,
		Inherited: agent.Hooks{BeforeRequest: m.admit},
		Start:     func(context.Context) error { return m.request(requested) },
	}
}

func (m *meter) limits() Limits {
	if unmet := m.unmet.Load(); unmet != nil {
		return *unmet
	}
	if own := chosen.Get(m.agent.Log()); own != nil {
		return *own
	}
	return m.configured
}

func (m *meter) request(requested Limits) error {
	limits := m.limits()
	if requested.USD > 0 {
		limits.USD = requested.USD
	}
	if requested.Tokens > 0 {
		limits.Tokens = requested.Tokens
	}
	if limits == m.limits() {
		return nil
	}
	m.unmet.Store(&limits)
	return m.choose(limits)
}

func (m *meter) choose(limits Limits) error {
	if err := limits.checkPrice(m.agent.Model()); err != nil {
		return err
	}
	if err := chosen.Append(m.agent.Log(), &limits); err != nil {
		return err
	}
	m.unmet.Store(nil)
	return nil
}

func (l Limits) checkPrice(model *config.Model) error {
	if l.USD > 0 && model != nil && model.Cost == nil {
		return fmt.Errorf("%w, and %s has none; give it a cost in models.json, or cap tokens instead", ErrNoPrice, model.Route())
	}
	return nil
}

func (m *meter) admit(ctx context.Context, req *agent.Request) error {
	limits := m.limits()
	if limits == (Limits{}) {
		return nil
	}
	if err := limits.checkPrice(req.Model); err != nil {
		return err
	}
	req.Around = append(req.Around, func(s llm.Streamer) llm.Streamer { return counting{s} })
	select {
	case m.asking <- struct{}{}:
		defer func() { <-m.asking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		over := m.overrun()
		if over == nil {
			return nil
		}
		if req.Optional || !m.offerRaise(ctx, over) {
			return fmt.Errorf("%w: %s; raise it with --budget-%s or /budget", ErrSpent, over.what, over.unit)
		}
	}
}

// overrun is a cap that has been reached.
type overrun struct{ unit, what, suggested string }

func (m *meter) overrun() *overrun {
	limits, spent := m.limits(), m.agent.Log().Usage()
	switch {
	case limits.USD > 0 && spent.Cost.Total >= limits.USD:
		return &overrun{"usd", dollars(spent.Cost.Total) + " of " + dollars(limits.USD), dollars(spent.Cost.Total + limits.USD)[1:]}
	case limits.Tokens > 0 && spent.Tokens() >= limits.Tokens:
		return &overrun{"tokens", fmt.Sprintf("%d of %d tokens", spent.Tokens(), limits.Tokens), strconv.Itoa(spent.Tokens() + limits.Tokens)}
	}
	return nil
}

// offerRaise reports whether the caps are worth checking again.
func (m *meter) offerRaise(ctx context.Context, over *overrun) bool {
	now := refusal{m.agent.Log().LastUserEntry(), m.limits()}
	if m.declined != nil && *m.declined == now {
		return false
	}
	answer, err := m.agent.Ask(ctx, api.Question{
		Kind: api.Line, Title: "The budget is spent: " + over.what, Detail: "Enter a higher cap to go on, or cancel to stop.", Default: over.suggested,
	})
	if err != nil || !answer.OK {
		m.declined = &now
		return false
	}
	if err := m.set(over.unit, answer.Text); err != nil {
		m.agent.Warn("%v", err)
	}
	return true
}

// counting estimates the usage that a server leaves out, so that its silence cannot lift a cap.
type counting struct{ llm.Streamer }

func (c counting) Stream(ctx context.Context, req *llm.Request, emit func(llm.Delta)) (*llm.Message, error) {
	reply, err := c.Streamer.Stream(ctx, req, emit)
	if reply == nil || len(reply.Content) == 0 || reply.Usage != nil && reply.Usage.Tokens() > 0 {
		return reply, err
	}
	usage := llm.Usage{Input: req.EstimateTokens(), Output: reply.Content.EstimateTokens()}
	usage.TotalTokens = usage.Tokens()
	if price := req.Model.Cost; price != nil {
		rate := price.For(usage.Input)
		usage.Cost.Input, usage.Cost.Output = float64(usage.Input)*rate.Input/1e6, float64(usage.Output)*rate.Output/1e6
		usage.Cost.Total = usage.Cost.Input + usage.Cost.Output
	}
	reply.Usage = &usage
	return reply, err
}
