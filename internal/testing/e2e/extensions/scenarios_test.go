package extensions

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// scenario is one scripted use of an example, which must go the same way in Pi and in pi-dsh.
type scenario struct {
	example string
	setup   string // a shell command
	flags   []string
	// prompts go to one run; again, if set, to a second one that continues the session.
	prompts, again []string
	replies        []modeltest.Reply
	// system are phrases to look for in the system prompt, and tools the names to look for among the tools.
	system, tools []string
	// files is a shell command that prints what matters on disk. SESSION is the session's file.
	files string
	// want are parts of the observation.
	want []string
}

// observe describes what the model and the files saw, without either program's own wording.
func (s scenario) observe(t *testing.T, program string) string {
	t.Helper()
	w := newWorld(t, append(slices.Clone(s.replies), say("done"), say("done"), say("done"))...)
	if s.setup != "" {
		w.Sh(s.setup)
	}
	flags := slices.Concat([]string{"-e", example(s.example)}, s.flags, []string{"-p"})
	run(w, program, append(flags, s.prompts...)...)
	if s.again != nil {
		run(w, program, slices.Concat([]string{"-c"}, flags, s.again)...)
	}
	sent := w.Model.Last()
	lines := []string{conversation(w)}
	for _, phrase := range s.system {
		lines = append(lines, fmt.Sprintf("system has %q: %v", phrase, strings.Contains(sent.System+sent.Text(), phrase)))
	}
	for _, name := range s.tools {
		lines = append(lines, fmt.Sprintf("declares %s: %v", name, sent.HasTool(name)))
	}
	if s.files != "" {
		lines = append(lines, "files: "+w.Sh("SESSION=$(ls ~/.pi/agent/sessions/*/*.jsonl 2>/dev/null | tail -1); "+s.files))
	}
	return strings.Join(lines, "\n")
}

// conversation is what the last request told the model in the user's and the tools' name.
func conversation(w *harness.World) string {
	lines := []string{fmt.Sprint("requests: ", w.Model.Count())}
	for _, m := range w.Model.Last().Messages {
		if m.Role != modeltest.Assistant && m.Role != "system" {
			lines = append(lines, m.Role+": "+strings.TrimSpace(strings.TrimPrefix(m.Text, "Error: ")))
		}
	}
	return strings.NewReplacer(w.Workspace, "WORKSPACE", w.Home, "HOME").Replace(strings.Join(lines, "\n"))
}

func TestScenarios(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios() {
		t.Run(s.example, func(t *testing.T) {
			t.Parallel()
			ours := s.observe(t, "pi-dsh")
			harness.Contains(t, ours, s.want...)
			if !comparing() {
				return
			}
			if theirs := s.observe(t, "pi"); ours != theirs {
				t.Errorf("pi-dsh:\n%s\n\nPi:\n%s", ours, theirs)
			}
		})
	}
}

