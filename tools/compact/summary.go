package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

const (
	maxSummaryTokens = 8192
	maxAttempts      = 3
	assumedWindow    = 128_000

	summarySystem = "You write summaries of a coding agent's conversations. You never continue the conversation."

	compactionTask = `Stop the work and call no tool. Summarise the conversation above; the summary will replace it, and you will carry on from that alone. Use these headings:
## Requests: everything the user asked for or ruled out, and which of it is finished
## Done: what was changed, where, and how it was checked
## Learned: facts, decisions, exact names, commands and errors that still matter, and what was tried and failed
## Next: the work under way and the next steps, with the ids of running jobs, terminals and agents
Carry over whatever still matters from an earlier summary. Be exact and brief.`

	branchTask = "The user is leaving the branch of the conversation above for another. Summarise it for whoever goes on: what was asked, what was changed and where, and what was learned. Be exact and brief."
)

var errUnusable = errors.New("the model gave no whole summary")

func focus(instructions string) string {
	if instructions == "" {
		return ""
	}
	return "\nThe user adds: " + instructions
}

// SummariseBranch describes entries that the user is about to leave behind.
func SummariseBranch(ctx context.Context, a *agent.Agent, left []*session.Entry, instructions string) (string, error) {
	var items []session.Item
	for _, e := range left {
		m, err := a.Log().Message(e)
		if err != nil {
			return "", err
		}
		if m != nil {
			items = append(items, session.Item{Entry: e, Message: m})
		}
	}
	if len(items) == 0 {
		return "", nil
	}
	return summarise(ctx, a, items, branchTask+focus(instructions), false)
}

// summarise first tries, if inPlace, the conversation's own prefix, which the
// provider has cached. When that is too long, or the model will not leave its
// tools alone, it sends a plain transcript that is cut to fit.
func summarise(ctx context.Context, a *agent.Agent, items []session.Item, task string, inPlace bool) (string, error) {
	usage := a.ContextUsage()
	window := cmp.Or(usage.Window, assumedWindow)
	room := window / 2 * llm.CharsPerToken
	var err error
	for attempt := range maxAttempts {
		var req llm.Request
		if attempt == 0 && inPlace && usage.Tokens < window {
			req = a.NextRequest()
			req.Messages, req.NoToolCalls = append(session.Conversation(items), llm.NewUser(llm.Text(task))), true
		} else {
			body := transcript(items, room)
			req = llm.Request{System: summarySystem, Messages: []*llm.Message{llm.NewUser(llm.Text("<conversation>\n" + body + "</conversation>\n\n" + task))}}
			room = len(body) / 2 // the window may be smaller than the catalog says
		}
		req.Thinking, req.MaxTokens = config.ThinkingOff, min(maxSummaryTokens, window/8)
		var summary string
		if summary, err = ask(ctx, a, req); err == nil {
			return summary, nil
		}
		if failure, ok := errors.AsType[*llm.Error](err); !errors.Is(err, errUnusable) && (!ok || failure.Kind != llm.Overflow && failure.Kind != llm.Rejected) {
			break
		}
	}
	return "", err
}

func ask(ctx context.Context, a *agent.Agent, req llm.Request) (string, error) {
	reply, err := a.Complete(ctx, "compaction", req)
	if err != nil {
		return "", err
	}
	summary := strings.TrimSpace(reply.Content.Text())
	if agent.CheckAnswer(reply.Content, a.Tools()) != nil || reply.StopReason == llm.StopLength || len(reply.ToolCalls()) > 0 {
		return "", errUnusable
	}
	return summary, nil
}

// transcript writes the messages as text in about room bytes. The longest lose
// their middles first, and the user's words and earlier summaries last.
func transcript(items []session.Item, room int) string {
	const shortest, favour = 40, 16
	messages := session.Conversation(items)
	parts := make([]string, len(messages))
	for i, m := range messages {
		parts[i] = describe(m)
	}
	var out strings.Builder
	for limit := room; ; limit = limit * 2 / 3 {
		out.Reset()
		for i, part := range parts {
			share := limit
			if role := messages[i].Role; role == llm.RoleUser || role == llm.RoleCompactionSummary {
				share *= favour
			}
			out.WriteString(squeeze(part, share) + "\n")
		}
		if out.Len() <= room || limit <= shortest {
			return squeeze(out.String(), room)
		}
	}
}

func squeeze(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return text.Head(s, limit/2) + " […] " + text.Tail(s, limit/2)
}

func describe(m *llm.Message) string {
	part := fmt.Sprintf("[%s] %s", m.Role, m.UserContent().Text())
	for _, call := range m.ToolCalls() {
		part += fmt.Sprintf("\n(calls %s %s)", call.Name, call.Arguments)
	}
	return part
}
