package agents_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// vendor is a world whose lead can delegate to real products, which ask a second scripted model.
type vendor struct {
	*harness.World
	model *model.Server
}

func newVendor(t *testing.T, program string, script model.Script) *vendor {
	testenv.Need(t, program)
	server, err := model.Start(script, model.Options{Unchecked: true})
	v := &vendor{harness.New(t, obey(nil)), server}
	v.Must(err)
	t.Cleanup(server.Close)
	v.Env = append(v.Env, "GROQ_API_KEY=ambient-secret", "AMBIENT_PLAIN=ambient-plain")
	return v
}

func (v *vendor) claudeCode() args {
	return args{"type": "claude-code", "model": "sonnet", "env": args{
		"ANTHROPIC_BASE_URL": v.model.BaseURL(config.APIAnthropicMessages), "ANTHROPIC_API_KEY": model.APIKey,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1", "DISABLE_TELEMETRY": "1",
	}}
}

func (v *vendor) codex() args {
	v.Write(v.Home+"/.codex/config.toml", `model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false }
[model_providers.scripted]
name = "scripted"
env_key = "SCRIPTED_KEY"
base_url = "`+v.model.BaseURL(config.APIOpenAIResponses)+`"
`)
	return args{"type": "codex", "model": model.OtherModelID, "env": args{"SCRIPTED_KEY": model.APIKey}}
}

func (v *vendor) opencode() args {
	v.Write(v.Home+"/.config/opencode/opencode.json", `{"model":"scripted/model","share":"disabled","autoupdate":false,"enabled_providers":["scripted"],
		"permission":{"edit":"ask","external_directory":"allow"},"experimental":{"continue_loop_on_deny":true},"provider":{"scripted":{"npm":"@ai-sdk/openai-compatible",
		"options":{"baseURL":"`+v.model.BaseURL(config.APIOpenAICompletions)+`","apiKey":"`+model.APIKey+`"},"models":{"model":{},"other":{}}}}}`)
	return args{
		"type": "acp", "command": "opencode", "args": []string{"acp"}, "model": "scripted/other",
		"writablePaths": []string{"~/.local/share/opencode", "~/.local/state/opencode", "~/.cache/opencode", "~/.config/opencode"},
		"env": args{
			"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
			"OPENCODE_DISABLE_LSP_DOWNLOAD": "1", "OPENCODE_PURE": "1", "npm_config_offline": "true",
		},
	}
}

func (v *vendor) configure(mode string, entry args) {
	encoded, err := json.Marshal(args{"sandboxMode": mode, "externalSubagents": args{"their-agent": entry}})
	v.Must(err)
	v.Configure(string(encoded))
}

func order(with args) string {
	with["task"] = "--do the work"
	return callsIn(model.Call("subagent_their_agent", with))
}

// delegate runs pi-dsh to its end, and returns the notice that its model got.
func (v *vendor) delegate(mode string, entry, with args) string {
	v.T.Helper()
	v.configure(mode, entry)
	v.Expect(0, "-p", order(with))
	// A reminder of unmerged changes may follow the report.
	return lastRequest(v.World, func(r *model.Request) bool { return !r.Contains("You stopped") }).Last().Text
}

func (v *vendor) results() (all string) {
	for _, r := range v.model.Requests() {
		for _, m := range r.Results() {
			all += m.Text + "\n"
		}
	}
	return all
}