func scenarios() []scenario {
	const repo = "git init -qb main && echo one > file && git add . && git commit -qm start"
	list := func(items ...string) []string { return items }
	replies := func(all ...modeltest.Reply) []modeltest.Reply { return all }
	goOn := list("go")
	return []scenario{
		{example: "permission-gate.ts", setup: "mkdir precious", prompts: goOn, replies: replies(bash("rm -rf precious")), files: "ls",
			want: list("tool: Dangerous command blocked", "files: precious")},
		{example: "protected-paths.ts", prompts: goOn, replies: replies(call("write", args{"path": ".env", "content": "x"})), files: "ls -A | wc -l",
			want: list(`tool: Path ".env" is protected`, "files: 0")},
		{example: "pirate.ts", prompts: list("/pirate", "go"), system: list("PIRATE MODE"), want: list("requests: 1", `"PIRATE MODE": true`)},
		{example: "claude-rules.ts", setup: "mkdir -p .claude/rules && touch .claude/rules/tests.md", prompts: goOn, system: list(".claude/rules/tests.md"), want: list(": true")},
		{example: "prompt-customizer.ts", prompts: goOn, system: list("<tool_guidance>\n- Use `read`"), want: list(": true")},
		{example: "input-transform.ts", prompts: list("ping", "?quick why"), want: list("requests: 1", "sentences: why")},
		{example: "inline-bash.ts", prompts: list("it is !{echo $((6*7))}"), want: list("user: it is 42")},
		{example: "input-transform-streaming.ts", setup: repo + " && echo two > file", prompts: list("show the diff"), want: list("file | 2 +-")},
		{example: "hello.ts", prompts: goOn, replies: replies(call("hello", args{"name": "world"})), files: `grep -o '"greeted":"world"' $SESSION`,
			want: list("tool: Hello, world!", `"greeted"`)},
		{example: "todo.ts", prompts: goOn, again: list("and now"),
			replies: replies(call("todo", args{"action": "add", "text": "milk"}), say("added"), call("todo", args{"action": "list"})), want: list("tool: [ ] #1: milk")},
		{example: "tool-override.ts", setup: "echo hidden > .env; echo plain > a.txt", prompts: goOn,
			replies: replies(call("read", args{"path": ".env"}), call("read", args{"path": "a.txt"})), files: "cut -d' ' -f2 ~/.pi/agent/read-access.log",
			want: list("Access denied", "tool: plain", "BLOCKED:\nALLOWED:")},
		{example: "bash-spawn-hook.ts", setup: "touch ~/.profile", prompts: goOn, replies: replies(bash("echo hook=$PI_SPAWN_HOOK")), want: list("tool: hook=1")},
		{example: "minimal-mode.ts", prompts: goOn, files: "cat a",
			replies: replies(call("write", args{"path": "a", "content": "old"}), call("edit", args{"path": "a", "edits": []args{{"oldText": "old", "newText": "new"}}})), want: list("files: new")},
		{example: "built-in-tool-renderer.ts", setup: "echo inside > a", prompts: goOn, replies: replies(call("read", args{"path": "a"}), bash("exit 3")), want: list("tool: inside", "code 3")},
		{example: "ssh.ts", prompts: goOn, replies: replies(bash("echo here without the flag")), want: list("tool: here without the flag")},
		{example: "dynamic-tools.ts", prompts: list("/add-echo-tool shout", "go"), tools: list("echo_session"), system: list("Use echo_session when"),
			replies: replies(call("shout", args{"message": "hi"})), want: list("tool: [shout] hi", "declares echo_session: true", `when": true`)},
		{example: "structured-output.ts", prompts: goOn, files: "grep -o 'Saved structured output: H' $SESSION",
			replies: replies(call("structured_output", args{"headline": "H", "summary": "S", "actionItems": []string{}})), want: list("requests: 1", "files: Saved")},
		{example: "truncated-tool.ts", setup: "echo needle > hay", prompts: goOn, replies: replies(call("rg", args{"pattern": "needle"})), want: list("hay:1:needle")},
		{example: "with-deps", prompts: goOn, replies: replies(call("parse_duration", args{"duration": "2h"}), call("parse_duration", args{"duration": "soon"})),
			want: list("2h = 7200000", `tool: Invalid duration: "soon"`)},
		{example: "question.ts", prompts: goOn, replies: replies(call("question", args{"question": "Which?", "options": []args{{"label": "a"}}})), want: list("UI not available")},
		{example: "tic-tac-toe.ts", prompts: goOn, replies: replies(call("tic_tac_toe_see_board", args{})), want: list("requests: 2", "cursor")},
		{example: "message-renderer.ts", prompts: list("/status warn disk is full", "go"), want: list("user: disk is full\nuser: go")},
		{example: "entry-renderer.ts", prompts: list("/status-card unseen", "go"), system: list("unseen"), files: `grep -o '"message":"unseen"' $SESSION`, want: list(": false", `files: "message"`)},
		{example: "session-name.ts", prompts: list("go", "/session-name a name"), files: `grep -o '"name":"a name"' $SESSION`, want: list("a name")},
		{example: "bookmark.ts", prompts: list("go", "/bookmark good"), files: `grep -o '"label":"good"' $SESSION`, want: list("good")},
		{example: "preset.ts", setup: `echo '{"lean": {"tools": ["read"], "instructions": "Only look."}}' > ~/.pi/agent/presets.json`, flags: list("--preset", "lean"), prompts: goOn,
			system: list("Only look."), tools: list("read", "bash"), want: list(`look.": true`, "read: true", "bash: false")},
		{example: "plan-mode", flags: list("--plan"), prompts: goOn, replies: replies(bash("touch made")), tools: list("write"), files: "ls | wc -l",
			want: list("[PLAN MODE ACTIVE]", "command blocked", "write: false", "files: 0")},
		{example: "provider-payload.ts", setup: "mkdir .pi", prompts: goOn, files: `grep -o '^\[200\]\|^  "model": .*' .pi/provider-payload.log`, want: list(modeltest.ModelID, "[200]")},
		{example: "debug-provider.ts", prompts: list("/debug-provider on", "go"), files: `grep debug-provider $SESSION | grep -c '"choices"'`, want: list("files: 1")},
		{example: "auto-commit-on-exit.ts", setup: repo + " && echo two > file", prompts: goOn, replies: replies(say("Changed the file")), files: "git log --format=%s",
			want: list("files: [pi] Changed the file\nstart")},
		{example: "git-merge-and-resolve.ts", prompts: goOn,
			setup:   repo + " && git checkout -qb other && echo theirs > file && git commit -qam a && git checkout -q main && echo ours > file && git commit -qam b && (git merge other || true)",
			replies: replies(say("looked"), bash("git merge --abort && echo aborted")), want: list("requests: 3", "file:1", "tool: aborted")},
		{example: "dynamic-resources", prompts: list("/dynamic"), system: list("dynamic-resources"), want: list(`"dynamic-resources": true`)},
		{example: "reload-runtime.ts", prompts: list("/reload-runtime", "go"), tools: list("reload_runtime"), want: list("requests: 1")},
		{example: "subagent/index.ts", setup: `mkdir ~/.pi/agent/agents && printf -- '---\nname: aide\ndescription: helps\n---\nHelp.\n' > ~/.pi/agent/agents/aide.md`, prompts: goOn,
			replies: replies(call("subagent", args{"agent": "aide", "task": "look"}), say("the child's report")), want: list("requests: 3", "tool: the child's report")},
	}
}

