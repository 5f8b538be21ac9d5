package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// maxOverlap bounds how many calls of one reply run at once.
const maxOverlap = 16

// pendingCall is a call of the model's whose result is not stored yet.
type pendingCall struct {
	call   *Call
	result chan Result
}

// runCalls runs a reply's calls, side by side where that is safe, and stores
// their results in the model's order. It waits for every call that it starts.
func (s *Step) runCalls(ctx context.Context, tools toolset) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var pending []pendingCall
	var failure error
	storeUntil := func(left int) {
		for ; len(pending) > left; pending = pending[1:] {
			result := <-pending[0].result
			if err := s.storeResult(ctx, pending[0].call, result); err != nil && failure == nil {
				failure = err
				cancel() // work that cannot be recorded must not go on
			}
		}
	}
	blocks := s.Reply.ToolCalls()
	for i, block := range blocks {
		call := &Call{ID: block.ID, Name: block.Name, Args: block.Arguments, Agent: s.Agent, FromModel: true}
		callable := tools.declared
		if deferred := FindTool(tools.waiting, call.Name); deferred != nil {
			call.Undeclared, callable = true, []*Tool{deferred}
		}
		tool := FindTool(callable, call.Name)
		alone := tool != nil && (tool.Sequential || tool.Effect == ChangesFiles || tool.Destroys != nil && tool.Destroys(call.Args))
		if alone {
			storeUntil(0)
		}
		storeUntil(maxOverlap - 1)
		cutOff := s.Reply.StopReason == llm.StopLength && i == len(blocks)-1
		finish := s.Agent.admit(ctx, call, callable, badArguments(block, cutOff))
		result := make(chan Result, 1)
		go func() { result <- finish() }()
		if pending = append(pending, pendingCall{call, result}); alone {
			storeUntil(0)
		}
	}
	storeUntil(0)
	return failure
}

// badArguments refuses a call that the output limit has cut even if it parses, since some servers close its JSON.
func badArguments(block llm.Block, cutOff bool) error {
	if cutOff {
		return fmt.Errorf("nothing was run, because the reply was cut off at the output limit; call %s again, with less text", block.Name)
	}
	if block.BadArguments == "" {
		return nil
	}
	return fmt.Errorf("nothing was run, because the arguments were cut off or are not a JSON object (they end in %q); call %s again, with less text if the reply ran out of room",
		text.Tail(block.BadArguments, 80), block.Name)
}

func (s *Step) storeResult(ctx context.Context, call *Call, result Result) error {
	m := &llm.Message{
		Role: llm.RoleToolResult, ToolCallID: call.ID, ToolName: call.Name,
		Content: result.Content, IsError: result.IsError, Usage: result.Usage, Details: result.DetailsJSON(),
		Timestamp: time.Now().UnixMilli(),
	}
	s.Stop = s.Stop || result.EndRun
	s.Results = append(s.Results, m)
	err := s.Store(ctx, m)
	if err == nil && call.Undeclared {
		err = s.Agent.LoadTools(call.Name)
	}
	return err
}

// DetailsJSON encodes Details. It is nil when there are none or they are not JSON.
func (r *Result) DetailsJSON() json.RawMessage {
	details, err := llm.Marshal(r.Details)
	if err != nil || string(details) == "null" {
		return nil
	}
	return details
}

// LastCalls returns the calls of the newest reply that made any. To a tool, that is the reply which called it.
func (a *Agent) LastCalls() llm.Content {
	for _, item := range slices.Backward(a.Log().Context()) {
		if calls := item.Message.ToolCalls(); len(calls) > 0 {
			return calls
		}
	}
	return nil
}
