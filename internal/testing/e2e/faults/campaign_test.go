//go:build linux

package faults_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

var onlySession = flag.Int("session", -1, "runs only this session of the campaign")

// TestFaultCampaign strikes each run of some sessions with a fault. It judges by what the model
// was sent, what was printed, the workspace and the table of processes, and uses no code of the product.
func TestFaultCampaign(t *testing.T) {
	t.Parallel()
	sessions, killsEach := 4, 20
	if os.Getenv("PI_DSH_LONG") == "1" {
		sessions, killsEach = 80, 25
	}
	disks := smallDisks(t, sessions)
	if disks == "" {
		return
	}
	// Under nohup or & these are ignored, and the program would inherit that. A handler is not inherited.
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	total := &tally{counts: map[string]int{}}
	t.Cleanup(func() { total.report(t) })
	for number := range sessions {
		if *onlySession >= 0 && number != *onlySession {
			continue
		}
		t.Run(fmt.Sprint(number), func(t *testing.T) {
			t.Parallel()
			c := &campaign{trial: newTrial(t, number), total: total}
			disk := filepath.Join(disks, fmt.Sprint(number))
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("the runs were:\n%s", strings.Join(c.history, "\n"))
				}
				stored, _ := filepath.Glob(disk + "/*") // the pattern is well formed
				for _, path := range stored {
					_ = os.RemoveAll(path) // it only frees memory for the sessions to come
				}
			})
			c.moveTo(disk)
			c.run(killsEach)
		})
	}
}

// tally counts what happened in all sessions.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (y *tally) add(what string, n int) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.counts[what] += n
}

// report also fails a campaign that did too little to show anything.
func (y *tally) report(t *testing.T) {
	for _, what := range slices.Sorted(maps.Keys(y.counts)) {
		t.Logf("%6d %s", y.counts[what], what)
	}
	needed := []string{"call: bash", "call: subagent", "call: workflow", "call: schedule_create", "call: update_goal"}
	for _, f := range faults {
		needed = append(needed, "fault: "+f.name)
	}
	for _, what := range needed {
		if y.counts[what] == 0 && *onlySession < 0 {
			t.Errorf("the campaign had no %q", what)
		}
	}
}

// campaign is a trial in which a user sets goal after goal, and starts the program again whenever it stops.
type campaign struct {
	*trial
	total   *tally
	goals   int
	history []string
}

func (c *campaign) newGoal() []string {
	c.goals++
	return []string{"--goal", fmt.Sprintf("Reach goal %d.", c.goals), "--check", "sh check.sh"}
}

func (c *campaign) run(kills int) {
	c.Write("check.sh", checkScript)
	c.watch(c.command(append(c.newGoal(), "--mode", "json")...), func(p *harness.Process, event gjson.Result) {
		if event.Get("type").Str == "tool_execution_start" {
			p.Kill()
		}
	})
	next := []string{"/goal resume"}
	var deck []fault
	for kills > 0 {
		if len(deck) == 0 {
			deck = shuffledFaults(c.random)
		}
		f := deck[0]
		exit, struck := c.runWith(f, next)
		c.judge(f, struck, exit)
		if struck {
			deck = deck[1:]
			c.total.add("fault: "+f.name, 1)
			if f.kills && exit.Code == -1 {
				kills--
				c.total.add("runs ended by SIGKILL", 1)
			}
		}
		switch {
		case exit.Code == 0:
			next = c.newGoal()
		case exit.Code != exitGoalUnmet && c.random.IntN(6) == 0:
			next = []string{goOn}
		default:
			next = []string{"/goal resume"}
		}
	}
	c.worker.behave(false, false)
	c.finish()
	c.auditPoison()
	c.judgeSuccess()
	for tool, n := range c.acknowledged() {
		c.total.add("call: "+tool, n)
	}
}

var (
	objectivePattern = regexp.MustCompile(`Reach goal \d+\.`)
	// Only a warning counts: a receipt may rightly say that the goal began without a checkpoint, in an earlier run.
	checkpointWarning = regexp.MustCompile(`(?m)^warning: .*(checkpoint|not being recorded)`)
)

// judge checks what can be known as soon as a run has ended.
func (c *campaign) judge(f fault, struck bool, exit harness.Exit) {
	c.total.add(fmt.Sprint("exit ", exit.Code), 1)
	c.total.add("goals made active again after their audit", strings.Count(exit.Stderr, "the goal is active again"))
	switch {
	case exit.Code == 0:
		c.judgeSuccess()
	case exit.Code == exitGoalUnmet:
	case !struck || !f.explains(exit):
		c.T.Fatalf("nothing explains the end of this run: %+v", exit)
	}
	if stacks, _ := os.ReadFile(filepath.Join(c.StateDir, "panics.log")); len(stacks) > 0 {
		c.T.Fatalf("the program panicked: %s", stacks)
	}
	if checkpointWarning.MatchString(exit.Stderr) && (!struck || !f.harmsCheckpoints) {
		c.T.Fatalf("an earlier fault has harmed the checkpoints: %+v", exit)
	}
	c.awaitGone(hang)
}

// judgeSuccess holds exit 0 to its word: the check passes, also once the jobs have ended, and the last goal was audited.
func (c *campaign) judgeSuccess() {
	c.awaitGone(breakCheck)
	if c.Launch(c.Command("sh", "check.sh")).Wait().Code != 0 {
		c.T.Fatal("false success: the run exited 0, and the check fails")
	}
	pursued, audited := "", map[string]bool{}
	for _, r := range c.Model.Requests() {
		if isAuditor(r) {
			audited[objectivePattern.FindString(r.Messages[0].Text)] = true
		} else if goal := objectivePattern.FindString(r.Last().Text); isLead(r) && goal != "" {
			pursued = goal
		}
	}
	if !audited[pursued] {
		c.T.Fatalf("false success: the run exited 0, and %q was never audited", pursued)
	}
}