// TestMessageTiming covers what no example does in print mode: messages sent from the edges of a run.
func TestMessageTiming(t *testing.T) {
	t.Parallel()
	const sender = `
		const once = (type, act) => { const off = pi.on(type, () => { off(); return act() }) };
		const custom = (content, options) => pi.sendMessage({ customType: "mine", content, display: true }, options);
		once("session_start", () => custom("at start"));
		once("before_agent_start", () => ({ message: { customType: "mine", content: "before the run", display: true } }));
		once("tool_result", () => custom("aside", { triggerTurn: false }));
		once("agent_end", () => custom("at the end"));
		pi.registerTool({ name: "mine", label: "", description: "x", parameters: none, execute: async () => text("ran") });
		pi.on("context", (e) => note(e.messages.filter((m) => m.customType === "mine").map((m) => m.content)));`
	const want = "requests: 3\nuser: at start\nuser: go\nuser: before the run\ntool: ran\nuser: aside\nuser: at the end"
	programs := []string{"pi-dsh"}
	if comparing() {
		programs = append(programs, "pi")
	}
	for _, program := range programs {
		w := newWorld(t, call("mine", args{}), say("one"), say("two"))
		install(w, "sender.ts", sender)
		if run(w, program, "-p", "go"); conversation(w) != want {
			t.Errorf("%s:\n%s", program, conversation(w))
		}
		harness.Contains(t, notes(w), `["at start","before the run","aside","at the end"]`)
	}
}
