package harness

import (
	"bytes"
	"image"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
)

// What a terminal sends for some keys.
const (
	Enter, AltEnter, Tab = "\r", "\x1b\r", "\t"
	// Escape is in the form that cannot be taken for the start of another key.
	Escape            = "\x1b[27u"
	Up, Down, AltUp   = "\x1b[A", "\x1b[B", "\x1b[1;3A"
	PageUp, PageDown  = "\x1b[5~", "\x1b[6~"
	CtrlC, CtrlD      = "\x03", "\x04"
	PasteOn, PasteOff = "\x1b[200~", "\x1b[201~"
)

const (
	screenCols, screenRows = 100, 30
)

// Screen is a program on an emulated terminal that answers no queries.
type Screen struct {
	*Process
	pty *os.File

	mu       sync.Mutex
	emulator *vt.Emulator
	output   bytes.Buffer
}

// TUI starts pi-dsh on a terminal and waits for its editor or first dialog.
func (w *World) TUI(args ...string) *Screen {
	w.T.Helper()
	s := w.OnScreen(w.Command(Binary(w.T), args...))
	s.Await("╭")
	return s
}

// OnScreen starts a prepared command on a terminal of 100 by 30 cells.
func (w *World) OnScreen(cmd *exec.Cmd) *Screen {
	w.T.Helper()
	control, terminal, err := pty.Open()
	w.Must(err)
	defer terminal.Close()
	s := &Screen{pty: control, emulator: vt.NewEmulator(screenCols, screenRows)}
	w.Must(pty.Setsize(control, &pty.Winsize{Cols: screenCols, Rows: screenRows}))
	var readers sync.WaitGroup
	w.T.Cleanup(func() {
		_ = control.Close()
		readers.Wait()
	})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s.Process = w.Launch(cmd)
	readers.Go(func() { _, _ = io.Copy(io.Discard, s.emulator) })
	readers.Go(func() {
		_, _ = io.Copy(screenWriter{s}, control) // it ends with an error when the program does
		_ = s.emulator.InputPipe().(io.Closer).Close()
		if raced := strings.Index(s.Output(), "WARNING: DATA RACE"); raced >= 0 {
			w.T.Errorf("%q raced:\n%s", cmd.Args, s.Output()[raced:])
		}
	})
	return s
}

type screenWriter struct{ *Screen }

func (s screenWriter) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.output.Write(p)
	return s.emulator.Write(p)
}

// Type sends text and keys.
func (s *Screen) Type(keys ...string) {
	s.world.T.Helper()
	_, err := s.pty.WriteString(strings.Join(keys, ""))
	s.world.Must(err)
}

// Text returns what is on the screen.
func (s *Screen) Text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.emulator.String()
}

// Output returns every byte that the program has written.
func (s *Screen) Output() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output.String()
}

// Cursor returns the cursor's cell and whether it is shown.
func (s *Screen) Cursor() (_ image.Point, visible bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.emulator.CursorPosition(), !s.emulator.CursorHidden()
}

// Resize changes the terminal's size.
func (s *Screen) Resize(cols, rows uint16) {
	s.world.T.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.emulator.Resize(int(cols), int(rows))
	s.world.Must(pty.Setsize(s.pty, &pty.Winsize{Cols: cols, Rows: rows}))
}

// Until waits for the screen to meet a condition, and returns it as it was then.
func (s *Screen) Until(what string, holds func(text string) bool) string {
	s.world.T.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(10 * time.Millisecond) {
		text := s.Text()
		if holds(text) {
			return text
		}
		if time.Now().After(deadline) {
			s.world.T.Fatalf("gave up waiting for %s on this screen:\n%s", what, text)
		}
	}
}

// Await waits until the screen shows every part.
func (s *Screen) Await(parts ...string) string {
	s.world.T.Helper()
	return s.Until(strings.Join(parts, " and "), func(text string) bool {
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return false
			}
		}
		return true
	})
}

// AwaitGone waits until the screen no longer shows a part.
func (s *Screen) AwaitGone(part string) string {
	s.world.T.Helper()
	return s.Until("the end of "+part, func(text string) bool { return !strings.Contains(text, part) })
}