func TestClaudeCodeIsHeldToTheSandboxMode(t *testing.T) {
	t.Parallel()
	v := newVendor(t, "claude", nil)
	write := model.Say("private musing")
	for _, path := range []string{v.Path("inside"), v.Home + "/outside", v.Path(".pi/settings.json")} {
		write = write.Call("Write", args{"file_path": path, "content": "tool traffic"})
	}
	v.model.SetScript(steps(write, model.Say("the final answer")))

	harness.Contains(t, v.delegate("read-only", v.claudeCode(), args{}), "Agent ext-their-agent-", "[completed]\nthe final answer")
	if v.Exists("inside") || v.model.Last().HasTool("Write") {
		t.Error("it could write under read-only")
	}
	harness.Contains(t, v.delegate("workspace-write", v.claudeCode(), args{}), "[completed]\nthe final answer")
	if !v.Exists("inside") || v.Exists(v.Home+"/outside") || v.Exists(".pi/settings.json") || v.model.Last().HasTool("Bash") {
		t.Errorf("it wrote the wrong files, with the tools %v:\n%s", v.model.Last().ToolNames(), v.results())
	}
	harness.Contains(t, v.model.Last().Model, "sonnet")
	harness.Contains(t, v.model.Last().Text(), "--do the work")
	harness.Lacks(t, v.Read(v.Sessions()[1]), "private musing", "tool traffic", model.APIKey)
	if usage := v.Entries("usage"); len(usage) != 1 || usage[0].Get("usage.cost.total").Float() <= 0 || usage[0].Get("usage.totalTokens").Int() == 0 {
		t.Errorf("its spend was recorded as %v", usage)
	}

	v.model.SetScript(model.Always(model.Fail(400, "leaky detail")))
	told := v.delegate("danger-full-access", v.claudeCode(), args{})
	harness.Contains(t, told, "[failed]\nProduct subagent failure (product: Claude Code; stage: run; category: product-error; exit code: 1)")
	harness.Lacks(t, v.Read(v.Sessions()[2]), "leaky detail")
}

func TestClaudeCodeWritesByDefaultAndStaysInItsWorktree(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	v := newVendor(t, "claude", nil)
	makeRepository(v.World)
	v.model.SetScript(steps(model.Call("Write", args{"file_path": v.Path("inside"), "content": "x"}), model.Say("the final answer")))
	harness.Contains(t, v.delegate("danger-full-access", v.claudeCode(), args{"isolation": "worktree"}), "[completed]", "untouched")
	if v.Exists("inside") {
		t.Error("it wrote in the parent's checkout")
	}
	if v.delegate("danger-full-access", v.claudeCode(), args{}); !v.Exists("inside") {
		t.Errorf("it could not write:\n%s", v.results())
	}
}

func TestCodexGetsTheSandboxModeAndNoSecrets(t *testing.T) {
	t.Parallel()
	v := newVendor(t, "codex", steps(model.Call("exec_command", args{"cmd": "env; echo x > made", "login": false}), model.Say("the final answer")))
	makeRepository(v.World)
	harness.Contains(t, v.delegate("read-only", v.codex(), args{}), "[completed]\nthe final answer")
	harness.Contains(t, v.delegate("workspace-write", v.codex(), args{"isolation": "worktree"}), "1 file: added made", "the final answer")
	if v.Exists("made") || v.model.Last().Model != model.OtherModelID {
		t.Errorf("it wrote in the workspace, or used the model %s", v.model.Last().Model)
	}
	harness.Contains(t, v.results(), "ambient-plain")
	harness.Lacks(t, v.results(), "ambient-secret")

	v.model.SetScript(model.Always(model.Fail(400, "leaky detail")))
	entry := v.codex()
	entry["permission"] = "approve-for-me"
	harness.Contains(t, v.delegate("danger-full-access", entry, args{}), "(product: Codex; stage: run; category: product-error; exit code: 1)")
}

func TestAnACPAgentRunsInTheSandbox(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	v := newVendor(t, "opencode", nil)
	v.model.SetScript(func(r *model.Request) model.Reply {
		if !r.HasTool("write") {
			return model.Say("a title")
		}
		shell := model.Say("private musing").Call("bash", args{"command": "env; echo x > unasked; echo x > " + v.Home + "/outside", "description": "write"})
		return steps(shell, model.Call("write", args{"filePath": v.Path("asked"), "content": "x"}), model.Say("the final answer"))(r)
	})
	told := v.delegate("read-only", v.opencode(), args{})
	harness.Contains(t, told, "[completed]\nthe final answer")
	harness.Contains(t, v.results(), "Read-only file system", "rejected", "ambient-plain")
	harness.Lacks(t, told+v.results(), "private musing", "ambient-secret")
	if v.Exists("unasked") || v.Exists("asked") {
		t.Error("it wrote under read-only")
	}
	entry := v.opencode()
	entry["permission"] = "allow"
	harness.Contains(t, v.delegate("workspace-write", entry, args{}), "[completed]\nthe final answer")
	if !v.Exists("unasked") || !v.Exists("asked") || v.Exists(v.Home+"/outside") || v.model.Last().Model != model.OtherModelID {
		t.Errorf("it wrote the wrong files, or used the model %s:\n%s", v.model.Last().Model, v.results())
	}
}

