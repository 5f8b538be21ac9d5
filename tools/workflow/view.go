package workflow

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/tools/internal/rank"
)

const visibleRows = 8

func (p *pack) widgets() []agent.Widget {
	recorded, live := p.snapshot()
	if len(recorded) == 0 {
		return nil
	}
	w := agent.Widget{ID: "workflows", Title: "Workflows", Rank: rank.Agents - 1}
	if len(live) > 0 {
		w.Rows, w.Status = visibleRows, text.Count(len(live), "workflow")
	}
	for _, r := range live {
		w.Items = append(w.Items, r.item())
		for _, row := range r.progress.rows() {
			row.ID = r.id + "/" + row.ID
			w.Items = append(w.Items, row)
		}
	}
	for _, s := range slices.Backward(withoutLive(recorded, live)) {
		w.Items = append(w.Items, s.item())
	}
	return []agent.Widget{w}
}

func withoutLive(recorded []summary, live []*run) []summary {
	return slices.DeleteFunc(slices.Clone(recorded), func(s summary) bool {
		return slices.ContainsFunc(live, func(r *run) bool { return r.id == s.id })
	})
}

func (r *run) item() agent.Item {
	return agent.Item{
		ID: r.id, Text: r.id + " " + text.OneLine(r.Meta.Name), Note: r.progress.total().String(), Tone: api.Active,
		Detail: func() string { return r.Meta.Description + "\n\n" + r.progress.printed() },
		Actions: []agent.Action{{Key: "k", Label: "stop", Confirm: true, Run: func(context.Context, string) (string, error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.stop != nil {
				r.stop(nil)
			}
			return "Stopping workflow " + r.title() + ".", nil
		}}},
	}
}

func (s summary) item() agent.Item {
	item := agent.Item{ID: s.id, Text: s.id + " " + text.OneLine(s.name), Tone: api.Attention, Past: true}
	end := s.end
	switch end {
	case completed:
		item.Tone = api.Done
	case failed:
		item.Tone = api.Broken
	case "":
		end = "cut short"
	}
	item.Note = fmt.Sprintf("%s, %s finished", end, text.Count(s.finished, "agent"))
	if s.end != completed {
		item.Note += "; resume_from " + s.id
	}
	return item
}

// state tells the model of runs that a crash cut short, since no result gave it their ids.
func (p *pack) state() string {
	var lines []string
	for _, s := range withoutLive(p.snapshot()) {
		if s.end == "" {
			lines = append(lines, fmt.Sprintf("Workflow %q was cut short with %s finished; resume_from: %q continues it.", s.name, text.Count(s.finished, "agent"), s.id))
		}
	}
	return strings.Join(lines, "\n")
}
