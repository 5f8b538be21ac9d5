package terminal

import (
	"context"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// callOrder runs the calls for one terminal in the order they were made, while
// those for different terminals overlap. Keys typed out of order mean something else.
type callOrder struct {
	mu    sync.Mutex
	turns []turn // of the unfinished calls, oldest first
}

type turn struct {
	call     *agent.Call
	terminal string // empty for a call that opens or lists
	done     chan struct{}
}

// govern queues each call at approval, the last step that the pipeline takes in order.
func (o *callOrder) govern(tool *agent.Tool) {
	approve, run := tool.Approve, tool.Run
	tool.Approve = func(ctx context.Context, call *agent.Call) error {
		o.mu.Lock()
		o.turns = append(o.turns, turn{call, gjson.GetBytes(call.Args, "terminal_id").Str, make(chan struct{})})
		o.mu.Unlock()
		if approve == nil {
			return nil
		}
		return approve(ctx, call)
	}
	tool.Run = func(ctx context.Context, call *agent.Call) (agent.Result, error) {
		for _, earlier := range o.before(call) {
			select {
			case <-earlier.done:
			case <-ctx.Done():
				return agent.Result{}, ctx.Err()
			}
		}
		return run(ctx, call)
	}
}

func (o *callOrder) index(call *agent.Call) int {
	return slices.IndexFunc(o.turns, func(t turn) bool { return t.call == call })
}

func (o *callOrder) before(call *agent.Call) []turn {
	o.mu.Lock()
	defer o.mu.Unlock()
	i := o.index(call)
	mine := o.turns[i].terminal
	return slices.DeleteFunc(slices.Clone(o.turns[:i]), func(t turn) bool { return t.terminal != "" && mine != "" && t.terminal != mine })
}

// finish is a hook, because a call that was approved may still never run.
func (o *callOrder) finish(_ context.Context, call *agent.Call, _ *agent.Result) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := o.index(call); i >= 0 {
		close(o.turns[i].done)
		o.turns = slices.Delete(o.turns, i, i+1)
	}
}
