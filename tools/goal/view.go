package goal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/text"
)

func (k *Keeper) command() agent.Command {
	return agent.Command{
		Name: "goal", Description: "Set, pause or resume the goal", Usage: "[<objective>] [--check <command>] | status | pause | resume | clear",
		Complete: agent.CompleteFrom("status", "pause", "resume", "clear", "--check "),
		Run: func(_ context.Context, args string) (string, error) {
			reply, err := k.run(args)
			if errors.Is(err, errNoGoal) {
				err = fmt.Errorf("%w; set one with /goal <objective>", err)
			}
			return reply, err
		},
	}
}

func (k *Keeper) run(args string) (string, error) {
	var err error
	switch strings.ToLower(args) {
	case "", "status":
	case "pause":
		if _, err = k.change(func(g *goal) error { g.pause(""); return nil }); err == nil {
			k.agent.Abort()
		}
	case "resume":
		if _, err = k.change(func(g *goal) error { g.resume(); return nil }); err == nil {
			defer k.agent.Wake()
		}
	case "clear":
		return "Goal cleared.", goals.Append(k.agent.Log(), nil)
	default:
		objective, check, checked := strings.Cut(" "+args+" ", " --check ")
		if check = unquote(check); checked && strings.TrimSpace(objective) == "" {
			err = k.SetCheck(check)
		} else if err = k.replace(unquote(objective), check); err == nil {
			return k.current().String() + "\nIt starts with your next message, or with /goal resume.", nil
		}
	}
	return k.current().String(), err
}

// unquote drops the quotes that shell habit puts around a whole argument.
func unquote(s string) string {
	s = strings.TrimSpace(s)
	for _, quote := range []string{`"`, `'`} {
		if len(s) > 1 && strings.HasPrefix(s, quote) && strings.Index(s[1:], quote) == len(s)-2 {
			return s[1 : len(s)-1]
		}
	}
	return s
}

// why says what stopped the goal, if anything did.
func (g *goal) why() string {
	if g.Status == blocked {
		return g.Blocker
	}
	return g.Reason
}

func (k *Keeper) widget() agent.Widget {
	w := agent.Widget{ID: "goal", Title: "Goal", Rank: agent.RankGoal}
	g := k.current()
	if g == nil {
		return w
	}
	w.Status, w.Rows = fmt.Sprintf("goal %s r%d/%d", g.Status, g.RoundsStarted, g.MaxRounds), 4
	action := func(key, verb string) agent.Action {
		return agent.Action{Key: key, Label: verb, Confirm: verb == "clear", Run: func(context.Context, string) (string, error) {
			_, err := k.run(verb)
			return "", err
		}}
	}
	add := func(id, line string, tone agent.Tone) {
		w.Items = append(w.Items, agent.Item{
			ID: id, Text: text.Clip(text.OneLine(text.Head(line, 1200)), 300), Tone: tone, Past: g.Status == complete,
			Detail: func() string { return k.current().String() }, Actions: []agent.Action{action("p", "pause"), action("r", "resume"), action("c", "clear")},
		})
	}
	tones := map[string]agent.Tone{active: agent.Active, auditing: agent.Active, paused: agent.Pending, complete: agent.Done, blocked: agent.Broken}
	add("objective", g.Objective, tones[g.Status])
	if g.Check != "" {
		add("check", "check: "+g.Check, agent.Plain)
	}
	if why := g.why(); why != "" {
		add("why", why, agent.Attention)
	}
	return w
}
