package tui_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAGoalShowsItsRoundsItsFailedCheckAndHowToGoOn(t *testing.T) {
	w := world(t)
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		if r.N > 1 {
			return modeltest.Say("Stuck.")
		}
		id := w.Entries("pi-dsh/goal")[0].Get("data.id").Str
		return modeltest.Call("update_goal", args{"goal_id": id, "revision": 1, "action": "complete"})
	})
	s := start(w, "--goal", "mend it", "--check", "echo still broken; false")
	screen := s.Await("! update_goal complete", "still broken", "◆ Goal round 3 of 256", "goal paused", "/goal resume starts a round")
	harness.Lacks(t, screen, "<goal_round>")
	s.Type(ctrlO)
	s.Await("<goal_round>")
}

func TestAGoalSaysWhatItsNextRoundWaitsFor(t *testing.T) {
	serving := modeltest.Say("Serving.")
	w := world(t, modeltest.Call("bash", args{"command": `while [ -d "$PWD" -a ! -e stop ]; do sleep 0.1; done`, "description": "the server", "run_in_background": true}), serving, serving, serving, serving)
	s := start(w, "--goal", "serve")
	s.Await("Goal round 4", "the next round waits for the server")
	s.Type(escape)
	s.Await("goal paused")
	s.AwaitGone("the next round waits")
	w.Write("stop", "")
	s.Await("1 notice")
}

func TestASpentBudgetIsRaisedInADialog(t *testing.T) {
	w := world(t, modeltest.Call("ls", nil), modeltest.Say("Listed."))
	s := start(w, "--budget-tokens", "100")
	s.Type("list", enter)
	s.Await("The budget is spent", writing)
	s.Type(ctrlU, "900000", enter)
	s.Await("Listed.", idle)
	say(s, "/budget", "of 900000 tokens")
}

func TestAReminderIsShownInWordsAndAFailedOneIsNoSuccess(t *testing.T) {
	w := world(t)
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		switch {
		case r.N == 1:
			return modeltest.Call("schedule_create", args{"title": "Tea", "prompt": "say that it is ready", "after_seconds": 1}).
				Call("schedule_create", args{"title": "CI", "prompt": "look", "every_seconds": 7200})
		case strings.Contains(r.Text(), "[SCHEDULE REMINDER]"):
			return modeltest.Fail(401, "no such key")
		}
		return modeltest.Say("Set.")
	})
	s := start(w)
	s.Type("remind me", enter)
	screen := s.Await("every 2 h", "◆ Reminder: Tea", "say that it is ready", "no such key", idle)
	harness.Lacks(t, screen, "schedule-", "SCHEDULE")
	if n := strings.Count(screen, "No reminder host"); n != 1 {
		t.Errorf("told %d times that there is no host:\n%s", n, screen)
	}
	s.Type(ctrlS)
	s.Await("! Tea", "last failed", "○ CI")
}
