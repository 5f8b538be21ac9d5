package rpc

import (
	"context"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
)

type sessionState struct {
	Model          *config.Model        `json:"model,omitempty"`
	Thinking       config.ThinkingLevel `json:"thinkingLevel"`
	Streaming      bool                 `json:"isStreaming"`
	Compacting     bool                 `json:"isCompacting"`
	SteeringMode   string               `json:"steeringMode"`
	FollowUpMode   string               `json:"followUpMode"`
	File           string               `json:"sessionFile,omitempty"`
	ID             string               `json:"sessionId"`
	Name           string               `json:"sessionName,omitempty"`
	AutoCompaction bool                 `json:"autoCompactionEnabled"`
	Messages       int                  `json:"messageCount"`
	Pending        int                  `json:"pendingMessageCount"`
}

func (s *server) state(ctx context.Context, _ *call) (any, error) {
	if err := s.events.CatchUp(ctx); err != nil {
		return nil, err
	}
	reply, err := s.session.Do(ctx, api.GetState{})
	if err != nil {
		return nil, err
	}
	conversation, err := s.session.Do(ctx, api.GetContext{})
	var compaction string
	s.locked(func() { compaction = s.compaction })
	now := reply.State
	return sessionState{
		Model: now.Model.Priced(), Thinking: thinkingOf(now), Streaming: now.Busy && compaction != "manual", Compacting: compaction != "",
		SteeringMode: modeOf(now.Switches[api.SteerAll]), FollowUpMode: modeOf(now.Switches[api.FollowUpAll]),
		File: now.File, ID: now.ID, Name: now.Name, AutoCompaction: now.Switches[api.AutoCompaction],
		Messages: len(conversation.Messages), Pending: len(now.Queue),
	}, err
}

type slashCommand struct {
	Name        string      `json:"name"`
	Description string      `json:"description,omitempty"`
	Source      string      `json:"source"`
	Origin      *api.Origin `json:"sourceInfo"`
}

// slashCommands gives a pack's command as an extension's, which is the nearest kind that Pi
// has. It leaves out the host's, for which a client has commands of its own.
func (s *server) slashCommands(ctx context.Context, _ *call) (any, error) {
	reply, err := s.session.Do(ctx, api.GetState{})
	if err != nil {
		return nil, err
	}
	commands := []slashCommand{}
	for _, c := range reply.State.Commands {
		listed := slashCommand{c.Name, c.Description, "extension", c.Origin}
		switch {
		case c.Source == api.FromHost, c.Source == api.FromScreen:
			continue
		case c.Origin == nil:
			listed.Origin = &api.Origin{Path: "builtin:" + c.Name, Source: "builtin", Scope: "temporary", Origin: "top-level"}
		case c.Source == api.FromTemplate && strings.HasPrefix(c.Name, "skill:"):
			listed.Source = "skill"
		case c.Source == api.FromTemplate:
			listed.Source = "prompt"
		}
		commands = append(commands, listed)
	}
	return field("commands", commands), nil
}

func (s *server) messages(ctx context.Context, _ *call) (any, error) {
	reply, err := s.session.Do(ctx, api.GetContext{})
	return field("messages", list(reply.Messages)), err
}

func (s *server) lastText(ctx context.Context, _ *call) (any, error) {
	reply, err := s.session.Do(ctx, api.GetLastReply{})
	if reply.Message == nil {
		return field("text", null), err
	}
	return field("text", strings.TrimSpace(reply.Message.Content.Text())), err
}
