package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const barCells = 24

func describeFill(u agent.ContextUsage) string {
	if u.Window == 0 {
		return text.Tokens(u.Tokens) + " tokens"
	}
	return fmt.Sprintf("%s of %s tokens (%.0f%%)", text.Tokens(u.Tokens), text.Tokens(u.Window), u.Percent())
}

// bar draws a share between 0 and 1. Anything at all gets a cell.
func bar(share float64, cells int) string {
	filled := min(int(math.Ceil(share*float64(cells))), cells)
	return strings.Repeat("█", filled) + strings.Repeat("░", cells-filled)
}

// contextParts estimates the tokens of each part of the next request, by the part's name.
func (b builtins) contextParts() map[string]int {
	request, parts := b.s.NextRequest(), map[string]int{}
	system := request.System
	for _, file := range b.s.Project().Resources().ContextFiles {
		if before, after, found := strings.Cut(system, strings.TrimSpace(file.Content)); found {
			parts[text.Tail(text.Tilde(file.Path), 32)] += (len(system) - len(before) - len(after)) / llm.CharsPerToken
			system = before + after
		}
	}
	parts["System prompt and skills"] = len(system) / llm.CharsPerToken
	for _, tool := range b.s.DeclaredTools() {
		name := "Built-in tools"
		if tool.Foreign {
			name = "MCP and extension tools"
		}
		parts[name] += (&llm.Request{Tools: []llm.ToolSpec{tool.Spec()}}).EstimateTokens()
	}
	for _, m := range request.Messages {
		parts[partOf(m)] += m.UserContent().EstimateTokens()
	}
	return parts
}

func partOf(m *llm.Message) string {
	switch {
	case m.Role == llm.RoleUser:
		return "Your messages"
	case m.Role == llm.RoleAssistant:
		return "The model's replies"
	case m.Role == llm.RoleToolResult:
		return "Results of " + text.Clip(m.ToolName, 21)
	case m.Execution != nil:
		return "Your ! commands"
	case m.Summary != "":
		return "Summaries"
	}
	return "State and notices"
}

func (b builtins) contextWindow(context.Context, string) (api.Reply, error) {
	fill, parts := b.s.ContextUsage(), b.contextParts()
	maps.DeleteFunc(parts, func(_ string, tokens int) bool { return tokens == 0 })
	estimated := 0
	for _, tokens := range parts {
		estimated += tokens
	}
	var t table
	t.add("Context: " + describeFill(fill))
	if fill.Window > 0 {
		t.add(bar(fill.Percent()/100, 3*barCells))
	}
	t.add()
	// A provider counts only the whole, so the parts are scaled to add up to its count.
	for _, name := range slices.SortedFunc(maps.Keys(parts), func(x, y string) int { return cmp.Or(parts[y]-parts[x], strings.Compare(x, y)) }) {
		share := float64(parts[name]) / float64(estimated)
		t.add(name, bar(share, barCells), text.Tokens(int(math.Round(share*float64(fill.Tokens)))), fmt.Sprintf("%.0f%%", 100*share))
	}
	t.add()
	if fill.Measured {
		t.add("The total is the provider's; the parts are estimates. /compact makes room.")
	} else {
		t.add("These are estimates until the model next replies.")
	}
	return api.Reply{Text: t.String()}, nil
}
