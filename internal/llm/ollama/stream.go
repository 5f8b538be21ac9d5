package ollama

import (
	"bufio"
	"cmp"
	"io"
	"iter"

	"github.com/tidwall/gjson"
	"github.com/tmaxmax/go-sse"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// Events reads a response, which has one JSON object on each line.
func (Protocol) Events(source io.Reader) iter.Seq2[sse.Event, error] {
	return func(yield func(sse.Event, error) bool) {
		lines := bufio.NewScanner(source)
		lines.Buffer(nil, codec.MaxReplyBytes)
		for lines.Scan() {
			if !yield(sse.Event{Data: lines.Text()}, nil) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(sse.Event{}, err)
		}
	}
}

type decoder struct {
	*codec.Reply
	open *codec.Part // text or thinking
}

// Decoder implements [codec.Protocol].
func (Protocol) Decoder(reply *codec.Reply) func(gjson.Result) { return (&decoder{Reply: reply}).take }

func (d *decoder) take(chunk gjson.Result) {
	message := chunk.Get("message")
	d.add(llm.BlockThinking, message.Get("thinking").Str)
	d.add(llm.BlockText, message.Get("content").Str)
	for _, call := range message.Get("tool_calls").Array() {
		d.open.End()
		d.open = nil
		whole := d.Start(llm.Block{Type: llm.BlockToolCall, ID: call.Get("id").Str, Name: call.Get("function.name").Str})
		whole.Add(cmp.Or(call.Get("function.arguments").String(), "{}"))
		whole.End()
	}
	if chunk.Get("done").Bool() {
		codec.Count(&d.Usage.Input, chunk, "prompt_eval_count")
		codec.Count(&d.Usage.Output, chunk, "eval_count")
		d.StopAs(cmp.Or(chunk.Get("done_reason").Str, "stop"), "")
		d.Closed = true
	}
}

func (d *decoder) add(kind, text string) {
	if text == "" {
		return
	}
	if d.open == nil || d.open.Type != kind {
		d.open.End()
		d.open = d.Start(llm.Block{Type: kind})
	}
	d.open.Add(text)
}
