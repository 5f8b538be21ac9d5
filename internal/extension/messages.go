package extension

import (
	"context"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// isBookkeeping reports the hidden messages in which packs tell the model their state.
func isBookkeeping(m *llm.Message) bool {
	return !m.Display && strings.HasPrefix(m.CustomType, "pi-dsh/")
}

type messageBody struct {
	Message *llm.Message `json:"message"`
}

// wireDelta is a change to a reply in progress, as host/reply.ts reads and writes it.
type wireDelta struct {
	Type  llm.DeltaType `json:"type"`
	Index int           `json:"index"`
	Text  string        `json:"text,omitempty"`
	Block *llm.Block    `json:"block,omitempty"`
}

// startReply raises a reply's message_start, which in Pi follows the provider's response.
func (b *Binding) startReply(ctx context.Context) {
	var reply *llm.Message
	b.update(func(r *runState) { reply, r.unstarted = r.unstarted, nil })
	if reply != nil {
		b.emit(ctx, "message_start", messageBody{reply}, nil)
	}
}

func (b *Binding) hearMessage(ctx context.Context, e agent.Event) {
	b.startReply(ctx)
	if e.Type == agent.MessageUpdate {
		body := struct {
			Start *llm.Message `json:"start,omitempty"`
			Delta wireDelta    `json:"delta"`
		}{b.heard.reply, wireDelta{e.Delta.Type, e.Delta.Index, e.Delta.Text, e.Delta.Block}}
		if b.emit(ctx, "message_update", body, nil) {
			b.heard.reply = nil
		}
		return
	}
	if isBookkeeping(e.Message) {
		return
	}
	if e.Type == agent.MessageStart {
		if e.Message.Role == llm.RoleAssistant {
			b.heard.reply = e.Message
			b.update(func(r *runState) { r.unstarted = e.Message })
			return
		}
		b.emit(ctx, "message_start", messageBody{e.Message}, nil)
		return
	}
	if !b.noteStored(session.Item{Entry: e.Entry, Message: e.Message}) {
		b.emit(ctx, "message_end", messageBody{e.Message}, nil)
	}
}

func (b *Binding) beforeStore(ctx context.Context, m *llm.Message) error {
	if isBookkeeping(m) || !b.wants("message_end") {
		return nil
	}
	b.catchUp(ctx)
	if ctx.Err() == nil {
		b.startReply(ctx)
	}
	var changed *llm.Message
	if !b.emit(ctx, "message_end", messageBody{m}, &changed) {
		return nil
	}
	b.update(func(r *runState) { r.ended = m })
	if changed == nil {
		return nil
	}
	for i, block := range changed.Content {
		// A call whose arguments were cut off must still not run.
		if j := slices.IndexFunc(m.Content, func(old llm.Block) bool { return old.ID == block.ID }); j >= 0 {
			changed.Content[i].BadArguments = m.Content[j].BadArguments
		}
	}
	if strings.HasPrefix(m.CustomType, "pi-dsh/") {
		// These are a notice's receipt, without which it would be delivered again.
		changed.CustomType, changed.Details = m.CustomType, m.Details
	}
	*m = *changed
	return b.record(rewrite{What: rewroteMessage, Role: m.Role}, "message_end")
}

// noteStored reports whether a hook has raised the message's message_end already.
func (b *Binding) noteStored(item session.Item) (raised bool) {
	b.update(func(r *runState) {
		if raised = r.ended == item.Message; r.open {
			r.stored = append(r.stored, item)
		}
	})
	return raised
}
