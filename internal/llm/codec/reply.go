package codec

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// The limits of one reply, far above what any model writes.
const (
	MaxReplyBytes  = 32 << 20
	maxReplyBlocks = 4096
)

const unnamed = "unnamed_tool"

// Reply assembles a message from a stream and tells a listener as it grows.
type Reply struct {
	Target
	Message llm.Message
	Usage   llm.Usage
	// Price is the model's, unless another model answered.
	Price *config.Price
	// Closed is set once the protocol's last event has come.
	Closed bool
	// Err is a failure that the stream reported.
	Err *llm.Error
	// UnknownLabel is the last finish label whose meaning is not known.
	UnknownLabel string

	history []*llm.Message
	emit    func(llm.Delta)
	parts   []*Part
	size    int
	billed  *float64
	// wentOn is set if more came after some finish label, and unlabelled until another label follows.
	wentOn, unlabelled bool
	handedOver         bool
}

// Part is a block that is being streamed.
type Part struct {
	llm.Block
	// Sign, if set, gives the thinking signature when the block ends.
	Sign func() string

	reply *Reply
	index int
	text  strings.Builder
	ended bool
	// void marks what a model left behind when another took over.
	void bool
}

// NewReply begins the reply to a conversation.
func NewReply(target Target, history []*llm.Message, emit func(llm.Delta)) *Reply {
	m := target.Model
	return &Reply{Target: target, Price: m.Cost, history: history, emit: emit, Message: llm.Message{
		Role: llm.RoleAssistant, API: m.API, Provider: m.Provider, Model: m.ID, StopReason: llm.StopPending, Timestamp: time.Now().UnixMilli(),
	}}
}

// Identify keeps the first response id, and the answering model if it is not the one asked.
func (r *Reply) Identify(id, model string) {
	if r.Message.ResponseID == "" {
		r.Message.ResponseID = strings.Clone(id)
	}
	if r.Message.ResponseModel == "" && model != r.Model.ID {
		r.Message.ResponseModel = strings.Clone(model)
	}
}

// Start opens a block. A call whose id is missing or already taken gets a new one.
func (r *Reply) Start(block llm.Block) *Part {
	p := &Part{Block: block, reply: r, index: len(r.parts)}
	if p.index == maxReplyBlocks {
		r.Fail(llm.Rejected, "the reply has more than 4096 blocks")
		p.ended = true
		return p
	}
	delta := llm.Delta{Type: p.pick(llm.TextStart, llm.ThinkingStart, llm.ToolCallStart)}
	if block.Type == llm.BlockToolCall {
		p.ID = strings.ToValidUTF8(p.ID, "") // or it would change on its way through the log
		if id, item, compound := strings.Cut(p.ID, "|"); id == "" || r.taken(id) {
			if p.ID = "call_" + rand.Text(); compound {
				p.ID += "|" + item
			}
		}
		delta.Block = &llm.Block{Type: block.Type, ID: p.ID, Name: p.Name}
	}
	r.parts = append(r.parts, p)
	p.tell(delta)
	return p
}

func (r *Reply) taken(id string) bool {
	same := func(other string) bool {
		rest, ok := strings.CutPrefix(other, id)
		return ok && (rest == "" || rest[0] == '|')
	}
	return slices.ContainsFunc(r.parts, func(p *Part) bool { return same(p.ID) }) ||
		slices.ContainsFunc(r.history, func(m *llm.Message) bool { return same(m.ToolCallID) })
}

func (p *Part) pick(text, thinking, call llm.DeltaType) llm.DeltaType {
	switch p.Type {
	case llm.BlockThinking:
		return thinking
	case llm.BlockToolCall:
		return call
	}
	return text
}

func (p *Part) tell(delta llm.Delta) {
	delta.Index, delta.Usage = p.index, p.reply.priced()
	p.reply.emit(delta)
}

// String is the text, reasoning or arguments so far.
func (p *Part) String() string { return p.text.String() }

// Add appends to the text, reasoning or arguments. A nil part ignores it.
func (p *Part) Add(text string) {
	if p == nil || p.ended || text == "" || !p.reply.Admit(len(text)) {
		return
	}
	if p.reply.Stopped() {
		p.reply.wentOn, p.reply.unlabelled = true, true
	}
	p.text.WriteString(text)
	p.tell(llm.Delta{Type: p.pick(llm.TextDelta, llm.ThinkingDelta, llm.ToolCallDelta), Text: text})
}

// Admit counts bytes that the reply will hold, and fails it past the limit.
func (r *Reply) Admit(size int) bool {
	if r.size += size; r.size > MaxReplyBytes {
		r.FailAsTooLarge()
	}
	return r.size <= MaxReplyBytes
}

