package acp

import (
	"context"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
)

// arrival is a prompt that the session has not accepted yet, or a command that runs.
type arrival struct {
	*place
	prompt api.Prompt
	// ctx ends when the session is cancelled.
	ctx  context.Context
	stop context.CancelFunc
	// command is set once it is known to be one. The session's lock guards it.
	command bool
}

func (s *hosted) prompt(ctx context.Context, req *jsonrpc.Request) (any, error) {
	var params promptParams
	if err := req.Bind(&params); err != nil {
		return nil, err
	}
	prompt, err := readPrompt(params.Prompt)
	if err != nil {
		return nil, err
	}
	if s.v2 {
		id, err := s.insertOnce(ctx, req, prompt, params.IdempotencyKey)
		return promptResult{MessageID: id}, err
	}
	a, err := s.arrive(prompt)
	if err != nil {
		return nil, err
	}
	defer a.end()
	defer context.AfterFunc(ctx, s.cancel)()
	req.Release()
	reason, err := a.runToEnd()
	return promptResult{StopReason: reason}, err
}

func (s *hosted) arrive(prompt api.Prompt) (*arrival, error) {
	place, err := s.enter()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	stopping := s.stopped != nil
	for earlier := range s.arrivals {
		stopping = stopping || earlier.ctx.Err() != nil
	}
	if stopping {
		place.leave()
		return nil, jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, "the session is still stopping; send the prompt again once it has")
	}
	a := &arrival{place: place, prompt: prompt}
	a.ctx, a.stop = context.WithCancel(s.epoch)
	s.arrivals[a] = true
	return a, nil
}

// handOver says that the prompt is now the session's business, or over.
func (a *arrival) handOver() {
	a.host.mu.Lock()
	delete(a.host.arrivals, a)
	a.host.mu.Unlock()
	a.host.feed.reportIfIdle()
}

func (a *arrival) end() {
	a.handOver()
	a.stop()
	a.leave()
}

// prepare waits for the prompt's place in line, and reports whether it is a command.
func (a *arrival) prepare() (command bool, _ error) {
	s := a.host
	if err := a.wait(a.ctx); err != nil {
		return false, err
	}
	name, _ := api.SplitCommand(a.prompt.Content.Text())
	if name != "" {
		state, err := s.state()
		if err != nil {
			return false, err
		}
		known, found := state.Command(name)
		command = found && known.Source != api.FromTemplate
	}
	if !command {
		return false, s.fitImages(a.prompt.Content)
	}
	a.pass() // a command may take long, and holds up no later prompt
	s.mu.Lock()
	defer s.mu.Unlock()
	a.command = true
	return true, nil
}

// send gives a message to the session, and returns the id of its turn.
func (a *arrival) send() (turn string, _ error) {
	s := a.host
	reply, err := s.link.Load().Do(a.ctx, a.prompt)
	switch {
	case a.ctx.Err() != nil && err != nil:
		err = errCancelled
	case a.ctx.Err() != nil:
		s.abort() // the cancel may have come too early to find the message
	case err != nil:
		if state, _ := s.state(); state != nil && state.NoModel != nil {
			err = jsonrpc.Errorf(codeAuthRequired, "%v", err)
		}
	}
	a.pass()
	a.handOver()
	return reply.Turn, err
}

// runCommand shows a command's output, and returns the id of its turn.
func (a *arrival) runCommand() (turn string, _ error) {
	s := a.host
	reply, err := s.link.Load().Do(a.ctx, a.prompt)
	if s.catchUp(); err == nil {
		s.feed.say(reply.Text, reply.Note)
	}
	return reply.Turn, err
}

// outcome waits for the end of a turn, or of the run that a cancel has stopped, and for the client to be told all of it.
func (a *arrival) outcome(turn string, err error) api.Outcome {
	s := a.host
	var ended api.Reply
	if err == nil {
		ended, err = s.link.Load().Do(a.ctx, api.Wait{Turn: turn})
	}
	s.awaitStop()
	s.catchUp()
	switch {
	case a.ctx.Err() != nil:
		return api.Outcome{Status: api.Aborted}
	case err != nil:
		return api.Outcome{Status: api.Failed, Failure: api.NewError(api.CodeOf(err), err)}
	}
	return *ended.Outcome
}

// runToEnd answers in version 1, which has no way to say that work goes on, so it waits for the whole turn.
func (a *arrival) runToEnd() (stopReason string, _ error) {
	command, err := a.prepare()
	var turn string
	switch {
	case err != nil:
	case command:
		turn, err = a.runCommand()
		a.handOver()
	default:
		turn, err = a.send()
	}
	reason, failure := reasonFor(a.outcome(turn, err))
	if failure != nil {
		return "", failure
	}
	return reason, nil
}

// insert answers in version 2, as soon as the message has its place.
func (a *arrival) insert(ctx context.Context) (id string, stored bool, _ error) {
	s := a.host
	keep := context.AfterFunc(ctx, a.stop)
	command, err := a.prepare()
	var turn string
	if err == nil && !command {
		turn, err = a.send()
	}
	if keep(); command {
		s.catchUp()
		return a.followLocally(a.runCommand), false, nil
	}
	followed := false
	defer func() {
		if !followed {
			a.end()
		}
	}()
	if err != nil {
		return "", false, err
	}
	receipt, err := s.link.Load().Do(ctx, api.Wait{Turn: turn, Stored: true})
	if ctx.Err() != nil {
		// The answer has to say whether it got in, so it must not be left waiting.
		if _, err = s.do(api.TakeBack{Turn: turn}); err == nil {
			receipt, err = s.do(api.Wait{Turn: turn, Stored: true})
		}
	}
	s.catchUp()
	switch {
	case receipt.Entry != "":
		return receipt.Entry, true, nil
	case api.CodeOf(err) == api.CodeWithdrawn && (a.ctx.Err() != nil || ctx.Err() != nil):
		return "", false, errCancelled
	case err != nil:
		return "", false, err
	}
	// An extension took the input for itself. Like a command, it may have started work.
	s.mu.Lock()
	a.command, s.arrivals[a], followed = true, true, true
	s.mu.Unlock()
	return a.followLocally(func() (string, error) { return turn, nil }), false, nil
}

// followLocally echoes a prompt that the log will not hold, and ends the arrival with the turn that start gives.
func (a *arrival) followLocally(start func() (turn string, _ error)) (id string) {
	id = uuid.NewString()
	a.host.feed.beginLocal(id, a.prompt.Content)
	go func() {
		defer a.end()
		a.host.feed.endLocal(a.outcome(start()))
	}()
	return id
}
