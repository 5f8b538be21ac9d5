// Package responses speaks OpenAI's Responses protocol. Nothing is stored on
// the server: each request carries the conversation and its encrypted reasoning.
package responses

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// Protocol is openai-responses.
type Protocol struct{}

const (
	minOutputTokens = 16
	maxIDLength     = 64
)

type fields struct {
	Model          string          `json:"model"`
	Stream         bool            `json:"stream"`
	Store          bool            `json:"store"`
	MaxTokens      int             `json:"max_output_tokens,omitempty"`
	CacheKey       string          `json:"prompt_cache_key,omitempty"`
	CacheRetention string          `json:"prompt_cache_retention,omitempty"`
	CacheOptions   json.RawMessage `json:"prompt_cache_options,omitempty"`
	ToolChoice     string          `json:"tool_choice,omitempty"`
	Include        []string        `json:"include,omitempty"`
	Reasoning      struct {
		Effort  string `json:"effort"`
		Summary string `json:"summary,omitempty"`
	} `json:"reasoning,omitzero"`
}

// Envelope implements [codec.Protocol].
func (Protocol) Envelope(r *codec.Request) (codec.Envelope, error) {
	c, f, role := &r.Model.Compat, &fields{Model: r.Model.ID, Stream: true}, "system"
	if r.MaxTokens > 0 && codec.Or(c.SupportsMaxOutputTokens, true) {
		f.MaxTokens = max(r.MaxTokens, minOutputTokens)
	}
	if c.PromptCacheKeyMode != "disabled" {
		f.CacheKey = r.PromptCacheKey()
	}
	switch {
	case !r.LongCache || !codec.Or(c.SupportsLongCacheRetention, true):
	case c.SupportsExplicitPromptCacheMode:
		f.CacheOptions = json.RawMessage(`{"ttl":"30m"}`)
	default:
		f.CacheRetention = "24h"
	}
	if r.NoToolCalls {
		f.ToolChoice = "none"
	}
	if r.Model.Reasoning {
		f.Reasoning.Effort, f.Include = cmp.Or(r.Effort(), "none"), []string{"reasoning.encrypted_content"}
		if r.Thinks() {
			f.Reasoning.Summary = "auto"
		}
		if codec.Or(c.SupportsDeveloperRole, true) {
			role = "developer"
		}
	}
	header := r.OpenAIHeader(codec.Or(c.SendSessionAffinityHeaders, true), "Session-Id")
	envelope := codec.Envelope{Path: "/responses", Header: header, Fields: f, Extra: r.Sampling(), List: "input"}
	if !codec.Blank(r.System) {
		envelope.Lead = item{Role: role, Content: r.System}
	}
	return envelope, nil
}

type tool struct {
	Type string `json:"type"`
	llm.ToolSpec
	Strict *bool `json:"strict,omitempty"`
}

// Tools implements [codec.Protocol].
func (Protocol) Tools(t codec.Target, specs []llm.ToolSpec) any {
	tools := make([]tool, len(specs))
	for i, spec := range specs {
		spec.Parameters = codec.Schema(&spec)
		tools[i] = tool{Type: "function", ToolSpec: spec}
		// Left unsaid, OpenAI makes every optional argument required.
		if codec.Or(t.Model.Compat.SupportsStrictMode, true) {
			tools[i].Strict = new(false)
		}
	}
	return tools
}

// AddTools implements [codec.ToolAdder].
// https://developers.openai.com/api/docs/guides/tools-tool-search
func (p Protocol) AddTools(t codec.Target, specs []llm.ToolSpec) any {
	return struct {
		Type  string `json:"type"`
		Role  string `json:"role"`
		Tools any    `json:"tools"`
	}{"additional_tools", "developer", p.Tools(t, specs)}
}

type item struct {
	Type      string `json:"type,omitempty"`
	ID        string `json:"id,omitempty"`
	Role      string `json:"role,omitempty"`
	Content   any    `json:"content,omitempty"` // a string or []part
	Phase     string `json:"phase,omitempty"`
	CallID    string `json:"call_id,omitempty"`
	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	Output    any    `json:"output,omitempty"` // a string or []part
	Status    string `json:"status,omitempty"`
}

type part struct {
	Type        string     `json:"type"`
	Text        *string    `json:"text,omitempty"`
	Annotations []struct{} `json:"annotations,omitzero"`
	ImageURL    string     `json:"image_url,omitempty"`
	Detail      string     `json:"detail,omitempty"`
}

// textSignature is how Pi stores the identity of a message item.
type textSignature struct {
	Version int    `json:"v"`
	ID      string `json:"id"`
	Phase   string `json:"phase,omitempty"`
}

// Turn implements [codec.Protocol].
func (Protocol) Turn(_ codec.Target, turn codec.Turn) []any {
	if len(turn.User) > 0 {
		return []any{item{Role: "user", Content: parts(turn.User)}}
	}
	items := replay(turn.Reply)
	for _, result := range turn.Results {
		sent := item{Type: "function_call_output", Output: result.Text}
		if sent.CallID, _, _ = strings.Cut(result.CallID, "|"); len(result.Images) > 0 {
			sent.Output = parts(append(llm.Text(result.Text), result.Images...))
		}
		items = append(items, sent)
	}
	return items
}

func parts(content llm.Content) []part {
	list := make([]part, len(content))
	for i := range content {
		if list[i] = (part{Type: "input_text", Text: &content[i].Text}); content[i].Type == llm.BlockImage {
			list[i] = part{Type: "input_image", ImageURL: codec.DataURL(&content[i]), Detail: "auto"}
		}
	}
	return list
}

// lostReasoning reports reasoning that is only a reference to what the server did not store.
func lostReasoning(b llm.Block) bool {
	stored := gjson.Parse(b.ThinkingSignature)
	return b.Type == llm.BlockThinking && (!gjson.Valid(b.ThinkingSignature) || stored.Get("encrypted_content").Str == "" && !stored.Get("content.0").Exists())
}

// replay gives a reply's items back. OpenAI refuses reasoning without the item
// that followed it, and that item's id without the reasoning.
func replay(reply llm.Content) []any {
	for len(reply) > 0 && reply[len(reply)-1].Type == llm.BlockThinking {
		reply = reply[:len(reply)-1]
	}
	whole := !slices.ContainsFunc(reply, lostReasoning)
	keep := func(id, prefix string) string {
		if whole && strings.HasPrefix(id, prefix) && len(id) <= maxIDLength {
			return id
		}
		return ""
	}
	var items []any
	for _, b := range reply {
		switch {
		case b.Type == llm.BlockToolCall:
			callID, itemID, _ := strings.Cut(b.ID, "|")
			items = append(items, item{Type: "function_call", ID: keep(itemID, "fc_"), CallID: callID, Name: b.Name, Namespace: b.Namespace, Arguments: string(b.Arguments), Status: "completed"})
		case b.Type == llm.BlockText:
			var signature textSignature
			if json.Unmarshal([]byte(b.TextSignature), &signature) != nil {
				signature.ID = b.TextSignature // an older session's bare id
			}
			content := []part{{Type: "output_text", Text: new(b.Text), Annotations: []struct{}{}}}
			items = append(items, item{Type: "message", ID: keep(signature.ID, "msg"), Role: "assistant", Content: content, Phase: signature.Phase, Status: "completed"})
		case whole:
			items = append(items, json.RawMessage(b.ThinkingSignature))
		}
	}
	return items
}
