package subagent

import (
	"context"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// The message types of what agents are told.
const (
	kindMessage = "pi-dsh/agent-message"
	kindMerged  = "pi-dsh/files-differ"
	kindNotice  = "pi-dsh/subagent-complete"
)

// IsReport reports whether a notice tells of a child's end.
func IsReport(n agent.Notice) bool { return n.Kind == kindNotice }

// wording gives a message's type and text. A task or a message from the user has no type.
func wording(m subagents.Message) (kind, text string) {
	switch {
	case m.Report != nil:
		return kindNotice, notice(*m.Report)
	case m.ID != "" && m.From != subagents.User:
		return kindMessage, "Message " + m.ID + " from agent " + m.From + " (not from the user):\n" + m.Text
	}
	return "", m.Text
}

// gist is a message as the user is shown it, without ids or advice for the model.
func gist(m subagents.Message) string {
	if r := m.Report; r != nil {
		return reportGist(*r)
	}
	return "Message from an agent\n" + m.Text
}

// Deliver puts the message in the child's inbox, where it outlasts an interrupt or a crash.
func (c *child) Deliver(m subagents.Message) error {
	kind, text := wording(m)
	isTask := m.ID == "" && m.Report == nil && !m.Objection
	c.mu.Lock()
	final := c.data != nil
	c.mu.Unlock()
	switch {
	case isTask && c.forked():
		text = c.briefing() + "\n\nYour task:\n" + text
	case final && m.Report == nil:
		return errors.New("it has given its structured result, which is final; start a new agent")
	}
	message := llm.NewUser(llm.Text(text))
	if kind != "" {
		message = llm.NewCustom(kind, text, true)
	}
	input := agent.Input{Source: agent.FromAgent, Message: message, Content: message.Content, FollowUp: m.FollowUp, Once: m.Key}
	if _, err := c.agent.Submit(context.Background(), input); err != nil || isTask {
		return err
	}
	return c.agent.Log().Sync()
}
