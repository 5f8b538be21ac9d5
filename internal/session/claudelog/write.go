package claudelog

import (
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// ID is the id that [Write] gives a session: Claude Code takes only UUIDs.
func ID(log *session.Log) string {
	if uuid.Validate(log.ID()) == nil {
		return log.ID()
	}
	return uuid.NewSHA1(uuid.Nil, []byte(log.ID())).String()
}

// Write writes what the model would be sent next, without thinking and hidden messages.
func Write(w io.Writer, log *session.Log) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	id, calls := ID(log), callIDs{}
	var parent *string
	at := time.Unix(0, 0)
	for _, m := range session.Conversation(log.Context()) {
		converted := convert(m, calls)
		if len(converted.Content) == 0 {
			continue
		}
		// Claude Code takes the newest line for the end of the conversation.
		if at = at.Add(time.Millisecond); m.Timestamp > at.UnixMilli() {
			at = time.UnixMilli(m.Timestamp)
		}
		l := line{
			Type: converted.Role, UUID: uuid.NewString(), ParentUUID: parent, SessionID: id, Cwd: log.Header().Cwd,
			Timestamp: at.UTC().Format("2006-01-02T15:04:05.000Z"), Message: converted,
		}
		if err := out.Encode(l); err != nil {
			return err
		}
		parent = &l.UUID
	}
	if log.Name() == "" {
		return nil
	}
	return out.Encode(line{Type: "custom-title", SessionID: id, CustomTitle: log.Name()})
}

// callIDs maps a provider's ids, which may repeat or hold any character, to ones that Anthropic accepts.
type callIDs map[string]string

func (ids callIDs) start(id string) string {
	ids[id] = "toolu_" + strings.ReplaceAll(uuid.NewString(), "-", "")
	return ids[id]
}

func convert(m *llm.Message, calls callIDs) *message {
	switch {
	case m.Role == llm.RoleToolResult:
		return &message{Role: "user", Content: content{{Type: "tool_result", ToolUseID: calls[m.ToolCallID], Content: blocks(m.Content, calls), IsError: m.IsError}}}
	case m.Role == llm.RoleCustom && !m.Display:
		return &message{}
	case m.Role != llm.RoleAssistant:
		return &message{Role: "user", Content: blocks(m.UserContent(), calls)}
	}
	reply := &message{ID: "msg_" + uuid.NewString(), Type: "message", Role: "assistant", Model: m.Model, Content: blocks(m.Content, calls), StopReason: "end_turn", Usage: &usage{}}
	if len(m.ToolCalls()) > 0 {
		reply.StopReason = "tool_use"
	}
	if u := m.Usage; u != nil {
		reply.Usage = &usage{u.Input, u.Output, u.CacheRead, u.CacheWrite}
	}
	return reply
}

func blocks(from llm.Content, calls callIDs) content {
	var to content
	for _, b := range from {
		switch {
		case b.Type == llm.BlockText && strings.TrimSpace(b.Text) != "":
			to = append(to, block{Type: b.Type, Text: b.Text})
		case b.Type == llm.BlockImage:
			to = append(to, block{Type: b.Type, Source: imageSource{"base64", b.MimeType, b.Data}})
		case b.Type == llm.BlockToolCall:
			to = append(to, block{Type: "tool_use", ID: calls.start(b.ID), Name: b.Name, Input: b.Arguments})
		}
	}
	return to
}
