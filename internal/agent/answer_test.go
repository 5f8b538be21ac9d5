package agent

import (
	"errors"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

func TestWhatCountsAsAnAnswer(t *testing.T) {
	const dsml = "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"bash\">\n<｜DSML｜parameter name=\"command\" string=\"true\">ls</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>"
	const qwen = "<tool_call>\n{\"name\": \"bash\", \"arguments\": {\"command\": \"ls\"}}\n</tool_call>"
	const fenced = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>bash\n```json\n{\"command\":\"ls\"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
	const bare = `{"name": "bash", "arguments": {"command": "ls"}}`
	for want, replies := range map[error][]string{
		errEmptyReply:    {"", " \n\t", "\u200b", "<|im_end|>\n", "<｜end▁of▁sentence｜>", "<ctrl46><ctrl46>", "...", "<eos>", "<turn|>"},
		errOpenReasoning: {"I will look.\n<think>\nThe file is", "I will look.<mm:think>The file is"},
		errOnlyReasoning: {"<think>I should look.</think>\n", "<think>I should", "I should look.\n</think>", "I should look.</think>", "<think>One.</think>\n<think>Two.</think>", "<reasoning>Look.</reasoning>", "<thought>Look.</thought>", "[THINK]Look.[/THINK]",
			"<|channel>thought\nLook.<channel|>", "Look.<channel|>", "<|channel|>analysis<|message|>Look.<|end|>",
			"<seed:think>Look.</seed:think>", "<mm:think>Look", "Look.</mm:think>", "◁think▷Look.◁/think▷", "<|START_THINKING|>Look.<|END_THINKING|>", "<THINK>Look",
			"<|inner_prefix|>Look.<|inner_suffix|>", "<|begin_of_thought|>Look", "<|content_thinking|>Look.<|end_message|>", "to=self<|message|>Look.<|eom|>", "Look.[/THINK]", "</think>"},
		errLeakedCall: {
			dsml, qwen,
			"I will look.\n\n" + dsml,
			"I will look." + qwen,
			"<think>Look first.</think>" + qwen,
			qwen + "\nAll of the tests pass.",
			"I will look.\n\n<｜DSML｜function_calls",
			"<｜｜DSML｜｜tool_calls> <｜｜DSML｜｜invoke name=\"read_file\"> </｜｜DSML｜｜tool_calls>",
			"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>bash<｜tool▁sep｜>{\"command\":\"ls\"}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
			"<|tool_calls_section_begin|><|tool_call_begin|>functions.bash:0<|tool_call_argument_begin|>{}<|tool_call_end|>",
			"<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>",
			"<tool_call>bash\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n</tool_call>",
			"<minimax:tool_call>\n<invoke name=\"bash\">\n<parameter name=\"command\">cat <<E\n```\nE</parameter>\n</invoke>",
			"[TOOL_CALLS]bash[ARGS]{\"command\":\"ls\"}",
			"<|channel|>commentary to=functions.bash<|message|>{\"command\":\"ls\"}",
			`{"name": "bash", "parameters": {"command": "ls"}}`,
			"```json\n{\"name\": \"bash\", \"arguments\": {\"command\": \"ls\"}}\n```",
			"I will look.\n\n" + bare, bare + "\n" + bare, bare + "<|im_end|>", strings.TrimSuffix(bare, "}"),
			"Look first.\n</think>\n" + bare, "<tools>\n" + bare + "\n</tools>",
			`{"tool_calls": [{"id": "call_1", "type": "function", "function": ` + bare + "}]}",
			"```xml\n" + qwen + "\n```", "```json\n" + bare + "\n" + bare + "\n```",
			"I will look.\n```json\n" + bare + "\n```", "I will look.\n```xml\n" + dsml + "\n```\n",
			`bash{"command": "ls"}`, `[bash(command="ls")]`, "```tool_code\nprint(default_api.bash(command=\"ls\"))\n```",
			"I will look.\n<xai:function_call name=\"bash\">\n<parameter name=\"command\">ls</parameter>\n</xai:function_call>",
			"<TOOLCALL>[" + bare + "]</TOOLCALL>", "call:default_api:bash{command:ls}", `bash({"command": "ls"})`,
			`I will look. functions.bash:0 {"command": "ls"}`, "I will look.\n<bash>\n<command>ls</command>\n</bash>",
			"I will look.\n<tool_code>\nprint(default_api.bash(command = \"ls\"))\n</tool_code>", `default_api.bash(command="ls")`,
			`I will look.print(default_api.bash(command = "ls"))`, "<ctrl42>call\nprint(default_api.bash())",
			"I will look." + fenced, "I will run:\n```sh\nls\n```" + qwen, "I will run:\n```sh\nls\n```[TOOL_CALLS]bash[ARGS]{}",
			`<|tool_call_start|>[bash(command="pwd")]<|tool_call_end|>Checking the folder.`,
			"ls\n</parameter>\n</function>\n</tool_call>",
			`{"tool_uses":[{"recipient_name":"functions.bash","parameters":{"command":"ls"}}]}`,
			`I will look. to=multi_tool_use.parallel {"tool_uses":[]}`, `{"type": "function", "function": ` + bare + "}",
		},
		nil: {
			"<answer>4</answer>\n<reasoning>\nEasy.\n</reasoning>", "[THINK]Easy.[/THINK]4", "<|channel>thought\n<channel|>4",
			"<|channel|>analysis<|message|>Easy.<|end|><|start|>assistant<|channel|>final<|message|>4", "<bash>\n<version>5</version>\n</bash>",
			`{"summary": "It now skips <tool_call> tags.", "files": [{"path": "a.go"}]}`,
			"It returns Vec<ToolCall> now, so calls = Vec<ToolCall>", "Use it so:\n```tsx\n<ToolCall name=\"bash\" args={args} />\n```",
			"See functions.py:12, where x = a[0]", "It lacked </tool_call>", `Gemini wrote default_api.bash(command="ls") as text.`,
			"A call looks so:\n```json\n" + bare + "\n```\nIt has a name.", "The server sent " + bare + " as text.",
			`{"name": "bash", "version": "5.2"}`, `[deploy(target="all")]`,
			"```go\nvar tags = []string{\"<tool_call>\", \"<function=\"}\n```",
			"Done.", "0", "[]", "<think>Easy.</think>4", "The parser now drops <think>this</think>", "The tag that broke it was </think>",
			"DeepSeek writes a call so:\n```xml\n" + dsml + "\n```\nMind the bars.",
			"R1 writes a call so:\n```\n" + fenced + "\n```\nMind the fence.", "Run:\n```sh\nls\n```Then read it.",
			"````md\n```\n" + qwen + "\n```\n````",
			"The parser now skips `<tool_call>{}</tool_call>`",
			"The parser choked on <tool_call> tags in bash output, and I fixed it.",
			"The tag that broke it was <tool_call>",
			"<tool_call> is the tag that Qwen uses to call bash.",
			"The log has:\n> <tool_call>{\"name\": \"bash\"}</tool_call>",
			`{"name": "deploy", "arguments": ["--all"]}`,
			"Done.<|end|>", "Easy.</think>4", "Qwen has:\n<think> and its closing tag.", "It ends so:\n```\n<think>\nLook\n```", `{"sample": "Look.</think>"}`,
			"<html><body>hello</body></html>",
		},
	} {
		for _, reply := range replies {
			if got := CheckAnswer(llm.Text(reply), []*Tool{{Name: "bash", Schema: []byte(`{"properties": {"command": {}}}`)}}); !errors.Is(got, want) {
				t.Errorf("CheckAnswer(%q) = %v, want %v", reply, got, want)
			}
		}
	}
}

