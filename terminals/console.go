package terminals

import (
	"context"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

const (
	// maxConsoleBacklog is how far a viewer may fall behind before it gets a repaint instead.
	maxConsoleBacklog = 1 << 20
	typedMask         = "[typed by the user]"
)

// Console is a terminal in a person's hands. Reading gives a repaint of the
// screen and then the raw output; writing types.
//
// What is typed may be a secret, and a terminal echoes. So from the first key
// the transcript is held back, and Close masks the echo before it lets that go.
type Console struct {
	terminal   *Terminal
	cols, rows int // to go back to

	// The terminal's lock guards the rest.
	backlog  []byte
	typed    []byte
	lastKey  time.Time
	released bool
}

// Attach hands the terminal to a person at the size of their own. Until the
// Console is closed, nobody else can type or see the screen.
func (t *Terminal) Attach(cols, rows int) (*Console, error) {
	defer t.set.opts.Changed()
	t.mu.Lock()
	defer t.mu.Unlock()
	c := &Console{terminal: t, cols: t.record.Cols, rows: t.record.Rows}
	err := t.usable()
	if err == nil {
		err = t.resize(cols, rows)
	}
	if err != nil {
		return nil, err
	}
	t.console, c.backlog = c, []byte(t.screen.repaint())
	return c, nil
}

func (c *Console) show(data []byte) {
	if c.backlog = append(c.backlog, data...); len(c.backlog) > maxConsoleBacklog {
		c.backlog = []byte(ansi.ResetInitialState + c.terminal.screen.repaint())
	}
}

// Read blocks until there is output, and gives io.EOF after Close or when the shell has exited.
func (c *Console) Read(p []byte) (n int, err error) {
	_ = c.terminal.watch(context.Background(), func() time.Duration { // only a context fails it
		n = copy(p, c.backlog)
		switch c.backlog = c.backlog[n:]; {
		case n > 0 || len(p) == 0:
		case c.released:
			err = io.EOF
		default:
			return time.Hour
		}
		return 0
	})
	return n, err
}

func (c *Console) Write(keys []byte) (int, error) {
	t := c.terminal
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.released {
		return 0, io.ErrClosedPipe
	}
	t.transcript.hold()
	c.typed, c.lastKey = append(c.typed, keys...), time.Now()
	if err := t.link.send(append([]byte(nil), keys...)); err != nil {
		return 0, err
	}
	return len(keys), nil
}

// Resize follows the person's window.
func (c *Console) Resize(cols, rows int) error {
	c.terminal.mu.Lock()
	defer c.terminal.mu.Unlock()
	if c.released {
		return io.ErrClosedPipe
	}
	return c.terminal.resize(cols, rows)
}

// Close gives the terminal back, at the size that it had.
func (c *Console) Close() (err error) {
	t := c.terminal
	defer t.set.opts.Changed()
	return t.watch(context.Background(), func() time.Duration {
		if c.released {
			return 0
		}
		if echoDue := quietAfter - time.Since(c.lastKey); echoDue > 0 {
			return echoDue
		}
		_ = t.resize(c.cols, c.rows) // a failure shows with the next input
		c.release()
		t.publish()
		return 0
	})
}

// release masks the echo in the transcript and on the screen. The lock is held.
func (c *Console) release() {
	t := c.terminal
	runs, echoed := typedRuns(c.typed), false
	t.transcript.release(func(line string) string {
		cut := len(line)
		for _, run := range runs {
			// A key or two, such as "y", could be anywhere; their echo ends a line.
			if at, _ := findEcho(line, run); at >= 0 && len(run) > 2 {
				cut = min(cut, at)
			} else if strings.HasSuffix(line, " "+run) || line == run {
				cut = min(cut, len(line)-len(run))
			}
		}
		if cut == len(line) {
			return line
		}
		echoed = true
		return line[:cut] + typedMask
	})
	if echoed && !t.transcript.fullScreen {
		lines := strings.Split(t.transcript.since(place{}).Text, "\n")
		t.screen.write([]byte(paint(nil) + ansi.CursorHomePosition + strings.Join(lines[max(len(lines)-t.record.Rows, 0):], "\r\n")))
		t.link.forgetScreen()
	}
	clear(c.typed)
	t.console, c.typed, c.released = nil, nil, true
}

// typedRuns returns the stretches of text in keystrokes, as they stood after Backspace.
func typedRuns(keys []byte) (runs []string) {
	var run []rune
	end := func() {
		if text := strings.TrimSpace(string(run)); text != "" {
			runs = append(runs, text)
		}
		run = nil
	}
	// In application mode a cursor key starts with ESC O, which is no sequence in output.
	for rest := strings.ReplaceAll(string(keys), escape+"O", escape+"["); rest != ""; {
		key, _, size, _ := ansi.DecodeSequence(rest, 0, nil)
		rest = rest[max(size, 1):]
		switch {
		case key == "\x7f" || key == "\b":
			run = run[:max(len(run)-1, 0)]
		case strings.ContainsFunc(key, unicode.IsControl):
			end()
		default:
			run = append(run, []rune(key)...)
		}
	}
	end()
	return runs
}
