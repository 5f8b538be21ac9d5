package acp

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

const (
	optionAllow  = "allow"
	optionReject = "reject"
)

type permissionParams struct {
	SessionID   string             `json:"sessionId"`
	ToolCall    *toolCall          `json:"toolCall,omitempty"`    // 1
	Title       string             `json:"title,omitempty"`       // 2
	Description string             `json:"description,omitempty"` // 2
	Subject     *permissionSubject `json:"subject,omitempty"`     // 2
	Options     []permissionOption `json:"options"`
}

type permissionSubject struct {
	Type     string   `json:"type"`
	ToolCall toolCall `json:"toolCall"`
}

type permissionOption struct {
	OptionID string `json:"optionId"`
	Name     string `json:"name"`
	Kind     string `json:"kind"`
}

type permissionResult struct {
	Outcome struct {
		Outcome  string `json:"outcome"`
		OptionID string `json:"optionId"`
	} `json:"outcome"`
}

type formParams struct {
	SessionID string `json:"sessionId"`
	Mode      string `json:"mode"`
	Message   string `json:"message"`
	Schema    struct {
		Type       string `json:"type"`
		Properties struct {
			Answer formField `json:"answer"`
		} `json:"properties"`
	} `json:"requestedSchema"`
}

type formField struct {
	Type        string `json:"type"`
	Description string `json:"description,omitempty"`
	Default     string `json:"default,omitempty"`
}

type formResult struct {
	Action  string `json:"action"`
	Content struct {
		Answer string `json:"answer"`
	} `json:"content"`
}

// Ask puts a question of the session's, or of any child's, to the client. A cancel dismisses it.
func (s *hosted) Ask(ctx context.Context, q agent.Question) (agent.Answer, error) {
	typed := q.Kind == agent.Line || q.Kind == agent.Edit
	// The protocol forbids asking for secrets in a form.
	if s.starting.Load() || typed && (!s.forms || q.Secret) {
		return agent.Answer{}, agent.ErrNobodyToAsk
	}
	s.mu.Lock()
	asking, stop := context.WithCancel(s.epoch)
	s.mu.Unlock()
	defer stop()
	defer context.AfterFunc(ctx, stop)()
	s.catchUp()
	if q.Title = cmp.Or(strings.TrimSpace(q.Title), "pi-dsh asks"); q.From == "" {
		defer s.feed.blockOn()()
	} else {
		q.Title = q.From + ": " + q.Title
	}
	ask := s.askPermission
	if typed {
		ask = s.askForm
	}
	answer, err := ask(asking, q)
	if asking.Err() != nil {
		return agent.Answer{}, ctx.Err()
	}
	return answer, err
}

func (s *hosted) askPermission(ctx context.Context, q agent.Question) (agent.Answer, error) {
	params := permissionParams{SessionID: s.id, Options: choices(q)}
	detail := strings.TrimSpace(q.Detail + "\n\n" + fenced(q.Command))
	call, shown := s.feed.callOf(q)
	if s.v2 {
		params.Title, params.Description = q.Title, detail
		if shown {
			params.Subject = &permissionSubject{"tool_call", call}
		}
	} else {
		// Version 1 can only ask about a call, so the question goes in that.
		call.Content = []toolContent{{Type: "content", Content: textBlock(strings.TrimSpace(q.Title + "\n\n" + detail))}}
		params.ToolCall = &call
	}
	var result permissionResult
	err := s.conn.Call(ctx, "session/request_permission", params, &result)
	i := slices.IndexFunc(params.Options, func(o permissionOption) bool { return o.OptionID == result.Outcome.OptionID })
	answer := agent.Answer{OK: err == nil && result.Outcome.Outcome == "selected" && i >= 0 && params.Options[i].OptionID != optionReject}
	if answer.OK && q.Kind == agent.Select {
		answer.Text = q.Options[i]
	}
	if !s.v2 && !shown {
		s.feed.endQuestion(call.ToolCallID, answer.OK)
	}
	return answer, err
}

func choices(q agent.Question) []permissionOption {
	if q.Kind != agent.Select {
		return []permissionOption{{optionAllow, "Allow", "allow_once"}, {optionReject, "Reject", "reject_once"}}
	}
	var options []permissionOption
	for i, name := range q.Options {
		options = append(options, permissionOption{strconv.Itoa(i), name, "allow_once"})
	}
	return append(options, permissionOption{optionReject, "Dismiss", "reject_once"})
}

func (s *hosted) askForm(ctx context.Context, q agent.Question) (agent.Answer, error) {
	params := formParams{SessionID: s.id, Mode: "form", Message: strings.TrimSpace(q.Title + "\n\n" + q.Detail)}
	params.Schema.Type, params.Schema.Properties.Answer = "object", formField{"string", q.Placeholder, q.Default}
	var result formResult
	if err := s.conn.Call(ctx, "elicitation/create", params, &result); err != nil || result.Action != "accept" {
		return agent.Answer{}, err
	}
	return agent.Answer{OK: true, Text: result.Content.Answer}, nil
}

// callOf returns the call that a question is about, and whether the client has seen it. It has not seen a child's.
func (f *feed) callOf(q agent.Question) (call toolCall, shown bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if q.Call != nil {
		if call, shown = f.calls[q.Call.ID]; shown && q.From == "" {
			return call, true
		}
		call = describeCall("", q.Call.Name, q.Call.Args)
	}
	call.ToolCallID, call.Title, call.Status = uuid.NewString(), q.Title, "pending"
	if !f.host.v2 {
		f.send(toolCallUpdate{kind{"tool_call"}, call})
	}
	return call, false
}

// endQuestion ends the call that stood for a question.
func (f *feed) endQuestion(id string, allowed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	status := "failed"
	if allowed {
		status = "completed"
	}
	f.send(toolCallUpdate{kind{"tool_call_update"}, toolCall{ToolCallID: id, Status: status}})
}
