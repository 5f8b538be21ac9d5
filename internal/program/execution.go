package program

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"time"
)

// envelopeBytes is room for a message's fields around its arguments or value.
const envelopeBytes = 16 << 10

// execution is the host's side of one program: its logs, its calls and its limits.
type execution struct {
	req   Request
	reply func(replyMessage)
	// ctx ends with the program. Its cause is a *Failure if a limit was passed.
	ctx    context.Context
	end    context.CancelCauseFunc
	queue  chan *message // calls that have not started
	served chan struct{} // closed when every call that started has returned
	done   chan *message // the runner's last word

	mu           sync.Mutex
	logs         strings.Builder
	outputBytes  int
	pendingCalls int
	pendingBytes int
	// returned is set once the program's body has ended, and only what it did not await runs on.
	returned      bool
	leftoverTimer *time.Timer
}

func startExecution(ctx context.Context, req Request, reply func(replyMessage)) *execution {
	e := &execution{
		req: req, reply: reply,
		queue: make(chan *message, min(req.Limits.PendingCalls, 1<<16)), served: make(chan struct{}), done: make(chan *message, 1),
	}
	e.ctx, e.end = context.WithCancelCause(ctx)
	go e.serveCalls()
	return e
}

func (e *execution) serveCalls() {
	defer close(e.served)
	var running sync.WaitGroup
	defer running.Wait()
	slots := make(chan struct{}, e.req.Limits.ParallelCalls)
	for {
		select {
		case call := <-e.queue:
			select {
			case slots <- struct{}{}:
			case <-e.ctx.Done():
			}
			if e.ctx.Err() != nil {
				return
			}
			finish := e.req.Call(e.ctx, call.Name, call.Args)
			running.Go(func() {
				defer func() { <-slots }()
				e.answer(call, finish)
			})
		case <-e.ctx.Done():
			return
		}
	}
}

func (e *execution) answer(call *message, finish func() (any, error)) {
	value, err := finish()
	reply := replyMessage{Type: "reply", ID: call.ID}
	if err == nil {
		reply.Value, reply.BigInts, err = encodeField("value", value)
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		reply.Error = &replyError{Message: failure.Message, Code: failure.Code}
	} else if err != nil {
		reply.Error = &replyError{Message: err.Error()}
	}
	e.mu.Lock()
	e.pendingCalls--
	e.pendingBytes -= len(call.Args)
	e.timeLeftovers()
	e.mu.Unlock()
	if e.ctx.Err() == nil {
		e.reply(reply)
	}
}

// timeLeftovers starts or stops the clock of [Limits.LeftoverTimeout]. The caller holds mu.
func (e *execution) timeLeftovers() {
	if e.leftoverTimer != nil {
		e.leftoverTimer.Stop()
	}
	if limit := e.req.Limits.LeftoverTimeout; limit > 0 && e.returned && e.pendingCalls == 0 && e.ctx.Err() == nil {
		e.leftoverTimer = time.AfterFunc(limit, func() { e.end(stillRunning(limit)) })
	}
}

// spend counts output against the limit and returns how much of it fits.
func (e *execution) spend(n int) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	room := e.req.Limits.OutputBytes - e.outputBytes
	if n > room {
		e.end(e.tooMuchOutput())
		n = room
	}
	e.outputBytes += n
	return n
}

func (e *execution) tooMuchOutput() *Failure {
	return failf(OutputLimit, "logs and result passed %d bytes (ptcMaxOutputBytes); print less, or write it to a file", e.req.Limits.OutputBytes)
}

func (e *execution) tooManyArguments() *Failure {
	return failf(Protocol, "the arguments of unanswered calls passed %d bytes (ptcMaxMessageBytes)", e.req.Limits.PendingBytes)
}

func (e *execution) printed(text []byte) {
	text = text[:e.spend(len(text))]
	e.mu.Lock()
	e.logs.Write(text)
	e.mu.Unlock()
	if e.req.OnLog != nil && len(text) > 0 {
		e.req.OnLog(string(text))
	}
}

func (e *execution) fits(start []byte) bool {
	limit, failure := e.req.Limits.OutputBytes, e.tooMuchOutput
	if bytes.HasPrefix(start, []byte(`{"type":"`+typeCall)) {
		limit, failure = e.req.Limits.PendingBytes, e.tooManyArguments
	}
	if len(start) > limit+envelopeBytes {
		e.end(failure())
		return false
	}
	return true
}

func (e *execution) said(m *message) {
	switch m.Type {
	case typeCall:
		e.enqueue(m)
	case typeNote:
		if size := len(m.Text) + 1; e.spend(size) == size && e.req.OnNote != nil {
			e.req.OnNote(m.Name, m.Text)
		}
	case typeReturned:
		e.mu.Lock()
		e.returned = true
		e.timeLeftovers()
		e.mu.Unlock()
	case typeDone:
		e.spend(len(m.Value))
		select {
		case e.done <- m:
		default:
		}
	}
}

func (e *execution) enqueue(call *message) {
	e.mu.Lock()
	e.pendingCalls++
	e.pendingBytes += len(call.Args)
	e.timeLeftovers()
	calls, size := max(e.pendingCalls, call.Waiting), e.pendingBytes
	e.mu.Unlock()
	switch limits := e.req.Limits; {
	case calls > limits.PendingCalls:
		e.end(failf(Protocol, "more than %d calls were unanswered at once; await them in batches", limits.PendingCalls))
	case size > limits.PendingBytes:
		e.end(e.tooManyArguments())
	default:
		select {
		case e.queue <- call:
		case <-e.ctx.Done():
		}
	}
}

// conclude reads the runner's last word, unless the host had ended the program first.
func (e *execution) conclude(c *compiled, last *message) Outcome {
	outcome := Outcome{Unfinished: last.Waiting}
	switch {
	case e.ctx.Err() != nil:
		outcome.Failure = e.whyStopped()
	case last.Failure != nil:
		outcome.Failure = c.explain(e.req, last.Failure)
	case string(last.Value) != "null":
		outcome.Value = last.Value
	}
	return outcome
}

// finish cancels the remaining calls, waits for them and returns the logs.
func (e *execution) finish() string {
	e.end(nil)
	<-e.served
	e.mu.Lock()
	defer e.mu.Unlock()
	e.timeLeftovers()
	return strings.ToValidUTF8(e.logs.String(), "\uFFFD")
}

func withTimeout(ctx context.Context, limits Limits) (context.Context, context.CancelFunc) {
	if limits.Timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limits.Timeout, stillRunning(limits.Timeout))
}

func stillRunning(limit time.Duration) *Failure {
	return failf(Timeout, "still running after %d ms", limit.Milliseconds())
}

// whyStopped is [stopped], with the cause of a timeout that came after the program's last line.
func (e *execution) whyStopped() *Failure {
	failure := stopped(e.ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	if failure.Kind == Timeout && e.returned {
		failure.Message += "; the program had returned, but left a call, timer, thread or connection going: await it, end it, or in Node unref() it"
	}
	return failure
}

// stopped says why the host ended a program.
func stopped(ctx context.Context) *Failure {
	if failure, ok := errors.AsType[*Failure](context.Cause(ctx)); ok {
		own := *failure
		return &own
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return failf(Timeout, "the call's deadline passed")
	}
	return failf(Abort, "the program was interrupted")
}
