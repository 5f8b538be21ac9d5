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
			return Choice{Model: named.measured(m)}, nil
		}
		if m := named.find(id); m != nil {
			found = []*Model{m}
		} else {
			found = c.looseMatches(named.models(), id)
			if providerID == "" && len(found) > 0 && !sameModel(found[0].ID, id) {
				found = firstOf(exactMatches(c.Available(), base), found)
			}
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
		for i, m := range found {
			found[i] = cmp.Or(c.Find(m.Provider, m.ID), m) // with its true window
		}
		return found
	}
	available := c.Available()
	if found := exactMatches(available, text); len(found) > 0 || !loosely {
		return found
	}
	if found := c.looseMatches(available, text); len(found) > 0 {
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

// firstOf returns the first list that is not empty.
func firstOf(lists ...[]*Model) []*Model {
	for _, list := range lists {
		if len(list) > 0 {
			return list
		}
	}
	return nil
}

// sameModel reports whether text is the id, but for a maker's prefix, a date, or dots for dashes.
func sameModel(id, text string) bool {
	variant := func(s string) bool { return strings.ContainsAny(s[strings.LastIndexByte(s, '/')+1:], ":@") }
	return !variant(id) && !variant(text) && !dated(text) && plainID(id) == plainID(text)
}

// looseMatches is bestMatches, except that the whole id of one model is never taken for part of another's.
func (c *Catalog) looseMatches(models []*Model, text string) []*Model {
	found := bestMatches(models, text)
	if len(found) > 0 && !sameModel(found[0].ID, text) && !endsIn(found[0].ID, text) && c.listing.hasID(strings.ToLower(text)) {
		return nil
	}
	return found
}

func endsIn(id, text string) bool {
	return strings.HasSuffix(strings.ToLower(id), "/"+strings.ToLower(text))
}

// bestMatches returns, once for each provider that has it, the model that text spells another
// way, or else the newest id that contains text. An alias counts as newer than any dated release.
func bestMatches(models []*Model, text string) []*Model {
	text = strings.ToLower(text)
	found := firstOf(
		filter(models, func(m *Model) bool { return endsIn(m.ID, text) }),
		filter(models, func(m *Model) bool { return !strings.Contains(text, "/") && sameModel(m.ID, text) }),
		filter(models, func(m *Model) bool {
			return strings.Contains(strings.ToLower(m.ID), text) || strings.Contains(strings.ToLower(m.Name), text)
		}),
	)
	found = firstOf(filter(found, func(m *Model) bool { return !dated(m.ID) }), found)
	// A gateway's variants, such as :batch and :free, are chosen only by name.
	found = firstOf(filter(found, func(m *Model) bool { return !strings.Contains(m.ID, ":") }), found)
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
