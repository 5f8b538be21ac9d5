package bedrock

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"

	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/gjson"
	"github.com/tmaxmax/go-sse"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// Events reads Amazon's binary frames. Each becomes a JSON object with the event's name as its one key.
func (Protocol) Events(source io.Reader) iter.Seq2[sse.Event, error] {
	return func(yield func(sse.Event, error) bool) {
		frames := eventstream.NewDecoder()
		for {
			limited := &io.LimitedReader{R: source, N: codec.MaxReplyBytes}
			frame, err := frames.Decode(limited, nil)
			switch {
			case err == nil:
			case limited.N == 0:
				err = bufio.ErrTooLong
			case errors.Is(err, io.EOF):
				return
			}
			if !yield(sse.Event{Data: asJSON(frame)}, err) || err != nil {
				return
			}
		}
	}
}

func asJSON(frame eventstream.Message) string {
	header := func(name string) string {
		if value := frame.Headers.Get(name); value != nil {
			return value.String()
		}
		return ""
	}
	if name := header(":event-type"); name != "" {
		return fmt.Sprintf("{%s:%s}", codec.Raw(name), frame.Payload)
	}
	name := cmp.Or(header(":exception-type"), header(":error-code"))
	message := cmp.Or(gjson.GetBytes(frame.Payload, "message").Str, header(":error-message"))
	status := http.StatusInternalServerError
	switch name {
	case "validationException":
		status = http.StatusBadRequest
	case "throttlingException":
		status = http.StatusTooManyRequests
	}
	return fmt.Sprintf(`{"error":{"code":%d,"message":%s}}`, status, codec.Raw(name+": "+message))
}

type decoder struct {
	*codec.Reply
	open map[int64]*codec.Part
	// hidden collects redacted reasoning, whose pieces are each in base64 and so cannot simply be joined.
	hidden map[*codec.Part][]byte
}

// Decoder implements [codec.Protocol].
func (Protocol) Decoder(reply *codec.Reply) func(gjson.Result) {
	d := &decoder{Reply: reply, open: map[int64]*codec.Part{}, hidden: map[*codec.Part][]byte{}}
	return func(event gjson.Result) {
		for name, body := range event.ForEach {
			d.take(name.Str, body)
		}
	}
}

func (d *decoder) take(name string, event gjson.Result) {
	index := event.Get("contentBlockIndex").Int()
	switch name {
	case "contentBlockStart":
		if call := event.Get("start.toolUse"); call.Exists() {
			d.open[index].End()
			d.open[index] = d.Start(llm.Block{Type: llm.BlockToolCall, ID: call.Get("toolUseId").Str, Name: call.Get("name").Str})
		}
	case "contentBlockDelta":
		d.add(index, event.Get("delta"))
	case "contentBlockStop":
		d.open[index].End()
		delete(d.open, index)
	case "messageStop":
		if label := event.Get("stopReason").Str; label == "guardrail_intervened" {
			d.Fail(llm.Rejected, "a Bedrock guardrail stopped the reply")
		} else {
			d.StopAs(label, "")
		}
	case "metadata":
		usage := event.Get("usage")
		codec.Count(&d.Usage.Input, usage, "inputTokens")
		codec.Count(&d.Usage.Output, usage, "outputTokens")
		codec.Count(&d.Usage.CacheRead, usage, "cacheReadInputTokens")
		codec.Count(&d.Usage.CacheWrite, usage, "cacheWriteInputTokens")
		codec.Count(&d.Usage.CacheWrite1h, usage, `cacheDetails.#(ttl=="1h").inputTokens`)
		d.Closed = d.Stopped()
	}
}

func (d *decoder) add(index int64, delta gjson.Result) {
	switch text, thought := delta.Get("text").Str, delta.Get("reasoningContent"); {
	case text != "":
		d.part(index, llm.BlockText).Add(text)
	case thought.Exists():
		d.think(d.part(index, llm.BlockThinking), thought)
	default:
		d.open[index].Add(delta.Get("toolUse.input").Str)
	}
}

// part returns the open block at an index. Only tool calls announce their start.
func (d *decoder) part(index int64, kind string) *codec.Part {
	if open := d.open[index]; open == nil || open.Type != kind {
		open.End()
		d.open[index] = d.Start(llm.Block{Type: kind})
	}
	return d.open[index]
}

func (d *decoder) think(part *codec.Part, thought gjson.Result) {
	part.Add(thought.Get("text").Str)
	if signature := thought.Get("signature").Str; d.Admit(len(signature)) {
		part.ThinkingSignature += signature
	}
	piece, err := base64.StdEncoding.DecodeString(thought.Get("redactedContent").Str)
	if err != nil || len(piece) == 0 || !d.Admit(len(piece)) {
		return
	}
	if !part.Redacted {
		part.Redacted = true
		part.Sign = func() string { return base64.StdEncoding.EncodeToString(d.hidden[part]) }
		part.Add("[hidden by the provider]")
	}
	d.hidden[part] = append(d.hidden[part], piece...)
}
