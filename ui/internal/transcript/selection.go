package transcript

import (
	"cmp"
	"math"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

type cell struct {
	place
	column int
}

type selection struct {
	anchor, head     cell
	pressed, dragged bool
}

// Press starts a selection at a cell of the last frame.
func (v *View) Press(x, y int) {
	if v.selection = (selection{}); y >= 0 && y < len(v.rows) {
		v.selection = selection{anchor: cell{v.rows[y], x}, pressed: true}
	}
}

// Drag extends the selection, and scrolls at the edges.
func (v *View) Drag(x, y int) {
	if !v.selection.pressed || len(v.rows) == 0 {
		return
	}
	v.selection.head, v.selection.dragged = cell{v.rows[min(max(y, 0), len(v.rows)-1)], x}, true
	switch {
	case y <= 0:
		v.Scroll(-1)
	case y >= v.height:
		v.Scroll(1)
	}
}

// Release ends a drag. A click without one folds or unfolds the block under it.
func (v *View) Release() {
	if s := v.selection; s.pressed && !s.dragged {
		top := v.first()
		v.blocks[s.anchor.block].flip()
		v.scrollTo(top)
	}
	v.selection.pressed = false
}

// Deselect drops the selection.
func (v *View) Deselect() { v.selection = selection{} }

// Selected returns the selected text as it was written, without the margin that its lines share.
func (v *View) Selected() string {
	if !v.selection.dragged {
		return ""
	}
	start, end := v.selection.ordered()
	var lines []string
	for index := start.block; index <= end.block; index++ {
		lines = append(lines, v.selectedIn(index)...)
	}
	margin := math.MaxInt
	for _, line := range lines {
		if line != "" {
			margin = min(margin, len(line)-len(strings.TrimLeft(line, " ")))
		}
	}
	for i, line := range lines {
		lines[i] = line[min(margin, len(line)):]
	}
	return strings.Trim(strings.Join(lines, "\n"), " \n")
}

// selectedIn returns a block's selected lines. What is laid out by the width, such as a table, stays as it is shown.
func (v *View) selectedIn(index int) (lines []string) {
	var before strings.Builder
	for row, line := range v.lines(index) {
		line = ansi.Strip(line)
		from, to, selected := v.selection.columns(place{index, row})
		if lines == nil && selected {
			before.WriteString(ansi.Cut(line, 0, from))
		} else if lines == nil {
			before.WriteString(line)
		}
		if selected {
			lines = append(lines, strings.TrimRight(strings.Repeat(" ", from)+ansi.Cut(line, from, to), " "))
		}
	}
	written, found := original(v.unwrapped(v.blocks[index]), before.String(), strings.Join(lines, "\n"))
	if !found {
		return lines
	}
	if lines[0] == "" {
		written = "\n" + written
	}
	lines = strings.Split(written, "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return lines
}

func (s selection) ordered() (start, end cell) {
	if cmp.Or(s.anchor.compare(s.head.place), s.anchor.column-s.head.column) > 0 {
		return s.head, s.anchor
	}
	return s.anchor, s.head
}

func (s selection) columns(at place) (from, to int, selected bool) {
	start, end := s.ordered()
	to = math.MaxInt32
	if at == start.place {
		from = max(start.column, 0)
	}
	if at == end.place {
		to = end.column + 1
	}
	return from, to, s.dragged && at.compare(start.place) >= 0 && at.compare(end.place) <= 0
}

func (s selection) mark(at place, line string) string {
	if from, to, selected := s.columns(at); selected {
		return paint.Restyle(line, from, to, paint.Reverse)
	}
	return line
}
