package terminals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// The marks that the shell prints around a command, as terminals' shell integration does.
const (
	markStarted = "133;C"
	markEnded   = "133;D;" // and the command's exit code
)

// link is the way to a shell: a pseudo-terminal of ours, or tmux.
type link interface {
	// run passes on output until the shell or the link ends, and returns the exit code if it is known.
	run(output func([]byte)) *int
	// send types and answer replies to a query. Neither blocks.
	send(keys []byte) error
	answer(reply []byte)
	resize(cols, rows int) error
	// forgetScreen drops any copy of what has been shown.
	forgetScreen()
	// disconnect makes run return.
	disconnect()
}

// Terminal is one shell and its screen. It is safe for concurrent use.
type Terminal struct {
	id   string
	set  *Set
	link link          // nil if it was restored as exited
	done chan struct{} // closed when the link has ended

	mu         sync.Mutex
	changed    chan struct{} // closed and replaced with each output and at the end
	record     record
	masked     *secret.Writer // passes output on to the transcript and the screen
	transcript *transcript
	unread     place
	log        logFile
	screen     *screen // nil once exited
	lastScreen Screen
	lastOutput time.Time
	prompts    int // how many the shell has shown
	ended      int // how many of those followed a command, and not an empty line
	busy       bool
	lastStatus int
	console    *Console
}

// Info describes a terminal at one moment.
type Info struct {
	ID, Label, Dir string
	Mode           sandbox.Mode
	Durable, Alive bool
	// ExitCode is the shell's, if it has exited and that is known.
	ExitCode *int
	// Busy is set from when the shell starts a command until it prompts again.
	Busy bool
	// Attached is set while a person has taken over.
	Attached bool
}

func newTerminal(set *Set, r record) *Terminal {
	t := &Terminal{id: r.ID, set: set, record: r, changed: make(chan struct{}), log: logFile{store: set.store, id: r.ID}}
	t.transcript = newTranscript(r.Cols, func(data string) {
		if status, ended := strings.CutPrefix(data, markEnded); ended {
			code, _ := strconv.Atoi(status)     // a program's own marks may have no code
			if t.busy || code != t.lastStatus { // a syntax error starts no command
				t.ended++
			}
			t.prompts, t.busy, t.lastStatus = t.prompts+1, false, code
			// The shell has the screen again, even if a program died without giving it back.
			t.transcript.fullScreen = false
		} else if data == markStarted {
			t.busy = true
		} else if code := r.exitCodeIn(strings.TrimPrefix(data, "2;")); code != nil {
			t.record.ExitCode = code
			t.link.disconnect()
		}
	})
	return t
}

// connect paints the screen and starts to follow the shell.
func (t *Terminal) connect(l link, painted string) {
	t.link, t.done, t.screen = l, make(chan struct{}), newScreen(t.record.Cols, t.record.Rows, l.answer)
	t.screen.write([]byte(secret.Mask(painted)))
	t.masked = secret.NewCommandWriter(display{t}, func() { dotenv.Search(t.record.Dir) })
	go func() {
		defer close(t.done)
		t.exited(l.run(t.receive))
		t.set.opts.Changed()
	}()
}

// reattach reports whether tmux still had the terminal.
func (t *Terminal) reattach(ctx context.Context) bool {
	l, pane, err := reattachTmux(ctx, &t.record)
	if err != nil {
		if t.record.Process.Alive() {
			t.set.opts.Warn(fmt.Errorf("%s still runs but cannot be reattached: %w", t.id, err))
		}
		return false
	}
	lines := pane.captures[0]
	for i := range lines {
		lines[i] = strings.TrimRight(text.Inert(lines[i]), " ")
	}
	t.transcript.restore(strings.TrimRight(strings.Join(lines, "\n"), "\n"))
	if code := t.record.exitCodeIn(pane.title); code != nil {
		l.finish()
		t.exited(code)
		return true
	}
	if !pane.fullScreen && pane.x > 0 {
		t.transcript.column = max(t.transcript.column, pane.x)
	} else {
		t.transcript.control('\n')
	}
	t.record.Cols, t.record.Rows, t.transcript.cols, t.transcript.fullScreen = pane.cols, pane.rows, pane.cols, pane.fullScreen
	t.connect(l, pane.repaint())
	return true
}

func (t *Terminal) receive(data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, _ = t.masked.Write(data) // it takes anything
	if t.console != nil {
		t.console.show(data)
	}
	t.lastOutput = time.Now()
	t.publish()
}

// display is the transcript and the screen as one writer. The lock is held.
type display struct{ *Terminal }

func (d display) Write(data []byte) (int, error) {
	d.screen.write(data)
	return d.transcript.Write(data)
}

