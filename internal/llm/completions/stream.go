package completions

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// decoder keeps its blocks open to the end, since servers interleave their deltas.
type decoder struct {
	*codec.Reply
	text, thinking *codec.Part
	field          string // in which the reasoning came
	opaque         string
	details        []*detail
	refusal        strings.Builder

	byIndex map[int64]*openCall
	byID    map[string]*openCall
	last    *openCall
}

type openCall struct {
	*codec.Part
	sentID string
}

// detail is one entry of reasoning_details, whose text comes in pieces.
type detail struct {
	fields map[string]json.RawMessage
	body   strings.Builder
}

// Decoder implements [codec.Protocol].
func (Protocol) Decoder(reply *codec.Reply) func(gjson.Result) {
	d := &decoder{Reply: reply, byIndex: map[int64]*openCall{}, byID: map[string]*openCall{}}
	return d.take
}

func (d *decoder) take(chunk gjson.Result) {
	d.Identify(chunk.Get("id").Str, chunk.Get("model").Str)
	choice := chunk.Get("choices.0")
	for _, usage := range []gjson.Result{choice.Get("usage"), chunk.Get("x_groq.usage"), chunk.Get("usage")} {
		if usage.IsObject() {
			d.count(usage)
		}
	}
	if failure := choice.Get("error"); failure.IsObject() || failure.Str != "" {
		d.FailWith(choice)
	}
	delta := choice.Get("delta")
	if !delta.Exists() && d.text == nil && d.last == nil {
		delta = choice.Get("message") // from a server that does not stream
	}
	d.takeReasoning(delta)
	d.takeContent(delta.Get("content"))
	if refusal := delta.Get("refusal").Str; d.Admit(len(refusal)) {
		d.refusal.WriteString(refusal)
	}
	calls := delta.Get("tool_calls").Array()
	if len(calls) == 0 && d.last == nil {
		calls = choice.Get("message.tool_calls").Array() // from a server that streams only the text
	}
	for _, call := range calls {
		d.takeCall(call, call.Get("function"))
	}
	if old := delta.Get("function_call"); len(calls) == 0 && old.IsObject() { // the form before tool_calls
		d.takeCall(gjson.Result{}, old)
	}
	if label := choice.Get("finish_reason").Str; label != "" {
		d.StopUnlessRefused(label, d.refusal.String())
		// OpenRouter and LiteLLM may call a reply finished that the model's own provider did not.
		d.StopAs(cmp.Or(choice.Get("native_finish_reason").Str, choice.Get("provider_specific_fields.native_finish_reason").Str), "")
	}
}

