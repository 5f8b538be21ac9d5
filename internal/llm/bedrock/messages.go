package bedrock

import (
	"encoding/json"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

type message struct {
	Role    string  `json:"role"`
	Content []block `json:"content"`
}

// block has exactly one field set.
type block struct {
	Text       string              `json:"text,omitempty"`
	Image      image               `json:"image,omitzero"`
	Call       *toolUse            `json:"toolUse,omitempty"`
	Result     *toolResult         `json:"toolResult,omitempty"`
	Reasoning  *reasoning          `json:"reasoningContent,omitempty"`
	CachePoint *codec.CacheControl `json:"cachePoint,omitempty"`
}

type image struct {
	Format string `json:"format"`
	Source struct {
		Base64 string `json:"bytes"`
	} `json:"source"`
}

type toolUse struct {
	ID    string          `json:"toolUseId"`
	Name  string          `json:"name"`
	Input json.RawMessage `json:"input"`
}

type toolResult struct {
	ID      string  `json:"toolUseId"`
	Content []block `json:"content"`
	Status  string  `json:"status"`
}

type reasoning struct {
	Plain    *reasoningText `json:"reasoningText,omitempty"`
	Redacted string         `json:"redactedContent,omitempty"`
}

type reasoningText struct {
	Text      string `json:"text"`
	Signature string `json:"signature,omitempty"`
}

// Turn implements [codec.Protocol].
func (Protocol) Turn(t codec.Target, turn codec.Turn) []any {
	var items []any
	if reply := blocks(t, turn.Reply); len(reply) > 0 {
		items = append(items, message{"assistant", reply})
	}
	user := blocks(t, turn.User)
	var loose []codec.Result
	for _, result := range turn.Results {
		sent := &toolResult{ID: result.CallID, Content: []block{{Text: result.Text}}, Status: "success"}
		if result.IsError {
			sent.Status = "error"
		}
		// Only Claude and Nova take an image inside a result, and Claude not inside an error.
		if !result.IsError && (isFamily(t.Model, "claude") || isFamily(t.Model, "nova")) {
			sent.Content = append(sent.Content, blocks(t, result.Images)...)
		} else {
			loose = append(loose, result)
		}
		user = append(user, block{Result: sent})
	}
	if user = append(user, blocks(t, codec.LooseImages(loose))...); len(user) == 0 {
		return items
	}
	if turn.Marked {
		user = withCachePoint(t, user)
	}
	return append(items, message{"user", user})
}

// withCachePoint marks the end of a prefix for Claude. Most other models refuse the mark.
func withCachePoint(t codec.Target, list []block) []block {
	if !isFamily(t.Model, "claude") {
		return list
	}
	return append(list, block{CachePoint: &codec.CacheControl{Type: "default", TTL: t.Breakpoint().TTL}})
}

func blocks(t codec.Target, content llm.Content) []block {
	var list []block
	claude := isFamily(t.Model, "claude")
	for _, b := range content {
		switch {
		case b.Type == llm.BlockImage:
			sent := image{Format: strings.TrimPrefix(b.MimeType, "image/")}
			sent.Source.Base64 = b.Data
			list = append(list, block{Image: sent})
		case b.Type == llm.BlockToolCall:
			list = append(list, block{Call: &toolUse{b.ID, b.Name, b.Arguments}})
		case b.Type == llm.BlockThinking && !codec.Or(t.Model.Compat.SupportsReasoningReplay, true):
		case b.Redacted:
			list = append(list, block{Reasoning: &reasoning{Redacted: b.ThinkingSignature}})
		case b.Type == llm.BlockThinking && (b.ThinkingSignature != "" || !claude):
			list = append(list, block{Reasoning: &reasoning{Plain: &reasoningText{b.Thinking, b.ThinkingSignature}}})
		case !codec.Blank(b.Text + b.Thinking): // Claude takes unsigned reasoning only as text
			list = append(list, block{Text: b.Text + b.Thinking})
		}
	}
	return list
}
