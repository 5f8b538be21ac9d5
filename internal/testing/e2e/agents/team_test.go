package agents_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func update(task string, revision int, action string) model.Reply {
	return model.Call("team_task_update", args{"task_id": task, "revision": revision, "action": action})
}

func teammateOf(r *model.Request) string {
	return regexp.MustCompile(`You are the teammate "(\w+)"`).FindStringSubmatch(r.System)[1]
}

// threeTeammates splits a change three ways. Until the restart, ann finishes,
// bob stops with his work uncommitted, and cyd waits for bob's task.
func threeTeammates(restarted *atomic.Bool) model.Script {
	plan := model.Call("team_task_create", args{"subject": "ann"}).Call("team_task_create", args{"subject": "bob"}).
		Call("team_task_create", args{"subject": "cyd", "blockedBy": []string{"task-2"}})
	for _, name := range []string{"ann", "bob", "cyd"} {
		plan = plan.Call("spawn_teammate", args{"name": name, "task": "do your part", "isolation": "worktree"})
	}
	const commit = "git add -A && git commit -qm part"
	untilRestart := func(reply model.Reply) model.Reply {
		if !restarted.Load() {
			return hang()
		}
		return reply
	}
	return func(r *model.Request) model.Reply {
		switch {
		case isLead(r) && r.Step() == 0:
			return plan
		case isLead(r) && r.Contains("host-exit") && !r.Contains("it resumed bob"):
			return model.Call("send_message", args{"agent_id": "bob", "message": "carry on"})
		case isLead(r) && r.Contains("bob's result") && r.Contains("cyd's result") && r.Last().Role != model.ToolResult:
			return bash("git merge -q --no-edit $(git branch --format='%(refname)' --list 'pi-dsh/*')")
		case isLead(r):
			return model.Say("noted")
		}
		return map[string]model.Script{
			"ann": steps(update("task-1", 1, "claim"), bash("echo a > a && "+commit), update("task-1", 2, "complete"), model.Say("ann's result")),
			"bob": steps(update("task-2", 1, "claim"), bash("echo b > b"), untilRestart(bash(commit)),
				update("task-2", 2, "complete").Call("send_message", args{"agent_id": "cyd", "message": "yours is ready"}), model.Say("bob's result")),
			"cyd": steps(update("task-3", 1, "claim"), model.Say("cyd is blocked"), update("task-3", 1, "claim"), bash("echo c > c && "+commit),
				update("task-3", 2, "complete"), model.Say("cyd's result")),
		}[teammateOf(r)](r)
	}
}

func TestATeamSurvivesARestartHalfway(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			var restarted atomic.Bool
			w := harness.New(t, threeTeammates(&restarted))
			makeRepository(w)
			first := w.Start("-p", "split the change")
			lastRequest(w, func(r *model.Request) bool { return isChild(r) && teammateOf(r) == "bob" && r.Step() == 2 })
			lastRequest(w, func(r *model.Request) bool {
				return isLead(r) && r.Contains("ann's result") && r.Contains("cyd is blocked")
			})
			first.Signal(signal)
			first.Wait()

			restarted.Store(true)
			w.Expect(0, "-c", "-p", "go on")
			heard := lastRequest(w, isLead).Text()
			once(t, heard, "ann's result", "bob's result", "cyd's result", "cyd is blocked", "Agent bob (bob) ended [failed/host-exit]", "stopped.\nIt changed 1 file: added b")
			if n := strings.Count(heard, ") ended ["); n != 5 {
				t.Errorf("the lead got %d notices for 5 activations:\n%s", n, heard)
			}
			harness.Contains(t, lastRequest(w, func(r *model.Request) bool { return isChild(r) && teammateOf(r) == "cyd" }).Text(), "blocked by task-2", "from agent bob")
			if got := w.Sh("cat a b c"); got != "a\nb\nc" {
				t.Errorf("the merged files hold %q", got)
			}
			board := map[string]string{}
			for _, change := range w.Entries("pi-dsh/team-tasks") {
				board[change.Get("data.0.id").Str] = change.Get("data.#.[status,owner]").Raw
			}
			if got := fmt.Sprint(board); got != `map[task-1:[["completed","ann"]] task-2:[["completed","bob"]] task-3:[["completed","cyd"]]]` {
				t.Errorf("the last changes of the board are %s", got)
			}
		})
	}
}

