package extensions

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

// recorder notes the events of a run that every provider and tool gives alike.
const recorder = `
pi.registerTool({ name: "echo", label: "", description: "Echo.", parameters: none, execute: async (_id, _args, _signal, update) => { update(text("half")); return text("whole") } });
for (const type of ["session_start", "resources_discover", "input", "before_agent_start", "agent_start", "turn_start", "message_start", "context", "context_with_system",
	"before_provider_headers", "before_provider_request", "after_provider_response", "message_end", "tool_execution_start", "tool_call", "tool_execution_update", "tool_result",
	"tool_execution_end", "turn_end", "agent_end", "agent_before_settle", "agent_settled", "session_shutdown"]) {
	pi.on(type, async (event, ctx) => {
		await new Promise((resume) => setTimeout(resume, 1));
		if (event.message?.role !== "system") note([type, event.reason, event.turnIndex, type.startsWith("message") ? event.message.role : undefined, ctx.isIdle() ? "idle" : undefined].filter((part) => part !== undefined).join(" "));
	});
}`

const wantEvents = `session_start startup idle
resources_discover startup idle
input idle
before_agent_start
agent_start
turn_start 0
message_start user
message_end user
context
context_with_system
before_provider_headers
before_provider_request
after_provider_response
message_start assistant
message_end assistant
tool_execution_start
tool_call
tool_execution_update
tool_result
tool_execution_end
message_start toolResult
message_end toolResult
turn_end 0
turn_start 1
context
context_with_system
before_provider_headers
before_provider_request
after_provider_response
message_start assistant
message_end assistant
turn_end 1
agent_end
agent_before_settle
agent_settled idle
session_shutdown quit idle
`

func TestEventsComeInOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("echo", args{}), say("done"))
	install(w, "recorder.ts", recorder)
	live := open(w)
	live.Prompt("go")
	w.Must(live.Close())
	if got := notes(w); got != wantEvents {
		t.Errorf("got:\n%s", got)
	}
	harness.Contains(t, lastResult(w), "whole")
	if comparing() {
		w := newWorld(t, call("echo", args{}), say("done"))
		install(w, "recorder.ts", recorder)
		if run(w, "pi", "-p", "go"); notes(w) != wantEvents {
			t.Errorf("Pi's order:\n%s", notes(w))
		}
	}
}

func TestAMessageForTheNextTurnOutlastsARunThatNeverBegan(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("done"))
	install(w, "later.ts", `
		pi.on("session_start", () => pi.sendMessage({ customType: "later", content: "kept for later", display: false }, { deliverAs: "nextTurn" }));
		pi.on("before_agent_start", (e, ctx) => { if (e.prompt === "stopped") ctx.abort() });`)
	live := open(w)
	live.Type("stopped")
	live.Settle()
	live.Session().TakeBack()
	live.Prompt("go")
	harness.Contains(t, string(w.Model.Last().Body), "kept for later")
}
