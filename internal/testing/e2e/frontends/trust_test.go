package frontends_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestNoProtocolEchoesASecretThatTheModelWrites(t *testing.T) {
	t.Parallel()
	const token = "ghp_7Yt2Re9Wq4Lk1Jh6Gf3Ds8Az5Xc0Vb7Nm4Pl"
	for _, name := range []string{"json", "rpc", "acp"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := &user{World: harness.New(t, modeltest.Replies(
				modeltest.Say("I use "+token).Call("write", object{"path": "file", "content": token}), modeltest.Say("Finished.")))}
			u.Env = append(u.Env, "GH_TOKEN="+token)
			frontEnds[name](u, nil)
			u.say("go", "Finished.")
			u.check("the file has the real value", u.Read("file") == token)
			harness.Contains(t, u.shown(), "[secret:GH_TOKEN")
			harness.Lacks(t, u.shown(), token[:8], token[len(token)-8:])
		})
	}
}

// completesGoal claims the goal whenever it is active, and has every claim accepted.
func completesGoal(w *harness.World) modeltest.Script {
	return func(r *modeltest.Request) modeltest.Reply {
		goals := w.Entries("pi-dsh/goal")
		switch g := goals[len(goals)-1].Get("data"); {
		case r.HasTool("structured_output"):
			return modeltest.Call("structured_output", object{"verdict": "accept", "gaps": []string{}})
		case g.Get("status").Str == "active":
			return modeltest.Call("update_goal", object{"goal_id": g.Get("id").Str, "revision": g.Get("revision").Int(), "action": "complete"})
		}
		return modeltest.Say("Finished.")
	}
}

func TestProtocolsGiveAGoalItsFinalCheck(t *testing.T) {
	t.Parallel()
	const countRuns = "echo >> ../runs; "
	for _, name := range []string{"rpc", "acp"} {
		for check, holds := range map[string]bool{"true": true, "test $(( $(wc -l < ../runs) % 2 )) = 1": false} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				u := &user{World: harness.New(t, nil)}
				u.Model.SetScript(completesGoal(u.World))
				u.Write("check.sh", countRuns+check)
				frontEnds[name](u, nil)
				u.say("/goal finish it --check sh check.sh", "Finished.")
				if !holds {
					u.exited(api.ExitGoalUnmet)
				}
				u.leave()
				u.check("the check ran again", len(u.Read("../runs")) >= 2)
				u.check("a relapse is told", strings.Contains(u.shown(), "no longer passes") != holds)
			})
		}
	}
}

func TestLeavingRPCInTheMiddleOfAGoalIsNoSuccess(t *testing.T) {
	t.Parallel()
	u := &user{World: harness.New(t, modeltest.Always(modeltest.Say("…").Stall()))}
	overRPC(u, []string{"--goal", "finish"})
	u.send("go")
	u.until("the request", func() bool { return u.Model.Count() > 0 })
	u.exited(api.ExitGoalUnmet)
}
