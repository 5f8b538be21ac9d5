package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
	// A transcript of the messages that stay is keptShrink times shorter than they are, plus minKeptBytes.
	keptShrink   = 4
	minKeptBytes = 1000

	summarySystem = "You write summaries of a coding agent's conversations. You never continue the conversation."

	compactionTask = "Stop the work and call no tool. Summarise the conversation above; the summary will replace all but its last few messages, and you will carry on from that. " + summaryForm
	branchTask     = "The user is leaving the branch of the conversation above for another. Summarise it for whoever goes on. " + summaryForm

	// summaryForm gives the headings that [hasSections] looks for.
	summaryForm = `Use these headings:
## Requests: everything the user asked for or ruled out, and which of it is finished
## Done: what was changed, where, and how it was checked
## Learned: facts, decisions, exact names, commands and errors that still matter, and what was tried and failed
## Next: as of the very last message, the work under way and the next steps, with the ids of running jobs, terminals and agents
Carry over whatever still matters from an earlier summary. Be exact and brief.`

	// insistence follows a reply that lacked them.
	insistence = "\nReply with nothing but the summary, under those four headings."

	// keptNote keeps the model from taking the messages after a summary for progress on its next steps.
	keptNote = "\n\nThis summary also covers the few messages kept below it, and its next steps come after them."
)

var (
	errUnusable   = errors.New("the model gave no whole summary")
	errCalledTool = fmt.Errorf("%w: it called a tool", errUnusable)
	errCutOff     = fmt.Errorf("%w: it reached its output limit", errUnusable)
	errNoSections = fmt.Errorf("%w: its reply lacked the sections that were asked for", errUnusable)
)

func focus(instructions string) string {
	if instructions == "" {
		return ""
	}
	return "\nThe user adds: " + instructions
}

// SummariseBranch describes entries that the user is about to leave behind.
func SummariseBranch(ctx context.Context, a *agent.Agent, settings config.BranchSummarySettings, left []*session.Entry, instructions string) (string, error) {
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
	return summarise(ctx, a, items, branchTask+focus(instructions), nil, settings.Reserve)
}

// summarise describes items. Given the conversation's own next request, it first
// adds the task to that and changes nothing else, since a provider serves from
// its cache only what has the same prefix, thinking settings and tool choice.
// When that fails it sends a plain transcript that is cut to fit: it leaves reserve tokens of the window free, or else half.
func summarise(ctx context.Context, a *agent.Agent, items []session.Item, task string, conversation *llm.Request, reserve *int) (string, error) {
	window := cmp.Or(a.ContextUsage().Window, assumedWindow)
	room, thinking := window/2*llm.CharsPerToken, a.Thinking()
	if reserve != nil && *reserve < window {
		room = (window - *reserve) * llm.CharsPerToken
	}
	var err error
	for attempt := 1; attempt <= maxAttempts; attempt++ {
		var req llm.Request
		var body string
		if conversation != nil {
			req = *conversation
			req.Messages = append(slices.Clip(req.Messages), llm.NewUser(llm.Text(task)))
			req.NoToolCalls = errors.Is(err, errCalledTool)
		} else {
			body = transcript(items, room)
			req = llm.Request{System: summarySystem, Thinking: thinking, Messages: []*llm.Message{llm.NewUser(llm.Text("<conversation>\n" + body + "</conversation>\n\n" + task))}}
		}
		// Reasoning counts against the limit, and a lower limit would change a thinking budget.
		if req.Thinking == config.ThinkingOff {
			req.MaxTokens = summaryTokens(window)
		}
		var summary string
		summary, err = ask(ctx, a, req)
		switch {
		case err != nil && !anotherFormMayWork(err):
			return "", err
		case err != nil && body != "":
			room = len(body) / 2 // the window may be smaller than the catalog says
		case err != nil:
		case hasSections(withoutEcho(summary)):
			return summary, nil
		case attempt == maxAttempts && len(withoutEcho(summary)) >= minProseBytes:
			// A model that follows no form could otherwise never go on.
			a.Warn("the summary lacks the sections that were asked for, so the model may have lost track; /tree goes back to before it")
			return summary, nil
		default:
			err, task = errNoSections, strings.TrimSuffix(task, insistence)+insistence
		}
		if errors.Is(err, errCutOff) {
			thinking = a.LightThinking()
		}
		if !errors.Is(err, errCalledTool) || req.NoToolCalls {
			conversation = nil
		}
	}
	return "", err
}

func summaryTokens(window int) int { return min(maxSummaryTokens, window/8) }

// cachedRequest returns the request to add the task to, or nil if none leaves room for a summary.
// It holds the messages that stay, too, if they fit: a provider keeps the newest
// request's prefix, while a shorter one may have expired. Otherwise it holds a short
// transcript of them, without which the summary's next steps would be ones already taken.
func cachedRequest(a *agent.Agent, replaced []session.Item, system string) *llm.Request {
	usage, req := a.ContextUsage(), a.NextRequest()
	window := cmp.Or(usage.Window, assumedWindow)
	if usage.Tokens >= window {
		return nil
	}
	if usage.Tokens+summaryTokens(window) > window {
		req.Messages = session.Conversation(replaced)
		if kept := a.Log().Context()[len(replaced):]; len(kept) > 0 {
			latest := transcript(kept, tokensOf(kept)/keptShrink*llm.CharsPerToken+minKeptBytes)
			req.Messages = append(req.Messages, llm.NewUser(llm.Text("The conversation went on, in short:\n"+latest)))
		}
	}
	req.System = cmp.Or(system, req.System)
	return &req
}

func anotherFormMayWork(err error) bool {
	if failure, ok := errors.AsType[*llm.Error](err); ok {
		return failure.Doubtful || slices.Contains([]llm.ErrorKind{llm.Overflow, llm.ImagesRefused, llm.SignaturesRefused, llm.Rejected}, failure.Kind)
	}
	return errors.Is(err, errUnusable)
}

func ask(ctx context.Context, a *agent.Agent, req llm.Request) (string, error) {
	reply, err := a.Complete(ctx, "compaction", req)
	if err != nil {
		return "", err
	}
	switch summary, fault := a.SideAnswer(reply); {
	case len(reply.ToolCalls()) > 0:
		return "", errCalledTool
	case reply.StopReason == llm.StopLength:
		return "", errCutOff
	case fault != nil:
		return "", errUnusable
	default:
		return summary, nil
	}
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
