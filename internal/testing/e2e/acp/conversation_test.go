package acp_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestARunStreamsAndReplaysWithTheSameIDs(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		hold := make(chan struct{})
		w := harness.New(t, model.Replies(
			model.Say("On it.").Think("pondering").Call("write", args{"path": "a.txt", "content": "one\ntwo"}).
				Call("todo_write", args{"todos": []args{{"content": "mend it", "status": "in_progress"}}}).EndAfter(hold),
			model.Call("edit", args{"path": "a.txt", "edits": []args{{"oldText": "two", "newText": "three"}}}).Call("read", args{"path": "absent"}),
			model.Say("Done."), model.Say("The todo has to wait."), model.Say("Again."),
		))
		e := open(w, version)
		end := e.begin("make a file")
		e.awaitText("On it.")
		close(hold)
		e.equal(end(), "end_turn")
		e.equal(w.Read("a.txt"), "one\nthree")
		harness.Contains(t, e.heard("tool_call"), `"locations":[{"path":"`+w.Path("a.txt"), `"kind":"edit"`, `"status":"failed"`, []string{
			`"oldText":"one\ntwo","newText":"one\nthree"`, `+++ ` + w.Path("a.txt") + `\n@@ -1,2 +1,2 @@\n one\n-two\n`,
		}[version-1])
		harness.Contains(t, e.heard("tool_call"), "```\\nCreated a.txt")
		harness.Contains(t, e.heard("plan"), `{"content":"mend it","priority":"medium","status":"in_progress"}`)
		harness.Contains(t, e.heard("usage_update"), `"currency":"USD"`)
		live := e.transcript()
		harness.Contains(t, live, ": pondering\n", ": On it.\n", ": Done.")
		e.quit()

		cold := connect(w, version)
		harness.Contains(t, cold.must("session/list", args{"cwd": w.Workspace}).Raw, e.session, "make a file")
		cold.reopen(e.session)
		cold.equal(cold.transcript(), live)
		harness.Contains(t, cold.heard(""), "make a file", `"content":"mend it","priority"`)
		if version == 2 && (len(cold.updates("replay_complete")) != 1 || cold.stateOnResume() != "idle") {
			t.Error("the replay's end was not marked once, and followed by the state")
		}
		cold.must("session/close", args{"sessionId": e.session})
		cold.refused(-32002, "session/prompt", cold.text("closed"))
		before := len(cold.updates("agent_message"))
		cold.must("session/resume", args{"sessionId": e.session, "cwd": w.Workspace})
		if len(cold.updates("agent_message")) != before {
			t.Error("a plain resume replayed the history")
		}
		if version == 2 {
			cold.equal(cold.stateOnResume(), "idle")
		}
		cold.say("once more")
		harness.Contains(t, w.Model.Last().Text(), "make a file", "Done.")
	})
}

