package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// ErrNoModel fails a request made before a model was chosen.
var ErrNoModel = errors.New("no model is chosen; use /login or /model")

// FinalError is how a BeforeRequest hook says that it will allow no more
// requests, of this agent or its descendants, so callers need not try another way.
type FinalError struct{ Reason string }

func (e FinalError) Error() string { return e.Reason }

// IsFinal reports whether err is or wraps a [FinalError].
func IsFinal(err error) bool {
	_, final := errors.AsType[FinalError](err)
	return final
}

// PurposeStep marks the loop's own requests.
const PurposeStep = "step"

// Request is one attempt at a model request, as BeforeRequest hooks see it.
// A hook that changes a message replaces it with a copy.
type Request struct {
	llm.Request
	Agent *Agent
	// Purpose is [PurposeStep], or what a side request is for, such as "compaction".
	Purpose string
	// Optional marks a nicety, which is worth neither a retry nor a question to the user.
	Optional bool
	Streamer llm.Streamer
	// Around wraps whichever Streamer the hooks end with, the first innermost.
	Around []func(llm.Streamer) llm.Streamer
}

// SystemPrompt returns the system prompt with the packs' guidance.
func (a *Agent) SystemPrompt() string {
	var parts []string
	if a.opts.System != "" {
		parts = append(parts, a.opts.System)
	}
	for _, p := range a.Packs() {
		if p.Guidance != "" {
			parts = append(parts, p.Guidance)
		}
	}
	return strings.Join(parts, "\n\n")
}

// NextRequest returns what the model would be sent now, before any hook. A side
// request that starts from it shares the conversation's cached prefix.
func (a *Agent) NextRequest() llm.Request { return a.requestWith(a.toolset()) }

func (a *Agent) requestWith(tools toolset) llm.Request {
	items := a.Log().Context()
	return llm.Request{
		Model: a.Model(), Thinking: a.Thinking(), System: a.SystemPrompt(), Tools: tools.specs(items),
		Messages: session.Conversation(items), CacheKey: a.Root().ID(),
	}
}

// LightThinking is the level for a side request that needs little thought. It is
// off only if the conversation's is, because many models refuse to stop thinking
// and the catalog does not know them all.
func (a *Agent) LightThinking() config.ThinkingLevel {
	switch level := a.Thinking(); level {
	case "", config.ThinkingOff, config.ThinkingMinimal:
		return level
	}
	return config.ThinkingLow
}

// prepare runs the hooks on one attempt.
func (a *Agent) prepare(ctx context.Context, req *Request) error {
	if req.Model == nil {
		return ErrNoModel
	}
	req.Agent, req.Streamer, req.Thinking = a, a.opts.Streamer, req.Model.ClampThinking(req.Thinking)
	if err := runHooks(ctx, a, req, func(h *Hooks) hook[*Request] { return h.BeforeRequest }); err != nil {
		return err
	}
	if debuglog.Enabled() {
		req.Streamer = tracedStreamer{req.Streamer, a, req.Purpose}
	}
	dotenv.SearchOnce(a.Workspace()) // a resumed session may make a request before any input
	a.masker.mask(&req.Request)
	for _, wrap := range req.Around {
		req.Streamer = wrap(req.Streamer)
	}
	return ctx.Err()
}

// Complete makes a side request, with the same hooks and retries as a step's,
// and records what it cost. A nil Model means the agent's own.
func (a *Agent) Complete(ctx context.Context, purpose string, base llm.Request) (*llm.Message, error) {
	return a.complete(ctx, Request{Request: base, Purpose: purpose})
}

// CompleteOptional is Complete for an Optional request, which is tried once.
func (a *Agent) CompleteOptional(ctx context.Context, purpose string, base llm.Request) (*llm.Message, error) {
	return a.complete(ctx, Request{Request: base, Purpose: purpose, Optional: true})
}

func (a *Agent) complete(ctx context.Context, base Request) (*llm.Message, error) {
	if base.Model == nil {
		base.Model = a.Model()
	}
	base.CacheKey = cmp.Or(base.CacheKey, a.Root().ID()) // some providers refuse a request that names no session
	tries := retrier{agent: a, side: true}
	for {
		req := new(base)
		req.Messages = slices.Clone(base.Messages)
		if err := a.prepare(ctx, req); err != nil {
			return nil, tries.end(err)
		}
		reply, err := req.Streamer.Stream(ctx, &req.Request, func(llm.Delta) {})
		if spendErr := a.recordAttempt(base.Purpose, req.Model, reply); spendErr != nil {
			return nil, tries.end(spendErr)
		}
		if err == nil || base.Optional {
			return reply, tries.end(err)
		}
		if err = tries.wait(ctx, req.Model, err); err != nil {
			return nil, tries.end(err)
		}
	}
}

