package schedule

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	maxTitleChars  = 120
	maxPromptChars = 20_000
	maxActive      = 1000
)

// Book is one session's reminders, as its file holds them. Change it within [Store.Update].
type Book struct {
	Version int   `json:"version"`
	Owner   Owner `json:"owner"`
	// Reminders and History are oldest first.
	Reminders []Reminder `json:"reminders"`
	// Outgoing messages are due, and not yet known to be in the session's log.
	Outgoing []Message  `json:"outgoing,omitempty"`
	History  []Delivery `json:"history"`

	// original is the file that the book was converted from, until it has been saved.
	original []byte
}

// Owner is the session that gets a book's reminders.
type Owner struct {
	SessionID string `json:"sessionId"`
	// SessionFile is empty for a session that is not saved, which no host can resume.
	SessionFile string `json:"sessionFile"`
	Workspace   string `json:"workspace"`
}

// Reminder is a prompt with a rule.
type Reminder struct {
	ID     string `json:"id"`
	Title  string `json:"title"`
	Prompt string `json:"prompt"`
	Rule
	// ScheduledAt is the next occurrence or, once Ended, the last.
	ScheduledAt Instant `json:"scheduledAt"`
	Ended       bool    `json:"ended,omitempty"`
	// Grant is what its maker was allowed to do. The book only keeps it.
	Grant json.RawMessage `json:"grant,omitempty"`

	// Skipped is what the last leap forward passed over, and Early what then
	// fired before the clock was put back. Together they let a wrong clock be
	// corrected without losing or repeating an occurrence.
	Skipped interval `json:"skipped,omitzero"`
	Early   interval `json:"early,omitzero"`
}

// interval runs from one occurrence up to, but not including, another.
type interval struct {
	From Instant `json:"from"`
	To   Instant `json:"to"`
}

func (i interval) has(t time.Time) bool { return !t.Before(i.From.Time) && t.Before(i.To.Time) }

// Draft is a reminder, or a change to one, as it is asked for.
type Draft struct {
	Title  *string `json:"title,omitempty"`
	Prompt *string `json:"prompt,omitempty"`
	Selector
}

// Active returns the reminders that have not ended.
func (b *Book) Active() []Reminder {
	return slices.DeleteFunc(slices.Clone(b.Reminders), func(r Reminder) bool { return r.Ended })
}

// Find returns the reminder with an id, or nil.
func (b *Book) Find(id string) *Reminder {
	if i := slices.IndexFunc(b.Reminders, func(r Reminder) bool { return r.ID == id }); i >= 0 {
		return &b.Reminders[i]
	}
	return nil
}

// Create adds a reminder.
func (b *Book) Create(d Draft, grant json.RawMessage, now time.Time) (Reminder, error) {
	id := make([]byte, 8)
	rand.Read(id)
	r := Reminder{ID: fmt.Sprintf("schedule-%x", id), Grant: grant}
	err := r.reword(d)
	if err == nil {
		r.Rule, r.ScheduledAt.Time, err = d.Resolve(now)
	}
	if err == nil && len(b.Active()) >= maxActive {
		err = refuse(InvalidRule, "a session may have %d active reminders; delete some", maxActive)
	}
	if err == nil {
		b.Reminders = append(b.Reminders, r)
	}
	return r, err
}

// Change edits an active reminder. Only a different rule moves its next time.
func (b *Book) Change(id string, d Draft, grant json.RawMessage, now time.Time) (Reminder, error) {
	old := b.Find(id)
	switch {
	case d.AfterSeconds != nil || d.count() == 0 && d.Title == nil && d.Prompt == nil:
		return Reminder{}, refuse(InvalidSelector, "give a title, a prompt, or one selector other than after_seconds")
	case old == nil:
		return Reminder{}, refuse(NotFound, "there is no reminder %s", id)
	case old.Ended:
		return Reminder{}, refuse(Ended, "the reminder %s has ended", id)
	}
	r := *old
	r.Grant = grant
	if err := r.reword(d); err != nil {
		return r, err
	}
	if d.count() > 0 {
		rule, first, err := d.Resolve(now)
		if err != nil {
			return r, err
		}
		if !rule.recurs() || !rule.sameAs(r.Rule) {
			r.Rule, r.ScheduledAt, r.Skipped, r.Early = rule, Instant{first}, interval{}, interval{}
		}
	}
	*old = r
	return r, nil
}

func (r *Reminder) reword(d Draft) error {
	if d.Title != nil {
		r.Title = strings.TrimSpace(*d.Title)
	}
	if d.Prompt != nil {
		r.Prompt = strings.TrimSpace(*d.Prompt)
	}
	switch {
	case r.Prompt == "" || utf8.RuneCountInString(r.Prompt) > maxPromptChars:
		return refuse(InvalidPrompt, "the prompt needs 1 to %d characters", maxPromptChars)
	case r.Title == "" || utf8.RuneCountInString(r.Title) > maxTitleChars:
		return refuse(InvalidPrompt, "the title needs 1 to %d characters", maxTitleChars)
	}
	return nil
}

// Delete removes a reminder, ended or not. A message that is already due stays.
func (b *Book) Delete(id string) error {
	if b.Find(id) == nil {
		return refuse(NotFound, "there is no reminder %s", id)
	}
	b.Reminders = slices.DeleteFunc(b.Reminders, func(r Reminder) bool { return r.ID == id })
	return nil
}

// State is "scheduled", "overdue" or "ended".
func (r Reminder) State(now time.Time) string {
	switch {
	case r.Ended:
		return "ended"
	case r.ScheduledAt.After(now):
		return "scheduled"
	}
	return "overdue"
}
