package mcp_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

type client struct {
	*sdk.ClientSession
	w *harness.World
}

func serve(w *harness.World, flags ...string) client {
	cmd := w.Command(harness.Binary(w.T), append([]string{"mcp"}, flags...)...)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).
		Connect(w.T.Context(), &sdk.CommandTransport{Command: cmd, TerminateDuration: harness.Patience}, nil)
	w.Must(err)
	w.T.Cleanup(func() { w.Must(session.Close()) })
	return client{session, w}
}

func (c client) call(name string, arguments args) (said string) {
	c.w.T.Helper()
	result, err := c.CallTool(c.w.T.Context(), &sdk.CallToolParams{Name: name, Arguments: arguments})
	c.w.Must(err)
	for _, part := range result.Content {
		said += part.(*sdk.TextContent).Text + "\n"
	}
	if result.IsError != strings.HasPrefix(said, "Error") {
		c.w.T.Errorf("isError is %v for %s", result.IsError, said)
	}
	return said
}

func TestServesWithoutAModelUnderTheSandbox(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	w := harness.New(t, Replies())
	w.Must(os.Remove(filepath.Join(w.AgentDir, "models.json")))
	w.Configure(`{"sandboxMode": "read-only", "preset": "minimal"}`)
	w.Write("fact.txt", "forty-two")
	configure(w, args{"other": script("touch started")})
	c := serve(w)
	var names []string
	for tool, err := range c.Tools(t.Context(), nil) {
		w.Must(err)
		names = append(names, tool.Name)
	}
	for name, want := range map[string]bool{
		"todo_write": true, "bash": true, "job_output": true, "terminal_open": true, "run_code": true, "subagent": true, "workflow": true,
		"read": false, "tool_search": false, "subagent_fork": false, "exit_plan_mode": false,
	} {
		if slices.Contains(names, name) != want {
			t.Errorf("%s is served: %v, in %q", name, !want, names)
		}
	}
	harness.Contains(t, c.call("run_code", args{"description": "d", "code": "return await tools.read({path: 'fact.txt'})"}), "forty-two")
	harness.Contains(t, c.call("bash", args{"command": "touch made"}), "Read-only")
	harness.Contains(t, c.call("bash", args{}), "invalid arguments")
	harness.Contains(t, c.call("subagent", args{"task": "think"}), "Error", "model")
	// The client may have edited files between calls that are alike, so they are no loop.
	for range 4 {
		harness.Lacks(t, c.call("job_list", nil), "Notice")
	}
	harness.Contains(t, c.call("wait_for_notices", nil), "No job, subagent or workflow is running")
	if w.Exists("made") || w.Exists("started") {
		t.Error("it wrote outside the sandbox, or started an MCP server")
	}
}

func TestAWaitNamesAProgramThatRunsInATerminal(t *testing.T) {
	t.Parallel()
	c := serve(harness.New(t, Replies()))
	c.call("terminal_open", args{})
	c.call("terminal_send", args{"terminal_id": "term-1", "wait_for": "began-42", "input": "sh -c 'echo began-$((6*7)); sleep 600'"})
	harness.Contains(t, c.call("wait_for_notices", nil), "a program is running in term-1")
}

func TestOnlyDelegationAsksTheModel(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Say("the child's answer"), Say("the step's answer")))
	c := serve(w)
	said := c.call("subagent", args{"task": "think"}) + c.call("wait_for_notices", args{"timeout_ms": harness.Patience.Milliseconds()})
	if strings.Count(said, "the child's answer") != 1 {
		t.Errorf("the client heard: %s", said)
	}
	harness.Contains(t, c.call("workflow", args{"meta": args{"name": "w", "description": "d"}, "script": "return await agent('step')"}), "the step's answer")
	w.Must(c.Close())
	if w.Model.Count() != 2 || len(w.Sessions()) > 0 {
		t.Errorf("%d requests; among the user's sessions: %q", w.Model.Count(), w.Sessions())
	}
}

func TestPiUsesJobsAndTerminals(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "pi")
	w := harness.New(t, Replies(
		Call("mcp__dsh__bash", args{"command": "echo built-$((6*7)) | tee built.txt", "run_in_background": true}),
		Call("mcp__dsh__wait_for_notices", nil),
		Call("mcp__dsh__terminal_open", args{}),
		Call("mcp__dsh__terminal_send", args{"terminal_id": "term-1", "wait_for": "typed-42", "input": "test -t 0 && echo typed-$((6*7))"}),
		Say("all done")))
	configure(w, args{"dsh": args{"command": harness.Binary(t), "args": []string{"mcp"}, "exposure": "direct"}})
	exit := w.Launch(w.Command("pi", "--offline", "--no-session", "-p", "go")).Wait()
	harness.Contains(t, exit.Stdout+exit.Stderr, "all done")
	harness.Contains(t, w.Model.Last().Text(), "Notice: ", "typed-42")
	harness.Contains(t, w.Read("built.txt"), "built-42")
}
