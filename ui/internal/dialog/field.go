// Package dialog holds the boxes that take the editor's place: pickers and questions.
package dialog

import (
	"image"

	"github.com/pi-dsh/pi-dsh/ui/internal/editor"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
	"github.com/pi-dsh/pi-dsh/ui/internal/screen"
)

// Field draws an editor after a prompt sign.
func Field(s *screen.Screen, e *editor.Editor, placeholder string, width, maxRows int) screen.Frame {
	e.Method = s.Method
	lines, caret := e.View(s.Theme.Accent, width-2, max(maxRows, 1))
	if e.Empty() {
		lines[0] = s.Theme.Muted.On(paint.Fit(placeholder, width-2))
	}
	return screen.Frame{Lines: paint.Indent(lines, s.Theme.Accent.With(paint.Bold).On("❯")+" ", "  "), Caret: new(caret.Add(image.Pt(2, 0)))}
}

// Row draws one line of a list. A sign marks the chosen one, so that it shows without colour.
func Row(t *paint.Theme, line string, chosen bool, width int) string {
	if chosen {
		return t.Panel.Behind(t.Accent.With(paint.Bold).On("›")+" "+paint.Fit(line, width-2), width)
	}
	return "  " + paint.Fit(line, width-2)
}

// Step moves a position within a list. Single steps wrap around.
func Step(at, by, count int) int {
	if count > 0 && (by == 1 || by == -1) {
		return (at + by + count) % count
	}
	return max(min(at+by, count-1), 0)
}
