package schedule

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Message carries one or more occurrences to the model.
type Message struct {
	// ID is the same however often the message is handed over.
	ID string `json:"id"`
	// Key is shared with the messages that this one makes stale.
	Key     string `json:"key,omitempty"`
	Content string `json:"content"`
}

// Delivery is one occurrence in the history.
type Delivery struct {
	ScheduleID   string  `json:"scheduleId"`
	Title        string  `json:"title"`
	OccurrenceAt Instant `json:"occurrenceAt"`
	FiredAt      Instant `json:"firedAt"`
	MessageID    string  `json:"messageId,omitempty"`
	Outcome      Outcome `json:"outcome"`
	Detail       string  `json:"detail,omitempty"`
	// Grant is the reminder's, kept until the outcome is known: the reminder may be deleted first.
	Grant json.RawMessage `json:"grant,omitempty"`
}

// Outcome is what became of an occurrence.
type Outcome string

// The outcomes. Only Queued changes later.
const (
	Queued      Outcome = "queued"
	Completed   Outcome = "completed"
	Failed      Outcome = "failed"
	Interrupted Outcome = "interrupted"
	// Dropped messages never reached the model: the user removed them, or a newer occurrence replaced them.
	Dropped Outcome = "dropped"
	// NotStarted means that the session could not be opened. The occurrence is still due.
	NotStarted Outcome = "not-started"
	// Delivered is all that the TypeScript pack recorded of an occurrence.
	Delivered Outcome = "delivered"
)

// NextDue returns when the book next needs its session, if ever.
func (b *Book) NextDue(now time.Time) (due time.Time, ever bool) {
	if len(b.Outgoing) > 0 || slices.ContainsFunc(b.History, func(d Delivery) bool { return d.Outcome == Queued }) {
		return time.Time{}, true
	}
	for _, r := range b.Active() {
		if r.followClockBack(now); !ever || r.ScheduledAt.Before(due) {
			due, ever = r.ScheduledAt.Time, true
		}
	}
	return due, ever
}

// Collect moves what is due into Outgoing and the history, and sets each next
// time. Saving the book does all that at once, so an occurrence becomes one
// message, ever; a receiver that knows the message's ID then takes it once.
func (b *Book) Collect(now time.Time) error {
	var once, recurring []occurrence
	for i := range b.Reminders {
		r := &b.Reminders[i]
		if r.followClockBack(now); r.Ended || r.ScheduledAt.After(now) {
			continue
		}
		if !r.recurs() {
			r.Ended, once = true, append(once, occurrence{r.ID, r.ScheduledAt, r.Prompt})
			continue
		}
		at, fires, err := r.advance(now)
		if err != nil {
			return err
		}
		if fires {
			recurring = append(recurring, occurrence{r.ID, Instant{at}, r.Prompt})
		}
	}
	slices.SortStableFunc(once, func(x, y occurrence) int { return x.At.Compare(y.At.Time) })
	for _, o := range once {
		b.send(now, "", "[SCHEDULE REMINDER]\nA reminder that was set in this session is due. Act on its prompt.\nschedule_id_json: "+
			quote(o.ID)+"\noccurrence_at: "+o.At.String()+"\nreminder_prompt_json: "+quote(o.Prompt), o)
	}
	if len(recurring) > 0 {
		key := ""
		if len(recurring) == 1 {
			key = "schedule:" + recurring[0].ID
		}
		b.send(now, key, "[SCHEDULE REMINDER BATCH]\nReminders that were set in this session are due. Act on each prompt.\nreminders_json: "+quote(recurring), recurring...)
	}
	return nil
}

type occurrence struct {
	ID     string  `json:"schedule_id"`
	At     Instant `json:"occurrence_at"`
	Prompt string  `json:"reminder_prompt"`
}

func quote(value any) string {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // strings and instants always encode
	return strings.TrimSpace(out.String())
}

func (b *Book) send(now time.Time, key, content string, carried ...occurrence) {
	m := Message{ID: "schedule/" + rand.Text(), Key: key, Content: content}
	b.Outgoing = append(b.Outgoing, m)
	for _, o := range carried {
		r := b.Find(o.ID)
		b.History = append(b.History, Delivery{ScheduleID: o.ID, Title: r.Title, OccurrenceAt: o.At, FiredAt: Instant{now}, MessageID: m.ID, Outcome: Queued, Grant: r.Grant})
	}
}

