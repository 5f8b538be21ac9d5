package acp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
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

func settingsOf(state *api.State) settings {
	now := settings{thinking: string(state.Thinking), sandbox: state.Sandbox, preset: state.Preset}
	if model := state.Model; model != nil {
		now.model, now.thinking = model.Route(), string(model.ClampThinking(state.Thinking))
	}
	return now
}

func (s *hosted) configOptions(state *api.State) []configOption {
	// These fail only once the session has closed, which leaves each option its present value.
	usable, _ := s.do(api.ListModels{})
	choices, _ := s.do(api.ListChoices{})
	var options []configOption
	add := func(id, name, category, current string, values []optionValue) {
		option := configOption{ID: id, Name: name, Category: category, Type: "select", CurrentValue: current, Options: values}
		if s.v2 {
			option.ID, option.ConfigID = "", id
		}
		if !slices.ContainsFunc(values, func(v optionValue) bool { return v.Value == current }) {
			option.Options = append(option.Options, optionValue{Value: current, Name: cmp.Or(current, "None")})
		}
		options = append(options, option)
	}
	var models, presets []optionValue
	for _, m := range usable.Models {
		models = append(models, optionValue{m.Route(), cmp.Or(m.Name, m.ID), m.Route()})
	}
	for _, p := range choices.Presets {
		presets = append(presets, optionValue{p.Name, p.Name, p.Description})
	}
	now := settingsOf(state)
	add(optionModel, "Model", "model", now.model, models)
	if model := state.Model; model != nil && model.Reasoning {
		add(optionThinking, "Thinking", "thought_level", now.thinking, plainValues(model.ThinkingLevels()))
	}
	add(optionSandbox, "Sandbox", "mode", now.sandbox, plainValues(choices.SandboxModes))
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
	if err := place.wait(ctx); err != nil { // it was closed meanwhile
		return nil, err
	}
	state, err := s.state()
	if err != nil {
		return nil, err
	}
	_, err = s.do(api.Sync{})
	return openResult{ConfigOptions: s.configOptions(state)}, err
}

// setSwitching refuses to begin a switch while another, or a prompt, is on its way.
func (s *hosted) setSwitching(on bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if on && (s.switching || len(s.arrivals) > 0) {
		return false
	}
	s.switching = on
	return true
}

func (s *hosted) apply(ctx context.Context, id, value string) error {
	state, err := s.state()
	if err != nil {
		return err
	}
	options := s.configOptions(state)
	i := slices.IndexFunc(options, func(o configOption) bool { return o.ID+o.ConfigID == id })
	if i < 0 {
		return invalid("this session has no option %q", id)
	}
	if value == "" || !slices.ContainsFunc(options[i].Options, func(v optionValue) bool { return v.Value == value }) {
		return invalid("%q is not one of the values of %s", value, id)
	}
	switch {
	case id == optionThinking:
		_, err = s.do(api.SetThinking{Level: config.ThinkingLevel(value)})
		return err
	case id == optionSandbox:
		_, err = s.link.Load().Do(ctx, api.SetSandbox{Mode: value})
		return err
	case state.Busy || len(state.Queue) > 0:
		return errPending
	}
	// Saved first, so that the session can be resumed whatever becomes of the switch.
	if _, err := s.do(api.Save{}); err != nil || value == options[i].CurrentValue {
		return err
	}
	if id == optionPreset {
		return s.switchPreset(ctx, state, value)
	}
	provider, model, _ := strings.Cut(value, "/")
	_, err = s.do(api.SetModel{Provider: provider, Model: model})
	return err
}

// switchPreset opens the same log again with other packs.
func (s *hosted) switchPreset(ctx context.Context, old *api.State, preset string) error {
	if s.catchUp(); s.feed.hasMessages() {
		return jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, "the preset is fixed once the conversation has begun; start a new session")
	}
	o := s.opening
	o.Saved, o.File, o.Preset, o.Sandbox = false, old.File, preset, old.Sandbox
	err := s.disconnect()
	if err == nil {
		err = s.start(ctx, o)
	}
	if err == nil && old.Model != nil {
		err = s.keepModel(old)
	}
	if err != nil {
		return s.abandon(fmt.Errorf("%w; the session is closed, and session/resume opens it as it was", err))
	}
	return nil
}

// keepModel undoes what the command line's model flags do to a session that is opened again.
func (s *hosted) keepModel(old *api.State) error {
	now, err := s.state()
	if err != nil || settingsOf(now).model == old.Model.Route() && now.Thinking == old.Thinking {
		return err
	}
	if _, err := s.do(api.SetModel{Provider: old.Model.Provider, Model: old.Model.ID}); err != nil {
		return err
	}
	_, err = s.do(api.SetThinking{Level: old.Thinking})
	return err
}
