//go:build linux

package faults_test

import (
	"bufio"
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

var seed = flag.Uint64("seed", 1, "chooses the work and the faults")

// call is a tool call as the program reported it.
type call struct {
	tool   string
	args   gjson.Result
	result string
	// acknowledged means that its result was reported, and was no error.
	acknowledged bool
}

func (c *call) token() string {
	return tokenPattern.FindString(c.args.Get("command").Str + c.args.Get("task").Str + c.args.Get("message").Str + c.args.Get("prompt").Str)
}

// trial is one session over many runs of the program, with all that those runs reported.
type trial struct {
	*harness.World
	worker *worker
	random *rand.Rand
	calls  map[string]*call
	// output is the reading end of the running program's stdout.
	output *os.File
}

func newTrial(t *testing.T, number int) *trial {
	work := &worker{random: rand.New(rand.NewPCG(*seed, uint64(2*number))), steps: math.MaxInt}
	w := harness.New(t, work.reply)
	w.Configure(`{"jobKillGraceMs":100,"noticeCoalesceMs":1}`)
	tr := &trial{w, work, rand.New(rand.NewPCG(*seed, uint64(2*number+1))), map[string]*call{}, nil}
	t.Cleanup(func() {
		for pid := range tr.processes() {
			if p, err := os.FindProcess(pid); err == nil {
				_ = p.Kill() // only a failed trial leaves any
			}
		}
	})
	return tr
}

func (tr *trial) command(args ...string) *exec.Cmd {
	return tr.Command(harness.PlainBinary(tr.T), args...)
}

// begin runs the session from its start, and resume from wherever it stopped.
func (tr *trial) begin(onEvent func(*harness.Process, gjson.Result), flags ...string) harness.Exit {
	return tr.watch(tr.command(append(flags, "--mode", "json", "--goal", "Keep busy.")...), onEvent)
}

func (tr *trial) resume(onEvent func(*harness.Process, gjson.Result)) harness.Exit {
	return tr.watch(tr.command("--mode", "json", "-c", "/goal resume"), onEvent)
}

// watch notes what a run reports. onEvent, if set, gets an empty event at the start and then each one.
func (tr *trial) watch(cmd *exec.Cmd, onEvent func(*harness.Process, gjson.Result)) harness.Exit {
	events, eventsEnd, err := os.Pipe()
	tr.Must(err)
	defer events.Close()
	tr.output = events
	tr.Must(events.SetReadDeadline(time.Now().Add(harness.Patience)))
	cmd.Stdout = eventsEnd
	p := tr.Launch(cmd)
	tr.Must(eventsEnd.Close())
	for lines, line := bufio.NewReader(events), ""; err == nil; line, err = lines.ReadString('\n') {
		event := gjson.Parse(line)
		if tr.note(event); onEvent != nil {
			onEvent(p, event)
		}
	}
	return p.Wait()
}

func (tr *trial) note(event gjson.Result) {
	if event.Get("type").Str != "message_end" {
		return
	}
	message := event.Get("message")
	for _, block := range message.Get(`content.#(type=="toolCall")#`).Array() {
		tr.calls[block.Get("id").Str] = &call{tool: block.Get("name").Str, args: block.Get("arguments")}
	}
	if c := tr.calls[message.Get("toolCallId").Str]; c != nil {
		c.result, c.acknowledged = message.Get("content.0.text").Str, !message.Get("isError").Bool()
	}
}

const exitGoalUnmet, exitInterrupted = 3, 130

// finish stops the jobs, lets the goal be completed, and checks the whole history.
func (tr *trial) finish() {
	tr.worker.finishAfter(0)
	tr.stopJobs()
	exit := tr.resume(nil)
	if exit.Code != 0 {
		tr.T.Fatalf("the goal could not be completed: %+v", exit)
	}
	tr.audit()
}

func (tr *trial) stopJobs() {
	// A job whose start was acknowledged may not have come to its first line yet.
	harness.Eventually(tr.T, "every acknowledged command to run", func() bool {
		for _, c := range tr.calls {
			if c.tool == "bash" && c.acknowledged && !tr.wasKilled(c) && (!tr.Exists("ran") || !strings.Contains(tr.Read("ran"), c.token())) {
				return false
			}
		}
		return true
	})
	if exit := tr.Launch(tr.command("jobs", "kill", "--all")).Wait(); exit.Code != 0 {
		tr.T.Fatalf("the jobs could not be stopped: %+v", exit)
	}
	tr.awaitGone("")
}

// tornLine is the warning that is due when a kill came in the middle of a write, which was then never acknowledged.
var tornLine = regexp.MustCompile(`(?m)^warning: .*: line \d+ is damaged or was cut short, and was skipped\n`)

// lastWords returns all that the lead's model has been told, once no reminder is left to fire.
func (tr *trial) lastWords() *model.Request {
	harness.Eventually(tr.T, "the reminders to come due", func() bool {
		exit := tr.watch(tr.command("--mode", "json", "-c", "Anything else?"), nil)
		if exit.Code != 0 || tornLine.ReplaceAllString(exit.Stderr, "") != "" {
			tr.T.Fatalf("the session does not open cleanly: %+v", exit)
		}
		reminders := gjson.Parse(tr.Launch(tr.command("schedule", "list", "--json")).Wait().Stdout)
		if len(reminders.Array()) == len(reminders.Get("#(ended==true)#").Array()) {
			return true
		}
		time.Sleep(300 * time.Millisecond)
		return false
	})
	tr.watch(tr.command("--mode", "json", "-c", "Goodbye."), nil)
	return tr.Model.Last()
}

// childLog returns a child's whole session.
func (tr *trial) childLog(id string) string {
	return tr.Read(filepath.Join(tr.StateDir, "children", id+".jsonl"))
}
