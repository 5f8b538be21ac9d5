package acp

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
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
func replyID(after *session.Entry) string {
	if after == nil {
		return "reply"
	}
	return after.ID + "-reply"
}

func thoughtID(reply string) string { return reply + "-thought" }

func lastMessage(e *session.Entry) *session.Entry {
	for e != nil && !e.HasMessage() {
		e = e.Parent
	}
	return e
}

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

func (f *feed) stream(d llm.Delta) {
	switch {
	case f.draft == nil || d.Text == "":
	case d.Type == llm.TextDelta:
		f.draft.text.WriteString(d.Text)
		f.chunk(fromAgent, f.reply, textBlock(d.Text))
	case d.Type == llm.ThinkingDelta:
		f.draft.thinking.WriteString(d.Text)
		f.chunk(thought, thoughtID(f.reply), textBlock(d.Text))
	}
}

// showReply sends what was not streamed of a reply, or mends one that a hook has rewritten.
// It takes back an attempt that broke off, which the model does not see again either.
func (f *feed) showReply(id string, m *llm.Message, streamed *draft) {
	var final draft
	for _, b := range m.Content {
		if m.StopReason != llm.StopError {
			final.text.WriteString(b.Text)
			final.thinking.WriteString(b.Thinking)
		}
	}
	f.complete(thought, thoughtID(id), streamed.thinking.String(), final.thinking.String())
	f.complete(fromAgent, id, streamed.text.String(), final.text.String())
}

func (f *feed) complete(of, id, streamed, final string) {
	if final != streamed && (f.host.v2 || streamed == "") {
		f.whole(of, id, blocks(llm.Text(final)))
	}
}

// showInput sends a message that the model reads in the user's role, unless it is hidden.
func (f *feed) showInput(e *session.Entry, m *llm.Message) {
	if m.Role == llm.RoleUser || m.Role == llm.RoleBashExecution || m.Role == llm.RoleCustom && m.Display {
		f.whole(fromUser, e.ID, blocks(m.UserContent()))
	}
}

func (f *feed) finishMessage(e *session.Entry, m *llm.Message) {
	switch {
	case m.Role == llm.RoleAssistant && f.draft != nil:
		f.showReply(f.reply, m, f.draft)
		f.draft = nil
		f.showUsage()
	case m.Role == llm.RoleUser && !f.host.v2: // version 1's client shows its own prompts
	default:
		f.showInput(e, m)
	}
}

// replay sends the branch as far as the client would have heard it live, so that
// the events that wait meanwhile repeat nothing and leave no gap.
func (f *feed) replay() {
	var branch []*session.Entry
	for e := f.last; e != nil; e = lastMessage(e.Parent) {
		branch = append(branch, e)
	}
	var previous *session.Entry
	open := map[string]toolCall{}
	for _, e := range slices.Backward(branch) {
		m, err := f.session.Log().Message(e)
		switch {
		case err != nil:
			f.notice("warning", fmt.Sprintf("a message cannot be shown: %v", err))
		case m == nil:
		case m.Role == llm.RoleAssistant:
			f.dropCalls(open)
			f.replayReply(replyID(previous), m, open)
		case m.Role == llm.RoleToolResult:
			if call, found := open[m.ToolCallID]; found {
				delete(open, m.ToolCallID)
				f.endCall(call, m.Content, m.Details, m.IsError)
			}
		default:
			f.showInput(e, m)
		}
		previous = e
	}
	if !f.inRun {
		f.dropCalls(open)
	}
	if f.draft != nil {
		f.complete(thought, thoughtID(f.reply), "", f.draft.thinking.String())
		f.complete(fromAgent, f.reply, "", f.draft.text.String())
	}
	f.shown.plan = nil
	f.showPlan()
	if f.host.v2 {
		f.send(kind{"replay_complete"})
	}
}

func (f *feed) replayReply(id string, m *llm.Message, open map[string]toolCall) {
	f.showReply(id, m, &draft{})
	if m.Failed() {
		return // its calls never ran
	}
	for _, call := range m.ToolCalls() {
		open[call.ID] = f.startCall(id, call.ID, call.Name, call.Arguments)
	}
}

// dropCalls ends the calls that a crash left without a result.
func (f *feed) dropCalls(open map[string]toolCall) {
	for _, id := range slices.Sorted(maps.Keys(open)) {
		f.endCall(open[id], llm.Text(session.InterruptedResult), nil, true)
	}
	clear(open)
}
