package agent

import (
	"context"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// trace writes to the debug log. It tells what happened and how long it took, never what was said.
func (a *Agent) trace(message string, pairs ...any) {
	debuglog.Log(message, append([]any{"session", a.ID()}, pairs...)...)
}

func (a *Agent) traceEvent(e Event) {
	switch e.Type {
	case RunStart:
		a.trace("run started")
	case Settled:
		a.trace("run ended", "aborted", e.Outcome.Status == Aborted, "error", e.Outcome.Err)
	case ToolStart:
		a.trace("tool started", "tool", e.Call.Name, "call", e.Call.ID)
	case ToolEnd:
		a.trace("tool ended", "tool", e.Call.Name, "call", e.Call.ID, "ms", e.Result.Duration.Milliseconds(),
			"ran", e.Result.Ran, "failed", e.Result.IsError, "exitCode", e.Result.SharedDetails().ExitCode)
	case RetryStart:
		a.trace("retry", "attempt", e.Retry.Attempt, "waitMs", e.Retry.Delay.Milliseconds(), "error", e.Retry.Err)
	case Warning:
		a.trace("warning", "text", e.Text)
	}
}

// tracedStreamer writes the start and the end of one attempt at a request to the debug log.
type tracedStreamer struct {
	llm.Streamer
	agent   *Agent
	purpose string
}

func (t tracedStreamer) Stream(ctx context.Context, req *llm.Request, emit func(llm.Delta)) (*llm.Message, error) {
	t.agent.trace("request started", "purpose", t.purpose, "model", req.Model.Route(), "api", req.Model.API,
		"thinking", req.Thinking, "messages", len(req.Messages), "tools", len(req.Tools))
	start := time.Now()
	var firstOutputMs *int64
	reply, err := t.Streamer.Stream(ctx, req, func(d llm.Delta) {
		if firstOutputMs == nil {
			firstOutputMs = new(time.Since(start).Milliseconds())
		}
		emit(d)
	})
	pairs := []any{"purpose", t.purpose, "ms", time.Since(start).Milliseconds(), "firstOutputMs", firstOutputMs, "error", err}
	if reply != nil {
		pairs = append(pairs, "stopReason", reply.StopReason, "usage", reply.Usage)
	}
	t.agent.trace("request ended", pairs...)
	return reply, err
}
