// Package todo is the pack that keeps the model's task list.
package todo

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/internal/rank"
)

const (
	pending    = "pending"
	inProgress = "in_progress"
	completed  = "completed"

	maxTodos    = 500
	mostTold    = 20 // unfinished todos that the model is reminded of
	longestTold = 240
)

type todo struct {
	Content string `json:"content"`
	Status  string `json:"status" enum:"pending,in_progress,completed"`
}

var todos = session.NewSnapshot[[]todo]("pi-dsh/todo", session.OnBranch)

type writeArgs struct {
	Todos []todo `json:"todos"`
}

// Options configure the pack.
type Options struct {
	// AllowParallel lets more than one todo be in progress.
	AllowParallel bool
}

// Open returns the todos that are not completed.
func Open(log *session.Log) []string {
	var open []string
	for _, t := range todos.Get(log) {
		if t.Status != completed {
			open = append(open, t.Content)
		}
	}
	return open
}

// Unreminded returns a function that lists the open todos, unless a message of reminderType has come since they
// were written. So a list that was left behind costs one reminder, and not one for every later question.
func Unreminded(reminderType string) func(*session.Log) string {
	bears := func(e *session.Entry) bool { return todos.Wants(e) || e.CustomType == reminderType }
	isNew := &session.Fold[bool]{
		Wants: bears, Resets: bears,
		Step: func(_ bool, e *session.Entry, _ []byte) (bool, error) { return todos.Wants(e), nil },
	}
	return func(log *session.Log) string {
		if len(Open(log)) == 0 || !isNew.Get(log) {
			return ""
		}
		return state(todos.Get(log))
	}
}

// Pack gives an agent todo_write and /todos.
func Pack(a *agent.Agent, opts Options) *agent.Pack {
	write := agent.NewTool("todo_write", "Replace your whole todo list, as each step starts and ends.", agent.Harmless,
		func(_ context.Context, _ *agent.Call, in writeArgs) (agent.Result, error) {
			if err := tidy(in.Todos, opts.AllowParallel); err != nil {
				return agent.Result{}, err
			}
			list := in.Todos
			result := agent.TextResult(fmt.Sprintf("Todos: %d pending, %d in progress, %d completed.", count(list, pending), count(list, inProgress), count(list, completed)))
			result.Details = changes(todos.Get(a.Log()), list)
			if err := todos.Append(a.Log(), list); err != nil {
				return agent.Result{}, err
			}
			return result, nil
		})
	write.Sequential = true
	view := func() agent.Widget { return widget(todos.Get(a.Log())) }
	return &agent.Pack{
		Name:    "todo",
		Tools:   []*agent.Tool{write},
		State:   func() string { return state(todos.Get(a.Log())) },
		Widgets: func() []agent.Widget { return []agent.Widget{view()} },
		Commands: []agent.Command{{Name: "todos", Description: "Show the todo list",
			Run: func(context.Context, string) (string, error) { return view().String(), nil }}},
	}
}

// tidy trims the todos in place and checks the list.
func tidy(list []todo, allowParallel bool) error {
	if len(list) > maxTodos {
		return fmt.Errorf("%d todos are more than the limit of %d; group them", len(list), maxTodos)
	}
	seen := map[string]bool{}
	for i := range list {
		content := strings.TrimSpace(list[i].Content)
		switch {
		case content == "":
			return fmt.Errorf("todo %d is blank; give it content or leave it out", i+1)
		case seen[content]:
			return fmt.Errorf("the todo %q is listed twice; keep one", text.Clip(content, 80))
		}
		list[i].Content, seen[content] = content, true
	}
	if !allowParallel && count(list, inProgress) > 1 {
		return errors.New("only one todo may be in_progress; mark the others pending")
	}
	return nil
}

func count(list []todo, status string) int {
	n := 0
	for _, t := range list {
		if t.Status == status {
			n++
		}
	}
	return n
}

func state(list []todo) string {
	var lines []string
	for _, t := range list {
		if t.Status != completed {
			lines = append(lines, "- ["+t.Status+"] "+text.Clip(t.Content, longestTold))
		}
	}
	if more := len(lines) - mostTold; more > 0 {
		lines = append(lines[:mostTold], fmt.Sprintf("(and %d more)", more))
	}
	return strings.Join(lines, "\n")
}

// List gives the todos on a log's branch.
func List(log *session.Log) (list []api.Todo) {
	for _, t := range todos.Get(log) {
		list = append(list, api.Todo{Text: t.Content, Status: t.Status})
	}
	return list
}

func widget(list []todo) agent.Widget {
	w := agent.Widget{ID: "todos", Title: "Todos", Rank: rank.Todos}
	unfinished := len(list) - count(list, completed)
	if unfinished > 0 {
		w.Status, w.Rows = text.Count(unfinished, "todo"), 8
	}
	tones := map[string]api.Tone{pending: api.Pending, inProgress: api.Active, completed: api.Done}
	for i, t := range list {
		// Finished todos stay in view, as progress, while there is room for all.
		past := t.Status == completed && (unfinished == 0 || len(list) > w.Rows)
		w.Items = append(w.Items, agent.Item{ID: strconv.Itoa(i + 1), Text: t.Content, Tone: tones[t.Status], Past: past})
	}
	return w
}
