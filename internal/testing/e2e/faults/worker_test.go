//go:build linux

// Package faults_test runs a busy session through the real binary while things go wrong around it.
package faults_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"

	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

type args = map[string]any

// endless is a command that only a kill ends.
const endless = "sleep 600"

var (
	tokenPattern  = regexp.MustCompile(`<token \d+>`)
	childPattern  = regexp.MustCompile(`Started agent (\S+)`)
	serverPattern = regexp.MustCompile(`(bash-\d+) \[bash\] running — server`)
	goalPattern   = regexp.MustCompile(`^Goal (\S+), revision (\d+): active`)
)

// worker plays a lead that pursues a goal with jobs, children and reminders, chosen at
// random, and plays those children. Each piece of work carries a token that is used once.
type worker struct {
	mu     sync.Mutex
	random *rand.Rand
	tokens int
	// steps is how many more replies come before the lead completes its goal.
	steps int
	// hangs lets the lead run a command that never returns.
	hangs bool
}

func isLead(r *model.Request) bool { return !r.HasTool("structured_output") }

func (w *worker) finishAfter(steps int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.steps = steps
}

func (w *worker) allowHangs() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hangs = true
}

func (w *worker) reply(r *model.Request) model.Reply {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case isLead(r):
		return w.lead(r)
	case strings.Contains(r.Messages[0].Text, "<objective>"):
		return model.Call("structured_output", args{"verdict": "accept", "gaps": []string{}})
	case r.Step() == 0:
		return model.Call("bash", args{"command": w.command("true")})
	}
	return model.Say("The task is done.")
}

func (w *worker) token() string {
	w.tokens++
	return fmt.Sprintf("<token %d>", w.tokens)
}

// command leaves a line in the file "ran" each time that it runs.
func (w *worker) command(rest string) string { return "echo '" + w.token() + "' >> ran; " + rest }

func (w *worker) lead(r *model.Request) model.Reply {
	var result string
	if results := r.Results(); len(results) > 0 {
		result = results[0].Text
	}
	listed := strings.HasPrefix(result, "bash-") || result == "No jobs."
	if server := serverPattern.FindStringSubmatch(result); listed && server != nil {
		return model.Call("job_kill", args{"job_id": server[1]})
	}
	if w.steps--; w.steps < 0 {
		return complete(r, result)
	}
	if listed && !strings.Contains(result, "] running") {
		return model.Say("That is enough for one round.")
	}
	// Only after other calls, since rounds that do nothing but list the jobs pause the goal.
	if w.random.IntN(4) == 0 && result != "" {
		return model.Call("job_list", nil)
	}
	var reply model.Reply
	for range 1 + w.random.IntN(2) {
		reply = w.addCall(reply, r)
	}
	return reply.Think("Hm.")
}

func (w *worker) addCall(reply model.Reply, r *model.Request) model.Reply {
	children := childPattern.FindAllStringSubmatch(r.Text(), -1)
	switch choice := w.random.IntN(9); {
	case choice < 2:
		return reply.Call("bash", args{"command": w.command("sleep 0.03; exit 3"), "run_in_background": true})
	case choice == 2:
		return reply.Call("bash", args{"command": w.command(endless), "run_in_background": true, "description": "server"})
	case choice < 5:
		return reply.Call("subagent", args{"task": w.token()})
	case choice == 5 && len(children) > 0:
		return reply.Call("send_message", args{"agent_id": children[len(children)-1][1], "message": w.token()})
	case choice == 6:
		return reply.Call("schedule_create", args{"title": "Reminder", "prompt": w.token(), "after_seconds": 1})
	case choice == 7 && w.hangs:
		return reply.Call("bash", args{"command": w.command(endless)})
	}
	return reply.Call("bash", args{"command": w.command("true")})
}

func complete(r *model.Request, result string) model.Reply {
	if r.Contains("The audit accepted the work") {
		return model.Say("All done.")
	}
	if goal := goalPattern.FindStringSubmatch(result); goal != nil {
		return model.Call("update_goal", fmt.Sprintf(`{"goal_id":%q,"revision":%s,"action":"complete"}`, goal[1], goal[2]))
	}
	return model.Call("get_goal", nil)
}
