package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// The config options.
const (
	optionModel    = "model"
	optionThinking = "thinking"
	optionSandbox  = "sandbox"
	optionPreset   = "preset"
)

var errPending = jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, "a prompt or another switch is pending; wait for it or cancel it first")

// settings are the options' present values.
type settings struct{ model, thinking, sandbox, preset string }

func settingsOf(s *roster.Session) settings {
	now := settings{thinking: string(s.Thinking()), sandbox: string(s.Sandbox.Mode()), preset: s.Project().Preset.Name}
	if model := s.Model(); model != nil {
		now.model, now.thinking = model.Route(), string(model.ClampThinking(s.Thinking()))
	}
	return now
}

func (c *client) configOptions(s *roster.Session) []configOption {
	var options []configOption
	add := func(id, name, category, current string, values []optionValue) {
		option := configOption{ID: id, Name: name, Category: category, Type: "select", CurrentValue: current, Options: values}
		if c.v2 {
			option.ID, option.ConfigID = "", id
		}
		if !slices.ContainsFunc(values, func(v optionValue) bool { return v.Value == current }) {
			option.Options = append(option.Options, optionValue{Value: current, Name: cmp.Or(current, "None")})
		}
		options = append(options, option)
	}
	var models, presets []optionValue
	for _, m := range s.App.Catalog.Available() {
		models = append(models, optionValue{m.Route(), cmp.Or(m.Name, m.ID), m.Route()})
	}
	for _, p := range roster.Presets() {
		presets = append(presets, optionValue{p.Name, p.Name, p.Description})
	}
	now := settingsOf(s)
	add(optionModel, "Model", "model", now.model, models)
	if model := s.Model(); model != nil && model.Reasoning {
		add(optionThinking, "Thinking", "thought_level", now.thinking, plainValues(model.ThinkingLevels()))
	}
	add(optionSandbox, "Sandbox", "mode", now.sandbox, plainValues(sandbox.Modes()))
	add(optionPreset, "Preset", "", now.preset, presets)
	return options
}

func plainValues[Name ~string](names []Name) []optionValue {
	values := make([]optionValue, len(names))
	for i, name := range names {
		values[i] = optionValue{Value: string(name), Name: string(name)}
	}
	return values
}

func (s *hosted) setOption(ctx context.Context, req *jsonrpc.Request) (any, error) {
	var params setOptionParams
	if err := req.Bind(&params); err != nil {
		return nil, err
	}
	if s.v2 && params.Type != "id" {
		return nil, invalid(`every option takes a value of the type "id"`)
	}
	place, err := s.enter()
	if err != nil {
		return nil, err
	}
	defer place.leave()
	if params.ConfigID == optionModel || params.ConfigID == optionPreset {
		if !s.setSwitching(true) {
			return nil, errPending
		}
		defer s.setSwitching(false)
	}
	req.Release()
	if err := place.wait(ctx); err != nil {
		return nil, err
	}
	if err := s.apply(ctx, params.ConfigID, params.Value); err != nil {
		return nil, err
	}
	if s.isClosed() {
		return nil, errCancelled
	}
	return openResult{ConfigOptions: s.configOptions(s.session())}, s.session().Log().Sync()
}

// setSwitching refuses to begin a switch while another, or a prompt, is on its way.
func (s *hosted) setSwitching(on bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if on && (s.switching || len(s.turns) > 0) {
		return false
	}
	s.switching = on
	return true
}

func (s *hosted) apply(ctx context.Context, id, value string) error {
	current := s.session()
	options := s.configOptions(current)
	i := slices.IndexFunc(options, func(o configOption) bool { return o.ID+o.ConfigID == id })
	if i < 0 {
		return invalid("this session has no option %q", id)
	}
	if value == "" || !slices.ContainsFunc(options[i].Options, func(v optionValue) bool { return v.Value == value }) {
		return invalid("%q is not one of the values of %s", value, id)
	}
	switch {
	case id == optionThinking:
		return current.SetThinking(config.ThinkingLevel(value))
	case id == optionSandbox:
		return chooseSandbox(ctx, current, value)
	case current.Busy() || len(current.Queued()) > 0:
		return errPending
	}
	// Saved first, so that the session can be resumed whatever becomes of the switch.
	if err := current.Log().Persist(); err != nil || value == options[i].CurrentValue {
		return err
	}
	if id == optionPreset {
		return s.switchPreset(ctx, value)
	}
	return switchModel(ctx, current, value)
}

// chooseSandbox goes to the pack itself, as an extension may have a command of the same name.
func chooseSandbox(ctx context.Context, s *roster.Session, mode string) error {
	for _, p := range s.Packs() {
		if p.Name == "sandbox" && len(p.Commands) > 0 {
			_, err := p.Commands[0].Run(ctx, mode)
			return err
		}
	}
	return invalid("this session's sandbox cannot be changed")
}

func switchModel(ctx context.Context, s *roster.Session, route string) error {
	available := s.App.Catalog.Available()
	i := slices.IndexFunc(available, func(m *config.Model) bool { return m.Route() == route })
	if i < 0 {
		return invalid("%s is no longer available", route)
	}
	err := s.Exclusive(ctx, func(context.Context) error { return s.UseModel(config.Choice{Model: available[i]}) })
	if errors.Is(err, agent.ErrBusy) {
		return errPending
	}
	return err
}

// switchPreset builds the agent again around the same log.
func (s *hosted) switchPreset(ctx context.Context, preset string) error {
	old := s.session()
	if lastMessage(old.Log().Leaf()) != nil {
		return jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, "the preset is fixed once the conversation has begun; start a new session")
	}
	opts := old.App.Options
	opts.Preset, opts.Sandbox, opts.Session.Log, opts.Session.Open = preset, string(old.Sandbox.Mode()), nil, old.Log().Path()
	if opts.Session.Open == "" {
		opts.Session.ID = s.id
	}
	err := old.App.Close()
	if err == nil {
		err = s.start(ctx, opts)
	}
	if err == nil && old.Model() != nil && settingsOf(s.session()) != (settings{settingsOf(old).model, settingsOf(old).thinking, opts.Sandbox, preset}) {
		err = s.session().UseModel(config.Choice{Model: old.Model(), Thinking: old.Thinking()})
	}
	if err != nil {
		return s.abandon(fmt.Errorf("%w; the session is closed, and session/resume opens it as it was", err))
	}
	s.session().Changed()
	return nil
}
