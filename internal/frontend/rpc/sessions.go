package rpc

import (
	"context"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/frontend/pijson"
)

// interrupting carries out a request that needs an idle agent, and stops the run for it if it must.
func (s *server) interrupting(ctx context.Context, request api.Request) (api.Reply, error) {
	reply, err := s.session.Do(ctx, request)
	if api.CodeOf(err) != api.CodeBusy {
		return reply, err
	}
	if _, err := s.session.Do(ctx, api.Abort{UntilIdle: true}); err != nil {
		return api.Reply{}, err
	}
	return s.session.Do(ctx, request)
}

type sessionChange struct {
	Text      string `json:"text,omitempty"`
	Cancelled bool   `json:"cancelled"`
}

// change replaces the session. An extension's veto is no failure.
func (s *server) change(ctx context.Context, request api.Request) (any, error) {
	reply, err := s.interrupting(ctx, request)
	if api.CodeOf(err) == api.CodeVetoed {
		return sessionChange{Cancelled: true}, nil
	}
	return sessionChange{Text: reply.Draft.Text()}, err
}

func (s *server) newSession(ctx context.Context, c *call) (any, error) {
	return s.change(ctx, api.NewSession{Parent: c.ParentSession})
}

func (s *server) switchSession(ctx context.Context, c *call) (any, error) {
	if c.SessionPath == "" {
		return nil, missing("sessionPath")
	}
	return s.change(ctx, api.OpenSession{Reference: c.SessionPath})
}

func (s *server) fork(ctx context.Context, c *call) (any, error) {
	if c.EntryID == "" {
		return nil, missing("entryId")
	}
	return s.change(ctx, api.Fork{Entry: c.EntryID})
}

func (s *server) clone(ctx context.Context, _ *call) (any, error) {
	return s.change(ctx, api.Fork{})
}

func (s *server) compact(ctx context.Context, c *call) (any, error) {
	reply, err := s.interrupting(ctx, api.Compact{Instructions: c.CustomInstructions})
	if err != nil {
		return nil, err
	}
	return pijson.CompactionResult(reply.Compaction), nil
}

func (s *server) setName(ctx context.Context, c *call) (any, error) {
	name := strings.TrimSpace(c.Name)
	if name == "" {
		return nil, refusal("Session name cannot be empty")
	}
	return s.do(ctx, api.SetName{Name: name})
}

func (s *server) export(ctx context.Context, c *call) (any, error) {
	reply, err := s.session.Do(ctx, api.Export{Path: c.OutputPath})
	return field("path", reply.Text), err
}