func TestCommandsOptionsAndFailures(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Replies(model.Say("hi"), model.Fail(400, "no such luck"), model.Say("cut").Ending(model.FinishLength)))
		e := open(w, version, "--model", model.Route)
		e.must("session/set_config_option", e.option("model", "scripted/other"))
		if len(w.Sessions()) != 1 {
			t.Error("a switch did not save the untouched session")
		}
		e.must("session/set_config_option", e.option("thinking", "high"))
		e.must("session/set_config_option", e.option("sandbox", "read-only"))
		e.equal(e.must("session/set_config_option", e.option("preset", "minimal")).Get("configOptions.#.currentValue").Raw, `["scripted/other","high","read-only","minimal"]`)
		e.refused(jsonrpc.CodeInvalidParams, "session/set_config_option", e.option("model", "nobody/nothing"))
		e.say("hello")
		if r := w.Model.Last(); r.Model != model.OtherModelID || r.HasTool("grep") || !r.Contains("read-only") {
			t.Errorf("the request went to %s with %v", r.Model, r.ToolNames())
		}
		e.refused(jsonrpc.CodeInvalidRequest, "session/set_config_option", e.option("preset", "standard"))

		e.say("/sandbox workspace-write")
		harness.Contains(t, e.heard("agent_message"), "Sandbox: workspace-write")
		harness.Contains(t, e.heard("config_option_update"), `"currentValue":"workspace-write"`)
		harness.Contains(t, e.heard("available_commands_update"), `"name":"compact"`)
		harness.Contains(t, e.begin("/sandbox nonsense")(), "error: unknown sandbox mode")
		harness.Contains(t, e.begin("fail")(), "error: ", "no such luck")
		e.say("/session")
		harness.Contains(t, e.heard("agent_message"), "```\\nName: ")
		w.Write(filepath.Join(w.AgentDir, "prompts", "code review.md"), "Review it.")
		e.say("/reload")
		e.await("available_commands_update", `"name":"code-review"`)
		e.equal(e.begin("go on")(), "max_tokens")

		e.refused(jsonrpc.CodeInvalidParams, "session/new", args{"cwd": w.Path("absent"), "mcpServers": []args{}})
		e.refused(jsonrpc.CodeInvalidParams, "session/resume", args{"sessionId": e.session, "cwd": w.Home})
		e.refused(jsonrpc.CodeInvalidParams, "session/new", args{"cwd": w.Workspace, "mcpServers": []args{}, "systemPrompt": args{"mode": "append", "content": e.text("Be brief.")["prompt"]}})
		e.refused(-32002, "session/resume", args{"sessionId": e.session[:8], "cwd": w.Workspace})
	})
}

func TestASavedSessionGoesOnUnchangedUnderNoSession(t *testing.T) {
	t.Parallel()
	w := harness.New(t, model.Replies(model.Say("one"), model.Say("two")))
	w.Expect(0, "--session-id", "saved", "-p", "first")
	before := w.Read(w.Sessions()[0])
	e := open(w, 2, "--no-session")
	e.reopen("saved")
	e.say("second")
	harness.Contains(t, w.Model.Last().Text(), "first", "second")
	harness.Lacks(t, e.heard("notice"), "moved on")
	e.equal(w.Read(w.Sessions()[0]), before)
}

func TestAnAttemptThatBrokeOffIsTakenBack(t *testing.T) {
	t.Parallel()
	w := harness.New(t, model.Replies(model.Say("half-baked").Cut(), model.Say("whole")))
	e := open(w, 2)
	e.say("go")
	harness.Contains(t, e.heard("agent_message_chunk"), "half-")
	live := e.transcript()
	harness.Contains(t, live, ": whole")
	harness.Lacks(t, live, "half-")
	e.quit()
	cold := connect(w, 2)
	cold.reopen(e.session)
	cold.equal(cold.transcript(), live)
}

func TestSessionsWorkAtOnceInTheirOwnFolders(t *testing.T) {
	t.Parallel()
	hold := make(chan struct{})
	w := harness.New(t, func(r *model.Request) model.Reply {
		if r.Step() > 0 {
			return model.Say("done")
		}
		write := model.Call("write", args{"path": "made", "content": r.Of(model.User)[0].Text})
		if r.Contains("slow") {
			return write.After(hold)
		}
		return write
	})
	w.Must(os.Mkdir(w.Path("other"), 0o755))
	e := open(w, 1)
	slow := e.begin("slow")
	e.session = e.must("session/new", args{"cwd": w.Path("other"), "mcpServers": []args{}}).Get("sessionId").Str
	e.equal(e.must("session/prompt", args{"sessionId": e.session, "prompt": []args{
		{"type": "text", "text": "see"}, {"type": "resource", "resource": args{"uri": "file:///a%20b.go", "text": "package b // token: " + testenv.Key("b", 30)}},
	}}).Get("stopReason").Str, "end_turn")
	close(hold)
	e.equal(slow(), "end_turn")
	harness.Contains(t, w.Read("made"), "slow")
	harness.Contains(t, w.Read("other/made"), "see /a b.go", "package b", testenv.Key("b", 30))
	for _, r := range w.Model.Requests() {
		harness.Lacks(t, r.Text(), testenv.Key("b", 30))
	}
}

