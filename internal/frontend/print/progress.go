package print

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
)

// describe returns an event's line for stderr, or "". Trouble is always told; progress unless the run is quiet.
func (r *run) describe(e api.Event) string {
	switch e.Type {
	case api.Warning:
		return "warning: " + e.Text
	case api.Info:
		return e.Text
	case api.RetryStart:
		return fmt.Sprintf("retry %d of %d in %s: %s", e.Retry.Attempt, e.Retry.MaxAttempts, e.Retry.Delay.Round(100*time.Millisecond), e.Retry.Failure)
	}
	if r.Quiet || r.JSON {
		return ""
	}
	switch {
	case e.Type == api.ToolStart && e.Call.ParentID == "":
		return "· " + e.Call.Name + " " + brief(toolcall.Subject(e.Call.Args))
	case e.Type == api.ToolEnd && e.Call.ParentID == "" && e.Result.IsError:
		return "✗ " + e.Call.Name + ": " + brief(e.Result.Content.Text())
	case e.Type == api.MessageEnd && e.Message.Role == api.RoleAssistant && len(e.Message.ToolCalls()) > 0:
		return brief(e.Message.Content.Text())
	case e.Type == api.MessageEnd && e.Message.Role == api.RoleCustom && e.Message.Display:
		return "· " + brief(cmp.Or(toolcall.ReadDetails(e.Message.Details).Gist, e.Message.Content.Text()))
	case e.Type == api.CompactionStart:
		return "· summarising the conversation to make room"
	case e.Type == api.Settled:
		for _, w := range e.Work {
			if w.Promised() {
				return "· waiting for " + brief(cmp.Or(w.Label, w.ID))
			}
		}
	}
	return ""
}

func brief(s string) string { return text.Clip(text.OneLine(text.Head(s, 1000)), 100) }
