package terminals

import (
	"regexp"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// instantProgram redraws the screen before a write to it returns.
type instantProgram struct {
	link
	terminal *Terminal
}

func (p instantProgram) send([]byte) error {
	p.terminal.receive([]byte("\x1b[Hsaved\r\n"))
	return nil
}

func TestAWaitSeesARedrawThatComesBeforeTheWriteReturns(t *testing.T) {
	terminal := newTerminal(NewSet(Options{}), record{Cols: 80, Rows: 24})
	terminal.link, terminal.screen = instantProgram{terminal: terminal}, newScreen(80, 24, func([]byte) {})
	defer terminal.screen.stop()
	terminal.masked = secret.NewCommandWriter(display{terminal}, func() {})
	terminal.receive([]byte("\x1b[?1049h"))
	sent, err := terminal.Send(Input{Text: ":w\n"})
	if err != nil {
		t.Fatal(err)
	}
	if outcome, err := sent.Wait(t.Context(), regexp.MustCompile("saved"), 0); err != nil || !outcome.Matched {
		t.Errorf("%+v, %v", outcome, err)
	}
}
