// Package editor is a multi-line text field with Emacs keys, undo, and atoms:
// large pastes and images that show as one label and act as one character.
package editor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// A paste past either size becomes an atom.
const (
	maxInlineLines = 10
	maxInlineBytes = 1000
)

const (
	maxUndo  = 200
	maxKills = 30
)

// atomMark encloses an atom's index in the buffer. Text that enters has no
// control characters, so nothing typed or pasted can be taken for an atom.
const atomMark = "\x00"

type atom struct {
	label string
	text  string
	image *api.Block
}

// Draft is an editor's content and caret.
type Draft struct {
	buffer string
	caret  int
	atoms  []atom
}

// Editor is ready to use as its zero value.
type Editor struct {
	Draft
	// Masked shows a dot for each character.
	Masked bool
	// Method measures characters as the terminal does.
	Method ansi.Method

	undo  []Draft
	kills []string
	last  edit
	// yanked is where the last yank began.
	yanked int
	// goal is the column that a run of vertical moves keeps to.
	goal  int
	width int // of the last view
	first int // row in view
}

// edit is the kind of the last operation, which decides how the next one joins it.
type edit int

const (
	other edit = iota
	typed
	killed
	yanked
	movedRow
	seekingForward
	seekingBack
)

// Empty reports whether there is nothing in it.
func (d Draft) Empty() bool { return d.buffer == "" }

// StartsWith reports whether the typed text begins with a prefix.
func (d Draft) StartsWith(prefix string) bool { return strings.HasPrefix(d.buffer, prefix) }

// Text returns the whole text, with pastes in full.
func (d Draft) Text() string { return d.expand(d.buffer) }

// Typed returns the text outside the atoms.
func (d Draft) Typed() string {
	parts := strings.Split(d.buffer, atomMark)
	for i := 1; i < len(parts); i += 2 {
		parts[i] = " "
	}
	return strings.Join(parts, "")
}

// BeforeCaret returns the typed text before the caret, back to the nearest atom.
func (d Draft) BeforeCaret() string {
	before := d.buffer[:d.caret]
	if at := strings.LastIndex(before, atomMark); at >= 0 {
		return " " + before[at+1:]
	}
	return before
}

func (d Draft) expand(s string) string {
	parts := strings.Split(s, atomMark)
	for i := 1; i < len(parts); i += 2 {
		parts[i] = d.atom(parts[i]).text
	}
	return strings.Join(parts, "")
}

func (d Draft) atom(digits string) atom {
	index, _ := strconv.Atoi(digits) // written by addAtom
	return d.atoms[index]
}

// Images returns the attached images, in order.
func (d Draft) Images() api.Content {
	var images api.Content
	for i, part := range strings.Split(d.buffer, atomMark) {
		if i%2 == 1 && d.atom(part).image != nil {
			images = append(images, *d.atom(part).image)
		}
	}
	return images
}

// Take empties the editor for good and returns what it held.
func (e *Editor) Take() Draft {
	taken := e.Draft
	e.Draft, e.undo, e.last = Draft{}, nil, other
	return taken
}

// SetText replaces the content. It can be undone.
func (e *Editor) SetText(s string) { e.replace(0, len(e.buffer), clean(s), other) }

// Prepend puts a draft before the content, with a blank line between them.
func (e *Editor) Prepend(d Draft) {
	if d.Empty() {
		return
	}
	parts := strings.Split(d.buffer, atomMark)
	for i := 1; i < len(parts); i += 2 {
		parts[i] = e.addAtom(d.atom(parts[i]))
	}
	if !e.Empty() {
		parts = append(parts, "\n\n")
	}
	e.replace(0, 0, strings.Join(parts, ""), other)
	e.caret = len(e.buffer)
}

// Insert types text at the caret.
func (e *Editor) Insert(s string) {
	if strings.TrimSpace(s) == "" {
		e.last = other // undo goes a word at a time
	}
	e.replace(e.caret, e.caret, clean(s), typed)
}

// Complete replaces the n bytes before the caret, but nothing of an atom.
func (e *Editor) Complete(n int, with string) {
	typedFrom := strings.LastIndex(e.buffer[:e.caret], atomMark) + 1
	e.replace(max(e.caret-n, typedFrom), e.caret, clean(with), other)
}

// Paste inserts text, as an atom if it is large.
func (e *Editor) Paste(s string) {
	s = clean(s)
	if lines := strings.Count(strings.TrimSuffix(s, "\n"), "\n") + 1; lines > maxInlineLines {
		s = e.addAtom(atom{label: fmt.Sprintf("[pasted %d lines]", lines), text: s})
	} else if len(s) > maxInlineBytes {
		s = e.addAtom(atom{label: fmt.Sprintf("[pasted %d characters]", len([]rune(s))), text: s})
	}
	e.replace(e.caret, e.caret, s, other)
}

// Attach inserts an image. Its label stays in the text, so that the model knows which one is meant.
func (e *Editor) Attach(name string, image api.Block) {
	label := "[image " + text.Clip(text.OneLine(clean(name)), 40) + "]"
	e.replace(e.caret, e.caret, e.addAtom(atom{label: label, text: label, image: &image}), other)
}

func (e *Editor) addAtom(a atom) string {
	e.atoms = append(slices.Clip(e.atoms), a)
	return atomMark + strconv.Itoa(len(e.atoms)-1) + atomMark
}

// clean also turns the carriage returns that terminals paste into newlines.
func clean(s string) string {
	return text.Inert(strings.ReplaceAll(strings.ReplaceAll(s, "\r\n", "\n"), "\r", "\n"))
}

func (e *Editor) replace(from, to int, with string, kind edit) {
	if from == to && with == "" {
		return
	}
	if kind != typed || e.last != typed {
		e.undo = append(e.undo[max(len(e.undo)-maxUndo, 0):], e.Draft)
	}
	e.buffer, e.caret, e.last = e.buffer[:from]+with+e.buffer[to:], from+len(with), kind
}

// Rewrite replaces the content with an edited copy of its text. Images whose labels are still in it stay attached.
func (e *Editor) Rewrite(edited string) {
	done, rest := "", clean(edited)
	for i, part := range strings.Split(e.buffer, atomMark) {
		if i%2 == 1 && e.atom(part).image != nil {
			if before, after, kept := strings.Cut(rest, e.atom(part).label); kept {
				done, rest = done+before+atomMark+part+atomMark, after
			}
		}
	}
	e.replace(0, len(e.buffer), done+rest, other)
}
