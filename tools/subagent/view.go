package subagent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/subagents"
	"github.com/pi-dsh/pi-dsh/tools/internal/rank"
)

const (
	widgetRows = 8
	// mostSettledShown keeps the dashboard usable after a workflow of thousands.
	mostSettledShown = 200
)

func (c *Children) widget() agent.Widget {
	w := agent.Widget{ID: "agents", Title: "Agents", Rank: rank.Agents, Rows: widgetRows}
	recent, older := c.tree.Recent(mostSettledShown)
	if older > 0 {
		w.Items = append(w.Items, agent.Item{ID: "older", Text: text.Count(older, "older agent") + " not shown", Past: true})
	}
	live := 0
	for _, r := range recent {
		if r.Presence == subagents.Live {
			live++
		}
		w.Items = append(w.Items, c.item(r))
	}
	if live > 0 {
		w.Status = text.Count(live, "agent")
	}
	return w
}

func (c *Children) item(r subagents.Record) agent.Item {
	id, live := r.ID, r.Presence == subagents.Live
	item := agent.Item{ID: id, Text: r.Title(), Depth: max(r.Depth-1, 0), Past: !live, Tone: toneOf(r)}
	doing := r.State()
	if live && len(r.Activities) > 0 {
		doing = r.Activities[len(r.Activities)-1]
	}
	if r.Runner != "" {
		doing = "on " + c.whereabouts(r) + " · " + doing
	}
	if !live && r.Changes.Unmerged() {
		doing += " · " + text.Count(r.Changes.Count, "file") + " to merge"
	}
	// The cost comes first, where a narrow column does not cut it off.
	item.Note = strings.TrimPrefix(spent(r)+" · "+doing, " · ")
	item.Detail = func() string { return c.detail(id) }
	if !r.External() {
		item.Transcript = func() (*agent.Transcript, error) { return c.transcript(id) }
	}
	if !r.External() && (live || r.Continuable) {
		item.Actions = append(item.Actions, agent.Action{Key: "m", Label: "message", Prompt: "Message to " + r.Title(), Run: func(ctx context.Context, input string) (string, error) {
			return gistOf(c.send(ctx, subagents.User, messageArgs{targetArgs{id}, input}, false))
		}})
	}
	if live {
		item.Actions = append(item.Actions, agent.Action{Key: "i", Label: "interrupt", Run: func(ctx context.Context, _ string) (string, error) {
			return gistOf(c.interrupt(ctx, subagents.User, id))
		}})
	}
	return item
}

func toneOf(r subagents.Record) api.Tone {
	switch {
	case r.Presence == subagents.Live:
		return api.Active
	case r.Status == subagents.Completed:
		return api.Done
	case r.Status == subagents.Killed:
		return api.Attention
	}
	return api.Broken
}

func (c *Children) detail(address string) string {
	r, err := c.tree.Find(address)
	if err != nil {
		return err.Error()
	}
	r = c.tree.AfterUndos(context.Background(), r)
	switch {
	case r.Presence == subagents.Settled && (r.Worktree != nil || r.Changes != nil):
		return status(r) + "\n" + placeNote(r)
	case r.Runner != "":
		return status(r) + "\nruns on: " + c.whereabouts(r)
	}
	return status(r)
}

func (c *Children) transcript(id string) (*agent.Transcript, error) {
	if live := c.agentOf(id); live != nil {
		return &agent.Transcript{Log: live.Log(), Live: live, Close: func() {}}, nil
	}
	r, err := c.tree.Find(id)
	if err != nil {
		return nil, err
	}
	log, err := session.OpenReadOnly(r.SessionFile)
	if err != nil {
		return nil, err
	}
	return &agent.Transcript{Log: log, Close: func() { _ = log.Close() }}, nil // it was only read
}

const commandUsage = "[show <agent> | message <agent> <text> | interrupt <agent> | merge <agent> | drop <agent>]"

func (c *Children) command() agent.Command {
	return agent.Command{
		Name: "agents", Description: "Show agents, terminals and open team tasks", Usage: commandUsage,
		Complete: agent.CompleteFrom("show", "message", "interrupt", "merge", "drop"), Run: c.runCommand,
	}
}

func (c *Children) runCommand(ctx context.Context, args string) (string, error) {
	verb, rest := agent.CutWord(args)
	// A label may have spaces, so it is quoted where a message follows it.
	address := strings.Trim(rest, `"`)
	switch {
	case verb == "":
		return c.overview(), nil
	case address == "":
	case verb == "show":
		_, err := c.tree.Find(address)
		return c.detail(address), err
	case verb == "message":
		address, message := agent.CutWord(rest)
		if quoted, isQuoted := strings.CutPrefix(rest, `"`); isQuoted {
			address, message, _ = strings.Cut(quoted, `"`)
		}
		return gistOf(c.send(ctx, subagents.User, messageArgs{targetArgs{address}, strings.TrimSpace(message)}, false))
	case verb == "interrupt":
		return gistOf(c.interrupt(ctx, subagents.User, address))
	case verb == "merge":
		return c.mergeForUser(ctx, address)
	case verb == "drop":
		return c.drop(ctx, address)
	}
	return "", errors.New("usage: /agents " + commandUsage)
}

func (c *Children) overview() string {
	var parts []string
	for _, w := range c.root.Widgets() {
		switch w.Rank {
		case rank.Agents:
			for i, item := range w.Items {
				if r, err := c.tree.Find(item.ID); err == nil && r.Name == "" {
					w.Items[i].Text += " " + r.ID
				}
			}
		case rank.Team:
			w.Items = slices.DeleteFunc(w.Items, func(item agent.Item) bool { return item.Past })
		case rank.Terminals:
		default:
			continue
		}
		parts = append(parts, w.String())
	}
	return strings.Join(parts, "\n")
}
