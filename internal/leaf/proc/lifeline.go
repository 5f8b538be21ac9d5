package proc

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// lifelineScript waits for its input to close, and then ends the commands on the
// last line that it read. A shell waits at less cost than a copy of this program,
// but can only signal process groups. So it first tries each way to start that copy.
const lifelineScript = `groups=; while read -r line; do groups=$line; done; [ -n "$groups" ] || exit 0
for self in /proc/self/fd/3 "$2"; do "$self" "$3" "$1" $groups && exit; done
kill -TERM $groups; sleep "$1"; kill -KILL $groups`

// stopperRole ends all that some commands started, in whatever process group.
// Its arguments are the grace in seconds, and the commands' groups as kill takes them,
// or their marks.
const stopperRole Role = "stop"

func init() { stopperRole.Play(stopperMain) }

func stopperMain(args []string) int {
	if len(args) == 0 {
		return 2
	}
	grace, _ := time.ParseDuration(args[0] + "s") // none is better than not stopping them
	var stopping sync.WaitGroup
	for _, name := range args[1:] {
		if group, err := strconv.Atoi(name); err == nil {
			stopping.Go(func() { Identify(-group).Stop(grace) })
		} else {
			stopping.Go(func() { stopMarked(Mark(name), grace) })
		}
	}
	stopping.Wait()
	return 0
}

// stopMarked looks more than once, since a process shows no environment while it is being loaded.
func stopMarked(mark Mark, grace time.Duration) {
	for pause := 10 * time.Millisecond; pause < 2*time.Second; pause *= 2 {
		if mark.Stop(grace) {
			return
		}
		time.Sleep(pause)
	}
}

// Lifeline ends commands if this program is killed, since nothing
// would be left that knows of them. One watcher serves command after command.
type Lifeline struct {
	// Grace separates SIGTERM from SIGKILL.
	Grace time.Duration

	mu      sync.Mutex
	groups  []string
	watcher *Process
	input   io.WriteCloser
	closed  bool
}

// Hold puts a process, with all that it starts, on the line, until drop is called.
// The process must wait for that before it does anything; for any other, use [StartTied].
func (l *Lifeline) Hold(p *Process) (drop func()) { return l.hold(strconv.Itoa(-p.ID.PID)) }

// HoldMarked puts all that bears a mark on the line, until drop is called.
func (l *Lifeline) HoldMarked(mark Mark) (drop func()) { return l.hold(string(mark)) }

// expect holds a command that is about to start, and has no number yet, by a mark.
func (l *Lifeline) expect(cmd *exec.Cmd) (drop func()) {
	mark := "PI_DSH_TIED_" + rand.Text()
	if cmd.Env == nil {
		cmd.Env = Scrub(cmd.Environ())
	}
	cmd.Env = append(slices.Clip(cmd.Env), mark+"=1")
	return l.hold(mark)
}

func (l *Lifeline) hold(name string) (drop func()) {
	l.change(func() { l.groups = append(l.groups, name) })
	return func() {
		l.change(func() { l.groups = slices.DeleteFunc(l.groups, func(other string) bool { return other == name }) })
	}
}

// Close ends the watcher as soon as it holds nothing.
func (l *Lifeline) Close() { l.change(func() { l.closed = true }) }

// StartTied is Start for a process that must not outlive this program. The caller
// calls untie once the process, and all that it started, has ended.
func StartTied(cmd *exec.Cmd, grace time.Duration) (_ *Process, untie func(), _ error) {
	l := &Lifeline{Grace: grace, closed: true}
	defer l.expect(cmd)()
	p, err := Start(cmd)
	if err != nil {
		return nil, nil, err
	}
	return p, l.Hold(p), nil
}

func (l *Lifeline) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	if !l.tell() && len(l.groups) > 0 {
		l.startWatcher()
		l.tell()
	}
	if l.closed && len(l.groups) == 0 && l.watcher != nil {
		_ = l.input.Close()
		_ = l.watcher.Wait()
		l.watcher = nil
	}
}

// tell reports whether there is a watcher to hear the groups.
func (l *Lifeline) tell() bool {
	if l.watcher == nil {
		return false
	}
	_, err := io.WriteString(l.input, strings.Join(l.groups, " ")+"\n")
	return err == nil
}

func (l *Lifeline) startWatcher() {
	cmd := exec.Command("/bin/sh", "-c", lifelineScript, "pi-dsh", fmt.Sprintf("%.3f", l.Grace.Seconds()))
	if stopper, err := stopperRole.Argv(); err == nil {
		cmd.Args = append(cmd.Args, stopper...)
	}
	if self, err := OwnFile(); err == nil {
		cmd.ExtraFiles = []*os.File{self} // which outlasts an upgrade
	}
	cmd.Dir, l.watcher = "/", nil
	if l.input, _ = cmd.StdinPipe(); l.input != nil {
		l.watcher, _ = Start(cmd) // the command is still of use without one
	}
}