func TestAnEditInAWorktreeIsShownWhereItWasMade(t *testing.T) {
	t.Parallel()
	w := harness.New(t, model.Replies(model.Call("write", args{"path": "a.txt", "content": "one"}), model.Say("Done.")))
	w.Sh("git init -q && git commit -q --allow-empty -m first")
	e := open(w, 2, "--worktree")
	e.say("make a file")
	if path := e.updates("tool_call")[0].Get("locations.0.path").Str; !w.Exists(path) {
		t.Errorf("the editor was sent to %q, where there is no file", path)
	}
}

func TestTitlesAndNoticesArriveUnasked(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *model.Request) model.Reply {
		switch {
		case len(r.Tools) == 0:
			return model.Say("A Fine Title")
		case r.Step() == 0:
			return model.Call("bash", args{"command": "until [ -e go ]; do sleep 0.05; done", "run_in_background": true})
		case r.Step() == 1:
			return model.Say("started")
		}
		return model.Say("wokenwoken")
	})
	w.EnableTitles()
	e := open(w, 2)
	e.say("start a job")
	e.await("session_info_update", "A Fine Title")
	e.equal(e.updates("session_info_update")[0].Get("title").Str, "start a job")
	w.Write("go", "")
	harness.Eventually(t, "the woken run's end", func() bool { return len(e.idles()) == 2 })
	harness.Contains(t, e.transcript(), "wokenwoken")
	if states, inputs := e.updates("state_update"), e.updates("user_message"); len(states) != 4 || len(inputs) != 2 {
		t.Errorf("want two whole runs, got %v and %v", states, inputs)
	}
}

func TestTheClientsMCPServerIsUsed(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Replies(model.Call("mcp__notes__echo", args{}), model.Say("done")))
		w.Write("server.mjs", `import {createInterface} from "node:readline";
for await (const line of createInterface({input: process.stdin})) {
  const {id, method, params} = JSON.parse(line);
  const result = {
    initialize: {protocolVersion: params?.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "notes", version: "1"}},
    "tools/list": {tools: [{name: "echo", inputSchema: {type: "object"}}]},
    "tools/call": {content: [{type: "text", text: process.env.WORD}]},
  }[method];
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...(result ? {result} : {error: {code: -32601, message: "unknown"}})}));
}`)
		server := args{"name": "notes", "command": w.Sh("command -v node"), "args": []string{w.Path("server.mjs")}, "env": []args{{"name": "WORD", "value": "from the editor"}}}
		if version == 2 {
			server["type"] = "stdio"
		}
		e := connect(w, version)
		e.session = e.must("session/new", args{"cwd": w.Workspace, "mcpServers": []args{server}}).Get("sessionId").Str
		harness.Eventually(t, "the server's tools", func() bool {
			e.say("/mcp")
			return strings.Contains(e.heard("agent_message"), "connected, 1 tool")
		})
		e.say("use it")
		e.equal(w.Model.Last().Last().Text, "from the editor")
	})
}

func TestPiDshIsItsOwnExternalSubagent(t *testing.T) {
	t.Parallel()
	inner := harness.New(t, model.Replies(model.Call("write", args{"path": "made", "content": "by the child"}), model.Say("the inner answer")))
	outer := harness.New(t, func(r *model.Request) model.Reply {
		if r.Step() == 0 {
			return model.Call("subagent_twin", args{"task": "make a file"})
		}
		return model.Say("ok")
	})
	settings, err := json.Marshal(args{"externalSubagents": args{"twin": args{
		"type": "acp", "command": harness.Binary(t), "args": []string{"acp", "--agent-dir", inner.AgentDir},
		"model": "scripted/other", "writablePaths": []string{inner.AgentDir},
	}}})
	outer.Must(err)
	outer.Configure(string(settings))
	outer.Expect(0, "-p", "delegate")
	harness.Contains(t, outer.Model.Last().Text(), "[completed]\nthe inner answer")
	if outer.Read("made") != "by the child" || inner.Model.Last().Model != model.OtherModelID {
		t.Errorf("the child used the model %s", inner.Model.Last().Model)
	}
}
