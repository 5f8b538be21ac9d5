package agent

import (
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// reasoningMark matches a tag or token that is named after thinking, such as <seed:think>,
// ◁/think▷ or <|END_THINKING|>, and those of the chat templates that name theirs otherwise.
var reasoningMark = sync.OnceValue(func() *regexp.Regexp {
	const name = `(?i:(?:\w+:|(?:start|begin|end|content)_(?:of_)?)?(?:think|thinking|thoughts?|reasoning)(?::\w+|_(?:start|begin|end|fast|faster))?)`
	return regexp.MustCompile(strings.Join([]string{
		`<[|｜]?/?` + name + `[|｜]?>`, `◁/?think▷`, `\[/?THINK\]`,
		`<\|inner_(?:prefix|suffix)\|>`,     // Apertus
		`<\|channel>thought`, `<channel\|>`, // Gemma
		`(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>`, // gpt-oss
		`(?:<\|start\|>assistant )?to=self<\|message\|>`,              // Muse
		`<\|(?:end|eom|end_message)\|>`,                               // these end any message, and so reasoning too
	}, "|"))
})

var closingMark = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)/|end|eom|suffix|<channel`) })

var messageEnd = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^<\|(?:end|eom|end_message)\|>$`) })

// WithoutReasoning gives a reply's text less the reasoning that a server without a parser for it leaves at the start.
func WithoutReasoning(text string) string {
	rest, _ := cutReasoning(text)
	return rest
}

func cutReasoning(text string) (rest string, found bool) {
	rest = strings.TrimSpace(text)
	if gjson.Valid(rest) { // any mark is quoted, in a string
		return rest, false
	}
	for {
		at := reasoningMark().FindStringIndex(rest)
		if at == nil {
			return rest, found
		}
		before, mark, after := rest[:at[0]], rest[at[0]:at[1]], rest[at[1]:]
		closes := closingMark().MatchString(mark)
		switch {
		case !closes && before == "":
			after = afterClosingMark(after)
		// Some chat templates write the opening mark themselves. After a space, the closing one is a word of a sentence.
		case !closes, found && before != "", messageEnd().MatchString(mark), strings.TrimRight(before, ` "'(`) != before, isQuoted(before):
			return rest, found
		}
		rest, found = strings.TrimSpace(after), true
	}
}

// afterClosingMark returns what follows the reasoning that text begins with, which is nothing if that has no end.
func afterClosingMark(text string) string {
	for {
		at := reasoningMark().FindStringIndex(text)
		if at == nil {
			return ""
		}
		mark := text[at[0]:at[1]]
		if text = text[at[1]:]; closingMark().MatchString(mark) {
			return text
		}
	}
}

// endsInReasoning reports text that goes into reasoning after some words, and never comes out of it.
func endsInReasoning(text string) bool {
	marks := reasoningMark().FindAllStringIndex(text, -1)
	if len(marks) == 0 {
		return false
	}
	last := marks[len(marks)-1]
	before, mark, after := text[:last[0]], text[last[0]:last[1]], text[last[1]:]
	inSentence := strings.HasPrefix(after, " ") || !strings.ContainsAny(before[max(len(before)-1, 0):], "\n.:")
	return !closingMark().MatchString(mark) && !inSentence && !isQuoted(before) && !gjson.Valid(text)
}
