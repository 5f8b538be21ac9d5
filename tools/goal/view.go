package goal

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/tools/internal/rank"
)

var verbs = []string{"status", "pause", "resume", "clear"}

func (k *Keeper) command() agent.Command {
	return agent.Command{
		Name: "goal", Description: "Start, pause or resume a goal", Usage: "[<objective>] [--check <command>] | status | pause | resume | clear",
		Complete: agent.CompleteFrom(append(slices.Clone(verbs), "--check ")...),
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
		if _, err = k.change(pauseUnfinished); err == nil {
			k.agent.Abort()
		}
	case "resume":
		if _, err = k.change(func(g *goal) error { g.resume(); return nil }); err == nil {
			k.AnswerForGoal()
			defer k.agent.Wake()
		}
	case "clear":
		return "Goal cleared.", goals.Append(k.agent.Log(), nil)
	default:
		return k.setFromCommand(args)
	}
	return k.current().forUser(), err
}

func pauseUnfinished(g *goal) error {
	if g.Status == complete {
		return errors.New("the goal is complete, so there is nothing to pause")
	}
	g.pause("")
	return nil
}

func (k *Keeper) setFromCommand(args string) (string, error) {
	objective, check, checked := CutCheck(args)
	firstWord := strings.ToLower(strings.TrimRight(strings.Fields(args + " .")[0], ".,:;!"))
	switch old := k.current(); {
	case checked && objective == "":
		err := k.SetCheck(check)
		return k.current().forUser(), err
	case checked && check == "":
		return "", errors.New("--check needs a command after it; leave it out for a goal without a check")
	case checked && strings.EqualFold(objective, "resume"):
		if err := k.SetCheck(check); err != nil {
			return "", err
		}
		return k.run("resume")
	case old != nil && !old.proved() && slices.Contains(verbs, firstWord):
		return "", fmt.Errorf("nothing may follow /goal %s; to replace the goal with that text, put it in quotes", firstWord)
	case old != nil && !old.proved() && !strings.ContainsAny(args, " \n\t@\"'"):
		// A lone word is likelier a guess at a subcommand, such as "stop", than a new objective.
		return "", fmt.Errorf("/goal takes status, pause, resume or clear; to replace the goal with that one word, write /goal %q", args)
	}
	if err := k.replace(objective, check); err != nil {
		return "", err
	}
	defer k.agent.Wake()
	return k.current().forUser(), nil
}

// CutCheck splits a command's text at the first --check. Any later one belongs to the user's command.
func CutCheck(args string) (objective, check string, found bool) {
	at := regexp.MustCompile(`(?:^|\s)--check(?:[=\s]|$)`).FindStringIndex(args)
	if at == nil {
		return unquote(args), "", false
	}
	return unquote(args[:at[0]]), unquote(args[at[1]:]), true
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

// standing is the goal's state in the user's words.
func (g *goal) standing() string {
	switch {
	case g.Status == auditing:
		return "being checked"
	case g.Status == complete && g.FinalCheckDue:
		return "not yet proved"
	case !g.driven():
		return g.toldStatus()
	case g.RoundsStarted == 0:
		return active
	}
	return fmt.Sprintf("in round %d", g.RoundsStarted)
}

// forUser is String in the words of the screen.
func (g *goal) forUser() string {
	if g == nil {
		return g.String()
	}
	return fmt.Sprintf("Goal %s (%d of %d rounds used)", g.standing(), g.RoundsStarted, g.MaxRounds) + g.particulars()
}

// result tells the model of the goal, and the user in their own words.
func (g *goal) result() agent.Result {
	result := agent.TextResult(g.String())
	result.Details = toolcall.Details{Gist: g.forUser()}
	return result
}

// why says what stopped the goal, if anything did.
func (g *goal) why() string {
	if g.Status == blocked {
		return g.Blocker
	}
	return g.Reason
}

func (k *Keeper) widget() agent.Widget {
	w := agent.Widget{ID: "goal", Title: "Goal", Rank: rank.Goal}
	g := k.current()
	if g == nil {
		return w
	}
	w.Status, w.Rows = "goal "+g.standing(), 4
	action := func(key, verb string) agent.Action {
		return agent.Action{Key: key, Label: verb, Confirm: verb == "clear", Run: func(context.Context, string) (string, error) {
			_, err := k.run(verb)
			return "", err
		}}
	}
	add := func(id, line string, tone api.Tone) {
		w.Items = append(w.Items, agent.Item{
			ID: id, Text: text.Clip(text.OneLine(text.Head(line, 1200)), 300), Tone: tone, Past: g.Status == complete,
			Detail: func() string { return k.current().forUser() }, Actions: []agent.Action{action("p", "pause"), action("r", "resume"), action("c", "clear")},
		})
	}
	tones := map[string]api.Tone{active: api.Active, auditing: api.Active, paused: api.Pending, complete: api.Done, blocked: api.Broken}
	idle := g.Status == active && (!g.Armed || !k.agent.Busy())
	if idle {
		tones[active] = api.Pending
	}
	add("objective", g.Objective, tones[g.Status])
	// Before the check, which is the row to lose on a small screen.
	if why := g.why(); why != "" {
		add("why", why, api.Attention)
	}
	if awaited, _ := k.awaited.Load().(string); awaited != "" {
		add("next", "the next round waits for "+awaited, api.Plain)
	} else if idle || g.Status == paused || g.Status == blocked {
		add("next", "/goal resume starts a round", api.Plain)
	}
	if g.Check != "" {
		add("check", "check: "+g.Check, api.Plain)
	}
	return w
}
