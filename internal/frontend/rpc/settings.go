package rpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
)

func thinkingOf(state *api.State) config.ThinkingLevel {
	return cmp.Or(state.Thinking, config.ThinkingOff)
}

func (s *server) models(ctx context.Context, _ *call) (any, error) {
	reply, err := s.session.Do(ctx, api.ListModels{})
	models := []*config.Model{}
	for _, m := range reply.Models {
		models = append(models, m.Priced())
	}
	return field("models", models), err
}

// setModel takes an exact id, where a person may type part of one.
func (s *server) setModel(ctx context.Context, c *call) (any, error) {
	reply, err := s.session.Do(ctx, api.ListModels{})
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(reply.Models, func(m *config.Model) bool { return m.Provider == c.Provider && m.ID == c.ModelID }) {
		return nil, refusal("Model not found: " + c.Provider + "/" + c.ModelID)
	}
	if reply, err = s.session.Do(ctx, api.SetModel{Provider: c.Provider, Model: c.ModelID}); err != nil {
		return nil, err
	}
	return reply.State.Model.Priced(), nil
}

func (s *server) cycleModel(ctx context.Context, _ *call) (any, error) {
	reply, err := s.session.Do(ctx, api.CycleModel{})
	if reply.State == nil {
		return null, err
	}
	return struct {
		Model    *config.Model        `json:"model"`
		Thinking config.ThinkingLevel `json:"thinkingLevel"`
		Scoped   bool                 `json:"isScoped"`
	}{reply.State.Model.Priced(), thinkingOf(reply.State), reply.Scoped}, err
}

func (s *server) thinkingLevels(ctx context.Context, _ *call) (any, error) {
	reply, err := s.session.Do(ctx, api.GetState{})
	if err != nil || reply.State.Model == nil {
		return field("levels", []config.ThinkingLevel{config.ThinkingOff}), err
	}
	return field("levels", reply.State.Model.ThinkingLevels()), nil
}

func (s *server) setThinking(ctx context.Context, c *call) (any, error) {
	return s.do(ctx, api.SetThinking{Level: config.ThinkingLevel(c.Level)})
}

func (s *server) cycleThinking(ctx context.Context, _ *call) (any, error) {
	reply, err := s.session.Do(ctx, api.CycleThinking{})
	if reply.State == nil {
		return null, err
	}
	return field("level", thinkingOf(reply.State)), err
}

// The ways in which a queue is delivered.
const (
	modeAll = "all"
	modeOne = "one-at-a-time"
)

func modeOf(all bool) string {
	if all {
		return modeAll
	}
	return modeOne
}

func setMode(all api.Switch) handler {
	return func(s *server, ctx context.Context, c *call) (any, error) {
		if c.Mode != modeAll && c.Mode != modeOne {
			return nil, fmt.Errorf(`"mode" is %q or %q, not %q`, modeAll, modeOne, c.Mode)
		}
		return s.do(ctx, api.SetSwitch{Switch: all, On: c.Mode == modeAll})
	}
}

func setEnabled(which api.Switch) handler {
	return func(s *server, ctx context.Context, c *call) (any, error) {
		if c.Enabled == nil {
			return nil, missing("enabled")
		}
		return s.do(ctx, api.SetSwitch{Switch: which, On: *c.Enabled})
	}
}
