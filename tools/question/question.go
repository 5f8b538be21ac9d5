// Package question is the pack that lets the model ask the user.
package question

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	maxQuestions, maxOptions = 8, 20

	other = "Something else…"
	done  = "Done"
)

// ToolName is the name of the pack's tool.
const ToolName = "ask_user_question"

type question struct {
	Question string   `json:"question"`
	Options  []option `json:"options,omitempty"`
	Multiple bool     `json:"multiple,omitempty"`
}

type option struct {
	Label       string `json:"label"`
	Description string `json:"description,omitempty"`
}

type arguments struct {
	Questions []question `json:"questions"`
}

// Pack gives an agent ask_user_question.
func Pack() *agent.Pack {
	tool := agent.NewTool(ToolName, "Ask the user what only they can decide. They pick an option or type their own answer.", agent.Harmless,
		func(_ context.Context, call *agent.Call, _ arguments) (agent.Result, error) {
			return call.Approved.(agent.Result), nil
		}).ForModelOnly()
	// The asking is done in Approve, where no deadline runs.
	tool.Sequential, tool.Prepare, tool.Approve = true, labelPlainOptions, askAll
	return &agent.Pack{Name: "question", Tools: []*agent.Tool{tool}}
}

// labelPlainOptions takes an option that is a plain string for its label, which spares the schema a union.
func labelPlainOptions(args json.RawMessage) json.RawMessage {
	decoded, _ := llm.DecodeExactly(args)
	fields, _ := decoded.(map[string]any)
	changed := false
	for _, q := range listIn(fields, "questions") {
		q, _ := q.(map[string]any)
		options := listIn(q, "options")
		for i, given := range options {
			if label, plain := given.(string); plain {
				options[i], changed = option{Label: label}, true
			}
		}
	}
	if mended, err := llm.Marshal(fields); changed && err == nil {
		return mended
	}
	return args
}

// listIn returns a field's list, which it unquotes in place if the model has sent it as a string.
func listIn(fields map[string]any, name string) []any {
	if quoted, is := fields[name].(string); is {
		if inner, ok := llm.DecodeExactly([]byte(quoted)); ok {
			fields[name] = inner
		}
	}
	list, _ := fields[name].([]any)
	return list
}

func askAll(ctx context.Context, call *agent.Call) error {
	in, err := agent.Args[arguments](call)
	if err != nil {
		return err
	}
	unfit := func(q question) bool { return strings.TrimSpace(q.Question) == "" || len(q.Options) > maxOptions }
	if len(in.Questions) == 0 || len(in.Questions) > maxQuestions || slices.ContainsFunc(in.Questions, unfit) {
		return fmt.Errorf("give 1 to %d questions, each with its text and at most %d options", maxQuestions, maxOptions)
	}
	var lines []string
	for _, q := range in.Questions {
		answers, err := q.ask(ctx, call)
		if err != nil && !errors.Is(err, agent.ErrNobodyToAsk) {
			return err
		}
		if len(answers) == 0 {
			why := "The user dismissed"
			if err != nil {
				why = "Nobody could answer"
			}
			gist := strings.Join(append(lines, "Not answered: "+q.Question), "\n")
			lines = append(lines, fmt.Sprintf("%s %q. Choose what is safest, and say what you assumed.", why, q.Question))
			declined := agent.DeclinedResult(strings.Join(lines, "\n"))
			declined.SetDetail("gist", gist)
			call.Approved = declined
			return nil
		}
		lines = append(lines, q.Question+"\n→ "+strings.Join(answers, "\n→ "))
	}
	answered := strings.Join(lines, "\n")
	call.Approved = agent.GistResult(answered, answered) // so that folding keeps more than the first answer
	return nil
}

// ask uses only a list and a line of text, which every front end can show. No answers means that it was dismissed.
func (q question) ask(ctx context.Context, call *agent.Call) (answers []string, _ error) {
	var left []string
	for _, option := range q.Options {
		if label := text.OneLine(option.Label); label != "" && label != other && !slices.Contains(left, label) {
			left = append(left, label)
		}
	}
	hasOptions := len(left) > 0
	for {
		chosen := api.Answer{OK: true, Text: other}
		var err error
		if hasOptions {
			if chosen, err = call.Ask(ctx, q.list(left, answers)); err != nil || !chosen.OK {
				return nil, err
			}
		}
		switch {
		case slices.Contains(left, chosen.Text):
			left = slices.DeleteFunc(left, func(option string) bool { return option == chosen.Text })
		case chosen.Text == done:
			return answers, nil
		default:
			if chosen, err = call.Ask(ctx, api.Question{Kind: api.Line, Title: q.Question}); err != nil {
				return answers, err
			}
		}
		if chosen.OK && strings.TrimSpace(chosen.Text) != "" {
			answers = append(answers, chosen.Text)
		}
		// Leaving the line empty leads back to the list.
		if !hasOptions || len(answers) > 0 && !q.Multiple {
			return answers, nil
		}
	}
}

func (q question) list(left, chosen []string) api.Question {
	list := api.Question{Kind: api.Select, Title: q.Question, Options: append(slices.Clone(left), other), Descriptions: map[string]string{}}
	for _, option := range slices.Backward(q.Options) { // of two with one label, the first is shown
		if description := text.OneLine(option.Description); description != "" {
			list.Descriptions[text.OneLine(option.Label)] = description
		}
	}
	if len(chosen) > 0 {
		list.Detail, list.Options = "Chosen: "+strings.Join(chosen, "; "), slices.Insert(list.Options, 0, done)
	} else if q.Multiple {
		list.Detail = "You can choose several, one at a time."
	}
	return list
}
