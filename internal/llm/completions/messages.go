package completions

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

type message struct {
	Role    string `json:"role"`
	Content any    `json:"content"` // nil, a string or []part
	CallID  string `json:"tool_call_id,omitempty"`
	Name    string `json:"name,omitempty"`
}

// reply is a message of the assistant's.
type reply struct {
	message
	Calls []call `json:"tool_calls,omitempty"`

	ReasoningContent *string         `json:"reasoning_content,omitempty"`
	Reasoning        string          `json:"reasoning,omitempty"`
	ReasoningText    string          `json:"reasoning_text,omitempty"`
	ReasoningOpaque  string          `json:"reasoning_opaque,omitempty"`
	ReasoningDetails json.RawMessage `json:"reasoning_details,omitempty"`
}

type part struct {
	Type  string `json:"type"`
	Text  string `json:"text,omitempty"`
	Image struct {
		URL string `json:"url"`
	} `json:"image_url,omitzero"`
	CacheControl *codec.CacheControl `json:"cache_control,omitempty"`
}

type call struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	Extra struct {
		Google struct {
			Signature string `json:"thought_signature"`
		} `json:"google"`
	} `json:"extra_content,omitzero"`
}

// Turn implements [codec.Protocol].
func (Protocol) Turn(t codec.Target, turn codec.Turn) []any {
	breakpoints, c := takesBreakpoints(t), &t.Model.Compat
	var items []any
	if len(turn.Reply) > 0 {
		items = append(items, assistant(t, turn.Reply))
	}
	user := turn.User
	if len(turn.Results) > 0 {
		user = codec.LooseImages(turn.Results)
	}
	body := func(content llm.Content, last bool) any {
		if !breakpoints && len(content.Only(llm.BlockImage)) == 0 {
			return content.Text() // the one form that every server takes
		}
		list := parts(content)
		if breakpoints && turn.Marked && last {
			list[len(list)-1].CacheControl = t.Breakpoint()
		}
		return list
	}
	for i, result := range turn.Results {
		m := message{Role: "tool", CallID: result.CallID, Content: result.Text}
		if breakpoints {
			m.Content = body(llm.Text(result.Text), i == len(turn.Results)-1 && len(user) == 0)
		}
		if c.RequiresToolResultName {
			m.Name = result.Name
		}
		items = append(items, m)
	}
	if len(user) == 0 {
		return items
	}
	if (c.RequiresAssistantAfterToolResult || t.IsMistral()) && (turn.AfterResults || len(turn.Results) > 0) {
		items = append(items, assistant(t, llm.Text("Noted.")))
	}
	return append(items, message{Role: "user", Content: body(user, true)})
}

func parts(content llm.Content) []part {
	list := make([]part, len(content))
	for i := range content {
		if block := &content[i]; block.Type == llm.BlockImage {
			list[i].Type, list[i].Image.URL = "image_url", codec.DataURL(block)
		} else {
			list[i] = part{Type: "text", Text: block.Text}
		}
	}
	return list
}

func assistant(t codec.Target, content llm.Content) reply {
	m, c, text := reply{message: message{Role: "assistant"}}, &t.Model.Compat, content.Text()
	var thoughts []string
	for _, block := range content.Only(llm.BlockThinking) {
		if block.Thinking != "" {
			thoughts = append(thoughts, block.Thinking)
		}
	}
	if c.RequiresThinkingAsText && len(thoughts) > 0 {
		text, thoughts = strings.TrimSpace(strings.Join(append(thoughts, text), "\n\n")), nil
	}
	if text != "" || c.RequiresNonNullAssistantContent || c.RequiresAssistantAfterToolResult {
		m.Content = text
	}
	for _, block := range content {
		if block.Type != llm.BlockToolCall {
			continue
		}
		sent := call{ID: block.ID, Type: "function"}
		sent.Function.Name, sent.Function.Arguments = block.Name, string(block.Arguments)
		if !strings.HasPrefix(block.ThoughtSignature, "{") {
			sent.Extra.Google.Signature = block.ThoughtSignature
		}
		m.Calls = append(m.Calls, sent)
	}
	m.replay(t, content, strings.Join(thoughts, "\n"))
	if t.Model.Reasoning && m.ReasoningContent == nil && codec.Or(c.RequiresReasoningContentOnAssistantMessages, isDeepSeek(t)) {
		m.ReasoningContent = new("")
	}
	return m
}

// replay returns reasoning the way it came. As in Pi, a thinking signature is
// the field's name, a list of reasoning details, or an object with an opaque value.
func (m *reply) replay(t codec.Target, content llm.Content, thinking string) {
	var field string
	var onCalls []json.RawMessage // where older sessions keep encrypted details
	for _, block := range content {
		signature := block.ThinkingSignature
		switch {
		case strings.HasPrefix(block.ThoughtSignature, "{") && gjson.Valid(block.ThoughtSignature):
			onCalls = append(onCalls, json.RawMessage(block.ThoughtSignature))
		case strings.HasPrefix(signature, "[") && gjson.Valid(signature):
			m.ReasoningDetails = json.RawMessage(signature)
			return
		case strings.HasPrefix(signature, "{"):
			field, m.ReasoningOpaque = gjson.Get(signature, "field").Str, gjson.Get(signature, "reasoning_opaque").Str
		case field == "":
			field = signature
		}
	}
	switch {
	case len(onCalls) > 0:
		m.ReasoningDetails = codec.Raw(onCalls)
	case thinking == "":
	case field == "reasoning_content", field == "reasoning" && t.Is("opencode-go"):
		m.ReasoningContent = &thinking
	case field == "reasoning":
		m.Reasoning = thinking
	case field == "reasoning_text":
		m.ReasoningText = thinking
	}
}
