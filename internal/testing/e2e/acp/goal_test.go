package acp_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// The goal comes from an ordinary message, whose turn no command waits for.
func TestAGoalHasItsFinalCheckBeforeTheTurnEnds(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Always(model.Say("Thinking.")))
		e := open(w, version)
		harness.Contains(t, e.begin("/goal ship it --check echo >> ../runs; test $(( $(wc -l < ../runs) % 2 )) = 1")(), "no progress")
		w.Model.SetScript(func(r *model.Request) model.Reply {
			switch last := r.Last(); {
			case r.HasTool("structured_output"):
				return model.Call("structured_output", args{"verdict": "accept", "gaps": []string{}})
			case strings.Contains(last.Text, "<goal_round>"):
				return model.Call("update_goal", args{"action": "complete"})
			case last.Role != model.ToolResult:
				return model.Call("update_goal", args{"action": "resume"})
			}
			return model.Say("Done.")
		})
		harness.Contains(t, e.begin("go on")(), "error: ", "the goal is paused")
		harness.Contains(t, e.heard(""), "its check no longer passes")
	})
}

func TestATurnDoesNotEndWellWhileItsCommandRuns(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Replies(
			model.Call("bash", args{"command": `until test -e release -o ! -d "$PWD"; do sleep 0.05; done`, "timeout": 1}),
			model.Say("It is building."), model.Fail(400, "the late failure"),
		))
		e := open(w, version)
		end := e.begin("build")
		e.awaitText("It is building.")
		if version == 2 { // the prompt is given back, with no stop reason
			harness.Eventually(t, "idle", func() bool {
				states := e.updates("state_update")
				return states[len(states)-1].Get("state").Str == "idle"
			})
		}
		w.Write("release", "")
		harness.Contains(t, end(), "error", "the late failure")
	})
}
