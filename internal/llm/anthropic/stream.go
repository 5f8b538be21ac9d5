package anthropic

import (
	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

type decoder struct {
	*codec.Reply
	open map[int64]*codec.Part
	// inputs holds the arguments that a call began with, which count only if no deltas follow.
	inputs map[int64]string
}

// Decoder implements [codec.Protocol].
func (Protocol) Decoder(reply *codec.Reply) func(gjson.Result) {
	return (&decoder{Reply: reply, open: map[int64]*codec.Part{}, inputs: map[int64]string{}}).take
}

func (d *decoder) take(event gjson.Result) {
	index := event.Get("index").Int()
	switch event.Get("type").Str {
	case "message_start":
		d.begin(event.Get("message"))
	case "content_block_start":
		d.startBlock(index, event.Get("content_block"))
	case "content_block_delta":
		delta, part := event.Get("delta"), d.open[index]
		part.Add(delta.Get("text").Str + delta.Get("thinking").Str + delta.Get("partial_json").Str)
		if signature := delta.Get("signature").Str; part != nil && d.Admit(len(signature)) {
			part.ThinkingSignature += signature
		}
	case "content_block_stop":
		d.endBlock(index)
	case "message_delta":
		d.count(event.Get("usage"))
		d.stop(event.Get("delta"))
	case "message_stop":
		d.Closed = true
	case "message": // from a server that does not stream
		d.begin(event)
		for _, content := range event.Get("content").Array() {
			d.startBlock(0, content)
			d.endBlock(0)
		}
		d.stop(event)
	}
}

func (d *decoder) begin(message gjson.Result) {
	d.Identify(message.Get("id").Str, message.Get("model").Str)
	d.priceFallback()
	d.count(message.Get("usage"))
}

func (d *decoder) priceFallback() {
	for _, fallback := range d.Model.Compat.AllowedFallbackModels {
		if fallback.Model == d.Message.ResponseModel && fallback.Cost != nil {
			d.Price = fallback.Cost
		}
	}
}

func (d *decoder) stop(fields gjson.Result) {
	if label := fields.Get("stop_reason").Str; label != "" {
		d.StopAs(label, fields.Get("stop_details.explanation").Str)
	}
}

func (d *decoder) startBlock(index int64, content gjson.Result) {
	d.endBlock(index)
	var begun llm.Block
	text := content.Get("text").Str + content.Get("thinking").Str
	switch content.Get("type").Str {
	case "text":
		begun.Type = llm.BlockText
	case "thinking":
		begun = llm.Block{Type: llm.BlockThinking, ThinkingSignature: content.Get("signature").Str}
	case "redacted_thinking":
		begun, text = llm.Block{Type: llm.BlockThinking, Redacted: true, ThinkingSignature: content.Get("data").Str}, "[hidden by the provider]"
	case "tool_use":
		begun = llm.Block{Type: llm.BlockToolCall, ID: content.Get("id").Str, Name: content.Get("name").Str}
		if input := content.Get("input").Raw; input != "{}" {
			d.inputs[index] = input
		}
	case "fallback":
		d.HandOver(content.Get("to.model").Str)
		d.priceFallback()
		return
	default:
		return
	}
	d.open[index] = d.Start(begun)
	d.open[index].Add(text)
}

func (d *decoder) endBlock(index int64) {
	if part := d.open[index]; part != nil {
		if part.String() == "" {
			part.Add(d.inputs[index])
		}
		part.End()
	}
	delete(d.open, index)
	delete(d.inputs, index)
}

// count leaves alone what an event omits: gateways split the counts between the first and the last.
func (d *decoder) count(usage gjson.Result) {
	u := &d.Usage
	codec.Count(&u.Input, usage, "input_tokens")
	codec.Count(&u.Output, usage, "output_tokens")
	codec.Count(&u.CacheRead, usage, "cache_read_input_tokens")
	codec.Count(&u.CacheWrite, usage, "cache_creation_input_tokens")
	codec.Count(&u.CacheWrite1h, usage, "cache_creation.ephemeral_1h_input_tokens")
	codec.Count(&u.Reasoning, usage, "output_tokens_details.thinking_tokens")
	d.Bill(usage)
}
