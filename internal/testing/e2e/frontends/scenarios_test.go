// Package frontends_test runs the same scenarios through every front end of the real binary.
package frontends_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// answer runs what follows "run" or "ask to", and otherwise says what it heard.
func answer(r *modeltest.Request) modeltest.Reply {
	// The packs add messages of their own behind the user's.
	said := slices.DeleteFunc(slices.Clone(r.Messages), func(m modeltest.Message) bool { return strings.HasPrefix(m.Text, "<pi_dsh>") })
	last := said[len(said)-1]
	if last.Role == modeltest.ToolResult {
		return modeltest.Say("Finished.")
	}
	if command, found := strings.CutPrefix(last.Text, "run "); found {
		return modeltest.Call("bash", object{"command": command})
	}
	if command, found := strings.CutPrefix(last.Text, "ask to "); found {
		return modeltest.Call("bash", object{"command": command, "sandbox_permissions": "danger-full-access", "justification": "it must write"})
	}
	if last.Text == "wonder" {
		return modeltest.Call("ask_user_question", object{"questions": []object{{"question": "Go on?", "options": []string{"Yes, go", "Yes, slowly"}}}})
	}
	if strings.Contains(r.Text(), "say nothing") {
		return modeltest.Say("")
	}
	if last.Text == "fail" {
		return modeltest.Fail(400, "the model is retired")
	}
	return modeltest.Say("Heard:" + strings.Fields(last.Text)[0])
}

// held stays in a tool call until the file "go" exists.
const held = "run touch started; until [ -e go ]; do sleep 0.02; done; touch ended"

var scenarios = []struct {
	name  string
	flags []string
	run   func(u *user)
}{
	{"tool call", nil, func(u *user) {
		u.say("run echo made > file", "Finished.")
		u.check("the file", u.Read("file") == "made\n")
		u.exited(api.ExitDone)
	}},
	{"model command", nil, func(u *user) {
		u.say("one", "Heard:one")
		u.command("/model scripted/other", func() bool { return len(u.Entries("model_change")) == 2 })
		u.say("two", "Heard:two")
		u.check("the other model is asked", u.Model.Last().Model == modeltest.OtherModelID)
		harness.Lacks(u.T, u.Model.Last().Text(), "/model")
	}},
	{"name command", nil, func(u *user) {
		u.say("one", "Heard:one")
		u.command("/name Tidy up", func() bool { return len(u.Entries("session_info")) > 0 })
		u.check("the name, and no request", u.Entries("session_info")[0].Get("name").Str == "Tidy up" && u.Model.Count() == 1)
	}},
	{"undo command", nil, func(u *user) {
		u.say("one", "Heard:one")
		u.say("run touch regretted", "Finished.")
		u.check("the file", u.Exists("regretted"))
		u.command("/undo", func() bool { return !u.Exists("regretted") })
		u.sees("removed regretted")
		u.say("two", "Heard:")
		u.check("one is remembered", u.Model.Last().Contains("Heard:one"))
		harness.Lacks(u.T, u.Model.Last().Text(), "Finished.")
	}},
	{"question", []string{"--sandbox", "read-only"}, func(u *user) {
		u.send("ask to touch allowed")
		if u.approve != nil {
			u.approve()
		}
		u.finish("Finished.")
		u.check("it runs if, and only if, somebody approved", u.Exists("allowed") == (u.approve != nil))
	}},
	{"permission", []string{"--ask"}, func(u *user) {
		u.send("run touch allowed")
		if u.approve != nil {
			u.approve()
		}
		u.finish("Finished.")
		u.check("it runs if, and only if, somebody approved", u.Exists("allowed") == (u.approve != nil))
	}},
	{"the model's question", nil, func(u *user) {
		if u.approve == nil {
			u.T.Skip("there is nobody to ask")
		}
		u.send("wonder")
		u.approve()
		u.finish("Finished.")
		harness.Contains(u.T, u.Model.Last().Text(), "→ Yes")
	}},
	{"steering", nil, func(u *user) {
		if u.steer == nil {
			u.T.Skip("this front end takes no input during a run")
		}
		u.send(held)
		u.until("the command", func() bool { return u.Exists("started") })
		u.steer("left")
		u.until("the queue", func() bool { return len(u.Entries("pi-dsh/inbox")) > 0 })
		u.Write("go", "")
		u.finish("Heard:left")
		u.check("the call ends, and the very next request is steered", u.Exists("ended") && u.Model.Count() == 2)
	}},
	{"abort", nil, func(u *user) {
		u.send(held)
		u.until("the command", func() bool { return u.Exists("started") })
		u.stop()
		u.wait()
		u.exited(api.ExitInterrupted)
		u.Write("go", "")
		u.say("again", "Heard:again")
		u.check("the command is gone, and the model was asked nothing between", !u.Exists("ended") && u.Model.Count() == 2)
		u.exited(api.ExitDone)
	}},
	{"unmet goal", nil, func(u *user) {
		u.say("one", "Heard:one")
		u.say("/goal finish it", "paused")
		u.exited(api.ExitGoalUnmet)
	}},
	{"no answer", nil, func(u *user) {
		u.say("say nothing", "no answer")
		u.exited(api.ExitFailed)
	}},
	{"model failure", nil, func(u *user) {
		u.say("fail", "the model is retired")
		u.exited(api.ExitFailed)
		u.say("again", "Heard:again")
		u.exited(api.ExitDone)
	}},
}

func TestEveryFrontEndBehavesAlike(t *testing.T) {
	t.Parallel()
	for _, scenario := range scenarios {
		for name, open := range frontEnds {
			t.Run(scenario.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				u := &user{World: harness.New(t, answer)}
				open(u, scenario.flags)
				scenario.run(u)
			})
		}
	}
}
