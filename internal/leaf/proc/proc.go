// Package proc starts, identifies and ends trees of processes.
package proc

import (
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Process is a child that leads its own session, so it has no controlling
// terminal and all that it starts can be found and ended.
type Process struct {
	ID   ID
	done chan struct{}
	err  error
}

// Start starts cmd in a new session and reaps it when it exits. A nil cmd.Env
// becomes Environ().
func Start(cmd *exec.Cmd) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	if cmd.Env == nil {
		cmd.Env = Scrub(cmd.Environ())
	}
	if cmd.WaitDelay == 0 {
		// A grandchild may hold the output pipe for ever.
		cmd.WaitDelay = time.Second
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{ID: Identify(cmd.Process.Pid), done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// Done is closed once the process has exited and been reaped.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process and returns what exec.Cmd.Wait returned. As there,
// pipes from cmd.StdoutPipe are closed on exit: use os.Pipe to read to the end.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop ends the process and all that it started, as ID.Stop does, and reaps it.
func (p *Process) Stop(grace time.Duration) {
	p.ID.Stop(grace)
	<-p.done
}

// ExitCode reports an ended process as a shell does: 128 plus the signal's
// number if a signal ended it.
func ExitCode(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// CloseAll closes pipes, and files that were only read, which have nothing to lose. Any may be nil or closed already.
func CloseAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
