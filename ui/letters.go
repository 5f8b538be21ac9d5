package ui

import (
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/pi-dsh/pi-dsh/ui/internal/screen"
)

// letterPause is how long a letter must stand alone to count as a shortcut.
const letterPause = 400 * time.Millisecond

// loneLetter is a letter that was pressed on a page with shortcuts, and may yet be the start of a message.
type loneLetter struct {
	press tea.KeyPressMsg
	page  screen.Layer
	timer *time.Timer
}

// holdLetter reports whether it has taken a key that was meant for a page with letter shortcuts.
// A second letter in a row shows that the user is writing, so both go to the editor.
func (m *model) holdLetter(press tea.KeyPressMsg) bool {
	_, hasShortcuts := m.Top().(screen.Lettered)
	switch held := m.letter; {
	case !hasShortcuts || press.Text == "":
		m.releaseLetter()
		return false
	case held != nil:
		held.timer.Stop()
		m.letter = nil
		m.CloseAll()
		m.editor.Insert(held.press.Text + press.Text)
	default:
		held = &loneLetter{press: press, page: m.Top()}
		held.timer = m.After(letterPause, func() {
			if m.letter == held {
				m.releaseLetter()
			}
		})
		m.letter = held
	}
	return true
}

func (m *model) releaseLetter() {
	held := m.letter
	if held == nil {
		return
	}
	held.timer.Stop()
	m.letter = nil
	if m.Top() == held.page {
		held.page.Key(held.press)
	}
}
