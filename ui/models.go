package ui

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/ui/internal/dialog"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

func (m *model) completeModel(typed string) (found []agent.Completion) {
	for _, model := range m.app.Catalog.Available() {
		if strings.Contains(strings.ToLower(model.Route()), strings.ToLower(typed)) {
			found = append(found, agent.Completion{Value: model.Route()})
		}
	}
	return found
}

func (m *model) useModel(choice config.Choice, save bool) {
	s := m.session
	m.perform("Changing the model", func(context.Context) (func(), error) {
		err, said := s.UseModel(choice), "Model: "+choice.Model.Route()
		if save && err == nil {
			err, said = config.SaveDefaultModel(m.app.AgentDir, choice.Model), said+", also for new sessions"
		}
		return func() { m.Say(said) }, err
	})
}

func (m *model) pickModel(pattern string) {
	if pattern == "" {
		m.listModels("")
		return
	}
	m.perform("Finding the model", func(context.Context) (func(), error) {
		choice, err := m.app.Catalog.Resolve("", pattern)
		if err != nil && len(m.completeModel(pattern)) > 1 {
			return func() { m.listModels(pattern) }, nil
		}
		return func() { m.useModel(choice, false) }, err
	})
}

func (m *model) listModels(filter string) {
	first := m.session.Model() == nil
	picker := &dialog.Picker[*config.Model]{Screen: m.Screen, Title: "Model", Empty: "Loading…"}
	picker.Filter.SetText(filter)
	picker.Pick = func(model *config.Model) { m.useModel(config.Choice{Model: model}, first) }
	picker.Extras = []dialog.Extra[*config.Model]{{Action: keys.SaveModel, Hint: "make the default", Run: func(chosen **config.Model) {
		if chosen != nil {
			m.Close(picker)
			m.useModel(config.Choice{Model: *chosen}, true)
		}
	}}}
	m.Open(picker)
	s := m.session
	m.Go(func(context.Context) func() {
		models, current := m.app.Catalog.Available(), s.Model()
		if current == nil {
			choice, _, _ := m.app.Catalog.Choose(config.Selection{}, s.Project().Settings) // only the row to start on
			current = choice.Model
		}
		return func() {
			var choices []dialog.Choice[*config.Model]
			for _, model := range models {
				label := m.Theme.Muted.On(paint.Label(model.Provider)+"/") + paint.Label(model.ID)
				choices = append(choices, dialog.Choice[*config.Model]{Value: model, Label: label, Note: describeModel(model), Current: current != nil && model.Route() == current.Route()})
			}
			picker.Empty = "No provider is set up; use /login"
			picker.Set(choices)
		}
	})
}

func describeModel(model *config.Model) string {
	note := text.Tokens(model.ContextWindow)
	if price := model.Cost; price != nil {
		note += fmt.Sprintf(" · $%.3g/$%.3g", price.Input, price.Output)
	}
	return note
}

// cycleModel goes through the models of --models or enabledModels, or else all that can be used.
func (m *model) cycleModel(direction int) {
	s, patterns := m.session, m.opts.App.Model.Models
	if len(patterns) == 0 {
		patterns = s.Project().Settings.EnabledModels
	}
	m.Go(func(context.Context) func() {
		scope, _ := m.app.Catalog.Scope(patterns) // its warnings were shown at the start
		if len(scope) == 0 {
			for _, model := range m.app.Catalog.Available() {
				scope = append(scope, config.Choice{Model: model})
			}
		}
		return func() {
			current := s.Model()
			at := slices.IndexFunc(scope, func(c config.Choice) bool { return current != nil && c.Model.Route() == current.Route() })
			if len(scope) == 0 || len(scope) == 1 && at == 0 {
				m.Say("There is no other model to go to")
				return
			}
			m.useModel(scope[max(dialog.Step(at, direction, len(scope)), 0)], false)
		}
	})
}

func (m *model) thinkingLevels() (levels []string) {
	if model := m.app.Session().Model(); model != nil {
		for _, level := range model.ThinkingLevels() {
			levels = append(levels, string(level))
		}
	}
	return levels
}

func (m *model) completeThinking(typed string) []agent.Completion {
	return agent.CompleteFrom(m.thinkingLevels()...)(typed)
}

func (m *model) setThinking(level string) {
	if levels := m.thinkingLevels(); !slices.Contains(levels, level) {
		m.report(fmt.Errorf("this model has no thinking level %q; it has: %s", level, strings.Join(levels, ", ")))
		return
	}
	m.report(m.session.SetThinking(config.ThinkingLevel(level)))
}

