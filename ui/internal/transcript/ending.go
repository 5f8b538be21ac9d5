package transcript

import (
	"cmp"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

// Stopped says that the user has stopped the run, unless its last reply says so.
func (v *View) Stopped() {
	if v.last == nil || v.message(v.last.entry).StopReason != llm.StopAborted {
		v.Note(agent.Attention, "Stopped")
	}
}

// Failed says why the run failed, in place of its last reply's error if that is part of it.
func (v *View) Failed(cause error) {
	if b := v.last; b != nil && b.verdict == "" {
		if m := v.message(b.entry); m.StopReason == llm.StopError && m.ErrorMessage != "" && strings.Contains(cause.Error(), m.ErrorMessage) {
			b.verdict = cause.Error()
			b.changed()
			return
		}
	}
	v.Note(agent.Broken, cause.Error())
}

// message returns an empty one for an entry that cannot be read, whose own block says so.
func (v *View) message(e *session.Entry) *llm.Message {
	m, _ := v.log.Message(e)
	return cmp.Or(m, &llm.Message{})
}

// drawEnding says how a reply broke off. Of attempts that failed alike, only the last does.
func (v *View) drawEnding(b *block, m *llm.Message) []string {
	why := paint.Clean(cmp.Or(b.verdict, m.ErrorMessage, "The request failed"))
	switch {
	case m.StopReason == llm.StopAborted:
		return note(v.look, agent.Attention, "Stopped")
	case m.StopReason != llm.StopError:
		return nil
	case b.retry == nil:
		return note(v.look, agent.Broken, why)
	case v.message(b.retry).ErrorMessage == m.ErrorMessage:
		return nil
	}
	return note(v.look, agent.Attention, "Tried again after: "+why)
}
