package acp

import (
	"context"
	"errors"
	"sync"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// turn is one prompt on its way in.
type turn struct {
	*place
	content llm.Content
	// ctx ends when the session is cancelled.
	ctx  context.Context
	stop context.CancelFunc
	// local marks work that needs no run, such as a command. The session's lock guards it.
	local bool
	// handOver says that the turn is now the agent's business, or over.
	handOver func()
}

func (s *hosted) prompt(ctx context.Context, req *jsonrpc.Request) (any, error) {
	var params promptParams
	if err := req.Bind(&params); err != nil {
		return nil, err
	}
	content, err := readPrompt(params.Prompt)
	if err != nil {
		return nil, err
	}
	if s.v2 {
		id, err := s.insertOnce(ctx, req, content, params.IdempotencyKey)
		return promptResult{MessageID: id}, err
	}
	t, err := s.beginTurn(content)
	if err != nil {
		return nil, err
	}
	defer t.end()
	defer context.AfterFunc(ctx, s.cancel)()
	req.Release()
	reason, err := t.runToEnd()
	return promptResult{StopReason: reason}, err
}

func (s *hosted) beginTurn(content llm.Content) (*turn, error) {
	place, err := s.enter()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	cancelling := s.aborted != nil
	for t := range s.turns {
		cancelling = cancelling || t.ctx.Err() != nil
	}
	if cancelling {
		place.leave()
		return nil, jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, "the session is still stopping; send the prompt again once it has")
	}
	t := &turn{place: place, content: content}
	t.ctx, t.stop = context.WithCancel(s.epoch)
	t.handOver = sync.OnceFunc(func() {
		s.mu.Lock()
		delete(s.turns, t)
		s.mu.Unlock()
		s.feed.turnEnded()
	})
	s.turns[t] = true
	return t, nil
}

func (t *turn) end() {
	t.handOver()
	t.stop()
	t.leave()
}

// submit puts the prompt in the inbox, or finds the command that it names.
func (t *turn) submit() (receipt *agent.Receipt, run func() (string, error), err error) {
	if err := t.wait(t.ctx); err != nil {
		return nil, nil, err
	}
	defer t.pass()
	s, current := t.host, t.host.session()
	if command, args, found := current.FindCommand(t.content.Text()); found {
		s.mu.Lock()
		defer s.mu.Unlock()
		t.local = true
		return nil, func() (string, error) { return command.Run(t.ctx, args) }, nil
	}
	if err := current.EnsureModel(); err != nil {
		return nil, nil, jsonrpc.Errorf(codeAuthRequired, "%v", err)
	}
	receipt, err = current.Submit(t.ctx, agent.Input{Content: t.content})
	if t.ctx.Err() != nil {
		if err != nil {
			return nil, nil, errCancelled
		}
		// The cancel may have come too early to find the input.
		s.mu.Lock()
		s.abort()
		s.mu.Unlock()
	}
	t.handOver()
	return receipt, nil, err
}

func (t *turn) runCommand(run func() (string, error)) error {
	output, err := run()
	t.host.catchUp()
	if err == nil {
		t.host.feed.say(output)
	}
	return err
}

// runToEnd is version 1's turn. It also covers the children that the run leaves
// working, since that version has no other way to say that work goes on.
func (t *turn) runToEnd() (stopReason string, err error) {
	s := t.host
	s.catchUp()
	before, wasBusy := s.feed.lastRun()
	receipt, run, err := t.submit()
	switch {
	case err != nil:
	case run != nil:
		err = t.runCommand(run)
		t.handOver()
	default:
		_, err = receipt.Stored(t.ctx)
	}
	// A command is not kept waiting by a run that it did not start.
	withdrawn := errors.Is(err, agent.ErrWithdrawn)
	if withdrawn || err == nil && (run == nil || !wasBusy && s.session().Busy()) {
		_, _ = s.session().WaitQuiet(t.ctx) // the feed has the outcome, and knows whether it is new
	}
	s.awaitAbort()
	s.catchUp()
	outcome, _ := s.feed.lastRun()
	switch {
	case t.ctx.Err() != nil:
		return stopCancelled, nil
	case outcome == before || err != nil && !withdrawn || run != nil && wasBusy:
		return stopDone, err
	}
	if reason := reasonFor(*outcome); reason != stopError {
		return reason, nil
	}
	return "", wireFailure(outcome.Err)
}

// insert is version 2's turn, which is answered as soon as the message has its place.
func (t *turn) insert(ctx context.Context) (id string, stored bool, err error) {
	s := t.host
	keep := context.AfterFunc(ctx, t.stop)
	receipt, run, err := t.submit()
	if keep(); err != nil {
		t.end()
		return "", false, err
	}
	if run != nil {
		id = uuid.NewString()
		s.catchUp()
		s.feed.beginLocal(id, t.content)
		go func() {
			defer t.end()
			s.feed.endLocal(t.runCommand(run), t.ctx.Err() != nil)
		}()
		return id, false, nil
	}
	defer t.end()
	entry, err := receipt.Stored(ctx)
	if ctx.Err() != nil {
		// The answer has to say whether it got in, so it must not be left waiting.
		s.session().Withdraw(receipt)
		entry, err = receipt.Stored(context.WithoutCancel(ctx))
	}
	s.catchUp()
	switch {
	case entry != nil:
		return entry.ID, true, nil
	case errors.Is(err, agent.ErrWithdrawn) && (t.ctx.Err() != nil || ctx.Err() != nil):
		return "", false, errCancelled
	case err != nil:
		return "", false, err
	}
	// An extension took the input for itself.
	id = uuid.NewString()
	s.feed.beginLocal(id, t.content)
	s.feed.turnEnded()
	return id, false, nil
}

// The stop reasons. Version 1 answers a failure with an error instead.
const (
	stopDone      = "end_turn"
	stopCancelled = "cancelled"
	stopError     = "error"
)

func reasonFor(outcome agent.Outcome) string {
	switch {
	case outcome.Status == agent.Completed:
		return stopDone
	case outcome.Status == agent.Aborted:
		return stopCancelled
	case errors.Is(outcome.Err, agent.ErrCutOff):
		return "max_tokens"
	}
	return stopError
}

func wireFailure(err error) *jsonrpc.Error {
	if failure, ok := errors.AsType[*llm.Error](err); ok && failure.Kind == llm.Unauthorized {
		return jsonrpc.Errorf(codeAuthRequired, "%v", err)
	}
	return jsonrpc.Errorf(jsonrpc.CodeInternal, "%v", err)
}
