package inbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/tools/internal/rank"
)

const usage = "[list | show <id> | drop <id> | clear | flush]"

func (in *Inbox) widget() agent.Widget {
	w := agent.Widget{ID: "inbox", Title: "Inbox", Rank: rank.Notices}
	for _, n := range in.agent.Notices() {
		w.Items = append(w.Items, agent.Item{
			ID: n.ID, Text: n.ID + " " + n.Headline(), Tone: api.Pending,
			Detail: func() string { return n.Content },
			Actions: []agent.Action{
				{Key: "d", Label: "drop", Confirm: true, Run: func(context.Context, string) (string, error) { return in.run("drop", n.ID) }},
				{Key: "f", Label: "deliver all", Run: func(context.Context, string) (string, error) { return in.run("flush", "") }},
			},
		})
	}
	if len(w.Items) > 0 {
		w.Status = text.Count(len(w.Items), "notice")
	}
	return w
}

func (in *Inbox) command() agent.Command {
	return agent.Command{
		Name: "inbox", Description: "Show, drop or deliver waiting notices", Usage: usage,
		Complete: func(args string) []api.Completion {
			words := []string{"list", "clear", "flush"}
			for _, n := range in.agent.Notices() {
				words = append(words, "show "+n.ID, "drop "+n.ID)
			}
			return agent.CompleteFrom(words...)(args)
		},
		Run: func(_ context.Context, args string) (string, error) { return in.run(agent.CutWord(args)) },
	}
}

func (in *Inbox) run(verb, id string) (string, error) {
	unknown := fmt.Errorf("no notice %q is waiting; /inbox lists them", id)
	switch verb {
	case "", "list":
		return in.widget().String(), nil
	case "show":
		for _, n := range in.agent.Notices() {
			if n.ID == id {
				return n.Content, nil
			}
		}
		return "", unknown
	case "drop", "clear":
		dropped, err := in.agent.DropNotices(func(n agent.Notice) bool { return verb == "clear" || n.ID == id })
		if err == nil && len(dropped) == 0 && verb == "drop" {
			err = unknown
		}
		return "Dropped " + text.Count(len(dropped), "notice") + ".", err
	case "flush":
		if len(in.agent.Notices()) == 0 {
			return "No notice is waiting.", nil
		}
		in.flush()
		return "", nil
	}
	return "", errors.New("use /inbox " + usage)
}