func TestAReadOnlyACPAgentCannotWriteTheRepositoryAroundItsState(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	for _, paths := range [][]string{{"state"}, {".", "state"}} {
		v := newVendor(t, "sh", nil)
		makeRepository(v.World)
		entry := args{"type": "acp", "command": "sh", "args": []string{"-c", "git branch made; echo x > state/own; exit 4"}, "writablePaths": paths}
		harness.Contains(t, v.delegate("read-only", entry, args{}), "exit code: 4")
		if own, branch := v.Exists("state/own"), v.Exists(".git/refs/heads/made"); !own || branch {
			t.Errorf("with %q, it wrote its own state: %t; it made a branch: %t", paths, own, branch)
		}
	}
}

func TestAnACPAgentWorksInTheFolderOfItsEntry(t *testing.T) {
	t.Parallel()
	v := newVendor(t, "opencode", steps(model.Call("bash", args{"command": "echo x > made", "description": "write"}), model.Say("done")))
	elsewhere := v.Home + "/elsewhere"
	v.Write(elsewhere+"/README", "")
	entry := v.opencode()
	entry["cwd"] = elsewhere
	harness.Contains(t, v.delegate("danger-full-access", entry, args{}), "[completed]")
	if !v.Exists(elsewhere+"/made") || v.Exists("made") {
		t.Error("it worked in the wrong folder")
	}
}

func TestAnACPAgentsReplyThatBrokeOffIsNoPartOfItsAnswer(t *testing.T) {
	t.Parallel()
	v := newVendor(t, "sh", model.Replies(model.Say("half an ans").Cut(), model.Say("the whole answer")))
	remote := harness.New(t, nil)
	remote.Must(v.model.WriteModels(remote.AgentDir))
	entry := args{"type": "acp", "command": harness.Binary(t), "args": []string{"acp"}, "env": args{"HOME": remote.Home}, "cwd": remote.Workspace}
	harness.Contains(t, v.delegate("danger-full-access", entry, args{}), "[completed]\nthe whole answer")
}

func TestAProductGetsNoMaskAndItsKeysAreMasked(t *testing.T) {
	t.Parallel()
	v := newVendor(t, "sh", model.Replies(model.Say("api_key: "+testenv.Key("product", 32))))
	remote := harness.New(t, nil)
	remote.Must(v.model.WriteModels(remote.AgentDir))
	entry := args{"type": "acp", "command": harness.Binary(t), "args": []string{"acp"}, "env": args{"HOME": remote.Home}, "cwd": remote.Workspace}
	harness.Contains(t, v.delegate("danger-full-access", entry, args{}), "api_key: [secret:")
	harness.Contains(t, v.delegate("danger-full-access", entry, args{"prompt": "store [secret:****]"}), "nothing was run")
}

