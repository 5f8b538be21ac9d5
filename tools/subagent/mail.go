package subagent

import (
	"context"
	"errors"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// The message types of what agents are told.
const (
	kindMessage = "pi-dsh/agent-message"
	kindNotice  = "pi-dsh/subagent-complete"
	mailType    = "pi-dsh/mail"
)

// letter is an entry of a child's mail: something for it to read or, with only
// a key, the mark that it has. One without a kind is stored as a user's message.
type letter struct {
	Key      string `json:"key"`
	Kind     string `json:"kind,omitempty"`
	Text     string `json:"text,omitempty"`
	FollowUp bool   `json:"followUp,omitempty"`
}

type mailbox struct {
	unread []letter
	keys   []string
}

var mail = session.NewFold(mailType, session.InSession, func(box mailbox, l letter) mailbox {
	if l.Text == "" {
		box.unread = slices.DeleteFunc(slices.Clone(box.unread), func(other letter) bool { return other.Key == l.Key })
		return box
	}
	return mailbox{append(slices.Clip(box.unread), l), append(box.keys, l.Key)}
})

func letterOf(m subagents.Message) letter {
	l := letter{Key: m.Key, Text: m.Text, FollowUp: m.FollowUp}
	switch {
	case m.Report != nil:
		l.Kind, l.Text = kindNotice, notice(*m.Report)
	case m.ID != "" && m.From != subagents.User:
		l.Kind, l.Text = kindMessage, "Message "+m.ID+" from agent "+m.From+" (not from the user):\n"+m.Text
	}
	return l
}

// Deliver puts the message in the child's own log, where it outlasts an interrupt or a crash.
func (c *child) Deliver(m subagents.Message) error {
	l, isTask := letterOf(m), m.ID == "" && m.Report == nil
	c.mu.Lock()
	final := c.data != nil
	c.mu.Unlock()
	switch {
	case isTask && c.forked():
		l.Text = c.briefing() + "\n\nYour task:\n" + l.Text
	case final && m.Report == nil:
		return errors.New("it has given its structured result, which is final; start a new agent")
	}
	log := c.agent.Log()
	_, err := mail.Transact(log, func(box mailbox) ([]session.Record, error) {
		if slices.Contains(box.keys, l.Key) {
			return nil, nil
		}
		record, err := session.CustomRecord(mailType, l)
		return []session.Record{record}, err
	})
	if err == nil && !isTask {
		err = log.Sync()
	}
	if err == nil && !c.hasStopped() {
		c.agent.Wake()
	}
	return err
}

func (c *child) unread() []letter { return mail.Get(c.agent.Log()).unread }

func (c *child) wantsStep(context.Context, *agent.Run) (bool, error) {
	c.idle = !c.hasStopped() && len(c.unread()) > 0
	return c.idle, nil
}

// readMail stores each letter and its mark in one write, so it is read exactly once.
func (c *child) readMail(ctx context.Context, step *agent.Step) error {
	idle := c.idle
	if c.idle = false; c.hasStopped() {
		return errStopped
	}
	for _, l := range c.unread() {
		if l.FollowUp && !idle {
			continue
		}
		m := llm.NewUser(llm.Text(l.Text))
		if l.Kind != "" {
			m = llm.NewCustom(l.Kind, l.Text, true)
		}
		mark, err := session.CustomRecord(mailType, letter{Key: l.Key})
		if err == nil {
			err = step.Store(ctx, m, mark)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
