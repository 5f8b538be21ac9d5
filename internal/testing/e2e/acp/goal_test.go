package acp_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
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
			idle := func() bool {
				states := e.updates("state_update")
				return states[len(states)-1].Get("state").Str == "idle"
			}
			harness.Eventually(t, "idle", idle)
			e.must("session/prompt", e.text("/goal"))
			e.awaitText("There is no goal.")
			harness.Eventually(t, "idle after the command", idle)
		}
		w.Write("release", "")
		harness.Contains(t, end(), "error", "the late failure")
	})
}

func TestLeavingPromisedWorkCancelsItsTurn(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Replies(
			model.Call("bash", args{"command": `while test -d "$PWD"; do sleep 0.05; done`, "timeout": 1}), model.Say("It is building."),
		))
		e := open(w, version)
		end := e.begin("build")
		e.awaitText("It is building.")
		if version == 2 {
			harness.Eventually(t, "idle", func() bool {
				states := e.updates("state_update")
				return states[len(states)-1].Get("state").Str == "idle"
			})
		}
		e.must("session/prompt", e.text("/new"))
		e.equal(end(), "cancelled")
		e.await("", "before the work that it waited for")
		e.say("/goal")
	})
}

func TestAGoalSetDuringAnUnpromptedRunIsAnsweredFor(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	w := harness.New(t, model.Replies(
		model.Call("bash", args{"command": `until test -e release -o ! -d "$PWD"; do sleep 0.05; done`, "run_in_background": true}),
		model.Say("It is building."), model.Say("It is built.").EndAfter(release), model.Fail(400, "the late failure"),
	))
	e := open(w, 1)
	e.say("build")
	w.Write("release", "")
	e.awaitText("It is built.")
	end := e.begin("/goal ship it")
	e.awaitText("ship it")
	close(release)
	harness.Contains(t, end(), "error", "the late failure")
}

func TestAMessageToAChildIsAnsweredFor(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *model.Request) model.Reply {
		if r.Last().Text == "delegate" {
			return model.Call("subagent", args{"task": "look around", "label": "scout"})
		}
		return model.Say("Done.")
	})
	e := open(w, 1)
	e.say("delegate")
	w.Model.SetScript(model.Always(model.Fail(400, "the late failure")))
	harness.Contains(t, e.begin("/agents message scout look again")(), "error", "the late failure")
}

func TestInputThatAnExtensionTakesIsAnsweredFor(t *testing.T) {
	testenv.Need(t, "node")
	testenv.Need(t, "pi")
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Always(model.Fail(400, "the late failure")))
		w.Write("reword.js", `export default (pi) => pi.on("input", ({ text }) => {
			if (text !== "go") return;
			pi.sendUserMessage("build it");
			return { action: "handled" };
		});`)
		harness.Contains(t, open(w, version, "-e", w.Path("reword.js")).begin("go")(), "error", "the late failure")
	})
}

func TestAHandoffDuringARunIsAnsweredFor(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "node")
	testenv.Need(t, "pi")
	w := harness.New(t, model.Replies(model.Say("It is building.").EndAfter(t.Context().Done()), model.Fail(400, "the late failure")))
	w.Write("handoff.js", `export default (pi) => pi.registerCommand("handoff", {
		handler: (_, ctx) => ctx.newSession({ withSession: (next) => { next.sendUserMessage("the rest"); } }),
	});`)
	e := open(w, 1, "-e", w.Path("handoff.js"))
	first := e.begin("build")
	e.awaitText("It is building.")
	harness.Contains(t, e.begin("/handoff")(), "error", "the late failure")
	e.equal(first(), "cancelled")
}

func TestATurnFollowsAnExtensionsOwnHandoff(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		half := model.Say("Half done.")
		w := harness.New(t, model.Replies(half, half, model.Say("All done."), half, model.Fail(400, "the late failure")))
		w.InstallHandoff()
		e := open(w, version)
		e.say("build")
		harness.Contains(t, e.transcript(), "All done.")
		harness.Contains(t, e.begin("build more")(), "error", "the late failure")

		slow := model.Call("bash", map[string]any{"command": `until test -e go -o ! -d "$PWD"; do sleep 0.05; done`, "timeout": 1})
		w.Model.SetScript(model.Replies(slow, half, model.Say("All done."), model.Say("Hello.")))
		harness.Contains(t, e.begin("build slowly")(), "error", "still ran")
		w.Write("go", "")
		e.say("greet me")
	})
}

func TestATurnFailsIfAHandlerOfItsEndBreaksTheGoal(t *testing.T) {
	testenv.Need(t, "node")
	testenv.Need(t, "pi")
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Replies(
			model.Call("update_goal", args{"action": "complete"}),
			model.Call("structured_output", args{"verdict": "accept", "gaps": []string{}}),
			model.Say("Done."), model.Fail(400, "the late failure"),
		))
		w.Write("done", "")
		w.Write("tidy.js", `export default (pi) => pi.on("agent_settled", () => pi.exec("rm", ["done"]));`)
		e := open(w, version, "-e", w.Path("tidy.js"))
		harness.Contains(t, e.begin("/goal ship it --check test -e done")(), "error", "the late failure")
		harness.Contains(t, e.heard(""), "its check no longer passes")
	})
}
