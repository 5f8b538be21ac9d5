// Package ollama speaks Ollama's own chat protocol. Its OpenAI-compatible one cannot set the
// context window, and silently drops the part of a prompt that does not fit.
package ollama

import (
	"encoding/json"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// Protocol is ollama-chat.
type Protocol struct{}

type fields struct {
	Model  string `json:"model"`
	Stream bool   `json:"stream"`
	// Truncate and Shift are false, so a prompt that is too long is refused and a reply that is too long ends.
	Truncate bool                       `json:"truncate"`
	Shift    bool                       `json:"shift"`
	Think    json.RawMessage            `json:"think,omitempty"`
	Options  map[string]json.RawMessage `json:"options"`
}

// Envelope implements [codec.Protocol].
func (Protocol) Envelope(r *codec.Request) (codec.Envelope, error) {
	f := &fields{Model: r.Model.ID, Stream: true, Options: r.Sampling()}
	f.Options["num_ctx"] = codec.Raw(r.Model.ContextWindow)
	if r.MaxTokens > 0 {
		f.Options["num_predict"] = codec.Raw(r.MaxTokens)
	}
	if r.Model.Reasoning {
		f.Think = codec.Raw(r.Thinks())
		if r.Thinks() && codec.Or(r.Model.Compat.SupportsReasoningEffort, false) {
			f.Think = codec.Raw(r.Effort())
		}
	}
	envelope := codec.Envelope{Path: "/api/chat", Header: r.Header("Authorization", "Bearer "), Fields: f, List: "messages"}
	if !codec.Blank(r.System) {
		envelope.Lead = message{Role: "system", Content: r.System}
	}
	return envelope, nil
}

type tool struct {
	Type     string       `json:"type"`
	Function llm.ToolSpec `json:"function"`
}

// Tools implements [codec.Protocol].
func (Protocol) Tools(_ codec.Target, specs []llm.ToolSpec) any {
	tools := make([]tool, len(specs))
	for i, spec := range specs {
		spec.Parameters = codec.Schema(&spec)
		tools[i] = tool{"function", spec}
	}
	return tools
}

type message struct {
	Role     string   `json:"role"`
	Content  string   `json:"content"`
	Thinking string   `json:"thinking,omitempty"`
	Images   []string `json:"images,omitempty"`
	Calls    []call   `json:"tool_calls,omitempty"`
	CallID   string   `json:"tool_call_id,omitempty"`
	ToolName string   `json:"tool_name,omitempty"`
}

type call struct {
	ID       string `json:"id"`
	Function struct {
		Index     int             `json:"index"`
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
}

// Turn implements [codec.Protocol].
func (Protocol) Turn(_ codec.Target, turn codec.Turn) []any {
	var items []any
	if len(turn.Reply) > 0 {
		items = append(items, messageOf("assistant", turn.Reply))
	}
	for _, result := range turn.Results {
		items = append(items, message{Role: "tool", Content: result.Text, CallID: result.CallID, ToolName: result.Name})
	}
	for _, content := range []llm.Content{codec.LooseImages(turn.Results), turn.User} {
		if len(content) > 0 {
			items = append(items, messageOf("user", content))
		}
	}
	return items
}

func messageOf(role string, content llm.Content) message {
	m := message{Role: role, Content: content.Text()}
	for _, block := range content {
		switch block.Type {
		case llm.BlockThinking:
			m.Thinking += block.Thinking
		case llm.BlockImage:
			m.Images = append(m.Images, block.Data)
		case llm.BlockToolCall:
			sent := call{ID: block.ID}
			sent.Function.Index, sent.Function.Name, sent.Function.Arguments = len(m.Calls), block.Name, block.Arguments
			m.Calls = append(m.Calls, sent)
		}
	}
	return m
}
