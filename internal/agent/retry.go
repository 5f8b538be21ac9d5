package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// RetryPolicy bounds the retries of any request: a step's or a side request's,
// in a session or in a child. The zero value makes none.
type RetryPolicy struct {
	// MaxRetries is how long an outage is sat out.
	MaxRetries int
	// QuickRetries applies where waiting may not help, or a fallback model is ready.
	QuickRetries int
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

// SetRetry replaces the policy, from the next failure on.
func (a *Agent) SetRetry(policy RetryPolicy) {
	a.setupMu.Lock()
	defer a.setupMu.Unlock()
	a.opts.Retry = policy
}

func (a *Agent) retryPolicy() RetryPolicy {
	a.setupMu.Lock()
	defer a.setupMu.Unlock()
	return a.opts.Retry
}

// retrier counts the retries of one request to one model.
type retrier struct {
	agent *Agent
	side  bool
	// unattended is set when no person has just asked for the request.
	unattended bool

	limit, retries int
}

// limitFor is how often a request that failed in this way may be repeated.
func (r *retrier) limitFor(model *config.Model, failure *llm.Error) int {
	policy := r.agent.retryPolicy()
	hasFallback := !r.side && r.agent.modelAfter(r.agent.Model()) != nil
	if hasFallback || failure.Doubtful || failure.NoResponse && !r.addressWorks(model) {
		return policy.QuickRetries
	}
	return policy.MaxRetries
}

var processStart = time.Now()

// addressWorks tells an outage from a mistyped address, by whether the provider
// has answered this agent or an ancestor. An answer from before a restart counts
// only in unattended work: a person may have edited the address since, and can try again.
func (r *retrier) addressWorks(model *config.Model) bool {
	for a := r.agent; a != nil; a = a.Parent() {
		for _, item := range slices.Backward(a.Log().Context()) {
			m := item.Message
			answered := m.Role == llm.RoleAssistant && m.Provider == model.Provider && !m.Failed()
			if answered && (r.unattended || m.Timestamp >= processStart.UnixMilli()) {
				return true
			}
		}
	}
	return false
}

// backoff is the wait after some retries, less up to a quarter at random so that
// agents which failed together do not come back together.
func (p RetryPolicy) backoff(retries int) time.Duration {
	delay := min(p.BaseDelay<<min(retries, 16), p.MaxDelay)
	return delay - rand.N(max(delay/4, 1))
}

// wait returns nil when it is time to try the model again, and otherwise the error to report.
func (r *retrier) wait(ctx context.Context, model *config.Model, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	failure, ok := errors.AsType[*llm.Error](err)
	if !ok || failure.Kind != llm.Transient {
		return err
	}
	policy := r.agent.retryPolicy()
	// The limit never falls: a gateway in an outage mixes doubtful failures with plain ones.
	r.limit = max(r.limit, r.limitFor(model, failure))
	switch {
	case r.limit == 0:
		return err
	case r.retries >= r.limit:
		return fmt.Errorf("%w (gave up after %d attempts)", err, r.retries+1)
	case policy.MaxRetryAfter > 0 && failure.RetryAfter > policy.MaxRetryAfter:
		return fmt.Errorf("%w (the server asks for a wait of %s, over the limit of %s)", err, failure.RetryAfter, policy.MaxRetryAfter)
	}
	delay := max(policy.backoff(r.retries), failure.RetryAfter)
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
	}
	r.limit, r.retries = 0, 0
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
