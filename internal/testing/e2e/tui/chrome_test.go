package tui_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const untilTheTestEnds = `while [ -d "$PWD" -a ! -e stop ]; do sleep 0.1; done`

func TestABusyScreenKeepsThreeQuartersForTheConversationAndQuittingNamesTheWork(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch {
		case !r.Contains("Mend the roof"):
			return modeltest.Say("Counting").Stall()
		case r.Step() > 0:
			return modeltest.Say(numbered("line %d", 30)).Stall()
		}
		return modeltest.Call("todo_write", args{"todos": []args{{"content": "Paint", "status": "in_progress"}, {"content": "Sweep", "status": "pending"}}}).
			Call("bash", args{"command": untilTheTestEnds, "description": "the server", "run_in_background": true}).
			Call("subagent", args{"task": "Count the geese", "label": "counter"}).Call("terminal_open", nil)
	})
	s := start(w, "--goal", "Mend the roof")
	s.Resize(80, 24)
	s.Until("six rows of chrome", func(text string) bool {
		return rowOf(text, "line 30") >= 17 && strings.Contains(text, "goal in round 1 · 2 todos · 1 job · 1 agent · 1 terminal") && strings.Contains(text, "● Paint")
	})
	s.Type("\x04")
	s.Await("Stopped: the run", "Agent unfinished: counter", "Terminal left open: term-1", "Still running: bash-1 the server")
	if code := s.Wait().Code; code != 3 {
		t.Errorf("exit code %d in the middle of a goal", code)
	}
}

func TestACommandHasItsOwnClockAndGoesToTheBackgroundForASteer(t *testing.T) {
	release := make(chan struct{})
	w := world(t, modeltest.Call("bash", args{"command": "echo be''gun; " + untilTheTestEnds}).After(release), modeltest.Say("Turning."), modeltest.Say("It has ended."))
	s := start(w)
	s.Type("go", enter)
	clock := func(label string) func(string) bool { return regexp.MustCompile(label + `s `).MatchString }
	s.Until("a run of some age", clock(`Working [3-9]`))
	close(release)
	s.Until("a young command", clock(`Running bash [0-2]`))
	s.Await("begun", "ctrl+b backgrounds")
	s.Type("turn left", enter)
	s.Await("steer turn left")
	s.Type("\x02")
	s.Await("Turning.", "1 job")
	harness.Contains(t, string(w.Model.Last().Body), "turn left", "the user sent it to the background")
	w.Write("stop", "")
	harness.Lacks(t, s.Await("◆ Job completed", "It has ended."), "job-complete")
}

func TestTheFooterShowsThatPlanModeIsReadOnly(t *testing.T) {
	s := start(world(t), "--sandbox", "danger-full-access")
	s.Await("danger-full-access")
	s.Type("/plan", enter)
	s.Await("read-only (plan)")
}