// advance picks the latest occurrence that has passed, and moves on to the one after.
func (r *Reminder) advance(now time.Time) (at time.Time, fires bool, err error) {
	if at, err = r.latest(r.ScheduledAt.Time, now); err != nil {
		return at, false, err
	}
	next, err := r.Next(at, at)
	if err != nil {
		return at, false, err
	}
	if r.Early.has(next) {
		next = r.Early.To.Time
	}
	if fires = !r.Early.has(at); fires && at.After(r.ScheduledAt.Time) {
		r.Skipped = interval{r.ScheduledAt, Instant{at}}
	}
	r.ScheduledAt = Instant{next}
	return at, fires, nil
}

// followClockBack returns to skipped occurrences that, by the clock, are still to come.
func (r *Reminder) followClockBack(now time.Time) {
	if !now.Before(r.Skipped.To.Time) {
		return
	}
	next, err := r.Next(now, r.Skipped.From.Time)
	if next.Before(r.Skipped.From.Time) {
		next = r.Skipped.From.Time
	}
	if err == nil && r.Skipped.has(next) {
		r.Early, r.Skipped, r.ScheduledAt = interval{r.Skipped.To, r.ScheduledAt}, interval{}, Instant{next}
	}
}

// Sent records that a message is safe in its session's log.
func (b *Book) Sent(messageID string) {
	b.Outgoing = slices.DeleteFunc(b.Outgoing, func(m Message) bool { return m.ID == messageID })
}

// Settle asks what became of each queued message, and records it. Dropped stands
// for any that the session does not have, and is ignored while it is still outgoing.
func (b *Book) Settle(fate func(messageID string) (Outcome, string)) {
	for i := range b.History {
		d := &b.History[i]
		if d.Outcome != Queued {
			continue
		}
		outcome, detail := fate(d.MessageID)
		onItsWay := outcome == Dropped && slices.ContainsFunc(b.Outgoing, func(m Message) bool { return m.ID == d.MessageID })
		if outcome != Queued && !onItsWay {
			d.Outcome, d.Detail, d.Grant = outcome, detail, nil
		}
	}
}

// Grants lists the grants of all that could fire, or has fired and is not done.
func (b *Book) Grants() []json.RawMessage {
	var grants []json.RawMessage
	for _, r := range b.Active() {
		grants = append(grants, r.Grant)
	}
	for _, d := range b.History {
		if d.Outcome == Queued {
			grants = append(grants, d.Grant)
		}
	}
	return grants
}

// FillGrants gives a grant to each reminder that has none, as one that was converted.
func (b *Book) FillGrants(grant func() json.RawMessage) {
	for i := range b.Reminders {
		if r := &b.Reminders[i]; r.Grant == nil {
			r.Grant = grant()
		}
	}
}

// unfinishedSince names an occurrence that has ended badly since an earlier reading of the book.
// A session's verdict covers only its last run, and not one that a kill cut short.
func (b *Book) unfinishedSince(earlier *Book) error {
	for _, d := range b.History {
		settledThen := func(old Delivery) bool { return old.MessageID == d.MessageID && old.Outcome != Queued }
		if (d.Outcome == Failed || d.Outcome == Interrupted) && !slices.ContainsFunc(earlier.History, settledThen) {
			return fmt.Errorf("the reminder %q did not finish: %s", d.Title, cmp.Or(d.Detail, string(d.Outcome)))
		}
	}
	return nil
}

// noteNotStarted tells the history, once for each occurrence, why it is still waiting.
func (b *Book) noteNotStarted(now time.Time, cause error) {
	for _, r := range b.Active() {
		noted := slices.ContainsFunc(b.History, func(d Delivery) bool { return d.ScheduleID == r.ID && d.OccurrenceAt.Equal(r.ScheduledAt.Time) })
		if !noted && !r.ScheduledAt.After(now) {
			b.History = append(b.History, Delivery{ScheduleID: r.ID, Title: r.Title, OccurrenceAt: r.ScheduledAt, FiredAt: Instant{now}, Outcome: NotStarted, Detail: cause.Error()})
		}
	}
}

// Forget drops history, and ended reminders, beyond an age and a count for each
// reminder. It keeps what is still queued.
func (b *Book) Forget(now time.Time, days, records int) {
	oldest := now.AddDate(0, 0, -days)
	left := map[string]int{}
	for _, d := range b.History {
		left[d.ScheduleID]++
	}
	b.History = slices.DeleteFunc(b.History, func(d Delivery) bool {
		stale := d.Outcome != Queued && (left[d.ScheduleID] > records || d.FiredAt.Before(oldest))
		if stale {
			left[d.ScheduleID]--
		}
		return stale
	})
	b.Reminders = slices.DeleteFunc(b.Reminders, func(r Reminder) bool { return r.Ended && left[r.ID] == 0 })
}
