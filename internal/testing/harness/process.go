package harness

import (
	"bytes"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a program started in a world. The test's end kills it.
type Process struct {
	Cmd *exec.Cmd

	world          *World
	stdout, stderr lockedBuffer
	done           chan struct{}
}

// Exit is how a program ended. Code is -1 after a signal.
type Exit struct {
	Code           int
	Stdout, Stderr string
}

// Command prepares any program to run in the world's workspace and environment.
func (w *World) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = w.Workspace, w.Env
	return cmd
}

// Launch starts a prepared command and collects the output that it does not send elsewhere.
func (w *World) Launch(cmd *exec.Cmd) *Process {
	w.T.Helper()
	p := &Process{Cmd: cmd, world: w, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = 5 * time.Second
	w.Must(cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // the status is read from ProcessState
	}()
	w.T.Cleanup(func() { p.Kill() })
	return p
}

// Start starts pi-dsh.
func (w *World) Start(args ...string) *Process {
	w.T.Helper()
	return w.Launch(w.Command(Binary(w.T), args...))
}

// Run runs pi-dsh to its end.
func (w *World) Run(args ...string) Exit {
	w.T.Helper()
	return w.Start(args...).Wait()
}

// Expect runs pi-dsh and fails the test unless it exits with code.
func (w *World) Expect(code int, args ...string) Exit {
	w.T.Helper()
	exit := w.Run(args...)
	if exit.Code != code {
		w.T.Fatalf("pi-dsh %q exited %d, want %d\nstdout: %s\nstderr: %s", args, exit.Code, code, exit.Stdout, exit.Stderr)
	}
	return exit
}

// Sh runs a shell command that must succeed, and returns its trimmed output.
func (w *World) Sh(command string) string {
	w.T.Helper()
	exit := w.Launch(w.Command("bash", "-ec", command)).Wait()
	if exit.Code != 0 {
		w.T.Fatalf("%s exited %d: %s%s", command, exit.Code, exit.Stdout, exit.Stderr)
	}
	return strings.TrimSpace(exit.Stdout)
}

// Wait waits for the program to end. One that hangs is asked for its stacks, and fails the test.
func (p *Process) Wait() Exit {
	t := p.world.T
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT)
		select {
		case <-p.done:
		case <-time.After(5 * time.Second):
		}
		t.Fatalf("%q did not end\nstdout: %s\nstderr: %s", p.Cmd.Args, p.Stdout(), p.Stderr())
	}
	if strings.Contains(p.Stderr(), "WARNING: DATA RACE") {
		t.Errorf("%q raced:\n%s", p.Cmd.Args, p.Stderr())
	}
	return Exit{Code: p.Cmd.ProcessState.ExitCode(), Stdout: p.Stdout(), Stderr: p.Stderr()}
}

// Signal sends a signal, unless the program has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.Cmd.Process.Signal(signal) }

// Kill is kill -9, and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stdout returns the output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the error output so far.
func (p *Process) Stderr() string { return p.stderr.String() }

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
