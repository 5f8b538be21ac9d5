package headless

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// record is a line of Pi's JSON stream. Its type says which fields apply.
type record struct {
	Type agent.EventType `json:"type"`

	Message     *llm.Message   `json:"message,omitempty"`
	Messages    []*llm.Message `json:"messages,omitzero"`
	ToolResults []*llm.Message `json:"toolResults,omitzero"`
	Usage       *llm.Usage     `json:"usage,omitempty"`
	Delta       *delta         `json:"assistantMessageEvent,omitempty"`

	ToolCallID       string          `json:"toolCallId,omitempty"`
	ParentToolCallID string          `json:"parentToolCallId,omitempty"`
	ToolName         string          `json:"toolName,omitempty"`
	Args             json.RawMessage `json:"args,omitempty"`
	PartialResult    *toolResult     `json:"partialResult,omitempty"`
	Result           any             `json:"result,omitempty"` // a toolResult or a compactionResult
	IsError          *bool           `json:"isError,omitempty"`
	DurationMs       *int64          `json:"durationMs,omitempty"`

	Steering []string        `json:"steering,omitzero"`
	FollowUp []string        `json:"followUp,omitzero"`
	Entry    json.RawMessage `json:"entry,omitempty"`
	Name     string          `json:"name,omitempty"`
	Level    string          `json:"level,omitempty"`

	Source       string `json:"source,omitempty"`
	Reason       string `json:"reason,omitempty"`
	Success      *bool  `json:"success,omitempty"`
	Attempt      int    `json:"attempt,omitempty"`
	MaxAttempts  int    `json:"maxAttempts,omitempty"`
	DelayMs      *int64 `json:"delayMs,omitempty"`
	ErrorMessage string `json:"errorMessage,omitempty"`
	FinalError   string `json:"finalError,omitempty"`
	Aborted      *bool  `json:"aborted,omitempty"`
	WillRetry    *bool  `json:"willRetry,omitempty"`
}

type delta struct {
	Type         llm.DeltaType `json:"type"`
	ContentIndex int           `json:"contentIndex"`
	Delta        *string       `json:"delta,omitempty"`
	Content      *string       `json:"content,omitempty"`
	ID           string        `json:"id,omitempty"`
	ToolName     string        `json:"toolName,omitempty"`
	ToolCall     *llm.Block    `json:"toolCall,omitempty"`
}

type toolResult struct {
	Content llm.Content `json:"content"`
	Details any         `json:"details,omitempty"`
}

type compactionResult struct {
	Summary              string          `json:"summary"`
	FirstKeptEntryID     string          `json:"firstKeptEntryId"`
	TokensBefore         int             `json:"tokensBefore"`
	EstimatedTokensAfter int             `json:"estimatedTokensAfter"`
	Usage                *llm.Usage      `json:"usage,omitempty"`
	Details              json.RawMessage `json:"details,omitempty"`
}

// commandOutput carries a slash command's answer, for which Pi has no event.
type commandOutput struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// translator turns one session's events, in order, into Pi's.
type translator struct {
	log        *session.Log
	queued     bool   // input was waiting at the last change of the queue
	compacting string // the reason for the compaction under way
}

