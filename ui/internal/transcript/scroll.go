package transcript

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// place is a line of a block. Since it counts from its own block, changes to others do not move it.
type place struct{ block, line int }

func (p place) compare(q place) int { return cmp.Or(p.block-q.block, p.line-q.line) }

type viewport struct {
	// scrolled is false while the view follows the end.
	scrolled bool
	top      struct {
		place
		// offset is the place as a count of letters, which outlasts rewrapping. It is negative until needed.
		offset int
	}
	height int
	rows   []place // of the last frame
}

// Scrolled reports whether the reader has left the end.
func (v *View) Scrolled() bool { return v.scrolled }

// step moves a place by lines, and stops at the start or just past the end.
func (v *View) step(p place, by int) place {
	p.line += by
	for p.line < 0 && p.block > 0 {
		p.block--
		p.line += len(v.lines(p.block))
	}
	for p.block < len(v.blocks) && p.line >= len(v.lines(p.block)) {
		p.line -= len(v.lines(p.block))
		p.block++
	}
	if p.line < 0 || p.block == len(v.blocks) {
		p.line = 0
	}
	return p
}

func (v *View) lastPage() place { return v.step(place{block: len(v.blocks)}, -v.height) }

func (v *View) first() place {
	if !v.scrolled {
		return v.lastPage()
	}
	return place{v.top.block, max(min(v.top.line, len(v.lines(v.top.block))-1), 0)}
}

func (v *View) scrollTo(p place) {
	v.top.place, v.top.offset, v.afterFetch = p, -1, nil
	v.scrolled = v.step(p, v.height).block < len(v.blocks)
}

// Scroll moves by lines; up is negative. At the end, the view follows new output again.
func (v *View) Scroll(lines int) { v.scrollTo(v.step(v.first(), lines)) }

// ToStart shows the start.
func (v *View) ToStart() {
	v.scrollTo(place{})
	if v.older != "" {
		v.afterFetch = v.ToStart
		v.load(api.Page{Last: v.older, Outline: true}, v.outline)
	}
}

// goOnAbove repeats a move once there is more above, if there will be.
func (v *View) goOnAbove(move func()) {
	if v.older != "" {
		v.afterFetch = move
		v.fetch()
	}
}

// ToEnd follows the end.
func (v *View) ToEnd() { v.scrolled, v.afterFetch = false, nil }

// ToPrompt scrolls to the user's next message, or with -1 the previous one.
func (v *View) ToPrompt(direction int) {
	from := v.first()
	if direction < 0 && from.line > 0 {
		from.block++
	}
	for i := from.block + direction; i >= 0 && i < len(v.blocks); i += direction {
		if b := v.blocks[i]; b.unread != "" {
			v.afterFetch = func() { v.ToPrompt(direction) }
			v.fill(b)
			return
		}
		if m := v.blocks[i].message(); m != nil && m.Role == api.RoleUser {
			v.scrollTo(place{block: i})
			return
		}
	}
	if direction > 0 {
		v.ToEnd()
	} else {
		v.goOnAbove(func() { v.ToPrompt(direction) })
	}
}

// Frame draws exactly height lines.
func (v *View) Frame(height int) []string {
	v.height, v.rows = max(height, 0), v.rows[:0]
	v.keepNearReader()
	frame := make([]string, v.height)
	for at := v.first(); at.block < len(v.blocks) && len(v.rows) < height; at = (place{block: at.block + 1}) {
		lines := v.lines(at.block)
		matches := v.search.matches(lines)
		for ; at.line < len(lines) && len(v.rows) < height; at.line++ {
			frame[len(v.rows)] = v.selection.mark(at, v.markMatches(at, lines[at.line], matches))
			v.rows = append(v.rows, at)
		}
	}
	return frame
}

func ink(line string) (letters int) {
	for _, r := range ansi.Strip(line) {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			letters++
		}
	}
	return letters
}

func inkBefore(lines []string, line int) int {
	return ink(strings.Join(lines[:min(line, len(lines))], ""))
}

func lineAtInk(lines []string, offset int) int {
	for i, line := range lines {
		if offset -= ink(line); offset < 0 {
			return i
		}
	}
	return 0
}
