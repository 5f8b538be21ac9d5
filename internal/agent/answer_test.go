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
		errEmptyReply: {"", " \n\t", "\u200b", "<|im_end|>\n", "<｜end▁of▁sentence｜>", "<ctrl46><ctrl46>"},
		errOnlyReasoning: {"<think>I should look.</think>\n", "<think>I should", "I should look.\n</think>", "I should look.</think>", "<think>One.</think>\n<think>Two.</think>", "<reasoning>Look.</reasoning>", "<thought>Look.</thought>", "[THINK]Look.[/THINK]",
			"<|channel>thought\nLook.<channel|>", "Look.<channel|>", "<|channel|>analysis<|message|>Look.<|end|>"},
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
			"{\"calls\": [\n  " + bare + "\n]}", `{"name": "bash", "version": "5.2"}`, `[deploy(target="all")]`,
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
