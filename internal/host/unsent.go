package host

import (
	"context"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// A headless run sends each prompt once the work before it is over, and any may be a command.
// The inbox can do neither, so the prompts that wait for their turn are stored apart from it.

var unsentPrompts = session.NewSnapshot[[]string]("pi-dsh/unsent", session.InSession)

// Unsent returns the prompts that a headless run has yet to send, in their order.
func Unsent(log *session.Log) []string { return unsentPrompts.Get(log) }

func storeUnsent(s *roster.Session, prompts []string) error {
	if slices.Equal(prompts, Unsent(s.Log())) {
		return nil
	}
	for _, prompt := range prompts {
		s.LearnSecrets(prompt, "")
		dotenv.LearnIssued(prompt)
	}
	return unsentPrompts.Append(s.Log(), prompts)
}

// noteSent takes the first prompt off the list.
func noteSent(s *roster.Session) {
	if prompts := Unsent(s.Log()); len(prompts) > 0 {
		if err := storeUnsent(s, prompts[1:]); err != nil {
			s.Warn("a prompt that was sent is still stored as waiting: %v", err)
		}
	}
}

// unsentPack takes the list along when a client that sends it changes sessions.
func (h *Host) unsentPack(s *roster.Session) *agent.Pack {
	return &agent.Pack{Name: "unsent", Close: func() error {
		prompts := Unsent(s.Log())
		if len(prompts) == 0 || h.life.Err() != nil || !h.clientSendsUnsent.Load() {
			return nil
		}
		h.carriedPrompts.Store(&prompts)
		return storeUnsent(s, nil)
	}}
}

// takeUpUnsent is called as a session starts. For a client that does not send what is left, it queues
// the messages up to the first command, without which those after it may mean something else.
func (h *Host) takeUpUnsent(ctx context.Context, s *roster.Session) error {
	if carried := h.carriedPrompts.Swap(nil); carried != nil {
		return storeUnsent(s, slices.Concat(*carried, Unsent(s.Log())))
	}
	if h.clientSendsUnsent.Load() {
		return nil
	}
	dropping := false
	for _, prompt := range Unsent(s.Log()) {
		name, _ := api.SplitCommand(prompt)
		c, _ := h.findCommand(s, name, false)
		if dropping = dropping || c.run != nil; dropping {
			s.Warn("an earlier run ended before it sent this; send it again if you still want it: %s", text.OneLine(prompt))
		} else if _, err := s.Submit(ctx, agent.Input{Content: api.Text(prompt), FollowUp: true, Hold: true}); err != nil {
			return err
		}
		noteSent(s)
	}
	return nil
}
