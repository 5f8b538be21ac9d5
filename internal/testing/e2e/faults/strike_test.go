//go:build linux

package faults_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// fault is something that goes wrong in the middle of a run.
type fault struct {
	name string
	// weight is how often it comes in one pass through the faults.
	weight int
	strike func(*campaign, *harness.Process)
	// kills means that it sends SIGKILL, and signals that it sends a signal that the program can handle.
	kills, signals bool
	// cause is what the program must say when it exits 1 because of the fault.
	cause string
	// harmsCheckpoints allows a warning about them, in that run only.
	harmsCheckpoints bool
}

var faults = []fault{
	{name: "SIGKILL", weight: 9, kills: true, strike: func(_ *campaign, p *harness.Process) { p.Kill() }},
	{name: "SIGKILL, of git too", weight: 3, kills: true, harmsCheckpoints: true, strike: (*campaign).killWithGit},
	{name: "SIGKILL while closing", weight: 1, kills: true, signals: true, strike: sendBoth(syscall.SIGTERM, syscall.SIGKILL)},
	{name: "SIGINT", weight: 1, signals: true, strike: send(syscall.SIGINT)},
	{name: "SIGINT twice", weight: 1, signals: true, strike: sendBoth(syscall.SIGINT, syscall.SIGINT)},
	{name: "SIGTERM", weight: 1, signals: true, strike: send(syscall.SIGTERM)},
	{name: "SIGHUP", weight: 1, signals: true, strike: send(syscall.SIGHUP)},
	{name: "stuck pipe", weight: 1, signals: true, strike: (*campaign).stopReading},
	{name: "closed pipe", weight: 1, cause: "broken pipe", strike: func(c *campaign, _ *harness.Process) { c.Must(c.output.Close()) }},
	{name: "full disk", weight: 2, cause: "no space left on device", harmsCheckpoints: true, strike: func(c *campaign, _ *harness.Process) { c.fillDisk() }},
	{name: "outage", weight: 1, cause: outage, strike: (*campaign).breakProvider},
}

func shuffledFaults(random *rand.Rand) (deck []fault) {
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}

// explains reports whether the fault may end a run in this way. A signal can come before the program has set its handlers.
func (f fault) explains(exit harness.Exit) bool {
	switch exit.Code {
	case -1:
		return f.kills || f.signals
	case exitInterrupted:
		return f.signals
	}
	return exit.Code == 1 && f.cause != "" && strings.Contains(exit.Stderr, f.cause)
}

func (c *campaign) pause(limit time.Duration) {
	time.Sleep(time.Duration(c.random.Int64N(int64(limit))))
}

// runWith picks the fault's moment by counting events, so that a slow machine gets as far as a quick one.
// One fault in six falls in the start, while the last one is being repaired. A run may end before its fault.
func (c *campaign) runWith(f fault, input []string) (exit harness.Exit, struck bool) {
	events, delay := c.random.IntN(120), 5*time.Millisecond
	if c.random.IntN(6) == 0 {
		events, delay = 0, 40*time.Millisecond
	}
	c.worker.behave(f.kills || f.signals, true)
	seen := 0
	exit = c.watch(c.command(append([]string{"--mode", "json", "-c"}, input...)...), func(p *harness.Process, event gjson.Result) {
		hung := strings.HasSuffix(event.Get("args.command").Str, hang)
		if !struck && (seen == events || hung) {
			struck = true
			if hung {
				delay = 100 * time.Millisecond // so that the command has often begun
			}
			c.pause(delay)
			f.strike(c, p)
		}
		seen++
	})
	c.Must(os.RemoveAll(c.filler()))
	c.Model.SetScript(c.worker.reply)
	c.history = append(c.history, fmt.Sprintf("%q, %s at event %d (struck: %t): exit %d %.600q", input, f.name, events, struck, exit.Code, exit.Stderr))
	return exit, struck
}

func send(s syscall.Signal) func(*campaign, *harness.Process) {
	return func(_ *campaign, p *harness.Process) { p.Signal(s) }
}

func sendBoth(first, second syscall.Signal) func(*campaign, *harness.Process) {
	return func(c *campaign, p *harness.Process) {
		p.Signal(first)
		c.pause(10 * time.Millisecond)
		p.Signal(second)
	}
}

// killWithGit waits a little for a checkpoint to be written, and leaves its git no time to tidy up.
func (c *campaign) killWithGit(p *harness.Process) {
	changes, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	c.Must(err)
	defer unix.Close(changes)
	if _, err := unix.InotifyAddWatch(changes, filepath.Join(c.StateDir, "checkpoints.git", "objects", "pack"), unix.IN_CREATE); err == nil {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(changes), Events: unix.POLLIN}}, 500) // any moment will do
	}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.Cmd.Process.Pid)) // the pattern is well formed
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread or a child may end at any time
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			if name, _ := os.ReadFile("/proc/" + child + "/comm"); string(name) == "git\n" && syscall.Kill(-pid, syscall.SIGKILL) == nil {
				c.total.add("git commands killed", 1)
			}
		}
	}
	p.Kill()
}

// stopReading lets the pipe fill, and expects a signal to end the program all the same.
func (c *campaign) stopReading(p *harness.Process) {
	pipe, err := c.output.SyscallConn()
	c.Must(err)
	c.Must(pipe.Control(func(fd uintptr) {
		_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 4096) // it fails if the pipe holds more, and so is filling anyway
	}))
	time.Sleep(300 * time.Millisecond)
	p.Signal(syscall.SIGTERM)
	p.Wait()
}

const outage = "The provider is down."

// breakProvider has every request fail, the lead's and the children's, first in all kinds of ways.
func (c *campaign) breakProvider(*harness.Process) {
	first := []model.Reply{poison(model.FaultCut), model.Fail(429, outage), poison(model.FaultEOF), model.Fail(500, outage), poison(model.FaultError)}
	var requests atomic.Int32
	c.Model.SetScript(func(*model.Request) model.Reply {
		if n := int(requests.Add(1)) - 1; n < len(first) {
			return first[n]
		}
		return model.Fail(503, outage)
	})
}
