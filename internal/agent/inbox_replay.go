package agent

import (
	"errors"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Sessions of the first release keep their inbox in these entries, which are read and never written.
const (
	outboxType = "pi-dsh/outbox" // all the waiting notices
	mailType   = "pi-dsh/mail"   // a message for a child or, without text, the mark that it was read
)

// QueuedIn returns the inputs that wait in a log, also one that no agent has open.
func QueuedIn(log *session.Log) []*Input { return readInbox(log).inputs }

// readInbox replays every branch, so a rewind neither loses a message nor delivers one again.
func readInbox(log *session.Log) waiting {
	w := waiting{once: map[string]DeliveryState{}, lastID: map[string]int{}}
	log.Replay(w.dependsOn, w.replay)
	for _, input := range w.inputs {
		input.saved, input.restored, input.receipt = true, true, newReceipt()
		if input.Message != nil {
			input.Content = input.Message.Content
		}
		if input.Typed == nil {
			input.Typed = input.Content
		}
	}
	return w
}

// dependsOn skips messages while nothing waits, so a long session opens no slower for having an inbox.
func (w *waiting) dependsOn(e *session.Entry) bool {
	switch {
	case e.Type == session.TypeCustom:
		return e.CustomType == inboxType || e.CustomType == outboxType || e.CustomType == mailType
	case !e.HasMessage() || e.Role == llm.RoleAssistant || e.Role == llm.RoleToolResult:
		return false
	}
	return len(w.inputs)+len(w.asides)+len(w.notices) > 0
}

func (w *waiting) replay(e *session.Entry, line []byte) error {
	switch {
	case e.HasMessage():
		return w.replayDelivery(e, line)
	case e.CustomType == outboxType:
		return w.replayOutbox(line)
	case e.CustomType == mailType:
		return w.replayMail(line)
	}
	c, err := session.Field[inboxChange](line, "data")
	if err != nil {
		return err
	}
	if c.Aside != nil && c.Aside.Message == nil || c.Input != nil && c.Input.Message == nil && len(c.Input.Content) == 0 {
		return errors.New("the queued message is empty")
	}
	w.apply(c)
	return nil
}

func (w *waiting) replayDelivery(e *session.Entry, line []byte) error {
	if strings.HasPrefix(e.CustomType, "pi-dsh/") {
		ids, _ := session.Field[[]string](line, "details.notices") // other messages have other details
		w.remove(ids, Delivered)
	}
	id, err := session.Field[string](line, "inboxId")
	if id != "" {
		w.remove([]string{id}, Delivered)
	}
	return err
}

func (w *waiting) replayOutbox(line []byte) error {
	notices, err := session.Field[[]Notice](line, "data")
	if err != nil {
		return err
	}
	w.remove(noticeIDs(w.notices), Dropped)
	for _, n := range notices {
		w.apply(inboxChange{Notice: &n})
	}
	return nil
}

func (w *waiting) replayMail(line []byte) error {
	letter, err := session.Field[struct {
		Key, Kind, Text string
		FollowUp        bool
	}](line, "data")
	if err != nil {
		return err
	}
	id := "mail:" + letter.Key
	if letter.Text == "" {
		w.remove([]string{id}, Delivered)
		return nil
	}
	m := llm.NewUser(llm.Text(letter.Text))
	if letter.Kind != "" {
		m = llm.NewCustom(letter.Kind, letter.Text, true)
	}
	w.apply(inboxChange{Input: &Input{ID: id, Once: letter.Key, Source: FromAgent, Message: m, FollowUp: letter.FollowUp}})
	return nil
}
