// Package rules is the pack that keeps the user's standing instructions before the model.
package rules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

const (
	maxRules     = 20
	maxRuleChars = 400
)

var rules = session.NewSnapshot[[]string]("pi-dsh/rules", session.OnBranch)

// Standing returns the rules in force. Callers must not change them.
func Standing(log *session.Log) []string { return rules.Get(log) }

// ForModel tells a model the rules in force. It is empty if there are none.
func ForModel(log *session.Log) string {
	list := rules.Get(log)
	if len(list) == 0 {
		return ""
	}
	return "The user's standing rules. Follow them:\n- " + strings.Join(list, "\n- ")
}

type writeArgs struct {
	Rules []string `json:"rules"`
}

// Pack gives an agent rules_write and /rules.
func Pack(a *agent.Agent) *agent.Pack {
	write := agent.NewTool("rules_write", `Replace the standing rules: the user's lasting instructions ("always…", "never…"), which outlive compaction. Send all; [] clears.`, agent.Harmless,
		func(_ context.Context, _ *agent.Call, in writeArgs) (string, error) {
			list, err := tidy(in.Rules)
			if err != nil {
				return "", err
			}
			return text.Count(len(list), "standing rule") + " saved.", rules.Append(a.Log(), list)
		})
	write.Sequential = true
	return &agent.Pack{
		Name:    "rules",
		Tools:   []*agent.Tool{write},
		Widgets: func() []agent.Widget { return []agent.Widget{widget(a)} },
		State:   func() string { return ForModel(a.Log()) },
		Commands: []agent.Command{{
			Name: "rules", Description: "Show or clear the standing rules", Usage: "[clear]", Complete: agent.CompleteFrom("clear"),
			Run: func(_ context.Context, args string) (string, error) {
				switch args {
				case "":
					return widget(a).String(), nil
				case "clear":
					return "Standing rules cleared.", rules.Append(a.Log(), []string{})
				}
				return "", errors.New("use /rules or /rules clear; to add a rule, tell the model")
			},
		}},
	}
}

func tidy(given []string) ([]string, error) {
	list := []string{}
	for i, rule := range given {
		rule = strings.TrimSpace(rule)
		if n := utf8.RuneCountInString(rule); n == 0 || n > maxRuleChars {
			return nil, fmt.Errorf("rule %d has %d characters; each needs 1 to %d", i+1, n, maxRuleChars)
		}
		if !slices.Contains(list, rule) {
			list = append(list, rule)
		}
		if len(list) > maxRules {
			return nil, fmt.Errorf("there can be %d rules at most; merge some", maxRules)
		}
	}
	return list, nil
}

func widget(a *agent.Agent) agent.Widget {
	w := agent.Widget{ID: "rules", Title: "Rules", Rank: agent.RankOther}
	for i, rule := range rules.Get(a.Log()) {
		w.Items = append(w.Items, agent.Item{ID: strconv.Itoa(i + 1), Text: rule, Detail: func() string { return rule }})
	}
	return w
}
