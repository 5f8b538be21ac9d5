package google

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

type decoder struct {
	*codec.Reply
	open *codec.Part // text or thinking
}

// Decoder implements [codec.Protocol].
func (Protocol) Decoder(reply *codec.Reply) func(gjson.Result) { return (&decoder{Reply: reply}).take }

func (d *decoder) take(chunk gjson.Result) {
	d.Identify(chunk.Get("responseId").Str, chunk.Get("modelVersion").Str)
	if usage := chunk.Get("usageMetadata"); usage.IsObject() {
		u := &d.Usage
		answer := u.Output - u.Reasoning
		codec.Count(&answer, usage, "candidatesTokenCount")
		codec.Count(&u.Reasoning, usage, "thoughtsTokenCount")
		codec.Count(&u.CacheRead, usage, "cachedContentTokenCount")
		d.CountPrompt(usage, "promptTokenCount")
		u.Output = answer + u.Reasoning
	}
	if reason := chunk.Get("promptFeedback.blockReason").Str; reason != "" {
		d.Fail(llm.Rejected, "the provider blocked the prompt: "+reason)
	}
	candidate := chunk.Get("candidates.0")
	for _, part := range candidate.Get("content.parts").Array() {
		d.takePart(part)
	}
	if label := candidate.Get("finishReason").Str; label != "" {
		d.StopAs(label, candidate.Get("finishMessage").Str)
	}
}

// takePart keeps each signature on the kind of part that it came with, as Gemini demands.
func (d *decoder) takePart(part gjson.Result) {
	text, signature := part.Get("text").Str, part.Get("thoughtSignature").Str
	if call := part.Get("functionCall"); call.IsObject() {
		d.open.End()
		d.open = nil
		begun := d.Start(llm.Block{Type: llm.BlockToolCall, ID: call.Get("id").Str, Name: call.Get("name").Str, ThoughtSignature: signature})
		begun.Add(cmp.Or(call.Get("args").String(), "{}"))
		begun.End()
		return
	}
	if text == "" && signature == "" {
		return
	}
	kind := llm.BlockText
	if part.Get("thought").Bool() {
		kind = llm.BlockThinking
	}
	if d.open == nil || d.open.Type != kind {
		d.open.End()
		d.open = d.Start(llm.Block{Type: kind})
	}
	d.open.Add(text)
	if kind == llm.BlockText {
		d.open.TextSignature = cmp.Or(signature, d.open.TextSignature)
	} else {
		d.open.ThinkingSignature = cmp.Or(signature, d.open.ThinkingSignature)
	}
}
