package responses

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// decoder finds an event's item by id, else by position: some servers omit
// one, and some change the id with every event.
type decoder struct {
	*codec.Reply
	byID    map[string]*codec.Part
	byIndex map[int64]*codec.Part
	last    *codec.Part
	hasCall bool
	refusal strings.Builder
}

// Decoder implements [codec.Protocol].
func (Protocol) Decoder(reply *codec.Reply) func(gjson.Result) {
	return (&decoder{Reply: reply, byID: map[string]*codec.Part{}, byIndex: map[int64]*codec.Part{}}).take
}

func (d *decoder) take(event gjson.Result) {
	item, index := event.Get("item"), event.Get("output_index")
	part := d.byID[cmp.Or(event.Get("item_id").Str, item.Get("id").Str)]
	if index.Exists() {
		part = cmp.Or(part, d.byIndex[index.Int()])
	} else if item.Get("id").Str == "" && d.last != nil && !d.last.Ended() {
		part = cmp.Or(part, d.last)
	}
	switch strings.TrimPrefix(event.Get("type").Str, "response.") {
	case "created":
		d.Identify(event.Get("response.id").Str, event.Get("response.model").Str)
	case "output_item.added":
		d.start(index, item)
	case "reasoning_summary_part.added":
		if part != nil && part.String() != "" {
			part.Add("\n\n")
		}
	case "refusal.delta":
		if piece := event.Get("delta").Str; d.Admit(len(piece)) {
			d.refusal.WriteString(piece)
		}
	case "output_text.delta":
		if part == nil || part.Type != llm.BlockText {
			part = d.start(index, gjson.Parse(`{"type":"message"}`))
		}
		part.Add(event.Get("delta").Str)
	case "reasoning_summary_text.delta", "reasoning_text.delta", "function_call_arguments.delta":
		part.Add(event.Get("delta").Str)
	case "function_call_arguments.done":
		if part != nil {
			part.Settle(event.Get("arguments").Str)
		}
	case "output_item.done":
		if part == nil {
			part = d.start(index, item)
		}
		settle(part, item)
		d.noteRefusal(item)
	case "completed", "done":
		status := event.Get("response.status").Str
		if status == "in_progress" { // left over from the first event
			status = ""
		}
		d.finish(event.Get("response"), status)
	case "incomplete":
		d.finish(event.Get("response"), "incomplete")
	case "failed":
		d.count(event.Get("response.usage"))
		d.FailWith(event)
	case "":
		if event.Get("object").Str == "response" { // from a server that does not stream
			d.finish(event, event.Get("status").Str)
		}
	}
}

// start returns nil for the kinds of item that only the provider's own tools make.
func (d *decoder) start(index, item gjson.Result) *codec.Part {
	id := item.Get("id").Str
	var begun llm.Block
	switch item.Get("type").Str {
	case "message":
		begun.Type = llm.BlockText
	case "reasoning":
		begun.Type = llm.BlockThinking
	case "function_call":
		d.hasCall = true
		begun = llm.Block{Type: llm.BlockToolCall, ID: strings.TrimSuffix(item.Get("call_id").Str+"|"+id, "|"), Name: item.Get("name").Str}
	default:
		return nil
	}
	d.last = d.Start(begun)
	if id != "" {
		d.byID[id] = d.last
	}
	if index.Exists() {
		d.byIndex[index.Int()] = d.last
	}
	return d.last
}

// settle ends a part with its finished item.
func settle(part *codec.Part, item gjson.Result) {
	if part == nil {
		return
	}
	join := func(path, separator string) string {
		var texts []string
		for _, text := range item.Get(path).Array() {
			texts = append(texts, text.Str)
		}
		return strings.Join(texts, separator)
	}
	switch part.Type {
	case llm.BlockText:
		part.Settle(join("content.#.text", ""))
		part.TextSignature = string(codec.Raw(textSignature{1, item.Get("id").Str, item.Get("phase").Str}))
	case llm.BlockThinking:
		part.Settle(cmp.Or(join("summary.#.text", "\n\n"), join("content.#.text", "\n\n")))
		part.ThinkingSignature = item.Raw
	default:
		part.Settle(item.Get("arguments").String())
		part.Name, part.Namespace = cmp.Or(part.Name, item.Get("name").Str), item.Get("namespace").Str
	}
	part.End()
}

// noteRefusal takes a finished item's refusal, unless that came in deltas.
func (d *decoder) noteRefusal(item gjson.Result) {
	if d.refusal.Len() == 0 {
		d.refusal.WriteString(item.Get(`content.#(type=="refusal").refusal`).Str)
	}
}

func (d *decoder) finish(response gjson.Result, status string) {
	d.Closed = true
	d.Identify(response.Get("id").Str, response.Get("model").Str)
	d.count(response.Get("usage"))
	// Some servers stream only the text, and give the calls here alone.
	streamed, streamedCalls := d.last != nil, d.hasCall
	for _, item := range response.Get("output").Array() {
		d.noteRefusal(item)
		switch part, secret := d.byID[item.Get("id").Str], item.Get("encrypted_content").Str; {
		case !streamed, !streamedCalls && item.Get("type").Str == "function_call":
			settle(d.start(gjson.Result{}, item), item)
		case part == nil:
		case !part.Ended():
			settle(part, item)
		case secret != "" && gjson.Get(part.ThinkingSignature, "encrypted_content").Str == "": // Azure sends it only here
			part.ThinkingSignature, _ = sjson.Set(part.ThinkingSignature, "encrypted_content", secret)
		}
	}
	// A reply that ends in a call of a kind that was never offered is waiting for its result.
	if !d.hasCall && strings.HasSuffix(response.Get("output.@reverse.0.type").Str, "_call") {
		d.StopAs("function_call", "")
	}
	label := cmp.Or(status, "completed")
	if label == "completed" && response.Get("output.@reverse.0.status").Str == "incomplete" {
		label = "incomplete"
	}
	if reason := response.Get("incomplete_details.reason").Str; reason != "" {
		label += "." + reason
	}
	if response.Get("error").IsObject() {
		d.FailWith(response)
	}
	d.StopUnlessRefused(label, d.refusal.String())
}

func (d *decoder) count(usage gjson.Result) {
	u := &d.Usage
	codec.Count(&u.CacheRead, usage, "input_tokens_details.cached_tokens")
	codec.Count(&u.CacheWrite, usage, "input_tokens_details.cache_write_tokens")
	codec.Count(&u.Output, usage, "output_tokens")
	codec.Count(&u.Reasoning, usage, "output_tokens_details.reasoning_tokens")
	d.CountPrompt(usage, "input_tokens")
	d.Bill(usage)
}
