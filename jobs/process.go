// Package jobs runs shell commands and keeps the table of a session's
// background work. A short command leaves no file. One that becomes a job is
// handed to a supervisor process, so that it, its output and its exit code
// outlive the program that started it. The supervisor is a copy of the calling
// program, which this package takes over before main starts.
package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

const (
	defaultGrace = 3 * time.Second

	// wrapperScript runs nothing before it has read a line, which may hold more arguments. It reports the exit status
	// on descriptor 3, for a supervisor, which is not the command's parent, and outlasts signals to the group.
	wrapperScript = `read -r pi_dsh_args || exit; pi_dsh_newline='
'; eval 'set -- "$@"' "$pi_dsh_args"; trap : TERM INT HUP; (exec "$@" </dev/null 2>&1 3>&-); status=$?; trap '' PIPE; echo $status >&3; exit $status`
)

// Command is a program to run without a terminal, input, pager or model keys. Secrets in its output are masked.
type Command struct {
	Argv []string
	Dir  string
	// Env holds NAME=value pairs to add to the environment.
	Env []string
	// WholeEnv gives it every variable of this process, model keys included.
	WholeEnv bool
	// Mark, if set, is on all that it starts. A [Table] puts its own in its place.
	Mark proc.Mark
	// LeaveNothing has [Run] mark it anew, and stop all that it started, daemons too, once it has exited.
	// A check needs that, or a server of this run would answer the next from old code.
	LeaveNothing bool
}

// Bash returns the command that runs a script with bash in dir.
func Bash(script, dir string) Command {
	// Linux takes no argument over 128 KiB, so a longer script goes in pieces.
	const piece = 100 << 10
	if len(script) <= piece {
		return Command{Argv: []string{"bash", "-c", script}, Dir: dir}
	}
	argv := []string{"bash", "-c", `eval "set --; $(printf %s "$@")"`, "bash"}
	for part := range slices.Chunk([]byte(script), piece) {
		argv = append(argv, string(part))
	}
	return Command{Argv: argv, Dir: dir}
}

// Run runs cmd, streams its merged output to out and returns its exit code. It
// returns soon after cmd exits, even if a child still holds the output open.
// When ctx ends, all that cmd started is stopped and the error is ctx's.
func Run(ctx context.Context, cmd Command, out io.Writer) (exitCode int, err error) {
	checked, err := cmd.check()
	if err != nil {
		return 0, err
	}
	if cmd.LeaveNothing {
		checked.mark = proc.NewMark(rand.Text())
	}
	p, err := checked.start(defaultGrace)
	if err != nil {
		return 0, err
	}
	defer p.release()
	line := &proc.Lifeline{Grace: defaultGrace}
	defer line.Close()
	if cmd.LeaveNothing {
		defer line.HoldMarked(checked.mark)()
		defer checked.mark.Stop(defaultGrace)
		defer p.stop(io.Discard)
	}
	p.beginOn(line)
	masked := maskOutput(out, cmd.Dir)
	defer func() { _ = masked.Flush() }() // errors of out are ignored throughout
	if p.follow(ctx, masked) == stillRunning {
		p.stop(masked)
		return p.exitCode(), ctx.Err()
	}
	return p.exitCode(), nil
}

// process is a command under its wrapper, with the reading ends of its pipes.
type process struct {
	*proc.Process
	cmd            *exec.Cmd
	grace          time.Duration
	output, status *os.File
	gate           *os.File
	leaveLifeline  func()
}

// launch is a command that has been checked, with its whole environment.
type launch struct {
	argv, env []string
	dir       string
	info      os.FileInfo // of dir
	mark      proc.Mark
}

func (c Command) check() (launch, error) {
	if len(c.Argv) == 0 {
		return launch{}, errors.New("no command was given")
	}
	if slices.ContainsFunc(c.Argv, func(arg string) bool { return strings.ContainsRune(arg, 0) }) {
		return launch{}, errors.New(`the command holds a NUL character; write it as an escape, such as printf '\0'`)
	}
	info, err := os.Stat(c.Dir)
	if err != nil || !info.IsDir() {
		return launch{}, fmt.Errorf("the working folder %q does not exist or is not a folder", c.Dir)
	}
	if _, err := exec.LookPath(c.Argv[0]); err != nil {
		return launch{}, fmt.Errorf("%w; install it or add its folder to PATH", err)
	}
	inherited := proc.Environ()
	if c.WholeEnv {
		inherited = os.Environ()
	}
	env := slices.Concat(inherited, []string{"PWD=" + c.Dir, "PAGER=cat", "GIT_PAGER=cat", "GIT_TERMINAL_PROMPT=0", "GIT_EDITOR=true"}, c.Env)
	return launch{argv: c.Argv, env: env, dir: c.Dir, info: info, mark: c.Mark}, nil
}

// start starts the wrapper, which waits to be told to begin.
func (c launch) start(grace time.Duration) (*process, error) {
	output, outputEnd, outputErr := plainPipe()
	status, statusEnd, statusErr := plainPipe()
	// Whoever can write to the gate chooses the command, so a confined command must not.
	gate, gateEnd, gateErr := privatePair()
	defer proc.CloseAll(outputEnd, statusEnd, gateEnd)
	if err := cmp.Or(outputErr, statusErr, gateErr); err != nil {
		proc.CloseAll(output, status, gate)
		return nil, err
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", c.mark.Export() + "; " + wrapperScript, "pi-dsh"}, c.argv...)...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.ExtraFiles = c.dir, c.env, gateEnd, outputEnd, []*os.File{statusEnd}
	wrapper, err := proc.Start(cmd)
	if err != nil {
		proc.CloseAll(output, status, gate)
		if errors.Is(err, syscall.E2BIG) {
			err = errors.New("the command is too long for the system; put it in a file and run that")
		}
		return nil, err
	}
	return &process{wrapper, cmd, grace, output, status, gate, func() {}}, nil
}

// begin lets the command run. Whatever is to find it after a crash must know of it by now.
func (p *process) begin() {
	_, _ = io.WriteString(p.gate, "\n") // a wrapper that has been killed shows as an exit
}

// beginOn begins the command in the foreground, where it ends with this program.
func (p *process) beginOn(line *proc.Lifeline) {
	p.leaveLifeline = line.Hold(p.Process)
	p.begin()
}

type ending int

const (
	stillRunning ending = iota
	exited
	// exitedWithChildren means that something it started still holds the output, or runs on in its process group.
	exitedWithChildren
)

// follow copies output until the command exits or ctx ends.
func (p *process) follow(ctx context.Context, out io.Writer) ending {
	open := copyUntil(out, p.output, p.Done(), ctx.Done())
	select {
	case <-p.Done():
	case <-ctx.Done():
	}
	select {
	case <-p.Done():
		if open || p.ID.GroupOutlasts(lastWords) {
			return exitedWithChildren
		}
		return exited
	default:
		return stillRunning
	}
}

// stop ends the command and keeps what it prints as it goes.
func (p *process) stop(out io.Writer) {
	stopped := make(chan struct{})
	go func() {
		p.Stop(p.grace)
		close(stopped)
	}()
	copyUntil(out, p.output, nil, stopped)
	<-stopped
}

func (p *process) exitCode() int {
	<-p.Done()
	if p.cmd.ProcessState == nil {
		return -1
	}
	return proc.ExitCode(p.cmd.ProcessState)
}

// release lets go of the command, whether or not it still runs.
func (p *process) release() {
	p.leaveLifeline()
	proc.CloseAll(p.gate, p.output, p.status)
}
