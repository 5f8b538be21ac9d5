package terminals

import (
	"bytes"
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
)

// maxSize bounds a screen's columns and rows; each cell costs memory.
const maxSize = 1000

// Screen is what a person at a terminal would see.
type Screen struct {
	Text string // without trailing blanks
	// Row and Column place the cursor, counting from 1.
	Row, Column int
	// Full is set while a full-screen program, such as an editor, has the terminal.
	Full bool
}

// screen emulates the terminal's display. Its owner locks it.
type screen struct {
	emulator *vt.Emulator
	answer   func([]byte)  // takes the emulator's replies to a program's queries; must not block
	drained  chan struct{} // closed once no more replies will come
	modes    map[ansi.Mode]bool
}

func newScreen(cols, rows int, answer func([]byte)) *screen {
	s := &screen{answer: answer}
	s.start(cols, rows)
	return s
}

func (s *screen) start(cols, rows int) {
	emulator, drained, modes := vt.NewEmulator(cols, rows), make(chan struct{}), map[ansi.Mode]bool{}
	s.emulator, s.drained, s.modes = emulator, drained, modes
	emulator.SetScrollbackSize(1) // the transcript is the scrollback
	emulator.SetCallbacks(vt.Callbacks{
		EnableMode:  func(mode ansi.Mode) { modes[mode] = true },
		DisableMode: func(mode ansi.Mode) { delete(modes, mode) },
	})
	// The emulator loops as often as these sequences say, so absurd counts are dropped.
	for _, repeating := range "bIZ@" {
		emulator.RegisterCsiHandler(int(repeating), func(params ansi.Params) bool {
			count, _, _ := params.Param(0, 1)
			return count > maxSize
		})
	}
	// A query blocks the emulator until its reply is read.
	go func() {
		defer close(drained)
		buffer := make([]byte, 256)
		for {
			n, err := emulator.Read(buffer)
			if err != nil {
				return
			}
			s.answer(bytes.Clone(buffer[:n]))
		}
	}()
}

// stop closes the pipe and not the emulator, whose Close races with its Read.
func (s *screen) stop() {
	_ = s.emulator.InputPipe().(io.Closer).Close() // closing a pipe cannot fail
	<-s.drained
}

func (s *screen) write(data []byte) {
	cols, rows := s.emulator.Width(), s.emulator.Height()
	// Programs can print anything. If it breaks the emulator, that costs the picture and no more.
	err := debuglog.Guard(func() error {
		head, tail := visiblePart(data, rows)
		_, _ = s.emulator.Write(head) // it fails only when closed
		_, _ = s.emulator.Write(tail)
		return nil
	})
	if err != nil {
		s.stop()
		s.start(cols, rows)
	}
}

// visiblePart leaves out plain lines that would scroll off at once: scrolling
// is by far the emulator's largest cost, and would throttle a noisy command.
func visiblePart(data []byte, rows int) (head, tail []byte) {
	from := bytes.LastIndexByte(data, ansi.ESC) + 1
	if first := bytes.IndexByte(data[from:], '\n'); first >= 0 {
		from += first
	} else {
		return data, nil
	}
	to := len(data)
	for range 2 * rows { // enough to reach the bottom from anywhere and then replace every row
		if to = bytes.LastIndexByte(data[:to], '\n'); to <= from {
			return data, nil
		}
	}
	return data[:from], data[to:]
}

func (s *screen) snapshot() Screen {
	lines := strings.Split(s.emulator.String(), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " \r")
	}
	cursor := s.emulator.CursorPosition()
	return Screen{Text: strings.TrimRight(strings.Join(lines, "\n"), "\n"), Row: cursor.Y + 1, Column: cursor.X + 1}
}

// repaint returns output that brings a fresh terminal of the same size to this state.
func (s *screen) repaint() string {
	var out strings.Builder
	for _, mode := range []ansi.Mode{ansi.ModeAltScreenSaveCursor, ansi.ModeCursorKeys, ansi.ModeBracketedPaste} {
		if s.modes[mode] {
			out.WriteString(ansi.SetMode(mode))
		}
	}
	cursor := s.emulator.CursorPosition()
	out.WriteString(paint(strings.Split(s.emulator.Render(), "\n")) + ansi.CursorPosition(cursor.X+1, cursor.Y+1))
	if s.emulator.CursorHidden() {
		out.WriteString(ansi.HideCursor)
	}
	return out.String()
}

// paint returns output that replaces a screen's content with rows.
func paint(rows []string) string {
	var out strings.Builder
	out.WriteString(ansi.ResetStyle + ansi.EraseEntireScreen)
	for y, row := range rows {
		out.WriteString(ansi.CursorPosition(1, y+1) + row)
	}
	return out.String() + ansi.ResetStyle
}

// resize keeps the cursor's row in view, as terminals do; the emulator would cut it off.
func (s *screen) resize(cols, rows int) {
	if above := s.emulator.CursorPosition().Y + 1 - rows; above > 0 && !s.emulator.IsAltScreen() {
		s.write([]byte(ansi.ScrollUp(above) + ansi.CursorUp(above)))
	}
	s.emulator.Resize(cols, rows)
}
