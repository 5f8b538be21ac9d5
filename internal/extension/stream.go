package extension

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// nodeStreamer gets a reply from a provider that an extension implements.
type nodeStreamer struct {
	*Binding
	observed bool
}

type streamRequest struct {
	Token    int           `json:"token"`
	Model    *config.Model `json:"model"`
	Context  transcript    `json:"context"`
	Observed bool          `json:"observed"`
	Options  struct {
		Reasoning config.ThinkingLevel `json:"reasoning,omitempty"`
		MaxTokens int                  `json:"maxTokens,omitempty"`
		SessionID string               `json:"sessionId,omitempty"`
	} `json:"options"`
}

type streamOutcome struct {
	Reply *llm.Message
	// NoCredentials says that the reply failed for want of a key or a sign-in.
	NoCredentials bool
	// CannotRenew says that it failed for want of a fresh token.
	CannotRenew bool
}

// refusedRenewal finds OAuth's codes and statuses for a no. An extension gives them only in the text
// of its error. Any other failure is taken for an outage, since giving up on one would end unattended work.
var refusedRenewal = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(invalid_grant|invalid_client|unauthorized_client)\b|[ (=]40[01]\b`)
})

func (s nodeStreamer) Stream(ctx context.Context, req *llm.Request, emit func(llm.Delta)) (*llm.Message, error) {
	deltas, gone := make(chan llm.Delta), make(chan struct{})
	token, done := s.host.running.add(inFlight{deltas: deltas, gone: gone})
	defer done()
	wire := streamRequest{Token: token, Model: req.Model.Priced(), Observed: s.observed, Context: transcript{req.System, append([]llm.ToolSpec{}, req.Tools...), asProviderMessages(req.Messages)}}
	wire.Options.MaxTokens, wire.Options.SessionID = req.MaxTokens, req.CacheKey
	if req.Thinking != config.ThinkingOff {
		wire.Options.Reasoning = req.Thinking
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var outcome streamOutcome
	var err error
	go func() {
		defer close(gone)
		err = s.node.call(ctx, "stream", wire, &outcome)
	}()
	idle := s.host.opts.App.Settings().HTTPIdleTimeout.Duration()
	for streaming := true; streaming; {
		var stalled <-chan time.Time
		if idle > 0 {
			stalled = time.After(idle)
		}
		select {
		case <-stalled:
			cancel(&llm.Error{Kind: llm.Transient, Message: fmt.Sprintf("the provider %s stalled for %s (the limit is httpIdleTimeoutMs in settings.json)", req.Model.Provider, idle)})
		case delta := <-deltas:
			emit(delta)
		case <-gone:
			streaming = false
		}
	}
	reply := outcome.Reply
	switch {
	case err != nil || ctx.Err() != nil:
		return reply, cmp.Or(context.Cause(ctx), err)
	case reply == nil:
		return nil, fmt.Errorf("the provider %s gave no reply", req.Model.Provider)
	case outcome.NoCredentials:
		return reply, &llm.Error{Kind: llm.Unauthorized, Message: fmt.Sprintf("%s has no API key or sign-in; run `pi-dsh login %[1]s`, or /login", req.Model.Provider)}
	case outcome.CannotRenew && refusedRenewal().MatchString(reply.ErrorMessage):
		return reply, &llm.Error{Kind: llm.Unauthorized, Message: fmt.Sprintf("the sign-in has ended (%s); run `pi-dsh login %s`, or /login", reply.ErrorMessage, req.Model.Provider)}
	case reply.Failed():
		return reply, failureOf(reply)
	case reply.StopReason == llm.StopPending:
		return reply, &llm.Error{Kind: llm.Transient, Message: fmt.Sprintf("the provider %s ended its stream before the reply was complete", req.Model.Provider)}
	}
	return reply, nil
}

// failureOf classes a failed reply, whose text starts with the HTTP status if Pi's library had one.
func failureOf(reply *llm.Message) *llm.Error {
	word, _ := agent.CutWord(reply.ErrorMessage)
	status, _ := strconv.Atoi(strings.TrimSuffix(word, ":"))
	return codec.Failure(status, reply.ErrorMessage)
}

// asProviderMessages leaves only the three roles that providers know.
func asProviderMessages(messages []*llm.Message) []*llm.Message {
	plain := slices.Clone(messages)
	for i, m := range plain {
		if m.Role != llm.RoleAssistant && m.Role != llm.RoleToolResult {
			plain[i] = &llm.Message{Role: llm.RoleUser, Content: m.UserContent(), Timestamp: m.Timestamp}
		}
	}
	return plain
}

type deltaReport struct {
	Token int
	Delta wireDelta
}

func (h *Host) takeDelta(report deltaReport) error {
	if work, d := h.running.get(report.Token), report.Delta; work.deltas != nil {
		select {
		case work.deltas <- llm.Delta{Type: d.Type, Index: d.Index, Text: d.Text, Block: d.Block}:
		case <-work.gone:
		}
	}
	return nil
}
