package transcript

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

const (
	// unwrappedWidth is wider than any line that a person would select.
	unwrappedWidth = 10_000
	// tabMark stands for a tab while a block is drawn, which would turn a real one into spaces.
	tabMark = "\ue009"
)

// unwrapped draws a block as plain text whose lines are whole and have their tabs.
func (v *View) unwrapped(b *block) string {
	plain := *b
	if m := b.message(); m != nil {
		entry, message := *b.entry, *m
		message.Content = slices.Clone(m.Content)
		for i, part := range message.Content {
			message.Content[i].Text = strings.ReplaceAll(part.Text, "\t", tabMark)
		}
		if m.Execution != nil {
			message.Execution = new(*m.Execution)
			message.Output = strings.ReplaceAll(m.Output, "\t", tabMark)
		}
		message.Details = []byte(strings.NewReplacer(`\\`, `\\`, `\t`, tabMark).Replace(string(m.Details)))
		entry.Message, plain.entry = &message, &entry
	}
	wide := View{look: v.look}
	wide.look.Width, wide.look.Theme = unwrappedWidth, paint.NewTheme(paint.Unknown, colorprofile.ASCII)
	return strings.ReplaceAll(ansi.Strip(strings.Join(wide.draw(&plain), "\n")), tabMark, "\t")
}

func withoutSpace(s string) string { return strings.Join(strings.Fields(s), "") }

// original finds selected text in its unwrapped block, where only the white space differs.
// What stands before the selection tells equal passages apart. The result starts at its own column.
func original(unwrapped, before, selected string) (_ string, found bool) {
	whole, wanted := withoutSpace(unwrapped), withoutSpace(selected)
	at := min(len(withoutSpace(before)), len(whole))
	if !strings.HasPrefix(whole[at:], wanted) {
		at = strings.Index(whole, wanted)
	}
	if at < 0 || wanted == "" {
		return "", false
	}
	start, end, seen := 0, 0, 0
	for i, r := range unwrapped {
		if unicode.IsSpace(r) {
			continue
		}
		if seen == at {
			start = i
		}
		if seen += len(string(r)); seen == at+len(wanted) {
			end = i + len(string(r))
			break
		}
	}
	lead := unwrapped[strings.LastIndexByte(unwrapped[:start], '\n')+1 : start]
	if strings.TrimSpace(lead) != "" {
		lead = strings.Repeat(" ", gutter)
	}
	return lead + unwrapped[start:end], true
}

var linkPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`https?://[^\s<>"]*[^\s<>".,;:)…]`) })

// clickedLink returns the whole of the link under a click, however it wraps, or "".
func (v *View) clickedLink() string {
	at := v.selection.anchor
	if !v.selection.pressed || v.selection.dragged || at.line >= len(v.lines(at.block)) {
		return ""
	}
	lines := v.lines(at.block)
	shown := withoutSpace(ansi.Strip(strings.Join(lines, "")))
	clicked := len(withoutSpace(ansi.Strip(strings.Join(lines[:at.line], "") + ansi.Cut(lines[at.line], 0, at.column))))
	searched := 0
	for _, link := range linkPattern().FindAllString(v.unwrapped(v.blocks[at.block]), -1) {
		start := strings.Index(shown[searched:], link)
		if start < 0 {
			continue
		}
		if searched += start + len(link); clicked >= searched-len(link) && clicked < searched {
			return link
		}
	}
	return ""
}
