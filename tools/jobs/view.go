package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/tools/internal/rank"
)

const (
	widgetRows = 6
	maxPast    = 50
	tailBytes  = 16 << 10
)

func (p pack) widgets() []agent.Widget {
	var running, past []agent.Item
	for _, job := range p.table.List() {
		if job.State == jobs.Running {
			running = append(running, p.item(job))
		} else {
			past = append(past, p.item(job))
		}
	}
	widget := agent.Widget{ID: "jobs", Title: "Jobs", Rank: rank.Jobs, Rows: widgetRows}
	if len(running) > 0 {
		widget.Status = text.Count(len(running), "job")
	}
	widget.Items = append(widget.Items, running...)
	widget.Items = append(widget.Items, past[max(len(past)-maxPast, 0):]...)
	return []agent.Widget{widget}
}

func (p pack) item(job jobs.Status) agent.Item {
	item := agent.Item{ID: job.ID, Text: job.ID + " " + job.Label, Note: job.Summary(), Tone: api.Done, Past: true}
	item.Detail = func() string {
		tail, err := p.tail(job.ID)
		if err != nil {
			return err.Error()
		}
		return tail
	}
	switch {
	case job.State == jobs.Running:
		item.Tone, item.Past, item.Note = api.Active, false, ""
		item.Actions = []agent.Action{{Key: "k", Label: "kill", Confirm: true, Run: func(ctx context.Context, _ string) (string, error) {
			return p.killForUser(ctx, job.ID)
		}}}
	case job.State == jobs.Killed:
		item.Tone = api.Plain
	case job.State == jobs.Failed || job.ExitCode != nil && *job.ExitCode != 0:
		item.Tone = api.Broken
	}
	return item
}

func (p pack) tail(id string) (string, error) {
	tail, err := p.table.Tail(id, tailBytes)
	return cmp.Or(strings.TrimSuffix(tail, "\n"), "(no output)"), err
}

// killForUser also tells the model, which may be counting on the job.
func (p pack) killForUser(ctx context.Context, id string) (string, error) {
	status, wasRunning, err := p.table.Kill(ctx, id, "by the user")
	if err != nil {
		return "", err
	}
	if !wasRunning {
		return fmt.Sprintf("%s had already ended: %s", id, status.Summary()), nil
	}
	return status.String(), p.ended(status)
}

func (p pack) command(ctx context.Context, args string) (reply string, err error) {
	switch verb, id := agent.CutWord(args); {
	case id == "" && (verb == "" || verb == "list"):
		reply = listing(p.table.List()).String()
	case verb == "show" && id != "":
		reply, err = p.tail(id)
	case verb == "kill" && id != "":
		reply, err = p.killForUser(ctx, id)
	default:
		err = errors.New("use /jobs, /jobs show <id> or /jobs kill <id>")
	}
	if errors.Is(err, jobs.ErrNotFound) {
		err = fmt.Errorf("%w; /jobs shows the ids", err)
	}
	return reply, err
}

func (p pack) complete(args string) []api.Completion {
	var matches []api.Completion
	offer := func(verb string, job jobs.Status) {
		if value := verb + " " + job.ID; strings.HasPrefix(value, args) {
			matches = append(matches, api.Completion{Value: value, Description: job.Label})
		}
	}
	for _, job := range p.table.List() {
		offer("show", job)
		if job.State == jobs.Running {
			offer("kill", job)
		}
	}
	return matches
}