func TestACallIsKnownByItsShapeInAnyWrapper(t *testing.T) {
	tools := []*Tool{
		{Name: "bash", Schema: []byte(`{"properties": {"command": {}, "timeout": {}}, "required": ["command"]}`)},
		{Name: "read", Schema: []byte(`{"properties": {"path": {}, "limit": {}}, "required": ["path"]}`)},
		{Name: "write", Schema: []byte(`{"properties": {"path": {}, "content": {}}, "required": ["path", "content"]}`)},
		{Name: "ls", Schema: []byte(`{"properties": {"path": {}}}`)},
	}
	const args = `{"command": "ls"}`
	for _, call := range []string{
		`<|tools_prefix|>[{"bash": ` + args + `}]<|tools_suffix|>`,
		`<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "bash", "parameters": ` + args + `}]<|END_ACTION|>`,
		`<|action_start|><|plugin|>{"name": "bash", "parameters": ` + args + `}<|action_end|>`,
		`<|message_model|>bash<|content_invoke_tool_json|>{"name":"bash","args":` + args + `}<|end_message|>`,
		`<start_function_call>call:bash{command:<escape>ls<escape>}<end_function_call>`,
		`functools[{"name": "bash", "arguments": ` + args + `}]`,
		`function call<|role_sep|>` + "\n" + `{"name": "bash", "arguments": ` + args + `}`,
		`[TOOL_REQUEST]{"name": "bash", "arguments": ` + args + `}[END_TOOL_REQUEST]`,
		`<<<TOOL_CALL>>>{"arguments": ` + args + `, "name": "bash"}<<<END_TOOL_CALL>>>`,
		`{"id": "c1", "function": {"arguments": "{\"command\": \"ls\"}", "name": "bash"}}`,
		`{"thought": "Look.", "action": "bash", "action_input": ` + args + `}`,
		`{"tool": "Bash", "command": "ls"}`, `{'tool': 'read', 'args': {'path': 'a.go'}}`, `{"tool": "ls", "args": {}}`,
		`{"tool": "bash", "args": {"command": "echo "a"}}`,
		">>>bash\n" + args, "Action: bash\nAction Input: " + args, "✿FUNCTION✿: bash\n✿ARGS✿: " + args, "[Calling tool bash with arguments " + args + "]",
		"**Tool:** bash\n```json\n" + args + "\n```", "```json\n{\"tool\": \"bash\", \"input\": " + args + "}\n```",
		`read(path="a.go", limit=5)`, `<|python_start|>[read(path='a.go'), ls(path='.')]<|python_end|>`, `functions.read({ path: "a.go" })`,
		"```tool_code\nwrite(path=\"a\", content=\"f(x\")\n```", `bash("ls -l")`, "ls()",
		`<function name="bash"><param name="command">ls</param></function>`, `<tool name="read" path="a.go" />`, `<read path="a.go"/>`,
		"<use_tool>\n<name>write</name>\n<path>a.md</path>\n<content>Run:\n```\nmake\n```\n</content>\n</use_tool>",
		"<read_file>\n<path>a.go</path>\n</read_file>", "<execute_bash>\nls\n</execute_bash>",
		"<act>bash\n<key>command</key><value>ls</value></act>",
		"Action: bash\nAction Input: " + args + "\nObservation: it passed.", "<tool name=\"read\" path=\"a.go\"/>\nThe file is fine.",
		"tool: bash\narguments:\n  command: ls",
	} {
		for _, reply := range []string{call, "I'll look (it's quick).\n" + call} {
			if got := CheckAnswer(llm.Text(reply), tools); !errors.Is(got, errLeakedCall) {
				t.Errorf("CheckAnswer(%q) = %v, want a leaked call", reply, got)
			}
		}
	}
	for _, answer := range []string{
		"Done:\n- ran bash(command=\"make\")\n1. read(path=\"a\")", "Write it so:\n\n    read(path=\"a\")\n\nThat is all.", "I tried read(path=\"a\")\nIt failed.",
		"I ran bash with " + args + " and it passed.", "Call `read(path=\"a.go\")`", "The log has:\n> read(path=\"a.go\")", "- Added ls()", "The signature is read(path: str)",
		"Use it so:\n```python\ndata = store.read(path=\"a\")\n```", "It is:\n```python\ndef read(path=\"a\")\n```", "Use:\n```js\nawait fs.read({ path: 'a' })\n```",
		"To read it, add this:\n```json\n{\"path\": \"a\"}\n```", "It needs bash.\n```json\n" + args + "\n```",
		`{"name": "ls", "path": "/bin/ls"}`, `{"label": "bash", "command": "make", "group": "build"}`, `{"op": "write", "path": "a"}`, `{"read": {"count": 3}}`,
		"```yaml\nsteps:\n  - name: bash\n    command: make\n```", "name: bash\ncommand: make\nThat is the whole step.",
		"```xml\n<read path=\"a\"/>\n```\n<sub>an example</sub>", "<p>Now <b>read</b> the guide to <code>path</code></p>",
		"```html\n<nav>\n  <p>Menu</p>\n  <a name=\"read\" path=\"a\"></a>\n</nav>\n```",
	} {
		if got := CheckAnswer(llm.Text(answer), tools); got != nil {
			t.Errorf("CheckAnswer(%q) = %v, want an answer", answer, got)
		}
	}
}

