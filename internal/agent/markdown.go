package agent

import (
	"regexp"
	"sort"
	"strings"
	"sync"
)

var inlineCode = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("``.*?``|`[^`]*`") })

// splitQuotes drops what Markdown marks as quoted: fenced and inline code, and block quotes.
// closingCode is the content of the last fence, if no words follow it, and fence is its mark if it is still open.
func splitQuotes(text string) (unquoted, closingCode, fence string) {
	var kept, code strings.Builder
	for line := range strings.Lines(text) {
		next := fenceAfter(fence, line)
		switch {
		case next != fence:
			if fence = next; fence != "" {
				code.Reset()
			}
		case fence != "":
			code.WriteString(line)
		case !strings.HasPrefix(strings.TrimSpace(line), ">"):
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

// fenceAfter gives the mark of the fence that is open after a line, given the one that was open before it.
func fenceAfter(fence, line string) string {
	trimmed := strings.TrimSpace(line)
	marks := trimmed[:len(trimmed)-len(strings.TrimLeft(trimmed, "`~"))]
	switch {
	case fence != "" && strings.HasPrefix(marks, fence) && marks == trimmed:
		return ""
	case fence == "" && len(marks) >= 3 && !strings.Contains(trimmed[len(marks):], "`"):
		return marks
	}
	return fence
}

// place is how the text before an offset leaves it quoted.
type place struct {
	offset int
	// fence is the mark of the open fence, if any, whose code begins at codeStart.
	fence     string
	codeStart int
	// fenceInCode says that the mark has come again within a line, where to Markdown it closes nothing.
	fenceInCode bool
}

// after moves on over a line, or the start of one.
func (p place) after(line string) place {
	p.offset += len(line)
	if fence := fenceAfter(p.fence, line); fence != p.fence {
		return place{offset: p.offset, fence: fence, codeStart: p.offset}
	}
	p.fenceInCode = p.fenceInCode || p.fence != "" && strings.Contains(line, p.fence)
	return p
}

// lineStarts lets a search ask about many places in a text that it has read once.
type lineStarts []place

func lineStartsOf(text string) lineStarts {
	var starts lineStarts
	var at place
	for line := range strings.Lines(text) {
		starts, at = append(starts, at), at.after(line)
	}
	return starts
}

// before gives the start of the line that offset is in.
func (l lineStarts) before(offset int) place {
	return l[sort.Search(len(l), func(i int) bool { return l[i].offset > offset })-1]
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
