package agent

import (
	"regexp"
	"strings"
	"sync"
)

var inlineCode = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("``.*?``|`[^`]*`") })

// splitQuotes drops what Markdown marks as quoted: fenced and inline code, and block quotes.
// closingCode is the content of the last fence, if no words follow it, and fence is its mark if it is still open.
func splitQuotes(text string) (unquoted, closingCode, fence string) {
	var kept, code strings.Builder
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		marks := trimmed[:len(trimmed)-len(strings.TrimLeft(trimmed, "`~"))]
		switch {
		case fence != "" && strings.HasPrefix(marks, fence) && marks == trimmed:
			fence = ""
		case fence != "":
			code.WriteString(line)
		case len(marks) >= 3 && !strings.Contains(trimmed[len(marks):], "`"):
			fence = marks
			code.Reset()
		case !strings.HasPrefix(trimmed, ">"):
			kept.WriteString(inlineCode().ReplaceAllString(line, "code"))
			code.Reset()
		}
	}
	// A call's markup follows a closing fence with no line break, so to Markdown that fence stays open.
	if fence != "" {
		_, after, _ := strings.Cut(code.String(), fence)
		kept.WriteString(after)
	}
	return kept.String(), strings.TrimSpace(code.String()), fence
}

func lastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }

// isQuotedInLine reports whether what follows before is in inline code or a block quote.
func isQuotedInLine(before string) bool {
	line := lastLine(before)
	return strings.HasPrefix(strings.TrimLeft(line, " "), "> ") || strings.Count(strings.ReplaceAll(line, "```", ""), "`")%2 == 1
}

// isQuoted is isQuotedInLine for fenced code too.
func isQuoted(before string) bool {
	_, _, fence := splitQuotes(before)
	return fence != "" || isQuotedInLine(before)
}
