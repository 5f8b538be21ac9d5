package agent

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	// AskAgainType is the hidden message that follows a reply that was no answer.
	AskAgainType = "pi-dsh/ask-again"
	// maxAsksAgain bounds how often in a row the model is asked again.
	maxAsksAgain = 2
)

// The ways in which a reply can fail to be an answer. Each completes "the reply …".
var (
	errEmptyReply    = errors.New("was empty")
	errOnlyReasoning = errors.New("held only reasoning")
	errOnlyPreamble  = errors.New("was only commentary, with no final answer")
	errLeakedCall    = errors.New("was a tool call written as text, which did not run")
	errLostCall      = errors.New("announced a tool call that never arrived")
)

// ErrNoAnswer fails a run whose model kept replying with something that is no answer.
var ErrNoAnswer = errors.New("the model gave no answer")

// CheckAnswer returns nil if a reply's text can be used as an answer. Otherwise its
// error completes the sentence "the reply …". tools are those that the model could call, if known.
func CheckAnswer(reply llm.Content, tools []*Tool) error {
	said, thoughtAloud := cutReasoning(reply.Text())
	unquoted, closingCode := splitQuotes(said)
	switch {
	case said == "" && (thoughtAloud || len(reply.Only(llm.BlockThinking)) > 0):
		return errOnlyReasoning
	case said == "" || onlyControlTokens().MatchString(said):
		return errEmptyReply
	case isJSONCall(said, tools) || bareCallAt(unquoted, tools) >= 0:
		return errLeakedCall
	case gjson.Valid(said): // any markup is quoted, in a string
	case hasMarkedCall(unquoted, tools) || startsWithCall(closingCode, tools):
		return errLeakedCall
	}
	return nil
}

// CheckReply is [CheckAnswer] for a reply without calls from the agent's own model. It also heeds how the reply is marked.
func (a *Agent) CheckReply(reply *llm.Message, tools []*Tool) error {
	if fault := CheckAnswer(reply.Content, tools); fault != nil {
		return fault
	}
	if isOnlyCommentary(reply.Content) {
		return errOnlyPreamble
	}
	// A server that cannot parse a call may drop it and keep the label.
	labelled := llm.IsCallLabel(reply.RawStopReason) || reply.StopReason == llm.StopToolUse
	if reliable := a.Model().Compat.SupportsFinishReason; labelled && (reliable == nil || *reliable) {
		return errLostCall
	}
	return nil
}

// requireAnswer asks for another step if the model has stopped without an answer.
// A reply that hit the output limit is left to [ErrCutOff].
func (s *Step) requireAnswer(ctx context.Context, declared []*Tool) error {
	var fault error
	if len(s.Reply.ToolCalls()) == 0 && s.Reply.StopReason != llm.StopLength {
		fault = s.Agent.CheckReply(s.Reply, declared)
	}
	if fault == nil {
		s.Run.askedAgain = 0
		return nil
	}
	if s.Run.askedAgain == maxAsksAgain {
		advice := "try again, or choose another model"
		if errors.Is(fault, errLostCall) {
			advice += "; if this server ends every reply so, set compat.supportsFinishReason to false in models.json"
		}
		return fmt.Errorf("%w in %d tries: its last reply %w; %s", ErrNoAnswer, maxAsksAgain+1, fault, advice)
	}
	s.Run.askedAgain++
	s.Continue = true
	s.Agent.Warn("the model's reply %v; asking again", fault)
	request := fmt.Sprintf("Your last reply %v. If work remains, go on with real tool calls. Otherwise give your answer as text.", fault)
	if errors.Is(fault, errLeakedCall) {
		request += " To show a call without making it, put it in a code fence and end your answer with words."
	}
	return s.Store(ctx, llm.NewCustom(AskAgainType, request, false))
}

// isOnlyCommentary reports whether the model itself has marked all of its text as said in passing.
// The Responses protocol has that mark, which is stored in the text's signature, as Pi does.
func isOnlyCommentary(reply llm.Content) bool {
	return !slices.ContainsFunc(reply.Only(llm.BlockText), func(b llm.Block) bool {
		return strings.TrimSpace(b.Text) != "" && gjson.Get(b.TextSignature, "phase").Str != "commentary"
	})
}

