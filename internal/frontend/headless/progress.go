package headless

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// describe returns an event's line for stderr, or "". Trouble is always told; progress only to a terminal.
func (r *run) describe(s *roster.Session, e agent.Event) string {
	switch e.Type {
	case agent.Warning:
		return "warning: " + e.Text
	case agent.Info:
		return e.Text
	case agent.RetryStart:
		return fmt.Sprintf("retry %d of %d in %s: %v", e.Retry.Attempt, e.Retry.MaxAttempts, e.Retry.Delay.Round(100*time.Millisecond), e.Retry.Err)
	}
	if !r.streams.StderrTerminal || r.json {
		return ""
	}
	switch {
	case e.Type == agent.ToolStart && e.Call.ParentID == "":
		return "· " + e.Call.Name + " " + brief(toolcall.Subject(e.Call.Args))
	case e.Type == agent.ToolEnd && e.Call.ParentID == "" && e.Result.IsError:
		return "✗ " + e.Call.Name + ": " + brief(e.Result.Content.Text())
	case e.Type == agent.MessageEnd && e.Message.Role == llm.RoleAssistant && len(e.Message.ToolCalls()) > 0:
		return brief(e.Message.Content.Text())
	case e.Type == agent.MessageEnd && e.Message.Role == llm.RoleCustom && e.Message.Display:
		return "· " + brief(e.Message.Content.Text())
	case e.Type == agent.CompactionStart:
		return "· summarising the conversation to make room"
	case e.Type == agent.Settled:
		for _, w := range s.Work() {
			if w.Awaited {
				return "· waiting for " + brief(cmp.Or(w.Label, w.ID))
			}
		}
	}
	return ""
}

func brief(s string) string { return text.Clip(text.OneLine(text.Head(s, 1000)), 100) }