func TestOnlyOneTeammateWinsAClaim(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	l := newLead(t, "", echoResults(update("task-1", 1, "claim").After(release)))
	harness.Contains(t, l.call("team_task_create", args{"subject": "the prize"}), "task-1 [pending] rev=1 READY")
	for i := range 5 {
		l.start("spawn_teammate", args{"name": fmt.Sprint("m", i), "task": "claim it"})
	}
	close(release)
	heard := l.heard()
	once(t, heard, "task-1 [in_progress] @m")
	if n := strings.Count(heard, "TEAM_TASK_STALE_REVISION"); n != 4 {
		t.Errorf("%d claims were stale, want 4", n)
	}
	harness.Lacks(t, string(lastRequest(l.w, isChild).Body), `"assign"`, `"owner"`, `"spawn_teammate"`)
}

func TestTeammatesNamesAndLimits(t *testing.T) {
	t.Parallel()
	l := newLead(t, `{"maxTeamMembers":2,"maxTeamTasks":1}`, echoResults(model.Call("list_agents", args{})))
	spawn := func(name string, with args) string {
		with["name"], with["task"] = name, "look around"
		return l.call("spawn_teammate", with)
	}
	for _, name := range []string{"Ann", "1st", "lead", strings.Repeat("a", 33)} {
		harness.Contains(t, spawn(name, args{}), "INVALID_ARGUMENT")
	}
	makeRepository(l.w)
	l.w.Sh("git branch pi-dsh") // no branch can then be made below that name
	harness.Contains(t, spawn("ann", args{"isolation": "worktree"}), "Error: git branch")
	harness.Contains(t, spawn("ann", args{}), "never reused")
	harness.Contains(t, spawn("bob", args{"description": "tester"}), "Started")
	harness.Contains(t, l.wait("bob"), "failed depth=1 name=ann", "name=bob role=teammate", "tester")
	l.restart()
	harness.Contains(t, spawn("cyd", args{}), "TEAM_MEMBER_LIMIT")
	harness.Lacks(t, l.heard(), "Agent ann")

	l.call("team_task_create", args{"subject": "only one", "writeScopes": []string{"./src/"}})
	harness.Contains(t, l.call("team_task_create", args{"subject": "another"}), "TEAM_TASK_LIMIT")
	assign := args{"task_id": "task-1", "revision": 1, "action": "assign", "owner": "zed"}
	harness.Contains(t, l.call("team_task_update", assign), `no teammate is named "zed"`)
	assign["owner"] = "bob"
	harness.Contains(t, l.call("team_task_update", assign), "task-1 [in_progress] @bob rev=2", "write scopes: src")
	harness.Contains(t, l.Type("/agents"), "✓ bob", "✗ ann", "● task-1 only one  (@bob)")
	l.call("team_task_update", args{"task_id": "task-1", "revision": 2, "action": "delete"})
	harness.Contains(t, l.call("team_task_get", args{"task_id": "task-1"}), "was deleted")
	harness.Contains(t, l.call("team_task_list", nil), "No tasks.")
	harness.Contains(t, l.call("team_task_create", args{"subject": "another"}), "task-2")
}

func TestWaitingForAnyChangeEndsAtABoardWrite(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", func(r *model.Request) model.Reply {
		// It keeps writing, so one write is sure to fall within the wait.
		return model.Call("team_task_update", args{"task_id": "task-1", "revision": r.Step() + 1, "action": "edit"}).Paced(8, 5*time.Millisecond)
	})
	l.call("team_task_create", args{"subject": "busywork"})
	l.start("spawn_teammate", args{"name": "ann", "task": "edit"})
	if got := l.call("wait_agent", nil); got != "changed" {
		t.Errorf("the wait gave %q", got)
	}
}

func TestATeammateCannotResumeOneThatTheUserStopped(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", byTask(map[string]model.Script{
		"hang": steps(hang()),
		"tell": func(r *model.Request) model.Reply {
			return steps(model.Call("send_message", args{"agent_id": "ann", "message": "yours is ready"}), model.Say(r.Last().Text))(r)
		},
	}))
	l.call("spawn_teammate", args{"name": "ann", "task": "hang"})
	l.Type("/agents interrupt ann")
	l.call("spawn_teammate", args{"name": "bob", "task": "tell"})
	harness.Contains(t, l.call("wait_agent", args{"agent_id": "bob"}), "the user stopped ann")
	harness.Contains(t, l.call("agent_status", args{"agent_id": "ann"}), "killed/interrupted")
}
