// Package agents_test tests delegation through the real binary and the real roster.
package agents_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
	"github.com/pi-dsh/pi-dsh/subagents"
)

type args = map[string]any

// never holds a reply back until its client goes away.
var never = make(chan struct{})

func hang() model.Reply { return model.Say("too late").After(never) }

func isLead(r *model.Request) bool { return !r.HasTool("structured_output") }

// callsIn is a prompt or task that the scripted model obeys by making a reply's calls.
func callsIn(reply model.Reply) string {
	encoded, _ := json.Marshal(reply.Calls) // strings always encode
	return "do " + string(encoded)
}

// obey plays a lead that makes the calls which the user spells out and otherwise says "ok".
func obey(children model.Script) model.Script {
	return func(r *model.Request) model.Reply {
		if !isLead(r) {
			return children(r)
		}
		for i := len(r.Messages) - 1; i >= 0 && r.Messages[i].Role == model.User; i-- {
			var reply model.Reply
			if order, ok := strings.CutPrefix(r.Messages[i].Text, "do "); ok && json.Unmarshal([]byte(order), &reply.Calls) == nil {
				return reply
			}
		}
		return model.Say("ok")
	}
}

// steps answers a conversation's nth request with the nth reply, and later ones with the last.
func steps(replies ...model.Reply) model.Script {
	return func(r *model.Request) model.Reply { return replies[min(r.Step(), len(replies)-1)] }
}

// byTask chooses a child's script by its whole task.
func byTask(scripts map[string]model.Script) model.Script {
	return func(r *model.Request) model.Reply { return scripts[r.Messages[0].Text](r) }
}

// lead is a session whose model does as it is told.
type lead struct {
	*harness.Live
	w *harness.World
}

func newLead(t testing.TB, config string, children model.Script) *lead {
	w := harness.New(t, obey(children))
	if config != "" {
		w.Configure(config)
	}
	return &lead{w.Open(roster.Options{}), w}
}

func (l *lead) restart() { l.Live = l.Reopen() }

// call has the lead use a tool, and returns the result without waiting for any child.
func (l *lead) call(tool string, with args) string {
	l.w.T.Helper()
	if with == nil {
		with = args{}
	}
	l.Type(callsIn(model.Call(tool, with)))
	outcome, err := l.Session().Wait(l.w.T.Context())
	if l.w.Must(err); outcome.Status != agent.Completed {
		l.w.T.Fatalf("%s: %+v", tool, outcome)
	}
	ends := l.Events(agent.ToolEnd)
	return ends[len(ends)-1].Result.Content.Text()
}

// start calls a tool that starts a child, and returns the child's id.
func (l *lead) start(tool string, with args) string {
	l.w.T.Helper()
	result := l.call(tool, with)
	found := regexp.MustCompile(`^Started agent (\S+)`).FindStringSubmatch(result)
	if found == nil {
		l.w.T.Fatalf("%s did not start a child: %s", tool, result)
	}
	return found[1]
}

// run starts a subagent and returns what wait_agent says of its end.
func (l *lead) run(with args) string {
	l.w.T.Helper()
	return l.wait(l.start("subagent", with))
}

func (l *lead) wait(id string) string {
	l.w.T.Helper()
	return l.call("wait_agent", args{"agent_id": id})
}

func (l *lead) record(id string) subagents.Record {
	l.w.T.Helper()
	r, err := l.Session().Tree().Find(id)
	l.w.Must(err)
	return r
}

// heard returns everything that the lead's model has been told, apart from tool results.
func (l *lead) heard() string {
	l.w.T.Helper()
	l.Settle()
	l.Prompt("anything new?")
	var told []string
	for _, m := range lastRequest(l.w, isLead).Of(model.User) {
		told = append(told, m.Text)
	}
	return strings.Join(told, "\n")
}

func lastRequest(w *harness.World, match func(*model.Request) bool) *model.Request {
	var last *model.Request
	harness.Eventually(w.T, "a matching request", func() bool {
		for _, r := range w.Model.Requests() {
			if match(r) {
				last = r
			}
		}
		return last != nil
	})
	return last
}

func isChild(r *model.Request) bool { return !isLead(r) }

func hasTask(task string) func(*model.Request) bool {
	return func(r *model.Request) bool { return isChild(r) && r.Messages[0].Text == task }
}

func once(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if n := strings.Count(text, part); n != 1 {
			t.Errorf("%q appears %d times, want once, in:\n%s", part, n, text)
		}
	}
}

func makeRepository(w *harness.World) {
	testenv.Need(w.T, "git")
	w.Write("README", "hello\n")
	w.Write(".gitignore", "*.log\n")
	w.Sh("git init -q -b main; git config user.name test; git config user.email test@example.com; git add -A; git commit -qm first")
}

func bash(command string) model.Reply { return model.Call("bash", args{"command": command}) }

// echoResults ends a child's work by reporting what its last calls returned.
func echoResults(first ...model.Reply) model.Script {
	return func(r *model.Request) model.Reply {
		if r.Step() < len(first) {
			return first[r.Step()]
		}
		var results []string
		for _, m := range r.Of(model.ToolResult) {
			results = append(results, m.Text)
		}
		return model.Say("results: " + strings.Join(results, "\n"))
	}
}