// FailAsTooLarge fails the reply for good: another try would only be as large.
func (r *Reply) FailAsTooLarge() { r.Fail(llm.Rejected, "the reply is larger than 32 MiB") }

// Settle takes the whole of a block, which a stream may repeat or send in place of deltas.
func (p *Part) Settle(whole string) {
	if rest, ok := strings.CutPrefix(whole, p.String()); ok {
		p.Add(rest)
	} else if whole != "" && !p.ended && p.reply.Admit(len(whole)) {
		p.text.Reset()
		p.text.WriteString(whole)
	}
}

// End closes the block, once. A nil part ignores it.
func (p *Part) End() {
	if p == nil || p.ended {
		return
	}
	p.seal()
	p.tell(llm.Delta{Type: p.pick(llm.TextEnd, llm.ThinkingEnd, llm.ToolCallEnd), Block: new(p.Block)})
}

func (p *Part) seal() {
	p.ended = true
	switch text := strings.ToValidUTF8(p.String(), "\uFFFD"); p.Type {
	case llm.BlockText:
		p.Text = text
	case llm.BlockThinking:
		p.Thinking = text
		if p.Sign != nil {
			p.ThinkingSignature = p.Sign()
		}
	default:
		p.Name = cmp.Or(p.Name, unnamed)
		p.Arguments, p.BadArguments = parseArguments(text)
	}
}

// parseArguments returns a JSON object, and the text too if it was not one.
func parseArguments(text string) (json.RawMessage, string) {
	object := strings.TrimSpace(text)
	if strings.HasPrefix(object, `"`) && json.Valid([]byte(object)) {
		object = strings.TrimSpace(gjson.Parse(object).Str) // encoded twice
	}
	if object == "" || object == "null" {
		return json.RawMessage("{}"), ""
	}
	// The object must stay within the JSON nesting limit inside a request or a session entry.
	const room = 64
	var compact bytes.Buffer
	if object[0] != '{' || json.Compact(&compact, []byte(object)) != nil || !json.Valid([]byte(strings.Repeat("[", room)+object+strings.Repeat("]", room))) {
		return json.RawMessage("{}"), text
	}
	return compact.Bytes(), ""
}

// HandOver is for a model that takes over in mid-reply. It carries on from the text
// alone, so the reasoning and the calls so far are void.
func (r *Reply) HandOver(model string) {
	r.Message.ResponseModel = strings.Clone(model)
	for _, p := range r.parts {
		p.void = p.Type != llm.BlockText
	}
	r.handedOver = true
}

// Stop records that the model has finished, under the provider's label.
func (r *Reply) Stop(reason llm.StopReason, label string) {
	r.Message.StopReason, r.Message.RawStopReason = reason, strings.Clone(label)
}

// Stopped reports whether the model has said that it finished.
func (r *Reply) Stopped() bool { return r.Message.StopReason != llm.StopPending }

// Whole reports whether the model has finished. Some gateways label early chunks as
// finished too, so a reply that went on after a label needs a proper end.
func (r *Reply) Whole(brokeOff bool) bool {
	doubtful := r.unlabelled || r.wentOn && brokeOff
	return r.Stopped() && (r.Closed || !doubtful)
}

// Fail records the stream's first failure.
func (r *Reply) Fail(kind llm.ErrorKind, message string) {
	r.Err = cmp.Or(r.Err, &llm.Error{Kind: kind, Message: message})
}

// FailWith records an error event.
func (r *Reply) FailWith(event gjson.Result) { r.Err = cmp.Or(r.Err, Failure(0, event.Raw)) }

// Finish returns the message, which is marked as failed if Err is set. The
// content, and not the provider's label, says whether tools were called.
func (r *Reply) Finish() *llm.Message {
	m := r.Message
	m.Content = make(llm.Content, 0, len(r.parts))
	for _, p := range r.parts {
		if r.Err == nil {
			p.End()
		} else if !p.ended {
			p.seal()
		}
		if last := len(m.Content) - 1; r.handedOver && last >= 0 && p.Type == llm.BlockText && m.Content[last].Type == llm.BlockText {
			m.Content[last].Text += p.Text // the break may be in mid-word
		} else if !p.void {
			m.Content = append(m.Content, p.Block)
		}
	}
	switch calls := len(m.ToolCalls()) > 0; {
	case r.Err != nil:
		m.StopReason = llm.StopError
	case m.StopReason == llm.StopLength:
	case calls:
		m.StopReason = llm.StopToolUse
	default:
		m.StopReason = llm.StopDone
	}
	m.Usage = new(r.priced())
	return &m
}

// Ended reports whether the block is closed.
func (p *Part) Ended() bool { return p.ended }