func TestAProductsFailureHasOneShape(t *testing.T) {
	t.Parallel()
	script := func(kind, text string) args {
		return args{"type": kind, "command": "sh", "args": []string{"-c", "echo leaky detail; echo leaky detail >&2; " + text}}
	}
	for _, tt := range []struct {
		mode, want  string
		entry, with args
	}{
		{"read-only", "Claude Code; stage: configuration; category: permissionMode=acceptEdits)", args{"type": "claude-code", "permissionMode": "acceptEdits"}, args{}},
		{"workspace-write", "category: permissionMode=bypassPermissions)", args{"type": "claude-code", "permissionMode": "bypassPermissions"}, args{}},
		{"workspace-write", "Codex; stage: configuration; category: permission=approve-for-me)", args{"type": "codex", "permission": "approve-for-me"}, args{}},
		{"workspace-write", "category: args)", args{"type": "codex", "args": []string{"--yolo"}}, args{}},
		{"workspace-write", "category: cwd)", args{"type": "codex"}, args{"cwd": ".."}},
		{"danger-full-access", "stage: process; category: unavailable)", args{"type": "codex", "command": "no-such-program"}, args{}},
		{"danger-full-access", "Codex; stage: run; category: process; exit code: 3)", script("codex", "exit 3"), args{}},
		{"danger-full-access", "category: process; signal: SIGKILL)", script("claude-code", "kill -9 $$"), args{}},
		{"danger-full-access", "stage: run; category: protocol)", script("claude-code", "exit 0"), args{}},
		{"danger-full-access", "category: invalid-result)", script("codex", `echo '{"type":"turn.completed"}'`), args{}},
		{"danger-full-access", "category: invalid-result)", script("codex", `printf '%s\n' '{"type":"item.completed","item":{"type":"agent_message","text":"I will look"}}' `+
			`'{"type":"item.started","item":{"type":"command_execution"}}' '{"type":"turn.completed"}'`), args{}},
		{"danger-full-access", "category: invalid-result)", script("codex", `printf '%s\n' '{"type":"item.completed","item":{"type":"agent_message","text":"I will edit"}}' `+
			`'{"type":"item.completed","item":{"type":"file_change"}}' '{"type":"turn.completed"}'`), args{}},
		{"danger-full-access", "ACP; stage: prompt; category: invalid-result)", script("acp", `reply() { read -r _; printf '{"jsonrpc":"2.0",%s}\n' "$@"; }
			reply '"id":1,"result":{"protocolVersion":1}'; reply '"id":2,"result":{"sessionId":"s"}'
			reply '"method":"session/update","params":{"update":{"sessionUpdate":"agent_message_chunk","content":{"text":"I will edit"}}}' '"id":"p","method":"session/request_permission","params":{}'
			reply '"id":3,"result":{"stopReason":"end_turn"}'; read -r _`), args{}},
		{"danger-full-access", "ACP; stage: initialize; category: process; exit code: 4)", script("acp", "exit 4"), args{}},
	} {
		t.Run(tt.want, func(t *testing.T) {
			t.Parallel()
			if tt.entry["command"] == nil {
				tt.entry["command"] = "false" // it must be refused before it is run
			}
			v := newVendor(t, "sh", nil)
			harness.Contains(t, v.delegate(tt.mode, tt.entry, tt.with), "[failed]\nProduct subagent failure (product: ", tt.want)
			harness.Lacks(t, v.Read(v.Sessions()[0]), "leaky detail")
		})
	}
}

func TestAProductsProcessesAreEnded(t *testing.T) {
	t.Parallel()
	stubborn := args{"type": "codex", "command": "sh", "graceMs": 50, "args": []string{"-c", "trap '' TERM; sleep 300 & echo $! > pid.tmp; mv pid.tmp pid; wait"}}
	grandchild := func(w *harness.World) proc.ID {
		harness.Eventually(w.T, "the product", func() bool { return w.Exists("pid") })
		pid, err := strconv.Atoi(strings.TrimSpace(w.Read("pid")))
		w.Must(err)
		w.Must(os.Remove(w.Path("pid")))
		id := proc.Identify(pid)
		w.T.Cleanup(func() { id.Stop(0) })
		return id
	}
	t.Run("at an interrupt", func(t *testing.T) {
		t.Parallel()
		encoded, _ := json.Marshal(args{"externalSubagents": args{"theirs": stubborn}})
		l := newLead(t, string(encoded), nil)
		id := l.start("subagent_theirs", args{"task": "hang"})
		running := grandchild(l.w)
		harness.Contains(t, l.call("send_message", args{"agent_id": id, "message": "hi"}), "NOT_RESUMABLE")
		harness.Contains(t, l.call("interrupt_agent", args{"agent_id": id}), "killed/interrupted")
		if running.Alive() {
			t.Error("a process outlived the interrupt")
		}
	})
	t.Run("at the restart after a crash", func(t *testing.T) {
		t.Parallel()
		v := newVendor(t, "sh", nil)
		v.configure("danger-full-access", stubborn)
		first := v.Start("-p", order(args{}))
		running := grandchild(v.World)
		harness.Eventually(t, "the process's record", func() bool {
			files, _ := filepath.Glob(v.StateDir + "/children/*.process")
			return len(files) == 1 && v.Read(files[0]) != ""
		})
		first.Kill()
		v.Expect(0, "-c", "-p", "go on")
		once(t, v.Model.Last().Text(), "ended [failed/host-exit]")
		harness.Lacks(t, v.Model.Last().Text(), "send_message resumes")
		if running.Alive() {
			t.Error("a process outlived the restart")
		}
	})
}

