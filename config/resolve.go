package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Choice is a model as a pattern selects it.
type Choice struct {
	Model *Model
	// Thinking is empty unless the pattern ends in :level.
	Thinking ThinkingLevel
	// Guessed marks an id that its provider does not list.
	Guessed bool
}

// Resolve finds the model that pattern means: provider/id, an id, or part of an
// id or name, with an optional :thinking level. A providerID confines the search.
// Among several providers, one with credentials wins. The model may still fail Check.
func (c *Catalog) Resolve(providerID, pattern string) (Choice, error) {
	pattern = strings.TrimSpace(pattern)
	base, level := splitThinking(pattern)
	if base == "" {
		return Choice{}, errors.New("the model name is empty")
	}
	named, id := c.splitProvider(base)
	if providerID != "" {
		p := c.provider(providerID)
		if p == nil {
			return Choice{}, c.unknownProvider(providerID)
		}
		if named != p || p.find(base) != nil {
			named, id = p, base
		}
	}
	var found []*Model
	if named != nil {
		if named.problem != nil {
			return Choice{}, named.problem
		}
		// An id may itself end in what looks like a level.
		if m := findModel(named.stated, id+":"+string(level)); m != nil {
			return Choice{Model: m}, nil
		}
		if m := named.find(id); m != nil {
			found = []*Model{m}
		} else {
			found = bestMatches(named.models(), id)
		}
	}
	// With a gateway, deepseek/deepseek-v4-pro is an id, not a provider and an id.
	if providerID == "" && (named == nil || !c.ready(named)) {
		if others := c.search(base, named == nil); len(others) > 0 {
			found = others
		}
	}
	switch {
	case len(found) == 1:
		return Choice{Model: found[0], Thinking: level}, nil
	case len(found) > 1:
		return Choice{}, fmt.Errorf("model %q could be %s; name one in full", base, strings.Join(routes(found), " or "))
	case named != nil && id != "":
		return Choice{Model: named.guess(id), Thinking: level, Guessed: true}, nil
	}
	return Choice{}, fmt.Errorf("no model matches %q; --list-models shows those that are set up", pattern)
}

// search tries the cheapest and likeliest places first.
func (c *Catalog) search(text string, loosely bool) []*Model {
	var stated []*Model
	for _, p := range c.snapshot() {
		if len(p.stated) > 0 && c.ready(p) {
			stated = append(stated, p.stated...)
		}
	}
	if found := exactMatches(stated, text); len(found) > 0 {
		return found
	}
	available := c.Available()
	if found := exactMatches(available, text); len(found) > 0 || !loosely {
		return found
	}
	if found := bestMatches(available, text); len(found) > 0 {
		return found
	}
	// Nothing usable matches, so the first provider that has it can say which key is missing.
	all := c.All()
	found := append(exactMatches(all, text), bestMatches(all, text)...)
	return found[:min(len(found), 1)]
}

// splitProvider finds the longest provider id that starts text; ids may hold slashes.
func (c *Catalog) splitProvider(text string) (named *provider, id string) {
	id = text
	for _, p := range c.snapshot() {
		n := len(p.id)
		if len(text) > n && text[n] == '/' && strings.EqualFold(text[:n], p.id) && (named == nil || n > len(named.id)) {
			named, id = p, text[n+1:]
		}
	}
	return named, id
}

func splitThinking(pattern string) (string, ThinkingLevel) {
	if i := strings.LastIndexByte(pattern, ':'); i >= 0 {
		if level, err := ParseThinkingLevel(pattern[i+1:]); err == nil {
			return pattern[:i], level
		}
	}
	return pattern, ""
}

func filter(models []*Model, keep func(*Model) bool) []*Model {
	return slices.DeleteFunc(slices.Clone(models), func(m *Model) bool { return !keep(m) })
}

func exactMatches(models []*Model, id string) []*Model {
	return filter(models, func(m *Model) bool { return strings.EqualFold(m.ID, id) })
}

// bestMatches returns, once for each provider that has it, the newest id that
// contains text. An alias counts as newer than any dated release.
func bestMatches(models []*Model, text string) []*Model {
	text = strings.ToLower(text)
	found := filter(models, func(m *Model) bool {
		return strings.Contains(strings.ToLower(m.ID), text) || strings.Contains(strings.ToLower(m.Name), text)
	})
	if aliases := filter(found, func(m *Model) bool { return !dated(m.ID) }); len(aliases) > 0 {
		found = aliases
	}
	if len(found) == 0 {
		return nil
	}
	return exactMatches(found, slices.MaxFunc(found, func(a, b *Model) int { return strings.Compare(a.ID, b.ID) }).ID)
}

func dated(id string) bool {
	suffix := id[strings.LastIndexByte(id, '-')+1:]
	return len(suffix) == 8 && strings.Trim(suffix, "0123456789") == ""
}

func routes(models []*Model) []string {
	list := make([]string, len(models))
	for i, m := range models {
		list[i] = m.Route()
	}
	return list
}

// Scope returns the available models that patterns select, in their order, for
// --models and enabledModels. Patterns are as for Resolve, or globs.
func (c *Catalog) Scope(patterns []string) (scope []Choice, warnings []string) {
	for _, pattern := range patterns {
		base, level := splitThinking(strings.TrimSpace(pattern))
		var found []*Model
		if strings.ContainsAny(base, "*?[") {
			glob := strings.ToLower(base)
			found = filter(c.Available(), func(m *Model) bool {
				return doublestar.MatchUnvalidated(glob, strings.ToLower(m.Route())) || doublestar.MatchUnvalidated(glob, strings.ToLower(m.ID))
			})
		} else if choice, err := c.Resolve("", base); err == nil {
			found = []*Model{choice.Model}
		} else if base != "" {
			found = c.search(base, true)
		}
		found = filter(found, func(m *Model) bool { return c.Check(m) == nil })
		if len(found) == 0 {
			warnings = append(warnings, fmt.Sprintf("no available model matches %q", pattern))
		}
		for _, m := range found {
			if !slices.ContainsFunc(scope, func(old Choice) bool { return old.Model.Route() == m.Route() }) {
				scope = append(scope, Choice{Model: m, Thinking: level})
			}
		}
	}
	return scope, warnings
}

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
			c.UseKey(choice.Model.Provider, s.APIKey)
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
			if err := c.missingKey(p); err != nil && (p.stored.Type != "" || len(p.stated) > 0) {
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
			return models[0], nil
		case len(p.stated) > 0:
			notes += "\nNote: " + c.Check(p.stated[0]).Error() + "."
		case p.builtin.urlVariable != "":
			notes += fmt.Sprintf("\nNote: %s lists no model at %s; is it running?", p.id, p.baseURL())
		case p.builtin.keyVariable != "":
			notes += fmt.Sprintf("\nNote: %s has a key but no list of models; name one with --model %s/ID.", p.id, p.id)
		}
	}
	return nil, fmt.Errorf(`%w. Any one of these is enough:
  export DEEPSEEK_API_KEY=...    or ANTHROPIC_, OPENAI_, GEMINI_, OPENROUTER_, XAI_API_KEY
  pi-dsh --model ollama/NAME     a local Ollama; for llama.cpp, export LLAMA_BASE_URL
  describe a server in %s%s`, ErrNoModel, c.modelsPath(), notes)
}
