package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	longestDeadline = time.Hour
	longestWait     = 600 * time.Second // that a call's own arguments may ask for
	partialChars    = 4000
)

var errDeadline = errors.New("TOOL_TIMEOUT")

// DeadlineOptions give tools their deadlines. Zero is none.
type DeadlineOptions struct {
	ByTool  map[string]time.Duration
	Default time.Duration
	// NotifyOnly lets the model's own calls run on, with a warning.
	NotifyOnly bool
}

type deadlines struct {
	DeadlineOptions
	notices agent.Notifier
}

// Deadlines cancels a call that overruns, and only that call.
func Deadlines(opts DeadlineOptions, notices agent.Notifier) *agent.Pack {
	d := deadlines{opts, notices}
	return &agent.Pack{Name: "deadline-guard", Hooks: agent.Hooks{RewriteCall: d.clampWaits, AroundCall: d.watch}}
}

func (d deadlines) limit(tool string) time.Duration {
	limit, named := d.ByTool[tool]
	if !named {
		limit = d.Default
	}
	return min(limit, longestDeadline)
}

func (d deadlines) clampWaits(_ context.Context, call *agent.Call) error {
	if call.Tool.Detached {
		return nil
	}
	most := longestWait
	if limit := d.limit(call.Name); limit > 0 {
		most = min(most, limit)
	}
	// A wait in seconds stays whole and at one or more, as tools' schemas may demand.
	seconds, millis := float64(max(most/time.Second, 1)), float64(most.Milliseconds())
	for key, bound := range map[string]float64{
		"timeout": seconds, "timeoutSeconds": seconds, "timeout_seconds": seconds,
		"timeoutMs": millis, "timeout_ms": millis, "timeoutMillis": millis,
	} {
		if value := gjson.GetBytes(call.Args, key); value.Type == gjson.Number && value.Num > bound {
			clamped, err := sjson.SetBytes(call.Args, key, bound)
			if err != nil {
				return err
			}
			call.Args = clamped
		}
	}
	return nil
}

func (d deadlines) watch(ctx context.Context, call *agent.Call, next func(context.Context) agent.Result) agent.Result {
	limit := d.limit(call.Name)
	if limit <= 0 {
		return next(ctx)
	}
	if d.NotifyOnly && call.FromModel {
		return d.warnOnly(ctx, call, limit, next)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errDeadline)
	defer cancel()
	result := next(ctx)
	if !errors.Is(context.Cause(ctx), errDeadline) {
		return result
	}
	what := fmt.Sprintf("%s passed its deadline of %s and was cancelled", call.Name, limit)
	if call.FromModel {
		d.notify(call, what+". Split the work, or run it in the background.")
	}
	failure := agent.ErrorResult(fmt.Errorf("%w: %s. Its output so far:\n%s", errDeadline, what, text.Tail(result.Content.Text(), partialChars)))
	failure.Details, failure.Usage = result.Details, result.Usage
	return failure
}

func (d deadlines) warnOnly(ctx context.Context, call *agent.Call, limit time.Duration, next func(context.Context) agent.Result) agent.Result {
	what := fmt.Sprintf("%s passed its deadline of %s and was left to finish", call.Name, limit)
	warned := make(chan struct{})
	timer := time.AfterFunc(limit, func() {
		defer close(warned)
		call.Agent.Warn("%s", what)
		d.notify(call, what+".")
	})
	result := next(ctx)
	if !timer.Stop() {
		<-warned
		result.Content = append(result.Content, llm.Text(fmt.Sprintf("[%v: %s]", errDeadline, what))...)
	}
	return result
}

func (d deadlines) notify(call *agent.Call, content string) {
	if err := d.notices.Notify(agent.Notice{Kind: "pi-dsh/tool-timeout", Content: content}); err != nil {
		call.Agent.Warn("%v", err)
	}
}
