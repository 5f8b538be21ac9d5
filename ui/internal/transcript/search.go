package transcript

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

type search struct {
	// phrase matches the query even where it wraps; word matches its first word, in undrawn text.
	phrase, word *regexp.Regexp

	found bool
	block int // of the current match, or where the search has got to
	index int // of the current match in its block
	left  int // blocks not yet looked at
	step  int
}

// span is the part of a match on one line, in cells.
type span struct{ match, line, from, to int }

// Progress is how far a search has got.
type Progress int

// The states of a search.
const (
	Found Progress = iota
	NotFound
	// Searching wants [View.Continue] called again.
	Searching
)

// searchSlice is how long a search may keep the loop from handling keys.
const searchSlice = 15 * time.Millisecond

// Search starts to look for a phrase, from the bottom of the view upwards. An empty one ends the search.
func (v *View) Search(query string) Progress {
	words := strings.Fields(strings.ToValidUTF8(query, ""))
	from := len(v.blocks) - 1
	if len(v.rows) > 0 {
		from = v.rows[len(v.rows)-1].block
	}
	if v.search = (search{}); len(words) == 0 {
		return NotFound
	}
	for i, word := range words {
		words[i] = regexp.QuoteMeta(word)
	}
	v.search = search{
		phrase: regexp.MustCompile(`(?i)` + strings.Join(words, `\s+`)), word: regexp.MustCompile(`(?i)` + words[0]),
		block: from + 1, left: len(v.blocks), step: -1,
	}
	return v.Continue()
}

// Next goes to the match above, or with 1 the one below, and wraps around.
func (v *View) Next(direction int) Progress {
	s := &v.search
	if s.phrase == nil {
		return NotFound
	}
	if s.found && v.reveal(s.index+direction) {
		return Found
	}
	s.found, s.left, s.step = false, len(v.blocks), direction
	return v.Continue()
}

// Continue searches on for a moment.
func (v *View) Continue() Progress {
	s := &v.search
	for deadline := time.Now().Add(searchSlice); !s.found && s.left > 0; s.left-- {
		if time.Now().After(deadline) {
			return Searching
		}
		// Both going above the top and wrapping around to it need the earlier pages.
		if next := s.block + s.step; v.older != "" && (next < 1 || next >= len(v.blocks)) {
			v.fetch()
			return Searching
		}
		next := (s.block + s.step + len(v.blocks)) % len(v.blocks)
		if v.blocks[next].unread != "" {
			v.fill(v.blocks[next])
			return Searching
		}
		s.block = next
		if spans := v.unfoldMatches(s.block); len(spans) > 0 && s.step < 0 {
			v.reveal(spans[len(spans)-1].match)
		} else if len(spans) > 0 {
			v.reveal(0)
		}
	}
	if s.found {
		return Found
	}
	return NotFound
}

// unfoldMatches returns a block's matches, and unfolds it if that shows more of them.
func (v *View) unfoldMatches(index int) []span {
	b := v.blocks[index]
	if b.entry != nil && !v.search.word.MatchString(v.source(b)) {
		return nil
	}
	shown := v.search.matches(v.lines(index))
	b.flip()
	if hidden := v.search.matches(v.lines(index)); len(hidden) > len(shown) {
		return hidden
	}
	b.flip()
	return shown
}

func (b *block) flip() {
	b.flipped = !b.flipped
	b.redraw()
}

// reveal makes a match of the current block the current one, if there is such a match.
func (v *View) reveal(match int) bool {
	spans := v.search.matches(v.lines(v.search.block))
	i := slices.IndexFunc(spans, func(s span) bool { return s.match == match })
	if i < 0 {
		return false
	}
	v.search.found, v.search.index = true, match
	at, top := place{v.search.block, spans[i].line}, v.first()
	if at.compare(top) < 0 || at.compare(v.step(top, v.height)) >= 0 {
		top = v.step(at, -v.height/2)
	}
	v.scrollTo(top)
	return true
}

func (s *search) matches(lines []string) (spans []span) {
	if s.phrase == nil {
		return nil
	}
	plain := ansi.Strip(strings.Join(lines, "\n"))
	line, seen := 0, 0
	for match, at := range s.phrase.FindAllStringIndex(plain, -1) {
		line, seen = line+strings.Count(plain[seen:at[0]], "\n"), at[0]
		from := paint.Width(plain[strings.LastIndexByte(plain[:at[0]], '\n')+1 : at[0]])
		for i, part := range strings.Split(plain[at[0]:at[1]], "\n") {
			indent := len(part) - len(strings.TrimLeft(part, " "))
			spans = append(spans, span{match, line + i, from + indent, from + paint.Width(strings.TrimRight(part, " "))})
			from = 0
		}
	}
	return spans
}

func (v *View) markMatches(at place, line string, spans []span) string {
	for _, s := range spans {
		if s.line != at.line {
			continue
		}
		ink := v.look.Theme.Warn.With(paint.Underline)
		if v.search.found && at.block == v.search.block && s.match == v.search.index {
			ink = v.look.Theme.Warn.With(paint.Reverse)
		}
		line = paint.Restyle(line, s.from, s.to, ink)
	}
	return line
}
