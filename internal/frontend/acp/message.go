package acp

import (
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// The kinds of message; each has a chunk too.
const (
	fromUser  = "user_message"
	fromAgent = "agent_message"
	thought   = "agent_thought"
)

// draft is what has been streamed of a reply.
type draft struct{ text, thinking strings.Builder }

// replyID names a reply after the message that it follows. Its own entry has no
// id until it is complete, and a replay must arrive at the same name.
func replyID(after string) string {
	if after == "" {
		return "reply"
	}
	return after + "-reply"
}

func thoughtID(reply string) string { return reply + "-thought" }

func (f *feed) chunk(of, id string, content block) {
	f.send(messageUpdate[block]{kind{of + "_chunk"}, id, content})
}

// whole replaces a message in version 2. Version 1 can only add to one.
func (f *feed) whole(of, id string, content []block) {
	if f.host.v2 {
		f.send(messageUpdate[[]block]{kind{of}, id, content})
		return
	}
	for _, b := range content {
		f.chunk(of, id, b)
	}
}

func (f *feed) stream(d api.Delta) {
	switch {
	case f.draft == nil || d.Text == "":
	case d.Type == api.TextDelta:
		f.draft.text.WriteString(d.Text)
		f.chunk(fromAgent, f.reply, textBlock(d.Text))
	case d.Type == api.ThinkingDelta:
		f.draft.thinking.WriteString(d.Text)
		f.chunk(thought, thoughtID(f.reply), textBlock(d.Text))
	}
}

// showReply sends what was not streamed of a reply, or mends one that a hook has rewritten.
// It takes back an attempt that broke off, which the model does not see again either.
func (f *feed) showReply(id string, m *api.Message, streamed *draft) {
	var final draft
	for _, b := range m.Content {
		if m.StopReason != api.StopError {
			final.text.WriteString(b.Text)
			final.thinking.WriteString(b.Thinking)
		}
	}
	f.complete(thought, thoughtID(id), streamed.thinking.String(), final.thinking.String())
	f.complete(fromAgent, id, streamed.text.String(), final.text.String())
}

func (f *feed) complete(of, id, streamed, final string) {
	if final != streamed && (f.host.v2 || streamed == "") {
		f.whole(of, id, blocks(api.Text(final)))
	}
}

// showInput sends a message that the model reads in the user's role, unless it is hidden.
func (f *feed) showInput(e *api.Entry, m *api.Message) {
	if m.Role == api.RoleUser || m.Role == api.RoleBashExecution || m.Role == api.RoleCustom && m.Display {
		f.whole(fromUser, e.ID, blocks(m.UserContent()))
	}
}

func (f *feed) finishMessage(e *api.Entry, m *api.Message) {
	switch {
	case m.Role == api.RoleAssistant && f.draft != nil:
		f.showReply(f.reply, m, f.draft)
		f.draft = nil
		f.showUsage()
	case m.Role == api.RoleUser && !f.host.v2: // version 1's client shows its own prompts
	default:
		f.showInput(e, m)
	}
}
