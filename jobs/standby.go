package jobs

import (
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// maxLineBytes bounds a command that is sent to a waiting wrapper, since a shell reads a line byte by byte.
const maxLineBytes = 2 << 10

// standby starts the wrapper for the next command while the last one runs, so
// that no command waits for two shells to start. It is the same wrapper as any
// other, and exits when this program does. The zero value is ready.
type standby struct {
	mu     sync.Mutex
	next   *waitingWrapper
	closed bool
}

// waitingWrapper has no command yet. It can run one that has the same folder and environment.
type waitingWrapper struct {
	dir  string
	info os.FileInfo // of dir, which may since have been replaced
	env  []string
	// started is closed once process is set. That stays nil after a failure.
	started chan struct{}
	process *process
}

// run begins c in the waiting wrapper. It returns nil, and has run nothing, if that cannot be done.
func (s *standby) run(c launch, line *proc.Lifeline) *process {
	args, fits := shellLine(c.argv)
	if !fits {
		return nil
	}
	w := s.take()
	if w == nil {
		return nil
	}
	if w.dir == c.dir && os.SameFile(w.info, c.info) && slices.Equal(w.env, c.env) {
		w.process.leaveLifeline = line.Hold(w.process.Process)
		// The write fails if something has killed the wrapper.
		if _, err := io.WriteString(w.process.gate, args+"\n"); err == nil {
			return w.process
		}
	}
	w.dismiss()
	return nil
}

// prepare starts a wrapper for another command like c, unless one is waiting.
func (s *standby) prepare(c launch, grace time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil || s.closed {
		return
	}
	w := &waitingWrapper{dir: c.dir, info: c.info, env: c.env, started: make(chan struct{})}
	s.next, c.argv = w, nil
	go func() {
		defer close(w.started)
		w.process, _ = c.start(grace) // the next command starts its own, and reports the failure
	}()
}

func (s *standby) take() *waitingWrapper {
	s.mu.Lock()
	w := s.next
	s.next = nil
	s.mu.Unlock()
	if w == nil {
		return nil
	}
	<-w.started
	if w.process == nil {
		return nil
	}
	return w
}

func (s *standby) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	if w := s.take(); w != nil {
		w.dismiss()
	}
}

func (w *waitingWrapper) dismiss() {
	_ = w.process.cmd.Process.Kill() // it has started nothing, and may be gone already
	<-w.process.Done()
	w.process.release()
}

// shellLine quotes argv as one line for [wrapperScript]. It takes only plain ASCII,
// because some shells' read changes other bytes.
func shellLine(argv []string) (_ string, fits bool) {
	var line strings.Builder
	for _, arg := range argv {
		if line.Len()+len(arg) > maxLineBytes || strings.ContainsFunc(arg, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' && r != '\t' }) {
			return "", false
		}
		arg = strings.ReplaceAll(arg, "'", `'\''`)
		line.WriteString(" '" + strings.ReplaceAll(arg, "\n", `'"$pi_dsh_newline"'`) + "'")
	}
	return line.String(), true
}