// askModel gets and stores the step's reply: it retries, makes room after an
// overflow, and falls back to other models.
func (s *Step) askModel(ctx context.Context, tools toolset) error {
	a := s.Agent
	tries := retrier{agent: a, unattended: !s.HasUserInput()}
	compacted := false
	for {
		if err := s.storeState(ctx); err != nil {
			return tries.end(err)
		}
		base := a.requestWith(tools)
		if s.Run.System != "" {
			base.System = s.Run.System
		}
		req := &Request{Request: base, Purpose: PurposeStep}
		if err := a.prepare(ctx, req); err != nil {
			return tries.end(err)
		}
		reply, err := s.stream(ctx, req)
		s.Reply = reply
		// A failed attempt is stored, as in Pi, but is never part of a later request.
		if _, storeErr := s.keep(ctx, reply); storeErr != nil {
			return tries.end(storeErr)
		}
		if err == nil && reply.Failed() { // a BeforeStore hook has found fault with it
			err = &llm.Error{Kind: llm.Transient, Doubtful: true, Message: cmp.Or(reply.ErrorMessage, "an extension marked the reply as failed")}
		}
		if err == nil {
			return tries.end(nil)
		}
		// Images and signatures give way for as long as any are left, but the text is shortened only once.
		excess := excessIn(&req.Request, err)
		if excess == llm.ImagesRefused || excess == llm.SignaturesRefused || excess == llm.Overflow && !compacted {
			compacted = compacted || excess == llm.Overflow
			var shrank bool
			if shrank, err = a.makeRoom(ctx, excess, err); shrank {
				continue
			}
		}
		if err = tries.wait(ctx, req.Model, err); err == nil {
			continue
		}
		if err = tries.end(err); ctx.Err() != nil || !a.fallBack(base.Model, err) { // as chosen, since a hook may have routed it to any
			return err
		}
	}
}

// stream makes one attempt. It always gives a message, which after an error is marked as failed.
func (s *Step) stream(ctx context.Context, req *Request) (*llm.Message, error) {
	a, model := s.Agent, req.Model
	draft := llm.Message{Role: llm.RoleAssistant, API: model.API, Provider: model.Provider, Model: model.ID, StopReason: llm.StopPending, Timestamp: time.Now().UnixMilli()}
	s.announce(&draft)
	deltas := deltaMasker{emit: func(d llm.Delta) { a.Emit(Event{Type: MessageUpdate, Delta: d}) }}
	reply, err := req.Streamer.Stream(ctx, &req.Request, deltas.add)
	if reply == nil {
		reply = &draft
	}
	switch {
	case err == nil:
	case a.Life().Err() != nil:
		reply.StopReason, reply.ErrorMessage = llm.StopAborted, "the session was closed"
	case ctx.Err() != nil:
		reply.StopReason, reply.ErrorMessage = llm.StopAborted, "stopped by the user"
	default:
		reply.StopReason, reply.ErrorMessage = llm.StopError, err.Error()
	}
	// The log stores arguments compacted; replaying the same bytes keeps the prefix across a restart.
	for i := range reply.Content {
		var compact bytes.Buffer
		if block := &reply.Content[i]; json.Compact(&compact, block.Arguments) == nil {
			block.Arguments = compact.Bytes()
		}
	}
	return reply, err
}

func kindOf(err error) llm.ErrorKind {
	if failure, ok := errors.AsType[*llm.Error](err); ok {
		return failure.Kind
	}
	return llm.Rejected
}

// excessIn is the kind of a failure, except that a body of too many bytes is blamed on its images, if it has any.
func excessIn(req *llm.Request, err error) llm.ErrorKind {
	hasImages := func(m *llm.Message) bool { return len(m.Content.Only(llm.BlockImage)) > 0 }
	failure, ok := errors.AsType[*llm.Error](err)
	if ok && failure.Status == http.StatusRequestEntityTooLarge && slices.ContainsFunc(req.Messages, hasImages) {
		return llm.ImagesRefused
	}
	return kindOf(err)
}

// makeRoom runs the Overflow hooks. Unless one shrank the context, it returns the error to report.
func (a *Agent) makeRoom(ctx context.Context, excess llm.ErrorKind, overflow error) (bool, error) {
	for h := range a.hooks() {
		if h.Overflow == nil {
			continue
		}
		if shrank, err := h.Overflow(ctx, excess); shrank || err != nil {
			return err == nil, errors.Join(overflow, err)
		}
	}
	return false, overflow
}
