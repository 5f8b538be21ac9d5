package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Selection is all that bears on the model that a session starts with.
type Selection struct {
	// Provider, Model, Thinking, APIKey and Models are the flags of those names.
	Provider, Model string
	Thinking        ThinkingLevel
	APIKey          string
	Models          []string
	// SessionProvider, SessionModel and SessionThinking are what a resumed session last used.
	SessionProvider, SessionModel string
	SessionThinking               ThinkingLevel
}

// ErrNoModel is wrapped by the error of Choose when nothing at all is set up.
var ErrNoModel = errors.New("no model is set up")

// Choose picks the model and thinking level that a session starts with: from the
// flags, else the session, else the scope, else the settings, else the first
// provider that is set up. The model passes Check and the level is one that it offers.
func (c *Catalog) Choose(s Selection, settings *Settings) (choice Choice, warnings []string, err error) {
	if choice, warnings, err = c.chooseModel(s, settings); err != nil {
		return Choice{}, warnings, err
	}
	if choice.Guessed && cmp.Or(s.Thinking, choice.Thinking, ThinkingOff) != ThinkingOff {
		choice.Model.Reasoning = true // the guess is nobody else's yet, and the user knows better
	}
	choice.Thinking = choice.Model.ClampThinking(cmp.Or(s.Thinking, choice.Thinking, s.SessionThinking, settings.ThinkingFor(choice.Model)))
	return choice, warnings, nil
}

func (c *Catalog) chooseModel(s Selection, settings *Settings) (choice Choice, warnings []string, err error) {
	if s.Model == "" && s.APIKey != "" && len(s.Models) > 0 {
		s.Model = s.Models[0]
	}
	if s.Model != "" {
		if choice, err = c.Resolve(s.Provider, s.Model); err != nil {
			return choice, nil, err
		}
		if s.APIKey != "" {
			c.useKey(choice.Model.Provider, s.APIKey)
		}
		if choice.Guessed && choice.Model.Cost == nil {
			warnings = append(warnings, fmt.Sprintf("%s is not in the catalog, so its limits are guessed and its price is unknown; models.json can state them", choice.Model.Route()))
		}
		if err := c.Check(choice.Model); err != nil {
			return choice, nil, err
		}
		return choice, warnings, nil
	}
	if s.SessionModel != "" {
		m, err := c.Restore(s.SessionProvider, s.SessionModel)
		if err == nil {
			return Choice{Model: m}, nil, nil
		}
		warnings = append(warnings, fmt.Sprintf("cannot go on with the session's model: %v", err))
	}
	patterns := s.Models
	if len(patterns) == 0 {
		patterns = settings.EnabledModels
	}
	scope, scopeWarnings := c.Scope(patterns)
	warnings = append(warnings, scopeWarnings...)
	if len(scope) > 0 {
		saved := settings.DefaultProvider + "/" + settings.DefaultModel
		return scope[max(0, slices.IndexFunc(scope, func(in Choice) bool { return in.Model.Route() == saved }))], warnings, nil
	}
	if len(s.Models) > 0 {
		return choice, nil, fmt.Errorf("no available model matches --models %s; --list-models shows those that are set up", strings.Join(s.Models, ","))
	}
	if settings.DefaultModel != "" {
		m, err := c.savedDefault(settings)
		if err == nil {
			return Choice{Model: m}, warnings, nil
		}
		warnings = append(warnings, fmt.Sprintf("cannot use the default model: %v", err))
	}
	choice.Model, err = c.firstAvailable()
	return choice, warnings, err
}

func (c *Catalog) savedDefault(settings *Settings) (*Model, error) {
	if settings.DefaultProvider != "" {
		return c.Restore(settings.DefaultProvider, settings.DefaultModel)
	}
	choice, err := c.Resolve("", settings.DefaultModel)
	if err != nil {
		return nil, err
	}
	return choice.Model, c.Check(choice.Model)
}

func (c *Catalog) firstAvailable() (*Model, error) {
	var notes string
	for _, p := range c.snapshot() {
		if !c.ready(p) {
			if err := c.missingKey(p); err != nil && (p.stored.Type != "" || len(p.stated) > 0 || p.stored.Env.Get(p.builtin.keyVariable) != "") {
				notes += "\nNote: " + err.Error() + "."
			}
			continue
		}
		models := p.speakable(p.stated)
		if len(models) == 0 {
			models = p.speakable(p.models())
		}
		switch {
		case len(models) > 0:
			return p.measured(models[0]), nil
		case len(p.stated) > 0:
			notes += "\nNote: " + c.Check(p.stated[0]).Error() + "."
		case p.builtin.urlVariable != "":
			notes += fmt.Sprintf("\nNote: %s lists no model at %s; is it running?", p.id, p.baseURL())
		}
	}
	return nil, fmt.Errorf(`%w. Any one of these is enough:
  pi-dsh login                   an API key, your ChatGPT plan, Azure, Bedrock or Vertex
  export DEEPSEEK_API_KEY=...    or ANTHROPIC_, OPENAI_, GEMINI_, OPENROUTER_, XAI_API_KEY
  pi-dsh --model ollama/NAME     a local Ollama; for llama.cpp, export LLAMA_BASE_URL
  describe a server in %s%s`, ErrNoModel, c.modelsPath(), notes)
}
