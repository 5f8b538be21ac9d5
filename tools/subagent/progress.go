package subagent

import (
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// activationType marks, in a child's log, where a resume begins.
const activationType = "pi-dsh/activation"

// childProgress is what a child's own log says of its work, so it is as true after a crash as before.
type childProgress struct {
	subagents.Progress
	// answers are this activation's replies that called no other tool. A message
	// can draw a second one, which must not hide the first.
	answers []string
}

var progressFold = &session.Fold[childProgress]{
	Scope: session.InSession,
	Wants: func(e *session.Entry) bool { return e.Role == llm.RoleAssistant || e.CustomType == activationType },
	Step: func(d childProgress, e *session.Entry, line []byte) (childProgress, error) {
		if e.CustomType == activationType {
			d.LatestText, d.answers = "", nil
			return d, nil
		}
		reply, err := session.Field[llm.Message](line, "message")
		if err != nil {
			return d, err
		}
		said := strings.TrimSpace(reply.Content.Text())
		if said != "" {
			d.LatestText = said
		}
		if reply.Failed() {
			return d, nil
		}
		calls := reply.ToolCalls()
		d.Turns, d.ToolCalls = d.Turns+1, d.ToolCalls+len(calls)
		if agent.CheckAnswer(reply.Content, nil) == nil && (len(calls) == 0 || calls[len(calls)-1].Name == "structured_output") {
			d.answers = append(slices.Clip(d.answers), said)
			d.Activities = d.Activities.With("said: " + said)
		}
		for _, call := range calls {
			d.Activities = d.Activities.With(call.Name + " " + toolcall.Subject(call.Arguments))
		}
		return d, nil
	},
}

func progressOf(log *session.Log) subagents.Progress {
	progress, usage := progressFold.Get(log).Progress, log.Usage()
	progress.Tokens, progress.Cost = usage.Tokens(), usage.Cost.Total
	return progress
}

// resultOf gives a child's answers and, if it was cut short, whatever it said last.
// tools are the child's, if known: the fold cannot see a call to one that was written as text.
func resultOf(log *session.Log, queued []*agent.Input, tools []*agent.Tool, cutShort bool) subagents.Result {
	d := progressFold.Get(log)
	d.answers = slices.DeleteFunc(slices.Clone(d.answers), func(said string) bool { return agent.CheckAnswer(llm.Text(said), tools) != nil })
	if cutShort && d.LatestText != "" && !slices.Contains(d.answers, d.LatestText) {
		d.answers = append(slices.Clip(d.answers), d.LatestText)
	}
	if items := log.Context(); !cutShort && len(items) > 0 {
		// An extension's tool that ends the run speaks in the model's place.
		if last := items[len(items)-1].Message; last.Role == llm.RoleToolResult && last.ToolName != "structured_output" {
			d.answers = append(slices.Clip(d.answers), last.ToolName+": "+last.Content.Text())
		}
	}
	result := subagents.Result{Text: strings.Join(d.answers, "\n\n")}
	for _, input := range queued {
		if input.Message == nil || input.Message.CustomType != kindNotice {
			result.Unread++
		}
	}
	return result
}
