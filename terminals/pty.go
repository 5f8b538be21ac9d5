package terminals

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// ptyProcess is a process whose output goes to a pseudo-terminal of ours.
type ptyProcess struct {
	cmd     *exec.Cmd
	process *proc.Process
	master  *os.File
	unwatch func()
}

// startOnPTY starts cmd. Only an interactive one gets the terminal as its input
// and its controlling terminal.
func startOnPTY(cmd *exec.Cmd, cols, rows int, interactive bool) (*ptyProcess, error) {
	master, tty, err := openPTY()
	if err != nil {
		return nil, fmt.Errorf("open a pseudo-terminal: %w", err)
	}
	defer tty.Close()
	p := &ptyProcess{cmd: cmd, master: master}
	cmd.Stdout, cmd.Stderr = tty, tty
	if interactive {
		cmd.Stdin, cmd.SysProcAttr = tty, &syscall.SysProcAttr{Setctty: true}
	}
	if err = p.resize(cols, rows); err == nil {
		// The hangup that follows a crash does not reach a command in a process group of its own.
		p.process, p.unwatch, err = proc.StartTied(cmd, closeGrace)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the shell in %s: %w", cmd.Dir, err), master.Close())
	}
	return p, nil
}

// openPTY gives a master that does not block, so that Close and deadlines end a read.
func openPTY() (master, tty *os.File, err error) {
	blocking, tty, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer blocking.Close()
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil, errors.Join(err, tty.Close())
	}
	_ = unix.SetNonblock(fd, true) // it fails only for a bad descriptor
	return os.NewFile(uintptr(fd), blocking.Name()), tty, nil
}

// control runs a system call on the master, unless that is closed.
func (p *ptyProcess) control(call func(fd int) error) error {
	conn, err := p.master.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error
	err = conn.Control(func(fd uintptr) { callErr = call(int(fd)) })
	return errors.Join(err, callErr)
}

func (p *ptyProcess) resize(cols, rows int) error {
	return p.control(func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(cols), Row: uint16(rows)})
	})
}

// pump passes output on until the process has exited, and returns its exit code.
// It does not wait for what the process left behind to let go of the terminal.
func (p *ptyProcess) pump(output func([]byte)) int {
	var watcher sync.WaitGroup
	watcher.Go(func() {
		<-p.process.Done()
		_ = p.master.SetReadDeadline(time.Now()) // it may be closed already
	})
	buffer := make([]byte, 32<<10)
	for {
		n, err := p.master.Read(buffer)
		if err != nil {
			break
		}
		output(buffer[:n])
	}
	watcher.Wait()
	p.unwatch()
	_ = p.control(func(fd int) error {
		for range 64 { // more than the kernel holds, yet an end if an orphan prints on
			n, err := unix.Read(fd, buffer)
			if n <= 0 {
				return err
			}
			output(buffer[:n])
		}
		return nil
	})
	_ = p.master.Close() // nothing is buffered
	return proc.ExitCode(p.cmd.ProcessState)
}

// keyboard writes in the background, so that a program that does not read its
// input blocks nobody.
type keyboard chan []byte

func newKeyboard() keyboard { return make(keyboard, 1024) }

func (k keyboard) send(data []byte) error {
	select {
	case k <- data:
		return nil
	default:
		return errors.New("the program in the terminal is not reading its input; signal it or close the terminal")
	}
}

// during feeds w while run runs, and then closes it.
func (k keyboard) during(w io.WriteCloser, run func()) {
	done := make(chan struct{})
	var typist sync.WaitGroup
	typist.Go(func() {
		for {
			select {
			case data := <-k:
				_, _ = w.Write(data) // the reading side reports that the process has gone
			case <-done:
				return
			}
		}
	})
	run()
	close(done)
	_ = w.Close()
	typist.Wait()
}

// ptyLink is the backend of a terminal that ends with this program.
type ptyLink struct {
	*ptyProcess
	keyboard
}

func (l ptyLink) answer(reply []byte) { _ = l.send(reply) } // a program that does not read waits for no answer

func (l ptyLink) run(output func([]byte)) (code *int) {
	l.during(l.master, func() { code = new(l.pump(output)) })
	return code
}

func (l ptyLink) forgetScreen() {}

func (l ptyLink) disconnect() { _ = l.master.Close() } // it may be closed already
