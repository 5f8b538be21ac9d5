package schedule

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/text"
	"github.com/pi-dsh/pi-dsh/schedule"
)

const (
	usage       = "[list | all | show <id> | history <id> [before] | delete <id>]"
	historyPage = 20
	timeLayout  = "Mon 2006-01-02 15:04:05 MST"
)

func when(r schedule.Reminder, zone *time.Location) string {
	state := r.State(time.Now())
	if state == "scheduled" {
		state = "next"
	}
	return state + " " + r.ScheduledAt.In(zone).Format(timeLayout) + " · " + r.Rule.String()
}

// Listing describes a book's reminders, a line each, with times in a zone.
func Listing(b *schedule.Book, zone *time.Location) string {
	var lines []string
	for _, r := range b.Reminders {
		lines = append(lines, fmt.Sprintf("%s  %s  (%s)", r.ID, text.OneLine(r.Title), when(r, zone)))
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
			parts = append(parts, "Session "+b.Owner.SessionID+" in "+b.Owner.Workspace+"\n"+Listing(b, zone))
		}
	}
	return orNone(strings.Join(parts, "\n\n")), err
}

// HistoryLine describes one occurrence.
func HistoryLine(d schedule.Delivery, zone *time.Location) string {
	return strings.TrimSuffix(fmt.Sprintf("%s  %s: %s", d.OccurrenceAt.In(zone).Format(timeLayout), d.Outcome, text.OneLine(d.Detail)), ": ")
}

func orNone(listing string) string {
	if listing == "" {
		return "No reminders."
	}
	return listing
}

func (k *keeper) widget() agent.Widget {
	w := agent.Widget{ID: "reminders", Title: "Reminders", Rank: agent.RankReminders}
	if problem := k.problem.Load(); problem != nil {
		w.Items = []agent.Item{{ID: "problem", Text: *problem, Tone: agent.Broken}}
	}
	book := k.book.Load()
	for _, r := range book.Reminders {
		item := agent.Item{
			ID: r.ID, Text: r.Title, Note: when(r, k.zone), Tone: agent.Pending, Past: r.Ended,
			Detail: func() string { return k.details(k.book.Load(), r) },
			Actions: []agent.Action{{Key: "d", Label: "delete", Confirm: true,
				Run: func(context.Context, string) (string, error) { return k.run("delete", r.ID) }}},
		}
		if r.Ended {
			item.Tone = agent.Done
		}
		w.Items = append(w.Items, item)
	}
	if active := len(book.Active()); active > 0 {
		w.Status = text.Count(active, "reminder")
	}
	return w
}

func (k *keeper) details(b *schedule.Book, r schedule.Reminder) string {
	return fmt.Sprintf("%s  %s\n%s\n\n%s\n\n%s", r.ID, r.Title, when(r, k.zone), r.Prompt, k.history(b, r.ID, 0))
}

// history lists a page of deliveries, newest first. They are numbered from the oldest that is kept.
func (k *keeper) history(b *schedule.Book, id string, before int) string {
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

func (k *keeper) command() agent.Command {
	return agent.Command{
		Name: "schedule", Description: "Show or delete reminders", Usage: usage,
		Complete: func(args string) []agent.Completion {
			words := []string{"list", "all"}
			for _, r := range k.book.Load().Reminders {
				words = append(words, "show "+r.ID, "history "+r.ID, "delete "+r.ID)
			}
			return agent.CompleteFrom(words...)(args)
		},
		Run: func(_ context.Context, args string) (string, error) { return k.run(agent.CutWord(args)) },
	}
}

func (k *keeper) run(verb, args string) (string, error) {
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
		return orNone(Listing(book, k.zone)), nil
	case !slices.Contains([]string{"show", "history", "delete"}, verb) || id == "" || rest != "" && (verb != "history" || badPage != nil):
		return "", errors.New("use /schedule " + usage)
	case r == nil:
		return "", fmt.Errorf("this session has no reminder %q; /schedule lists them", id)
	case verb == "show":
		return k.details(book, *r), nil
	case verb == "history":
		return k.history(book, id, before), nil
	}
	return "Deleted " + id + ".", k.remove(id)
}
