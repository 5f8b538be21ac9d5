package budget

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

const usage = "[usd <amount> | tokens <count> | off]"

func dollars(amount float64) string {
	if amount > 0 && amount < 0.1 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return fmt.Sprintf("$%.2f", amount)
}

func (m *meter) command(_ context.Context, args string) (string, error) {
	var err error
	switch unit, amount := agent.CutWord(strings.ToLower(args)); {
	case unit == "off":
		err = m.choose(Limits{})
	case strings.HasPrefix(unit, "$"):
		err = m.set("usd", unit)
	case unit != "":
		err = m.set(unit, amount)
	}
	return m.spend().String(), err
}

func (m *meter) set(unit, amount string) error {
	value, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(amount), "$"), 64)
	limits := m.limits()
	switch {
	case unit != "usd" && unit != "tokens":
		return errors.New("use /budget " + usage)
	case err != nil || !(value > 0) || value > 1e15:
		return fmt.Errorf("%q is not a cap; give a plain number above zero, such as 2.50 or 500000", amount)
	case unit == "usd":
		limits.USD = value
	default:
		limits.Tokens = int(math.Ceil(value))
	}
	return m.choose(limits)
}

func (m *meter) widgets() []agent.Widget {
	cache := agent.Widget{ID: "cache", Rank: agent.RankOther + 2}
	if spent := m.agent.Log().Usage(); spent.Prompt() > 0 {
		cache.Footer = fmt.Sprintf("cache %.0f%%", 100*spent.CacheHitRate())
	}
	return []agent.Widget{cache, m.spend()}
}

func (m *meter) spend() agent.Widget {
	limits, spent := m.limits(), m.agent.Log().Usage()
	cost, tokens := dollars(spent.Cost.Total), strconv.Itoa(spent.Tokens())
	if limits.USD > 0 {
		cost += " of " + dollars(limits.USD)
	}
	if limits.Tokens > 0 {
		tokens += " of " + strconv.Itoa(limits.Tokens)
	}
	tokens += " tokens"
	footer := cost
	if model := m.agent.Model(); model != nil && model.Cost == nil && spent.Cost.Total == 0 {
		cost, footer = "price unknown", tokens
	}
	capAction := func(unit, prompt string) []agent.Action {
		return []agent.Action{{Key: "b", Label: "set cap", Prompt: prompt, Run: func(_ context.Context, amount string) (string, error) { return "Cap set.", m.set(unit, amount) }}}
	}
	return agent.Widget{ID: "spend", Title: "Spend", Rank: agent.RankOther + 3, Footer: footer, Items: []agent.Item{
		{ID: "usd", Text: cost, Actions: capAction("usd", "Cap in dollars")},
		{ID: "tokens", Text: tokens, Note: fmt.Sprintf("%d in, %d out", spent.Prompt(), spent.Output), Actions: capAction("tokens", "Cap in tokens")},
		{ID: "cache", Text: fmt.Sprintf("%.0f%% cache hit rate", 100*spent.CacheHitRate())},
	}}
}
