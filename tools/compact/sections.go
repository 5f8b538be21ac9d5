package compact

import (
	"regexp"
	"strings"
	"sync"
)

const (
	// askedSections is how many headings [summaryForm] gives.
	askedSections = 4
	// minProseBytes is the least that may pass for a summary without them. A nod or a plain refusal is shorter.
	minProseBytes = 500
)

var (
	// heading captures the title of a Markdown heading, of a line that starts in bold, or of a short label or line, and then the rest of the line.
	heading = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^\s*(?:#+([^:：]+)|[-*\d.) ]*\*\*([^*]+)\*\*|[-*\d.) ]*([\w ]{1,20})(?::|\s*$))(.*)`)
	})
	askedTitle = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)\b(?:requests|done|learned|next)\b`) })
)

// withoutEcho drops the words of [summaryForm] from a reply, but for the titles. A weak model copies the form without filling it in.
func withoutEcho(reply string) string {
	for line := range strings.SplitSeq(summaryForm, "\n") {
		if _, explanation, isHeading := strings.Cut(line, ": "); isHeading {
			line = explanation
		}
		reply = strings.ReplaceAll(reply, line, "")
	}
	return reply
}

// hasSections tells a summary from a refusal, or from more of the conversation, by the form that was asked for.
// Models drop, reword and restyle headings, so two that have text will do. Translated ones must all be there.
func hasSections(summary string) bool {
	named, marked := map[string]bool{}, 0
	name, isMarked := "", false // of the last heading, until it has text
	for line := range strings.Lines(summary) {
		if parts := heading().FindStringSubmatch(line); parts != nil {
			isSection := strings.HasPrefix(strings.TrimSpace(line), "##") // one # may be a comment in a script
			if title := askedTitle().FindString(parts[1] + parts[2] + parts[3]); title != "" {
				name, line = strings.ToLower(title), parts[4]
			}
			if parts[1] != "" {
				isMarked, line = isMarked || isSection, parts[4]
			}
		}
		if strings.Trim(line, ":： \t\r\n") == "" {
			continue
		}
		if name != "" {
			named[name] = true
		}
		if isMarked {
			marked++
		}
		name, isMarked = "", false
	}
	return len(named) >= 2 || marked >= askedSections
}
