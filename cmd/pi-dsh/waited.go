package main

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/charmbracelet/x/term"
	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/waiter"
)

// waiterLink is the TUI's side of package waiter. Its goroutines last as long as the process.
type waiterLink struct {
	pid      int
	line     *os.File
	released atomic.Bool
}

func joinWaiter() *waiterLink {
	unix.CloseOnExec(waiter.LineFD)
	w := &waiterLink{pid: os.Getppid(), line: os.NewFile(waiter.LineFD, "line")}
	go w.listen()
	go awaitHangup()
	return w
}

// listen makes what happens to the waiter happen to this process, until it is released.
func (w *waiterLink) listen() {
	for {
		if n, _ := w.line.Read(make([]byte, 1)); n == 0 {
			break
		}
		// Where Ctrl-Z sends the signal, it has come here by itself, and a second would stop the TUI twice.
		if state, err := term.GetState(os.Stdin.Fd()); err == nil && state.Lflag&unix.ISIG == 0 {
			raise(syscall.SIGTSTP)
		}
	}
	if !w.released.Load() {
		raise(syscall.SIGKILL)
	}
}

// awaitHangup notices a terminal that has closed, even where nothing passes the signal on.
func awaitHangup() {
	terminal := []unix.PollFd{{Fd: int32(syscall.Stdin)}}
	_, err := unix.Poll(terminal, -1)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(terminal, -1)
	}
	if terminal[0].Revents&unix.POLLHUP != 0 {
		raise(syscall.SIGHUP)
	}
}

func raise(signal syscall.Signal) { _ = syscall.Kill(os.Getpid(), signal) } // a process may always signal itself

// release leaves the terminal for good, with log as stderr, and has the waiter exit.
func (w *waiterLink) release(log *os.File) error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	w.released.Store(true)
	_, err = unix.Setsid()
	err = errors.Join(err, unix.Dup2(int(null.Fd()), 0), unix.Dup2(int(null.Fd()), 1), unix.Dup2(int(log.Fd()), 2))
	_, _ = w.line.Write([]byte{1}) // a waiter that has gone needs no telling
	return err
}
