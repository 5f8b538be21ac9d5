package extension

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// outbox keeps an extension's messages in order while input handlers, which
// cannot run until the sender yields, look at them.
type outbox struct {
	mu       sync.Mutex
	last     chan struct{} // closed when the newest message is through
	nextTurn []*llm.Message
}

// post sends at once unless the message is slow or must wait its turn.
func (b *Binding) post(slow bool, send func() error) error {
	o := &b.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	previous := o.last
	if previous == nil && !slow {
		return send()
	}
	through := make(chan struct{})
	o.last = through
	b.background(func() error {
		defer func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			if close(through); o.last == through {
				o.last = nil
			}
		}()
		if previous != nil {
			<-previous
		}
		return send()
	})
	return nil
}

// background runs work that holds a headless run open. Its failure is the verdict's.
func (b *Binding) background(work func() error) {
	b.hold(1)
	b.host.tasks.Go(func() {
		defer b.hold(-1)
		if err := work(); err != nil && b.host.life.Err() == nil {
			err = fmt.Errorf("a message from an extension failed: %w", err)
			b.host.warn("%v", err)
			b.host.lose(err)
		}
	})
}

func (o *outbox) drain(ctx context.Context) {
	o.mu.Lock()
	last := o.last
	o.mu.Unlock()
	if last != nil {
		select {
		case <-last:
		case <-ctx.Done():
		}
	}
}

func (o *outbox) takeForNextTurn() (messages []*llm.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	messages, o.nextTurn = o.nextTurn, nil
	return messages
}

// putBack keeps for the next turn the messages of one that never began.
func (o *outbox) putBack(messages []*llm.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.nextTurn = append(messages, o.nextTurn...)
}

type customSend struct {
	Message     llm.Message
	TriggerTurn *bool
	DeliverAs   string
}

func (b *Binding) sendMessage(send customSend) error {
	m := asCustom(&send.Message)
	if send.DeliverAs == "nextTurn" {
		b.outbox.mu.Lock()
		defer b.outbox.mu.Unlock()
		b.outbox.nextTurn = append(b.outbox.nextTurn, m)
		return nil
	}
	wantsReply := b.agent.Busy()
	if send.TriggerTurn != nil {
		wantsReply = *send.TriggerTurn
	}
	if err := b.loops.admit(); err != nil && wantsReply {
		return err
	}
	return b.post(false, func() error {
		if !wantsReply {
			return b.agent.AddMessage(m)
		}
		_, err := b.agent.Submit(b.ctx, agent.Input{Message: m, Content: m.Content, Source: agent.FromExtension, FollowUp: send.DeliverAs == "followUp"})
		return err
	})
}

type userSend struct {
	Content               llm.Content
	DeliverAs             string
	ExpandPromptTemplates bool
}

func (b *Binding) sendUserMessage(send userSend) error {
	if command, args, found := b.findCommand(send.Content.Text()); found && send.ExpandPromptTemplates {
		b.background(func() error { return b.runCommand(b.host.life, command, args) })
		return nil
	}
	if err := b.loops.admit(); err != nil {
		return err
	}
	if b.ctx.Err() != nil {
		b.lateMessage.Store(true)
	}
	input := agent.Input{Content: send.Content, Source: agent.FromExtension, FollowUp: send.DeliverAs != "steer", Literal: !send.ExpandPromptTemplates}
	return b.post(b.wants("input"), func() error {
		_, err := b.agent.Submit(b.ctx, input)
		return err
	})
}

func (b *Binding) pendingMessages() []*llm.Message {
	pending := []*llm.Message{}
	for _, in := range b.agent.Queued() {
		if in.Message != nil {
			pending = append(pending, in.Message)
		} else {
			pending = append(pending, llm.NewUser(slices.Clone(in.Content)))
		}
	}
	return pending
}

func (b *Binding) waitForIdle(ctx context.Context, _ struct{}) (struct{}, error) {
	b.outbox.drain(ctx)
	_, err := b.agent.Wait(ctx)
	return struct{}{}, err
}
