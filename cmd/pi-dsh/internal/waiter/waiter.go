// Package waiter lets the TUI give the shell its prompt back and go on working.
//
// A shell waits for the process that it started, and a Go program cannot fork. So that
// process only starts the real one and waits in its place, until that ends or lets it go.
package waiter

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/charmbracelet/x/term"
	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// lineFD is the child's end of the socket between the two.
const lineFD = 3

// Run starts argv on this terminal, passes signals on to it, and returns the code to exit with.
// The caller must then exit, which is what ends Run's goroutines.
func Run(argv []string) (exitCode int, _ error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return 0, err
	}
	unix.CloseOnExec(ends[0])
	unix.CloseOnExec(ends[1])
	line, theirs := os.NewFile(uintptr(ends[0]), "line"), os.NewFile(uintptr(ends[1]), "line")
	defer line.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdin, os.Stdout, os.Stderr, []*os.File{theirs}
	err = cmd.Start()
	if proc.CloseAll(theirs); err != nil {
		return 0, err
	}
	signals := make(chan os.Signal, 8)
	signal.Reset()
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGTSTP)
	go awaitHangup(signals)
	ended := make(chan int, 1)
	go func() {
		if n, _ := line.Read(make([]byte, 1)); n > 0 {
			ended <- 0
			return
		}
		_ = cmd.Wait() // the status is read from ProcessState
		ended <- proc.ExitCode(cmd.ProcessState)
	}()
	for {
		select {
		case code := <-ended:
			return code, nil
		case got := <-signals:
			// Ctrl-Z reaches the child by itself, and a second one would stop it again.
			if got != syscall.SIGTSTP || !keysSendSignals() {
				_ = cmd.Process.Signal(got) // it may just have ended
			}
		}
	}
}

func keysSendSignals() bool {
	state, err := term.GetState(os.Stdin.Fd())
	return err == nil && state.Lflag&unix.ISIG != 0
}

// awaitHangup notices a terminal that has closed, even where nothing passes the signal on.
func awaitHangup(signals chan<- os.Signal) {
	terminal := []unix.PollFd{{Fd: int32(os.Stdin.Fd())}}
	_, err := unix.Poll(terminal, -1)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(terminal, -1)
	}
	if terminal[0].Revents&unix.POLLHUP != 0 {
		signals <- syscall.SIGHUP
	}
}

// Waiter is the process that ran [Run], as its child sees it.
type Waiter struct {
	PID      int
	line     *os.File
	released atomic.Bool
}

// Join is called by the child. Until [Waiter.Release], killing the waiter kills the child too.
func Join() *Waiter {
	unix.CloseOnExec(lineFD)
	w := &Waiter{PID: os.Getppid(), line: os.NewFile(lineFD, "line")}
	go func() {
		if _, _ = w.line.Read(make([]byte, 1)); !w.released.Load() {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
	}()
	return w
}

// Release leaves the terminal for good, with log as stderr, and has the waiter exit.
func (w *Waiter) Release(log *os.File) error {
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
