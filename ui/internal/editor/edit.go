package editor

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"

	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
)

const pageRows = 10

// Key handles a press. It reports false for one that means nothing here, and
// for a move up from the first row or down from the last.
func (e *Editor) Key(bound keys.Map, press tea.KeyPressMsg) bool {
	if e.last == seekingForward || e.last == seekingBack {
		e.seek(press.Text)
		return true
	}
	for _, action := range slices.Sorted(maps.Keys(bound)) {
		if strings.HasPrefix(string(action), "tui.editor.") && bound.Is(press, action) {
			return e.do(action)
		}
	}
	e.Insert(press.Text)
	return press.Text != ""
}

func (e *Editor) do(action keys.Action) bool {
	switch action {
	case keys.Up:
		return e.moveRows(-1)
	case keys.Down:
		return e.moveRows(1)
	case keys.EditorUp:
		e.moveRows(-pageRows)
	case keys.EditorDown:
		e.moveRows(pageRows)
	case keys.Left:
		e.move(e.previous(e.caret))
	case keys.Right:
		e.move(e.next(e.caret))
	case keys.WordLeft:
		e.move(e.wordStart())
	case keys.WordRight:
		e.move(e.wordEnd())
	case keys.LineStart:
		e.move(e.lineStart(e.caret))
	case keys.LineEnd:
		e.move(e.lineEnd())
	case keys.JumpForward:
		e.last = seekingForward
	case keys.JumpBackward:
		e.last = seekingBack
	case keys.Backspace:
		e.replace(e.previous(e.caret), e.caret, "", other)
	case keys.Delete:
		e.replace(e.caret, e.next(e.caret), "", other)
	case keys.KillWordLeft:
		e.kill(e.wordStart(), e.caret)
	case keys.KillWord:
		e.kill(e.caret, e.wordEnd())
	case keys.KillToStart:
		e.kill(min(e.lineStart(e.caret), e.previous(e.caret)), e.caret)
	case keys.KillToEnd:
		e.kill(e.caret, max(e.lineEnd(), e.next(e.caret)))
	case keys.Yank:
		e.yank(e.caret)
	case keys.YankPop:
		if n := len(e.kills); e.last == yanked {
			e.kills = slices.Concat(e.kills[n-1:], e.kills[:n-1])
			e.yank(e.yanked)
		}
	case keys.Undo:
		if n := len(e.undo); n > 0 {
			e.Draft, e.undo, e.last = e.undo[n-1], e.undo[:n-1], other
		}
	default:
		return false
	}
	return true
}

func (e *Editor) move(to int) { e.caret, e.last = to, other }

// kill keeps the cut text in full, since the ring outlives the atoms.
func (e *Editor) kill(from, to int) {
	if from == to {
		return
	}
	cut := e.expand(e.buffer[from:to])
	switch n := len(e.kills); {
	case e.last != killed:
		e.kills = append(e.kills[max(n-maxKills, 0):], cut)
	case from < e.caret:
		e.kills[n-1] = cut + e.kills[n-1]
	default:
		e.kills[n-1] += cut
	}
	e.replace(from, to, "", killed)
}

func (e *Editor) yank(from int) {
	if n := len(e.kills); n > 0 {
		e.replace(from, e.caret, e.kills[n-1], yanked)
		e.yanked = from
	}
}

func (e *Editor) seek(character string) {
	step, to := e.next, e.caret
	if e.last == seekingBack {
		step = e.previous
	}
	for at := e.caret; character != "" && step(at) != at; {
		if at = step(at); strings.HasPrefix(e.buffer[at:], character) {
			to = at
			break
		}
	}
	e.move(to)
}

func (e *Editor) lineStart(at int) int { return strings.LastIndexByte(e.buffer[:at], '\n') + 1 }

func (e *Editor) lineEnd() int {
	line, _, _ := strings.Cut(e.buffer[e.caret:], "\n")
	return e.caret + len(line)
}

// next returns the end of the character or atom that starts at an offset.
func (e *Editor) next(at int) int {
	if at == len(e.buffer) {
		return at
	}
	end, _, _ := e.unit(at)
	return end
}

// previous scans forward, because characters have no boundaries that can be read backwards.
func (e *Editor) previous(at int) int {
	if at == 0 {
		return 0
	}
	start := e.lineStart(at - 1)
	for end := e.next(start); end < at; end = e.next(start) {
		start = end
	}
	return start
}

type class int

const (
	space class = iota
	word
	symbol
)

func (e *Editor) classAt(at int) class {
	switch r, _ := utf8.DecodeRuneInString(e.buffer[at:]); {
	case unicode.IsSpace(r):
		return space
	case unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_':
		return word
	}
	return symbol
}

func (e *Editor) wordEnd() int {
	at := e.caret
	for at < len(e.buffer) && e.classAt(at) == space {
		at = e.next(at)
	}
	for run := e.classAt(at); at < len(e.buffer) && e.classAt(at) == run; {
		at = e.next(at)
	}
	return at
}

func (e *Editor) wordStart() int {
	end := len(strings.TrimRightFunc(e.buffer[:e.caret], unicode.IsSpace))
	start := e.lineStart(end)
	for at := start; at < end; at = e.next(at) {
		if e.classAt(at) != e.classAt(start) {
			start = at
		}
	}
	return start
}
