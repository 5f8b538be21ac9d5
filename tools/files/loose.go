package files

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// loosen removes the differences that a model cannot see or does not reproduce.
func loosen(s string) string {
	var out strings.Builder
	out.Grow(len(s))
	for line := range strings.Lines(plainCharacters(s)) {
		if out.WriteString(trimBlanks(line)); strings.HasSuffix(line, "\n") {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

func trimBlanks(s string) string { return strings.TrimRightFunc(s, unicode.IsSpace) }

// plainCharacters is NFKC, which covers the typographic spaces, with ASCII quotes and dashes.
func plainCharacters(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r >= '‘' && r <= '‛':
			return '\''
		case r >= '“' && r <= '‟':
			return '"'
		case r >= '‐' && r <= '―', r == '−':
			return '-'
		}
		return r
	}, norm.NFKC.String(s))
}

func (d document) locateLoosely(old string) []span {
	view, needle := d.loose(), loosen(old)
	if strings.TrimSpace(needle) == "" {
		return nil
	}
	// Blanks at the very end of old are either the start of more text on that line,
	// or trailing blanks. Dropping them outright would let "a = " match "a == b".
	last := plainCharacters(old[strings.LastIndexByte(old, '\n')+1:])
	blanks := last[len(trimBlanks(last)):]
	var found []span
	collect := func(view, needle string, length int, toLineEnd bool) {
		for _, at := range occurrences(view, needle) {
			start, line, column := d.lineAt(view, at)
			from := sourceColumn(line, column)
			if old[0] == '\n' {
				from = len(line)
			}
			end, line, column := d.lineAt(view, at+length)
			to := sourceColumn(line, column)
			if toLineEnd {
				to = len(line)
			}
			if from >= 0 && to >= 0 {
				found = append(found, span{start: start + from, end: end + to})
			}
		}
	}
	collect(view, needle+blanks, len(needle+blanks), false)
	if blanks != "" {
		if !strings.HasSuffix(view, "\n") {
			view += "\n"
		}
		collect(view, needle+"\n", len(needle), true)
	}
	return found
}

// sourceColumn takes a column of the loosened line back to the line itself. It
// is -1 inside what one character became, such as between the letters of "ﬁ".
func sourceColumn(line string, column int) int {
	at := 0
	for column > 0 && at < len(line) {
		size := max(norm.NFKC.NextBoundaryInString(line[at:], true), 1)
		column -= len(plainCharacters(line[at : at+size]))
		at += size
	}
	if column != 0 {
		return -1
	}
	return at
}
