// Package runners_test sends children to other machines: through a real sshd and, if asked, a real cluster.
package runners_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

type object = map[string]any

func encode(value any) string {
	encoded, _ := json.Marshal(value) // the tests' own values always encode
	return string(encoded)
}

func bash(command string) model.Reply { return model.Call("bash", object{"command": command}) }

// task spells out a reply for each step. The scripted model makes them, and then reports every result.
func task(steps ...model.Reply) string {
	var calls [][]model.ToolCall
	for _, step := range steps {
		calls = append(calls, step.Calls)
	}
	return encode(calls)
}

// obey makes a call again when it is told that the call was lost.
func obey(r *model.Request) model.Reply {
	var steps [][]model.ToolCall
	_ = json.NewDecoder(strings.NewReader(r.Messages[0].Text)).Decode(&steps) // any other task has no steps
	var results []string
	done := 0
	for _, m := range r.Of(model.ToolResult) {
		results = append(results, m.Text)
		if !strings.HasPrefix(m.Text, "Error: this bash call was lost") && !strings.HasPrefix(m.Text, "Error: this write call was lost") {
			done++
		}
	}
	if done < len(steps) {
		return model.Reply{Calls: steps[done]}
	}
	return model.Say(strings.Join(results, "\n"))
}

// newWorld has a repository with uncommitted work, and a runner named "far".
func newWorld(t *testing.T, script model.Script, runner, more object) *harness.World {
	testenv.Need(t, "git")
	w := harness.New(t, script)
	config := object{"runners": object{"far": runner}}
	for key, value := range more {
		config[key] = value
	}
	w.Configure(encode(config))
	w.Write("README", "hello\n")
	w.Write(".gitignore", "*.log\n.env\n")
	w.Sh("git init -q -b main; git config user.name test; git config user.email test@example.com; git add -A; git commit -qm first; echo dirty >> README")
	return w
}

func workflow(script string, args any) model.Reply {
	return model.Call("workflow", object{"meta": object{"name": "test", "description": "test"}, "script": script, "args": args})
}

// oneChild is a prompt that runs a child on the runner and merges its work.
func oneChild(options object, steps ...model.Reply) string {
	return task(workflow(`return await agent(args.task, {runner: "far", merge: true, ...args.options})`, object{"task": task(steps...), "options": options}))
}

func lines(from, to int) (text string) {
	for n := from; n <= to; n++ {
		text += fmt.Sprintln(n)
	}
	return text
}