func TestACallWithWrongArgumentsIsKnownByItsFormat(t *testing.T) {
	tools := []*Tool{{Name: "write", Schema: []byte(`{"properties": {"path": {}, "content": {}}, "required": ["path", "content"]}`)}}
	for _, call := range []string{
		"{\n  \"name\": \"write\",\n  \"arguments\": {\"file\": \"a\"}\n}", `write{"file": "a"}`, `[write(file="a")]`,
		`default_api.write(file="a")`, `I will.print(default_api.write(file="a"))`, `call:write{file:a}`, "<write>\n<path>a</path>\n</write>",
		`{"arguments": {"file": "a"}, "name": "write"}`, `{"tool_uses":[{"recipient_name":"functions.write","parameters":{"file":"a"}}]}`,
	} {
		if got := CheckAnswer(llm.Text(call), tools); !errors.Is(got, errLeakedCall) {
			t.Errorf("CheckAnswer(%q) = %v, want a leaked call", call, got)
		}
	}
}

func TestACallThatEndsTheReasoningIsLeaked(t *testing.T) {
	const call = "<tool_call>\n<function=ls>\n</function>\n</tool_call>\n"
	for thought, want := range map[string]error{"Look.\n" + call: errLeakedCall, "I could send\n" + call + "but I know it.": nil} {
		reply := append(llm.Content{{Type: llm.BlockThinking, Thinking: thought}}, llm.Text("Some words.")...)
		if got := CheckAnswer(reply, nil); !errors.Is(got, want) {
			t.Errorf("after the reasoning %q, got %v, want %v", thought, got, want)
		}
	}
}

// Allocations stand in for time, which a test cannot measure steadily.
func TestTheWorkOnARepetitiveReplyGrowsWithItsLength(t *testing.T) {
	tools := []*Tool{{Name: "read", Schema: []byte(`{"properties": {"path": {}}, "required": ["path"]}`)}}
	const call = `read(path="a")` + "\n"
	for _, unit := range []string{"```\n" + call + "```\n", "- " + call, "> " + call} {
		work := func(repeats int) float64 {
			reply := llm.Text(strings.Repeat(unit, repeats) + "\nSo I go on.\n" + call)
			return testing.AllocsPerRun(1, func() {
				if got := CheckAnswer(reply, tools); !errors.Is(got, errLeakedCall) {
					t.Errorf("after %q, the last call gave %v", unit, got)
				}
			})
		}
		if short, long := work(100), work(800); long > 16*short {
			t.Errorf("8 times as many of %q took %.0f times the work", unit, long/short)
		}
	}
}