// publish stores new output and wakes those who wait for it. The lock is held.
func (t *Terminal) publish() {
	if err := t.log.sync(t.transcript); err != nil {
		t.set.opts.Warn(fmt.Errorf("the transcript of %s is no longer saved: %w", t.id, err))
	}
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *Terminal) exited(code *int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.screen != nil {
		_ = t.masked.Flush() // it takes anything
	}
	if t.console != nil {
		t.console.release()
	}
	if t.screen != nil {
		t.lastScreen = t.screen.snapshot()
		t.screen.stop()
	}
	t.screen, t.busy, t.transcript.fullScreen = nil, false, false
	t.transcript.closeLine()
	t.record.Exited, t.record.ExitCode = true, cmp.Or(code, t.record.ExitCode)
	t.publish()
	t.log.close()
	dotenv.SearchAndLearn(t.record.Dir, "", "") // what ran since the last call may have stored a key that it printed
	if t.record.Socket != "" && t.record.ExitCode == nil && t.record.Process.Alive() {
		return // only the link has ended, so the stored record stays good for a later one
	}
	if err := t.set.store.save(&t.record); err != nil {
		t.set.opts.Warn(fmt.Errorf("store the record of %s: %w", t.id, err))
	}
	if t.record.Socket != "" {
		killTmux(t.record.Socket)
	}
}

// leave lets go of the shell, which survives that only in tmux.
func (t *Terminal) leave() {
	if t.link != nil {
		t.link.disconnect()
		<-t.done
	}
}

// end stops the terminal's processes and waits for its last output.
func (t *Terminal) end() {
	t.mu.Lock()
	r := t.record
	t.mu.Unlock()
	endProcesses(r.Process, cmp.Or(r.Shell, r.Process))
	t.leave()
	if r.Socket != "" {
		killTmux(r.Socket)
	}
}

// findShell records which process the shell is. It is called at the first prompt,
// before there is any other bash to take for it.
func (t *Terminal) findShell() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &t.record
	r.Shell = shellUnder(r.Process)
	return t.set.store.save(r)
}

// Info describes the terminal.
func (t *Terminal) Info() Info {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := &t.record
	return Info{r.ID, r.Label, r.Dir, r.Mode, r.Socket != "", !r.Exited, r.ExitCode, t.busy, t.console != nil}
}

// HasPrograms reports whether a command is running, in the foreground or behind the prompt.
func (t *Terminal) HasPrograms() bool {
	t.mu.Lock()
	r, busy := t.record, t.busy
	t.mu.Unlock()
	return busy || !r.Exited && hasMarked(r.Process, t.set.opts.Mark)
}

// Read returns the output that no earlier Read has.
func (t *Terminal) Read() Output {
	t.mu.Lock()
	defer t.mu.Unlock()
	out := t.transcript.since(t.unread)
	t.unread = t.transcript.end()
	return out
}

// Screen returns what the terminal shows, or last showed. It fails while a
// person has taken over, since it could show what they type.
func (t *Terminal) Screen() (Screen, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.console != nil:
		return Screen{}, t.usable()
	case t.screen != nil:
		// The screen wraps a long key, which only the transcript shows whole.
		shown := t.record.Cols*t.record.Rows + secret.MaxSetting
		dotenv.LearnPrinted(t.transcript.since(place{offset: max(t.transcript.end().offset-shown, 0)}).Text)
		screen := t.screen.snapshot()
		screen.Full = t.transcript.fullScreen // which knows when the shell has taken the screen back
		return screen, nil
	case t.link != nil:
		return t.lastScreen, nil
	}
	// No screen outlives the program, but the end of the transcript is much the same.
	lines := strings.Split(t.transcript.since(place{}).Text, "\n")
	return Screen{Text: strings.Join(lines[max(len(lines)-max(t.record.Rows, 1), 0):], "\n")}, nil
}

// usable says why nothing may be typed. The lock is held.
func (t *Terminal) usable() error {
	switch {
	case t.record.Exited:
		return fmt.Errorf("%s has exited; its output can still be read, but new input needs a new terminal", t.id)
	case t.console != nil:
		return fmt.Errorf("the user has taken over %s; wait until they give it back", t.id)
	}
	return nil
}

// Signal types Ctrl-C for SIGINT, which reaches the program in front, and sends
// any other signal to the shell.
func (t *Terminal) Signal(signal syscall.Signal) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch err := t.usable(); {
	case err != nil:
		return err
	case signal == syscall.SIGINT:
		return t.link.send([]byte{'C' & 0x1f})
	case !t.record.Shell.Alive():
		return errors.New("the shell has just exited")
	}
	return syscall.Kill(t.record.Shell.PID, signal)
}

// Resize changes the screen, within 1 to 1000 cells each way, and returns the size it set.
func (t *Terminal) Resize(cols, rows int) (int, int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.usable()
	if err == nil {
		err = t.resize(cols, rows)
	}
	return t.record.Cols, t.record.Rows, err
}

func (t *Terminal) resize(cols, rows int) error {
	cols, rows = min(max(cols, 1), maxSize), min(max(rows, 1), maxSize)
	if err := t.link.resize(cols, rows); err != nil {
		return err
	}
	t.screen.resize(cols, rows)
	t.record.Cols, t.record.Rows, t.transcript.cols = cols, rows, cols
	return nil
}