func TestWhatAProductLeavesRunningIsNamedAndEnded(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "setsid")
	command := func(text string) model.Reply {
		return model.Call("exec_command", args{"cmd": text, "login": false, "yield_time_ms": 250})
	}
	const daemon = `setsid sh -c 'echo $$ > pid; exec sleep 601' >/dev/null 2>&1 & until [ -s pid ]; do sleep 0.01; done`
	v := newVendor(t, "codex", nil)
	v.model.SetScript(func(r *model.Request) model.Reply {
		switch {
		case r.Step() == 0:
			return command("sleep 602; touch late")
		case r.Step() == 1:
			return command(daemon)
		case !v.Exists("pid"):
			return command("sleep 0.1")
		}
		return model.Say("done")
	})
	v.configure("danger-full-access", v.codex())
	exit := v.Expect(0, "-p", order(args{}))
	harness.Contains(t, v.Model.Last().Text(), "(sleep 601) was stopped", "sleep 602; touch late') was stopped")
	harness.Lacks(t, exit.Stderr, "Still running")

	told := v.delegate("danger-full-access", printing("claude-code",
		`{"type":"system","subtype":"background_tasks_changed","tasks":[{"task_id":"a","description":"make all"}]}`,
		`{"type":"result","subtype":"success","num_turns":2,"result":"done"}`,
		`{"type":"system","subtype":"background_tasks_changed","tasks":[]}`), args{})
	harness.Contains(t, told, "command (make all) was stopped")
}

// printing stands in for a product whose output is these lines.
func printing(kind string, lines ...string) args {
	return args{"type": kind, "command": "sh", "args": []string{"-c", `printf '%s\n' "$0"`, strings.Join(lines, "\n")}}
}

func TestAProductsTokensCountWithOrWithoutItsResult(t *testing.T) {
	t.Parallel()
	const said = `{"type":"assistant","message":{"id":"a","usage":{"input_tokens":90,"output_tokens":10}}}`
	const result = `{"type":"result","subtype":"success","num_turns":1,"result":"done","usage":{"input_tokens":5},"modelUsage":{"a":{"inputTokens":200},"b":{"outputTokens":50}}}`
	for want, lines := range map[int64][]string{100: {said, said}, 250: {said, result}} {
		v := newVendor(t, "sh", nil)
		v.delegate("danger-full-access", printing("claude-code", lines...), args{})
		if usage := v.Entries("usage"); len(usage) != 1 || usage[0].Get("usage.totalTokens").Int() != want {
			t.Errorf("%d tokens were recorded as %v", want, usage)
		}
	}
}

func TestASpentBudgetStartsNoMoreProducts(t *testing.T) {
	t.Parallel()
	v := newVendor(t, "sh", nil)
	v.configure("danger-full-access", args{"type": "codex", "command": "sh", "args": []string{"-c", `echo run >> runs; printf '%s\n' ` +
		`'{"type":"item.completed","item":{"type":"agent_message","text":"done"}}' '{"type":"turn.completed","usage":{"input_tokens":2000000}}'`}})
	v.Run("--budget-tokens", "1000000", "-p", callsIn(model.Call("workflow", script(`for (const n of "abc") await agent(n, {external: "their-agent"})`))))
	once(t, v.Read("runs"), "run")
	harness.Contains(t, v.Read(v.Sessions()[0]), "BUDGET_SPENT")
}

func TestARealProductStopsAtItsTimeout(t *testing.T) {
	t.Parallel()
	v := newVendor(t, "codex", model.Always(hang()))
	harness.Contains(t, v.delegate("danger-full-access", v.codex(), args{"timeout_ms": 1500}), "[killed/timeout]")
}
