package jobs

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// lifelineScript waits for its input to close, and then ends the commands on the
// last line that it read. A shell waits at less cost than a copy of this program,
// but can only signal process groups. So it first tries each way to start that copy.
const lifelineScript = `groups=; while read -r line; do groups=$line; done; [ -n "$groups" ] || exit 0
for self in /proc/self/fd/3 "$2"; do "$self" "$3" "$1" $groups && exit; done
kill -TERM $groups; sleep "$1"; kill -KILL $groups`

// stopperRole ends all that some commands started, in whatever process group.
// Its arguments are the grace in seconds, and the commands' groups as kill takes them.
const stopperRole proc.Role = "stop"

func init() { stopperRole.Play(stopperMain) }

func stopperMain(args []string) int {
	if len(args) == 0 {
		return 2
	}
	grace, _ := time.ParseDuration(args[0] + "s") // none is better than not stopping them
	var stopping sync.WaitGroup
	for _, name := range args[1:] {
		if group, err := strconv.Atoi(name); err == nil {
			stopping.Go(func() { proc.Identify(-group).Stop(grace) })
		}
	}
	stopping.Wait()
	return 0
}

// lifeline ends foreground commands if this program is killed, since nothing
// would be left that knows of them. One watcher serves command after command.
type lifeline struct {
	grace time.Duration

	mu      sync.Mutex
	groups  []string
	watcher *proc.Process
	input   io.WriteCloser
	closed  bool
}

// hold puts a process group on the line, until drop is called.
func (l *lifeline) hold(group int) (drop func()) {
	name := strconv.Itoa(-group)
	l.change(func() { l.groups = append(l.groups, name) })
	return func() {
		l.change(func() { l.groups = slices.DeleteFunc(l.groups, func(other string) bool { return other == name }) })
	}
}

// close ends the watcher as soon as it holds nothing.
func (l *lifeline) close() { l.change(func() { l.closed = true }) }

func (l *lifeline) change(apply func()) {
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
func (l *lifeline) tell() bool {
	if l.watcher == nil {
		return false
	}
	_, err := io.WriteString(l.input, strings.Join(l.groups, " ")+"\n")
	return err == nil
}

func (l *lifeline) startWatcher() {
	cmd := exec.Command("/bin/sh", "-c", lifelineScript, "pi-dsh", fmt.Sprintf("%.3f", l.grace.Seconds()))
	if stopper, err := stopperRole.Argv(); err == nil {
		cmd.Args = append(cmd.Args, stopper...)
	}
	if self, err := proc.OwnFile(); err == nil {
		cmd.ExtraFiles = []*os.File{self} // which outlasts an upgrade
	}
	cmd.Dir, l.watcher = "/", nil
	if l.input, _ = cmd.StdinPipe(); l.input != nil {
		l.watcher, _ = proc.Start(cmd) // the command is still of use without one
	}
}
