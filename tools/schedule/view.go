package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/schedule"
	"github.com/pi-dsh/pi-dsh/tools/internal/rank"
)

const (
	usage       = "[list | all | show <id> | history <id> [before] | delete <id>]"
	historyPage = 20
	timeLayout  = "Mon 2006-01-02 15:04:05 MST"
)

func when(state string, at schedule.Instant, rule schedule.Rule, zone *time.Location) string {
	if state == "scheduled" {
		state = "next"
	}
	return state + " " + at.In(zone).Format(timeLayout) + " · " + rule.String()
}

// standing gives a reminder's time, led by how its last run went if that was not well.
func standing(b *schedule.Book, r schedule.Reminder, zone *time.Location) (note string, tone api.Tone) {
	note, tone = when(r.State(time.Now()), r.ScheduledAt, r.Rule, zone), api.Pending
	for _, d := range slices.Backward(b.History) {
		switch {
		case d.ScheduleID != r.ID:
			continue
		case d.Outcome == schedule.Queued:
			tone = api.Active
		case d.Outcome != schedule.Completed && d.Outcome != schedule.Delivered:
			note, tone = "last "+string(d.Outcome)+" · "+note, api.Attention
		case r.Ended:
			tone = api.Done
		}
		break
	}
	return note, tone
}

// gistOf tells a person which reminders a message carries: a heading, and then their prompts.
func gistOf(b *schedule.Book, m schedule.Message, zone *time.Location) string {
	var titles, prompts []string
	var fired time.Time
	for _, d := range b.History {
		if d.MessageID != m.ID {
			continue
		}
		titles, fired = append(titles, text.OneLine(d.Title)), d.FiredAt.Time
		if r := b.Find(d.ScheduleID); r != nil {
			prompts = append(prompts, text.Clip(r.Prompt, 500))
		}
	}
	return fmt.Sprintf("Reminder: %s · %s\n%s", strings.Join(titles, ", "), fired.In(zone).Format(timeLayout), strings.Join(prompts, "\n"))
}

// listing describes a book's reminders, a line each, with times in a zone.
func listing(b *schedule.Book, zone *time.Location) string {
	var lines []string
	for _, r := range b.Reminders {
		note, _ := standing(b, r, zone)
		lines = append(lines, fmt.Sprintf("%s  %s  (%s)", r.ID, text.OneLine(r.Title), note))
	}
	return strings.Join(lines, "\n")
}

// ListingOfAll describes the reminders of every session in a folder, and names the stores that cannot be read.
func ListingOfAll(dir string, zone *time.Location) (string, error) {
	stores, err := schedule.Stores(dir)
	var parts []string
	for _, store := range stores {
		if b, err := store.Read(); err != nil {
			parts = append(parts, err.Error())
		} else if len(b.Reminders) > 0 {
			parts = append(parts, "Session "+b.Owner.SessionID+" in "+b.Owner.Workspace+"\n"+listing(b, zone))
		}
	}
	return orNone(strings.Join(parts, "\n\n")), err
}

// HistoryLine describes one occurrence.
func HistoryLine(d schedule.Delivery, zone *time.Location) string {
	return strings.TrimSuffix(fmt.Sprintf("%s  %s: %s", d.OccurrenceAt.In(zone).Format(timeLayout), d.Outcome, text.OneLine(d.Detail)), ": ")
}

func orNone(lines string) string { return cmp.Or(lines, "No reminders.") }

func (k *Keeper) widget() agent.Widget {
	w := agent.Widget{ID: "reminders", Title: "Reminders", Rank: rank.Reminders}
	if problem := k.problem.Load(); problem != nil {
		w.Items = []agent.Item{{ID: "problem", Text: *problem, Tone: api.Broken}}
	}
	book := k.book.Load()
	for _, r := range book.Reminders {
		note, tone := standing(book, r, k.zone)
		w.Items = append(w.Items, agent.Item{
			ID: r.ID, Text: r.Title, Note: note, Tone: tone, Past: r.Ended,
			Detail: func() string { return k.details(k.book.Load(), r) },
			Actions: []agent.Action{{Key: "d", Label: "delete", Confirm: true,
				Run: func(context.Context, string) (string, error) { return k.run("delete", r.ID) }}},
		})
	}
	if active := len(book.Active()); active > 0 {
		w.Status = text.Count(active, "reminder")
	}
	return w
}

func (k *Keeper) details(b *schedule.Book, r schedule.Reminder) string {
	return r.Prompt + "\n\n" + k.history(b, r.ID, 0)
}

// history lists a page of deliveries, newest first. They are numbered from the oldest that is kept.
func (k *Keeper) history(b *schedule.Book, id string, before int) string {
	deliveries := slices.DeleteFunc(slices.Clone(b.History), func(d schedule.Delivery) bool { return d.ScheduleID != id })
	if before > 0 {
		deliveries = deliveries[:min(before-1, len(deliveries))]
	}
	if len(deliveries) == 0 {
		return "No deliveries."
	}
	var lines []string
	for i, d := range slices.Backward(deliveries) {
		if len(lines) == historyPage {
			lines = append(lines, fmt.Sprintf("Older ones: /schedule history %s %d", id, i+2))
			break
		}
		lines = append(lines, fmt.Sprintf("%d. %s", i+1, HistoryLine(d, k.zone)))
	}
	return strings.Join(lines, "\n")
}

func (k *Keeper) command() agent.Command {
	return agent.Command{
		Name: "schedule", Description: "Show or delete reminders", Usage: usage,
		Complete: func(args string) []api.Completion {
			all := []api.Completion{{Value: "list"}, {Value: "all"}}
			for _, r := range k.book.Load().Reminders {
				for _, verb := range []string{"show ", "history ", "delete "} {
					all = append(all, api.Completion{Value: verb + r.ID, Description: r.Title})
				}
			}
			return slices.DeleteFunc(all, func(c api.Completion) bool { return !strings.HasPrefix(c.Value, args) })
		},
		Run: func(_ context.Context, args string) (string, error) { return k.run(agent.CutWord(args)) },
	}
}

func (k *Keeper) run(verb, args string) (string, error) {
	if verb == "all" {
		return ListingOfAll(filepath.Dir(k.opts.Store.Path), k.zone)
	}
	book, err := k.opts.Store.Read()
	if err != nil {
		return "", err
	}
	id, rest := agent.CutWord(args)
	before, badPage := strconv.Atoi(rest)
	switch r := book.Find(id); {
	case verb == "" || verb == "list":
		return orNone(listing(book, k.zone)), nil
	case !slices.Contains([]string{"show", "history", "delete"}, verb) || id == "" || rest != "" && (verb != "history" || badPage != nil):
		return "", errors.New("use /schedule " + usage)
	case r == nil:
		return "", fmt.Errorf("this session has no reminder %q; /schedule lists them", id)
	case verb == "show":
		note, _ := standing(book, *r, k.zone)
		return r.Title + "\n" + note + "\n\n" + k.details(book, *r), nil
	case verb == "history":
		return k.history(book, id, before), nil
	}
	return "Deleted " + id + ".", k.remove(id)
}