// tellOfUnfinished is for work that a queued message or a notice keeps going after a reply hit the output
// limit, or after a run failed. The model can see neither, and would answer only what is new.
func (s *Step) tellOfUnfinished(ctx context.Context) error {
	var cause string
	switch last := s.Run.Reply; {
	case last == nil && s.Run.followsFailure:
		cause = "An error stopped your work before the newest message came."
	case last != nil && last.StopReason == llm.StopLength && len(last.ToolCalls()) == 0:
		cause = "Your last reply was cut off at the output limit."
	default:
		return nil
	}
	return s.Store(ctx, llm.NewCustom(AskAgainType, cause+" Finish what that left undone too.", false))
}

// reasoningMarks maps what opens reasoning in a chat template to what closes it.
var reasoningMarks = map[string]string{
	"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>", "<reasoning>": "</reasoning>", "[THINK]": "[/THINK]",
	"<|channel>thought": "<channel|>", "<|channel|>analysis<|message|>": "<|end|>",
}

// cutReasoning drops the reasoning that a server without a parser for it leaves at the start of the text.
func cutReasoning(text string) (rest string, found bool) {
	text = strings.TrimSpace(text)
	for opening, closing := range reasoningMarks {
		if strings.HasPrefix(text, opening) {
			_, rest, _ = strings.Cut(text, closing)
			rest, _ = cutReasoning(rest)
			return rest, true
		}
	}
	for _, opening := range []string{"<think>", "<thinking>", "<|channel>thought"} {
		// Some chat templates write the opening tag themselves. After a space, the closing one is a word of a sentence.
		before, closed := strings.CutSuffix(text, reasoningMarks[opening])
		mentioned := strings.HasSuffix(before, " ") || strings.Contains(before, opening)
		if closed && (strings.HasSuffix(before, "\n") || !mentioned) {
			return "", true
		}
	}
	return text, false
}

// onlyControlTokens matches a reply of nothing but invisible characters and tokens such as <|im_end|>.
var onlyControlTokens = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[\s\p{Cf}\p{Z}]|<[|｜][\w▁]+[|｜]>|</s>|<end_of_turn>)*$`)
})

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

		`([\w-]+)\(?\{"`,                         // Mistral, less its control tokens
		`(?:\[|print\(default_api\.)(\w+)\(\w+=`, // Llama, Gemini
		`call:(?:default_api:)?([\w-]+)\{`,       // Gemma, Gemini
	}, "|") + `)`)
})

// bareCallAt returns where the first bare call to one of the tools begins, or -1.
func bareCallAt(text string, tools []*Tool) int {
	for _, at := range bareCall().FindAllStringSubmatchIndex(text, -1) {
		if name := bareCall().ExpandString(nil, "$1$2$3$4$5", text, at); FindTool(tools, string(name)) != nil {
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
	opening := strings.FieldsFunc(markup[:min(len(markup), 200)], func(r rune) bool { return strings.ContainsRune(" \n\"<>=[]{|｜.:", r) })
	namesTool := false
	for _, word := range opening {
		namesTool = namesTool || FindTool(tools, word) != nil
	}
	cutShort := !strings.ContainsAny(markup, " \n")
	return opensLine && (cutShort || namesTool && hasArguments)
}

var inlineCode = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("``.*?``|`[^`]*`") })

// splitQuotes drops what Markdown marks as quoted: fenced and inline code, and block quotes.
// closingCode is the content of the last fence, if no words follow it.
func splitQuotes(text string) (unquoted, closingCode string) {
	var kept, code strings.Builder
	fence := ""
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		marks := trimmed[:len(trimmed)-len(strings.TrimLeft(trimmed, "`~"))]
		switch {
		case fence != "" && strings.HasPrefix(marks, fence) && marks == trimmed:
			fence = ""
		case fence != "":
			code.WriteString(line)
		case len(marks) >= 3 && !strings.Contains(trimmed[len(marks):], "`"):
			fence = marks
			code.Reset()
		case !strings.HasPrefix(trimmed, ">"):
			kept.WriteString(inlineCode().ReplaceAllString(line, "code"))
			code.Reset()
		}
	}
	return kept.String(), strings.TrimSpace(code.String())
}
