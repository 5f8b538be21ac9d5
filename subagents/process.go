package subagents

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

const (
	// processSuffix names the file that identifies a running product's process.
	processSuffix = ".process"
	maxEventBytes = 64 << 20
	// drainTime ends the reading of a pipe that some daemon of the product's still holds.
	drainTime = 5 * time.Second
	// stderrDrainTime is shorter, because the product's exit is not noticed until it has passed.
	stderrDrainTime = 200 * time.Millisecond
)

// process is a running product. Its error output goes only to the debug log.
type process struct {
	cmd           *exec.Cmd
	stdin, stdout *os.File
	exited        <-chan struct{}
	// end stops it and all that it started, and waits.
	end func()
}

// launch starts a product, which ends with ctx at the latest.
func (p *product) launch(ctx context.Context, argv []string) (*process, error) {
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return nil, p.unavailable(err)
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", p.mark.Export() + `; exec "$@"`, "pi-dsh", program}, argv[1:]...)...)
	cmd.Dir = p.record.Cwd
	cmd.Env = proc.Scrub(cmd.Environ())
	for name, value := range p.entry.Env {
		secret.AddSetting(name, value)
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	stderr := debuglog.NewLines("external agent stderr", "agent", p.record.ID, "program", argv[0])
	if debuglog.Enabled() {
		cmd.Stderr, cmd.WaitDelay = stderr, stderrDrainTime
	}
	theirIn, stdin, inErr := os.Pipe()
	stdout, theirOut, outErr := os.Pipe()
	cmd.Stdin, cmd.Stdout = theirIn, theirOut
	var started *proc.Process
	var untie func()
	err = errors.Join(inErr, outErr)
	if err == nil {
		started, untie, err = proc.StartTied(cmd, p.entry.Grace.Duration())
	}
	if proc.CloseAll(theirIn, theirOut); err != nil {
		proc.CloseAll(stdin, stdout)
		return nil, p.unavailable(err)
	}
	id, _ := json.Marshal(started.ID) // numbers and a string always encode
	if _, err := keep(p.processFile, id); err != nil {
		p.host.Warn(err)
	}
	ctx, cancel := context.WithCancel(ctx)
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		select {
		case <-ctx.Done():
		case <-started.Done():
		}
		p.unfinished = p.stopProcess(started)
		untie()
		stderr.Flush()
		_ = stdout.SetReadDeadline(time.Now().Add(drainTime)) // it may be closed already
		proc.CloseAll(stdin)
		_ = os.Remove(p.processFile) // a stale id never matches another process
	}()
	return &process{cmd: cmd, stdin: stdin, stdout: stdout, exited: started.Done(), end: func() {
		cancel()
		<-gone
		proc.CloseAll(stdout)
	}}, nil
}

func (p *product) unavailable(cause error) error {
	debuglog.Log("external agent did not start", "agent", p.record.ID, "error", cause)
	return p.fail("process", categoryUnavailable)
}

// stopProcess ends a product, and says what became of the processes that outlasted it.
// What it still holds when it is stopped goes unnamed, since its own helpers look no different.
func (p *product) stopProcess(started *proc.Process) (fates []string) {
	if started.ID.Alive() {
		started.Stop(p.entry.Grace.Duration())
	}
	fates = p.stopRemnants()
	started.Stop(p.entry.Grace.Duration())
	return fates
}

// exit describes how an ended process failed, or is empty if it did not.
func (pr *process) exit() string {
	state := pr.cmd.ProcessState
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return "; signal: " + unix.SignalName(status.Signal())
	}
	if state.ExitCode() != 0 {
		return "; exit code: " + strconv.Itoa(state.ExitCode())
	}
	return ""
}

// verdict is what a product's events have said of its run so far.
type verdict struct {
	answer   string
	earlier  string // the answers before that one
	finished bool
	category string // of a failure
	// counted is the id of the last reply whose tokens were added.
	counted string
	// running holds, by id, the commands that it has in the background, and cut those that its answer did not wait for.
	running, cut map[string]string
}

// runOnce gives a product its task on stdin, where no word of it can be taken
// for an option, and reads a JSON event from each line of its output.
func (p *product) runOnce(ctx context.Context, argv []string, task string, read func(gjson.Result, *verdict)) (string, error) {
	if p.mode == sandbox.FullAccess {
		// In the other modes the product confines itself to its folder. In this one only a fence can hold it.
		_, err := exec.LookPath(argv[0])
		if err == nil {
			argv, err = p.box.Wrap(p.box.Policy(p.mode), argv)
		}
		if err != nil {
			return "", p.fail("process", categoryUnavailable)
		}
	}
	pr, err := p.launch(ctx, argv)
	if err != nil {
		return "", err
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, _ = io.WriteString(pr.stdin, task) // a product that does not read it fails by its own account
		proc.CloseAll(pr.stdin)
	}()
	v := verdict{running: map[string]string{}}
	events := bufio.NewScanner(pr.stdout)
	events.Buffer(nil, maxEventBytes)
	for events.Scan() {
		if gjson.ValidBytes(events.Bytes()) {
			read(gjson.ParseBytes(events.Bytes()), &v)
		}
	}
	tooLong := errors.Is(events.Err(), bufio.ErrTooLong)
	if !tooLong {
		<-pr.exited
	}
	pr.end()
	<-written
	for _, command := range slices.Sorted(maps.Values(v.cut)) {
		p.unfinished = append(p.unfinished, "command ("+jobs.RemnantLabel(command)+") was stopped")
	}

	f := p.fail("run", v.category)
	switch f.exit = pr.exit(); {
	case tooLong:
		f.category, f.exit = categoryLimit, ""
	case f.exit != "":
		f.category = cmp.Or(f.category, categoryProcess)
	case f.category != "":
	case !v.finished:
		f.category = categoryProtocol
	case strings.TrimSpace(v.answer) == "":
		f.category = categoryInvalidResult
	default:
		return v.earlier + v.answer, nil
	}
	return "", f
}

// stopLeftover ends a product that a crash left running, since nobody can hear its answer.
func (t *Tree) stopLeftover(r Record) {
	path := t.fileOf(r, processSuffix)
	var id proc.ID
	if stored, err := os.ReadFile(path); err == nil && json.Unmarshal(stored, &id) == nil {
		id.Stop(time.Second)
		_ = os.Remove(path) // a stale id never matches another process
	}
}
