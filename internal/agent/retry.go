package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// RetryPolicy bounds the retries of one request. The zero value makes none.
type RetryPolicy struct {
	MaxRetries int
	// MidRunRetries, if more, applies once the model has answered in a run and no other is
	// left to go on with. The set-up is then known to work, so a failure is an outage to sit out.
	MidRunRetries int
	// BaseDelay doubles with each retry, up to MaxDelay.
	BaseDelay, MaxDelay time.Duration
	// MaxRetryAfter is the longest wait that a server may ask for; zero sets no limit.
	MaxRetryAfter time.Duration
}

// Retry describes a wait before another attempt, or how the attempts ended.
type Retry struct {
	Attempt, MaxAttempts int
	Delay                time.Duration
	Until                time.Time
	// Err is what went wrong; at the end, nil means success.
	Err error
	// Side marks a request that is not a step's, such as a summary.
	Side bool
}

// retryLimit is how often the step's request to a model may be repeated.
func (s *Step) retryLimit(model *config.Model) int {
	policy := s.Agent.opts.Retry
	if s.Run.Steps > 0 && s.Agent.modelAfter(model) == nil {
		return max(policy.MaxRetries, policy.MidRunRetries)
	}
	return policy.MaxRetries
}

// retrier counts the retries of one request to one model.
type retrier struct {
	agent   *Agent
	side    bool
	limit   int
	retries int
}

// wait returns nil when it is time to try again, and otherwise the error to report.
func (r *retrier) wait(ctx context.Context, err error) error {
	policy := r.agent.opts.Retry
	failure, ok := errors.AsType[*llm.Error](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case !ok || failure.Kind != llm.Transient || r.limit == 0:
		return err
	case r.retries >= r.limit:
		return fmt.Errorf("%w (gave up after %d attempts)", err, r.retries+1)
	case policy.MaxRetryAfter > 0 && failure.RetryAfter > policy.MaxRetryAfter:
		return fmt.Errorf("%w (the server asks for a wait of %s, over the limit of %s)", err, failure.RetryAfter, policy.MaxRetryAfter)
	}
	delay := max(min(policy.BaseDelay<<min(r.retries, 16), policy.MaxDelay), failure.RetryAfter)
	r.retries++
	retry := &Retry{Attempt: r.retries, MaxAttempts: r.limit, Delay: delay, Until: time.Now().Add(delay), Err: err, Side: r.side}
	r.agent.Emit(Event{Type: RetryStart, Retry: retry})
	select {
	case <-time.After(delay):
		r.agent.Emit(Event{Type: RetryAttempt, Retry: retry})
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// end tells listeners how the retries went, if there were any, and passes err on.
func (r *retrier) end(err error) error {
	if r.retries > 0 {
		r.agent.Emit(Event{Type: RetryEnd, Retry: &Retry{Attempt: r.retries, MaxAttempts: r.limit, Err: err, Side: r.side}})
		r.retries = 0
	}
	return err
}

// fallBack moves on to the model after the one that failed, if the failure was the provider's.
func (a *Agent) fallBack(failed *config.Model, cause error) bool {
	if kind := kindOf(cause); kind != llm.Transient && kind != llm.Quota {
		return false
	}
	next := a.modelAfter(failed)
	if next == nil || a.SetModel(next) != nil {
		return false
	}
	a.Warn("%s failed (%v); going on with %s", failed.Route(), cause, next.Route())
	return true
}

// modelAfter returns the next fallback, or nil. It only moves forward in the list, so it cannot go round.
func (a *Agent) modelAfter(failed *config.Model) *config.Model {
	if a.opts.Fallbacks == nil {
		return nil
	}
	models := a.opts.Fallbacks()
	next := 0
	for i, m := range models {
		if m.Route() == failed.Route() {
			next = i + 1
		}
	}
	if next == len(models) {
		return nil
	}
	return models[next]
}