// piEvent returns the event as Pi would write it, or nil if Pi has none like it.
func (t *translator) piEvent(e agent.Event) any {
	r := record{Type: e.Type}
	switch e.Type {
	case agent.RunStart, agent.StepStart:
	case agent.RunEnd:
		r.Messages, r.WillRetry = []*llm.Message{}, new(false)
		for _, entry := range e.Entries {
			// Each of them has had its own message_end, so one that cannot be read back is not lost.
			if m, err := t.log.Message(entry); err == nil && m != nil {
				r.Messages = append(r.Messages, m)
			}
		}
	case agent.Settled:
		r.Aborted, r.ErrorMessage = new(e.Outcome.Status == agent.Aborted), message(e.Outcome.Err)
	case agent.StepEnd:
		r.Message, r.ToolResults = e.Message, append([]*llm.Message{}, e.Results...)
	case agent.MessageStart, agent.MessageEnd:
		r.Message = e.Message
	case agent.MessageUpdate:
		r.Usage, r.Delta = &e.Delta.Usage, piDelta(e.Delta)
	case agent.ToolStart, agent.ToolUpdate, agent.ToolEnd:
		r.setCall(e)
	case agent.RetryStart, agent.RetryEnd:
		r.setRetry(e.Retry)
	case agent.RetryAttempt:
		if !e.Retry.Side {
			return nil
		}
		if r.Type, r.Source, r.Reason = "summarization_retry_attempt_start", "compaction", t.compacting; t.compacting == "" {
			r.Source = "branchSummary"
		}
	case agent.CompactionStart:
		r.Reason, t.compacting = e.Compaction.Reason, e.Compaction.Reason
	case agent.CompactionEnd:
		t.compacting = ""
		r.setCompactionEnd(e.Compaction)
	case agent.QueueChanged:
		// Every prompt passes through the queue, but Pi tells only of those that had to wait there.
		if !t.queued && len(e.Queue) == 0 {
			return nil
		}
		t.queued = len(e.Queue) > 0
		r.setQueue(e.Queue)
	case agent.EntryAppended:
		if e.Entry.Type != session.TypeCustom {
			return nil
		}
		r.Entry, _ = t.log.Raw(e.Entry) // it was just written
	case agent.NameChanged:
		r.Name = e.Text
	case agent.ThinkingChanged:
		r.Level = e.Text
	default:
		return nil
	}
	return r
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func piDelta(d llm.Delta) *delta {
	out := &delta{Type: d.Type, ContentIndex: d.Index}
	switch d.Type {
	case llm.TextDelta, llm.ThinkingDelta, llm.ToolCallDelta:
		out.Delta = &d.Text
	case llm.TextEnd:
		out.Content = &d.Block.Text
	case llm.ThinkingEnd:
		out.Content = &d.Block.Thinking
	case llm.ToolCallStart:
		out.ID, out.ToolName = d.Block.ID, d.Block.Name
	case llm.ToolCallEnd:
		out.ToolCall = d.Block
	}
	return out
}

func (r *record) setCall(e agent.Event) {
	r.ToolCallID, r.ParentToolCallID, r.ToolName = e.Call.ID, e.Call.ParentID, e.Call.Name
	var result *toolResult
	if e.Result != nil {
		result = &toolResult{Content: append(llm.Content{}, e.Result.Content...), Details: e.Result.Details}
	}
	if e.Type != agent.ToolEnd {
		if r.Args, r.PartialResult = e.Call.Args, result; !json.Valid(r.Args) {
			r.Args = json.RawMessage("{}")
		}
		return
	}
	r.Result, r.IsError = result, &e.Result.IsError
	if e.Result.Ran {
		r.DurationMs = new(e.Result.Duration.Milliseconds())
	}
}

func (r *record) setRetry(retry *agent.Retry) {
	starts := r.Type == agent.RetryStart
	if starts {
		r.Attempt, r.MaxAttempts, r.DelayMs, r.ErrorMessage = retry.Attempt, retry.MaxAttempts, new(retry.Delay.Milliseconds()), message(retry.Err)
	} else {
		r.Attempt, r.Success, r.FinalError = retry.Attempt, new(retry.Err == nil), message(retry.Err)
	}
	if retry.Side && starts {
		r.Type = "summarization_retry_scheduled"
	} else if retry.Side {
		r.Type = "summarization_retry_finished"
	}
}

func (r *record) setCompactionEnd(c *agent.Compaction) {
	r.Reason = c.Reason
	aborted := c.Cancel || errors.Is(c.Err, context.Canceled)
	r.Aborted, r.WillRetry = &aborted, new(c.Reason == "overflow" && c.Err == nil && !aborted)
	switch {
	case aborted:
	case c.Err != nil:
		r.ErrorMessage = c.Err.Error()
	default:
		result := compactionResult{Summary: c.Summary, TokensBefore: c.TokensBefore, EstimatedTokensAfter: c.TokensAfter, Usage: c.Usage, Details: c.Details}
		if c.FirstKept != nil {
			result.FirstKeptEntryID = c.FirstKept.ID
		}
		r.Result = result
	}
}

func (r *record) setQueue(queue []*agent.Input) {
	r.Steering, r.FollowUp = []string{}, []string{}
	for _, input := range queue {
		if input.FollowUp {
			r.FollowUp = append(r.FollowUp, input.Content.Text())
		} else {
			r.Steering = append(r.Steering, input.Content.Text())
		}
	}
}
