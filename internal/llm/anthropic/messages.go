package anthropic

import (
	"encoding/json"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

type message struct {
	Role    string  `json:"role"`
	Content []block `json:"content"`
}

type block struct {
	Type   string `json:"type"`
	Text   string `json:"text,omitempty"`
	Source source `json:"source,omitzero"`

	Thinking  *string `json:"thinking,omitempty"`
	Signature *string `json:"signature,omitempty"`
	Data      string  `json:"data,omitempty"`

	ID    string          `json:"id,omitempty"`
	Name  string          `json:"name,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`

	CallID  string `json:"tool_use_id,omitempty"`
	Content any    `json:"content,omitempty"` // a string or []block
	IsError bool   `json:"is_error,omitempty"`

	CacheControl *codec.CacheControl `json:"cache_control,omitempty"`
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      string `json:"data"`
}

// Turn implements [codec.Protocol].
func (Protocol) Turn(t codec.Target, turn codec.Turn) []any {
	var items []any
	if len(turn.Reply) > 0 {
		items = append(items, message{"assistant", blocks(t, turn.Reply)})
	}
	user := blocks(t, turn.User)
	var failed []codec.Result // an error result may hold only text
	for _, result := range turn.Results {
		sent := block{Type: "tool_result", CallID: result.CallID, Content: result.Text, IsError: result.IsError}
		if result.IsError {
			failed = append(failed, result)
		} else if len(result.Images) > 0 {
			sent.Content = blocks(t, append(llm.Text(result.Text), result.Images...))
		}
		user = append(user, sent)
	}
	if user = append(user, blocks(t, codec.LooseImages(failed))...); len(user) == 0 {
		return items
	}
	if turn.Marked {
		user[len(user)-1].CacheControl = t.Breakpoint()
	}
	return append(items, message{"user", user})
}

func blocks(t codec.Target, content llm.Content) []block {
	var list []block
	for _, b := range content {
		switch {
		case b.Type == llm.BlockImage:
			list = append(list, block{Type: "image", Source: source{"base64", b.MimeType, b.Data}})
		case b.Type == llm.BlockToolCall:
			list = append(list, block{Type: "tool_use", ID: b.ID, Name: b.Name, Input: b.Arguments})
		case b.Redacted:
			list = append(list, block{Type: "redacted_thinking", Data: b.ThinkingSignature})
		case b.Type == llm.BlockThinking && (!codec.Blank(b.ThinkingSignature) || t.Model.Compat.AllowEmptySignature):
			list = append(list, block{Type: "thinking", Thinking: new(b.Thinking), Signature: new(b.ThinkingSignature)})
		case !codec.Blank(b.Text + b.Thinking): // unsigned reasoning can only go back as text
			list = append(list, block{Type: "text", Text: b.Text + b.Thinking})
		}
	}
	return list
}