func (d *decoder) count(usage gjson.Result) {
	u := &d.Usage
	codec.Count(&u.CacheRead, usage, "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens")
	codec.Count(&u.CacheWrite, usage, "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
	codec.Count(&u.Output, usage, "completion_tokens")
	codec.Count(&u.Reasoning, usage, "completion_tokens_details.reasoning_tokens", "reasoning_tokens")
	d.CountPrompt(usage, "prompt_tokens")
	d.Bill(usage)
}

func (d *decoder) say(text string) {
	if text != "" && d.text == nil {
		d.text = d.Start(llm.Block{Type: llm.BlockText})
	}
	d.text.Add(text)
}

func (d *decoder) thought() *codec.Part {
	if d.thinking == nil {
		d.thinking = d.Start(llm.Block{Type: llm.BlockThinking})
		d.thinking.Sign = d.signature
	}
	return d.thinking
}

func (d *decoder) takeContent(content gjson.Result) {
	if !content.IsArray() {
		d.say(content.Str)
		return
	}
	for _, part := range content.Array() {
		for _, piece := range part.Get("thinking.#.text").Array() {
			d.thought().Add(piece.Str)
		}
		d.say(part.Get("text").Str)
	}
}

func (d *decoder) takeReasoning(delta gjson.Result) {
	// Some servers send the same text under two names.
	for _, field := range []string{"reasoning_content", "reasoning", "reasoning_text"} {
		if text := delta.Get(field).Str; text != "" {
			d.field = field
			d.thought().Add(text)
			break
		}
	}
	if opaque := delta.Get("reasoning_opaque").Str; opaque != "" {
		d.thought()
		d.opaque = opaque
	}
	for _, entry := range delta.Get("reasoning_details").Array() {
		if entry.IsObject() && d.Admit(len(entry.Raw)) {
			d.thought()
			d.takeDetail(entry)
		}
	}
}

// bodyField names the field of a reasoning detail that is streamed in pieces, if it has one.
func bodyField(kind json.RawMessage) string {
	switch string(kind) {
	case `"reasoning.text"`:
		return "text"
	case `"reasoning.summary"`:
		return "summary"
	}
	return ""
}

func (d *decoder) takeDetail(entry gjson.Result) {
	next := &detail{}
	if json.Unmarshal([]byte(entry.Raw), &next.fields) != nil {
		return
	}
	body := bodyField(next.fields["type"])
	if n := len(d.details); n == 0 || body == "" || !d.details[n-1].continuedBy(next) {
		d.details = append(d.details, next)
	}
	last := d.details[len(d.details)-1]
	last.body.WriteString(entry.Get(body).Str)
	for name, value := range next.fields {
		if old := string(last.fields[name]); old == "" || old == "null" || old == `""` {
			last.fields[name] = value
		}
	}
}

func (e *detail) continuedBy(next *detail) bool {
	was, is := string(e.fields["index"]), string(next.fields["index"])
	return string(e.fields["type"]) == string(next.fields["type"]) && (was == is || was == "" || is == "")
}

// signature is what [message.replay] reads.
func (d *decoder) signature() string {
	if len(d.details) > 0 {
		list := make([]map[string]json.RawMessage, len(d.details))
		for i, e := range d.details {
			if body := bodyField(e.fields["type"]); body != "" {
				e.fields[body] = codec.Raw(e.body.String())
			}
			list[i] = e.fields
		}
		return string(codec.Raw(list))
	}
	if d.opaque != "" {
		return string(codec.Raw(struct {
			Field  string `json:"field,omitempty"`
			Opaque string `json:"reasoning_opaque"`
		}{d.field, d.opaque}))
	}
	return d.field
}

func (d *decoder) takeCall(delta, function gjson.Result) {
	id, name, index := delta.Get("id").Str, function.Get("name").Str, delta.Get("index")
	arguments := function.Get("arguments")
	piece := arguments.Str
	if arguments.IsObject() {
		piece = arguments.Raw
	}
	call := cmp.Or(d.byID[id], d.last)
	if index.Type == gjson.Number {
		call = d.byIndex[index.Int()]
	}
	if call == nil && id+name+piece == "" {
		return
	}
	if call == nil || call.endedBy(id, name, piece) {
		call = &openCall{Part: d.Start(llm.Block{Type: llm.BlockToolCall, ID: id, Name: name}), sentID: id}
		if id != "" {
			d.byID[id] = call
		}
		d.byIndex[index.Int()] = call
	}
	d.last = call
	call.Name = cmp.Or(call.Name, name)
	call.ThoughtSignature = cmp.Or(delta.Get("extra_content.google.thought_signature").Str, call.ThoughtSignature)
	call.Add(piece)
}

// endedBy tells a new call from more of this one. Neither index nor id settles
// it: some servers number every call 0, and some change the id with each delta.
func (c *openCall) endedBy(id, name, piece string) bool {
	if name == "" || c.Name == "" {
		return false
	}
	newID, sent := id != "" && id != c.sentID, strings.TrimSpace(c.String())
	if newID && name != c.Name {
		return true
	}
	return (newID || strings.HasPrefix(piece, "{")) && strings.HasSuffix(sent, "}") && gjson.Valid(sent)
}
