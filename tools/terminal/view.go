package terminal

import (
	"context"
	"errors"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/terminals"
	"github.com/pi-dsh/pi-dsh/tools/internal/rank"
)

const widgetRows = 4

func (p pack) widgets() []agent.Widget {
	widget := agent.Widget{ID: "terminals", Title: "Terminals", Rank: rank.Terminals, Rows: widgetRows}
	alive := 0
	for _, t := range p.set.List() {
		item := p.item(t)
		if widget.Items = append(widget.Items, item); !item.Past {
			alive++
		}
	}
	if alive > 0 {
		widget.Status = text.Count(alive, "terminal")
	}
	return []agent.Widget{widget}
}

func (p pack) item(t *terminals.Terminal) agent.Item {
	d := describe(t.Info())
	item := agent.Item{
		ID: d.ID, Text: d.ID + " " + d.Label, Note: d.state(), Past: true,
		Detail: func() string { return screenOf(t) },
		Actions: []agent.Action{{Key: "k", Label: "close", Confirm: d.Alive, Run: func(context.Context, string) (string, error) {
			return p.closeForUser(d.ID)
		}}},
	}
	if d.Alive {
		item.Tone, item.Note, item.Past = api.Active, d.traits(), false
		item.Attach = func(cols, rows int) (agent.Console, error) {
			console, err := t.Attach(cols, rows)
			if err != nil {
				return nil, err
			}
			return console, nil
		}
	}
	return item
}

func screenOf(t *terminals.Terminal) string {
	screen, err := t.Screen()
	if err != nil {
		return err.Error()
	}
	return screen.Text
}

func (p pack) closeForUser(id string) (string, error) {
	if err := p.set.Remove(id); err != nil {
		return "", err
	}
	return "Closed " + id + ".", nil
}

func (p pack) command(_ context.Context, args string) (string, error) {
	switch verb, id := agent.CutWord(args); {
	case verb == "":
		return p.widgets()[0].String(), nil
	case verb == "close" && id != "":
		return p.closeForUser(id)
	case verb == "show" && id != "":
		t, err := p.set.Get(id)
		if err != nil {
			return "", err
		}
		return screenOf(t), nil
	}
	return "", errors.New("usage: /terminals [show <id> | close <id>]")
}

func (p pack) complete(args string) (matches []api.Completion) {
	for _, verb := range []string{"show ", "close "} {
		for _, t := range p.set.List() {
			if info := t.Info(); strings.HasPrefix(verb+info.ID, args) {
				matches = append(matches, api.Completion{Value: verb + info.ID, Description: info.Label})
			}
		}
	}
	return matches
}
