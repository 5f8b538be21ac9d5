// Package waiter lets the TUI give the shell its prompt back and go on working.
//
// A shell waits for the process that it started, and a Go program cannot fork. So that
// process only starts the real one and waits in its place, until that ends or lets it go.
//
// The package imports next to nothing, so that its init runs before nearly all others,
// and the waiting process does not spend the time and memory that those take.
package waiter

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"
)

const (
	// ChildFlag is put before the child's arguments.
	ChildFlag = "--pi-dsh-role=tui"
	// LineFD is the child's end of a socket between the two. A byte from the child lets
	// the waiter exit. A byte from the waiter says that it has been sent SIGTSTP.
	LineFD = 3
)

func init() {
	if plainlyOpensTUI(os.Args[1:]) && isTerminal(0) && isTerminal(1) {
		_ = Become() // the command line's parser tries again, and reports a failure
	}
}

// plainlyOpensTUI is only a shortcut. Any TUI that it misses calls [Become] once its command line is parsed.
func plainlyOpensTUI(args []string) bool {
	for i := 0; i < len(args); i++ {
		switch args[i] {
		case "-c", "--continue", "-r", "--resume", "-a", "--approve", "--offline", "--no-session":
		case "--session", "--model", "--provider", "--thinking", "--sandbox", "--goal", "--check", "-e", "--extension":
			i++
		default:
			return false
		}
	}
	return true
}

func isTerminal(fd uintptr) bool {
	var size [4]uint16
	_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, fd, syscall.TIOCGWINSZ, uintptr(unsafe.Pointer(&size)))
	return errno == 0
}

// Become runs this command line again as a child, passes signals on to it, and exits
// as it does. It returns only if the child cannot be started.
func Become() error {
	child, line, err := start()
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 8)
	signal.Reset(syscall.SIGINT, syscall.SIGTERM) // no other handler may end this process before the child
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGTSTP)
	go func() {
		for got := range signals {
			// Either fails only if the child has just ended.
			if got == syscall.SIGTSTP {
				_, _ = line.Write([]byte{1})
			} else {
				_ = child.Signal(got)
			}
		}
	}()
	os.Exit(await(child, line))
	return nil
}

func start() (_ *os.Process, line *os.File, _ error) {
	program, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	line, theirs := os.NewFile(uintptr(ends[0]), "line"), os.NewFile(uintptr(ends[1]), "line")
	defer theirs.Close()
	argv := append([]string{os.Args[0], ChildFlag}, os.Args[1:]...)
	child, err := os.StartProcess(program, argv, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr, theirs}})
	return child, line, err
}

func await(child *os.Process, line *os.File) (exitCode int) {
	if released, _ := line.Read(make([]byte, 1)); released > 0 {
		return 0
	}
	state, err := child.Wait()
	if err != nil {
		return 1
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
