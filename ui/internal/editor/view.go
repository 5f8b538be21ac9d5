package editor

import (
	"image"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

// unit describes the character or atom at an offset: where it ends, how it shows, and in how many cells.
func (e *Editor) unit(at int) (end int, shown string, cells int) {
	rest := e.buffer[at:]
	switch {
	case strings.HasPrefix(rest, atomMark):
		digits, _, _ := strings.Cut(rest[1:], atomMark)
		label := paint.Fit(e.atom(digits).label, max(e.width-1, 1))
		return at + len(digits) + 2, label, e.Method.StringWidth(label)
	case rest[0] == '\n':
		return at + 1, "", 0
	case rest[0] == '\t':
		return at + 1, strings.Repeat(" ", paint.TabWidth), paint.TabWidth
	}
	shown, cells = ansi.FirstGraphemeCluster(rest, e.Method)
	if e.Masked {
		return at + len(shown), "•", 1
	}
	return at + len(shown), shown, cells
}

// row is the part of the buffer on one row of the screen, without any newline.
type row struct{ start, end int }

// layout wraps between words, and keeps the last cell of each row free for the caret.
func (e *Editor) layout() (rows []row, caretRow int) {
	limit := max(e.width-1, 1)
	start, used := 0, 0
	wordAt, wordCells := 0, 0
	for at := 0; at < len(e.buffer); {
		end, _, cells := e.unit(at)
		switch {
		case e.buffer[at] == '\n':
			rows = append(rows, row{start, at})
			start, used, wordAt, wordCells = end, 0, end, 0
		case used+cells > limit && at > start:
			if wordAt == start {
				wordAt, wordCells = at, 0
			}
			rows = append(rows, row{start, wordAt})
			start, used = wordAt, wordCells
			continue
		case e.buffer[at] == ' ':
			used, wordAt, wordCells = used+cells, end, 0
		default:
			used, wordCells = used+cells, wordCells+cells
		}
		at = end
	}
	rows = append(rows, row{start, len(e.buffer)})
	for caretRow+1 < len(rows) && rows[caretRow+1].start <= e.caret {
		caretRow++
	}
	return rows, caretRow
}

func (e *Editor) cellsBetween(from, to int) (total int) {
	for from < to {
		end, _, cells := e.unit(from)
		from, total = end, total+cells
	}
	return total
}

func (e *Editor) moveRows(by int) bool {
	rows, from := e.layout()
	to := min(max(from+by, 0), len(rows)-1)
	if to == from {
		return false
	}
	if e.last != movedRow {
		e.goal = e.cellsBetween(rows[from].start, e.caret)
	}
	wraps := to+1 < len(rows) && rows[to+1].start == rows[to].end
	at := rows[to].start
	for used := 0; at < rows[to].end; {
		end, _, cells := e.unit(at)
		if used += cells; used > e.goal || wraps && end == rows[to].end {
			break
		}
		at = end
	}
	e.caret, e.last = at, movedRow
	return true
}

// View draws at most maxRows rows around the caret, and says in which cell of them that is.
func (e *Editor) View(atoms paint.Ink, width, maxRows int) (lines []string, caret image.Point) {
	e.width = width
	rows, caretRow := e.layout()
	e.first = paint.Window(e.first, caretRow, maxRows, len(rows))
	for _, r := range rows[e.first:min(e.first+maxRows, len(rows))] {
		var line strings.Builder
		for at := r.start; at < r.end; {
			end, shown, _ := e.unit(at)
			if e.buffer[at] == atomMark[0] {
				shown = atoms.On(shown)
			}
			line.WriteString(shown)
			at = end
		}
		lines = append(lines, line.String())
	}
	return lines, image.Pt(e.cellsBetween(rows[caretRow].start, e.caret), caretRow-e.first)
}