func (m *model) cycleThinking() {
	levels := m.thinkingLevels()
	if len(levels) < 2 {
		m.Say("This model has no thinking levels")
		return
	}
	m.setThinking(levels[dialog.Step(slices.Index(levels, string(m.session.Thinking())), 1, len(levels))])
}

func (m *model) pickThinking(level string) {
	if level != "" {
		m.setThinking(strings.ToLower(level))
		return
	}
	picker := &dialog.Picker[string]{Screen: m.Screen, Title: "Thinking level", Empty: "Choose a model first", Pick: m.setThinking}
	picker.Extras = []dialog.Extra[string]{{Action: keys.SaveThinking, Hint: "make the default", Run: func(chosen *string) {
		if chosen != nil {
			m.Close(picker)
			m.setThinking(*chosen)
			m.perform("Saving", func(context.Context) (func(), error) {
				return func() { m.Say("Saved for new sessions") }, config.SetSetting(m.app.AgentDir, "defaultThinkingLevel", *chosen)
			})
		}
	}}}
	var choices []dialog.Choice[string]
	for _, level := range m.thinkingLevels() {
		choices = append(choices, dialog.Choice[string]{Value: level, Label: level, Current: level == string(m.session.Thinking())})
	}
	picker.Set(choices)
	m.Open(picker)
}

// welcome leads a user who has no model yet to one.
func (m *model) welcome() {
	if err := m.session.NeedsModel(); !errors.Is(err, config.ErrNoModel) {
		m.report(err)
		return
	}
	m.tell("No model is set up yet. Choose a provider and paste its API key.\nFor a local model, start Ollama or llama.cpp and use /model ollama/<name> or /model llama.cpp/<name>.")
	m.login("")
}

func (m *model) providers(stored bool) []config.ProviderStatus {
	return slices.DeleteFunc(m.app.Catalog.Providers(), func(p config.ProviderStatus) bool { return stored && !p.Stored })
}

func (m *model) completeProvider(stored bool) func(string) []agent.Completion {
	return func(typed string) (found []agent.Completion) {
		for _, p := range m.providers(stored) {
			if strings.HasPrefix(p.ID, typed) {
				found = append(found, agent.Completion{Value: p.ID, Description: p.Name})
			}
		}
		return found
	}
}

// pickProvider calls then with the provider that is named, or else with the one that the user picks.
func (m *model) pickProvider(title, id string, stored bool, then func(config.ProviderStatus)) {
	picker := &dialog.Picker[config.ProviderStatus]{Screen: m.Screen, Title: title, Empty: "No key is saved", Pick: then}
	id, _ = agent.CutWord(id)
	m.Go(func(context.Context) func() {
		providers := m.providers(stored)
		return func() {
			var choices []dialog.Choice[config.ProviderStatus]
			for _, p := range providers {
				if strings.EqualFold(p.ID, id) {
					then(p)
					return
				}
				note := p.KeyVariable
				if p.Stored {
					note = "key saved"
				} else if p.Ready {
					note = "ready"
				}
				choices = append(choices, dialog.Choice[config.ProviderStatus]{Value: p, Label: paint.Label(p.Name), Note: paint.Label(note)})
			}
			picker.Set(choices)
			m.Open(picker)
		}
	})
}

func (m *model) login(id string) {
	m.pickProvider("Provider", id, false, func(p config.ProviderStatus) {
		dialog.Ask(m.Screen, agent.Question{
			Kind: agent.Line, Secret: true, Title: "API key for " + p.Name, Placeholder: "Paste the key",
			Detail: "It is saved in " + text.Tilde(m.app.AgentDir) + "/auth.json, which only you can read.",
		}, func(key string) {
			m.perform("Saving", func(context.Context) (func(), error) {
				return func() {
					if m.transcript.Note(agent.Done, "Saved the key for "+p.Name); m.session.Model() == nil {
						m.pickModel("")
					}
				}, m.app.Catalog.SaveKey(p.ID, strings.TrimSpace(key))
			})
		})
	})
}

func (m *model) logout(id string) {
	m.pickProvider("Remove the key of", id, true, func(p config.ProviderStatus) {
		m.perform("Saving", func(context.Context) (func(), error) {
			return func() { m.transcript.Note(agent.Done, "Removed the saved key for "+p.Name) }, m.app.Catalog.RemoveKey(p.ID)
		})
	})
}
