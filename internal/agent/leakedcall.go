package agent

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// isLeakedCall reports whether a reply's text holds a tool call that the server has not parsed, and not just a quotation of one.
// It knows the formats of model families, and so sees what [hasCallShape] cannot: a call that is broken, or whose arguments do not fit.
func isLeakedCall(text string, tools []*Tool) bool {
	unquoted, closingCode, _ := splitQuotes(text)
	switch {
	case isJSONCall(text, tools) || bareCallAt(unquoted, tools) >= 0:
		return true
	case gjson.Valid(text): // any markup is quoted, in a string
		return false
	}
	return hasMarkedCall(unquoted, tools) || startsWithCall(closingCode, tools)
}

// isJSONCall reports a reply that is nothing but a call to one of the tools, as Llama and Qwen write it.
func isJSONCall(text string, tools []*Tool) bool {
	text = strings.TrimSpace(strings.TrimPrefix(strings.Trim(text, "`"), "json"))
	if !gjson.Valid(text) {
		return false
	}
	calls := gjson.Parse(text).Array()
	if len(calls) == 0 {
		return false
	}
	call := calls[0]
	return FindTool(tools, call.Get("name").Str) != nil && (call.Get("arguments").Exists() || call.Get("parameters").Exists())
}

func hasMarkedCall(text string, tools []*Tool) bool {
	return hasCallMarkup(text, tools) || hasElementCall(text, tools) || callRemnant().MatchString(text)
}

// callRemnant matches a reply that ends as a call does, when the server has swallowed the call's start.
var callRemnant = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[\n>}])\s*</` + callTag + `>\s*$`)
})

// reasoningEndsInCall reports a call that the model made before it closed its reasoning, where servers look for none.
func reasoningEndsInCall(reply llm.Content) bool {
	return slices.ContainsFunc(reply.Only(llm.BlockThinking), func(b llm.Block) bool {
		thought := strings.TrimSpace(b.Thinking)
		return callRemnant().MatchString(thought[max(len(thought)-maxWrapper, 0):])
	})
}

var nestedElements = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^<(\w+)>\s*<(\w+)>`) })

// hasElementCall reports a call written as an XML element that is named after the tool and holds one of its arguments.
func hasElementCall(text string, tools []*Tool) bool {
	return slices.ContainsFunc(nestedElements().FindAllStringSubmatch(text, -1), func(names []string) bool {
		tool := FindTool(tools, names[1])
		return tool != nil && gjson.GetBytes(tool.Schema, "properties."+names[2]).Exists()
	})
}

// startsWithCall is for a code fence that ends a reply. A model that stops right after a call is waiting for its result.
func startsWithCall(code string, tools []*Tool) bool {
	at := callMarkup().FindStringIndex(code)
	return bareCallAt(code, tools) == 0 || at != nil && at[0] == 0 && hasCallMarkup(code, tools)
}

// bareCall matches the head of a call that opens a line without markup, and captures the tool's name.
// The rest need not parse: bad JSON is a common reason for a server to pass a call on as text.
var bareCall = sync.OnceValue(func() *regexp.Regexp {
	const envelope = `(?:\s*"(?:type|id)":\s*"[\w-]*",|\s*"(?:function|tool_calls?)":[\s\[]*\{)*`
	return regexp.MustCompile(`(?m)^(?:` + strings.Join([]string{
		`(?:\[\s*)?\{` + envelope + `\s*"name":\s*"([\w-]+)",\s*"(?:arguments|parameters|input)":`,
		`\{\s*"tool_uses":[\s\[]*\{\s*"recipient_name":\s*"functions\.([\w-]+)"`, // GPT

		`([\w-]+)\(?\{"`,                       // Mistral, less its control tokens
		`\[(\w+)\(\w+=`,                        // Llama
		`(?:print\()?default_api\.(\w+)\(`,     // Gemini
		`.*print\(default_api\.(\w+)\(.*\)\)$`, // Gemini, with no line break after its words
		`call:(?:default_api:)?([\w-]+)\{`,     // Gemma, Gemini
	}, "|") + `)`)
})

// bareCallAt returns where the first bare call to one of the tools begins, or -1.
func bareCallAt(text string, tools []*Tool) int {
	for _, at := range bareCall().FindAllStringSubmatchIndex(text, -1) {
		if name := bareCall().ExpandString(nil, "$1$2$3$4$5$6$7", text, at); FindTool(tools, string(name)) != nil {
			return at[0]
		}
	}
	return -1
}

// callTag matches the name of an element that holds a tool call. In mixed case it would be a type or a component.
const callTag = `(?:\w+[:_])?(?:tool_?calls?|TOOL_?CALLS?|function_calls?|tool_use)`

// callMarkup matches what opens a tool call in the chat templates of model families.
var callMarkup = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(strings.Join([]string{
		`</?[｜|]+ ?DSML ?[｜|]`,                 // DeepSeek V3.2 and later
		`<[｜|]tool[▁_]calls?[▁_a-z]*[｜|]?>`,    // earlier DeepSeek, Kimi K2, Granite, Gemma
		`<\|open\|>tools`,                      // Kimi K3
		`<` + callTag + `(?:>| name=)`,         // Qwen, GLM, MiniMax, Claude, Grok, Nemotron
		`\bfunctions\.[\w-]+:\d+\s*\{"`,        // Kimi K2, less its control tokens
		`<(?:\w+:)?invoke name=`,               // MiniMax, Claude
		`<function=`,                           // Qwen Coder, Llama
		`<\|python_tag\|>`,                     // Llama
		`\[TOOL_CALLS\]`,                       // Mistral
		`(?:<\|channel\|>\w+ )?to=functions\.`, // gpt-oss
		`to=multi_tool_use\.`,                  // GPT
	}, "|"))
})

// hasCallMarkup tells a leaked call from a mention of the markup. A mention sits within a
// sentence. A call runs to the end of the reply, or opens a line and names a tool.
func hasCallMarkup(text string, tools []*Tool) bool {
	text = strings.TrimSpace(text)
	at := callMarkup().FindStringIndex(text)
	if at == nil {
		return false
	}
	before, markup := strings.TrimRight(text[:at[0]], " \t"), text[at[0]:]
	opensLine := before == "" || strings.HasSuffix(before, "\n")
	endsReply := strings.ContainsAny(markup[len(markup)-1:], ">}]")
	hasArguments := strings.ContainsAny(markup, `{=`) || strings.Count(markup, "<") > 2
	if endsReply && hasArguments {
		return true
	}
	opening := strings.FieldsFunc(markup[:min(len(markup), 200)], func(r rune) bool { return strings.ContainsRune(" \n\"<>=[]({|｜.:", r) })
	namesTool := false
	for _, word := range opening {
		namesTool = namesTool || FindTool(tools, word) != nil
	}
	cutShort := !strings.ContainsAny(markup, " \n")
	return opensLine && (cutShort || namesTool && hasArguments)
}
