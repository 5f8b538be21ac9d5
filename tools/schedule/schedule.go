// Package schedule is the pack that sets reminders and, while their session is open, delivers them.
package schedule

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/schedule"
)

// longestSleep bounds how late a suspend or a jump of the clock can make a reminder.
const longestSleep = 30 * time.Second

// Options connect the pack to its store and its session.
type Options struct {
	// Project is the folder that the session belongs to, in which the reminder host starts it.
	Project string
	Store   schedule.Store
	Notices agent.Notifier
	// Unmet says why the session's goal is not met, or is nil.
	Unmet func() error
	// Unproved reports whether the session's goal has yet to pass its last check.
	Unproved func() bool
	// Grant describes what the session may do now, for the host to hold a later run to.
	Grant                       func() json.RawMessage
	HistoryDays, HistoryRecords int
}

// Keeper holds one session's reminders.
type Keeper struct {
	agent *agent.Agent
	opts  Options
	zone  *time.Location

	book    atomic.Pointer[schedule.Book] // as last read
	problem atomic.Pointer[string]        // why reminders are paused
	writing sync.Mutex                    // keeps book in the order of the file's versions

	cautioned atomic.Bool // the user has heard that reminders depend on this session being open

	answering sync.Mutex // guards the three fields below
	// completed are the occurrences that the last run completed, and takenOver those of an earlier session that wait for this one.
	completed, takenOver []occurrence
	// awaitsProof means that completed count as interrupted until the goal has passed its last check.
	awaitsProof bool

	changed  chan struct{}
	watching sync.WaitGroup
}

// Pack gives an agent the four schedule tools, /schedule and their widget.
func Pack(a *agent.Agent, opts Options) (*agent.Pack, *Keeper) {
	k := &Keeper{agent: a, opts: opts, zone: schedule.UserZone(), changed: make(chan struct{}, 1)}
	k.book.Store(&schedule.Book{})
	// Before any pack can start a run, what was delivered and has no outcome was cut short with the last process.
	if k.hasFile() {
		k.settle(schedule.Interrupted, "pi-dsh ended during the run")
	}
	return &agent.Pack{
		Name:     "schedule",
		Tools:    k.tools(),
		Commands: []agent.Command{k.command()},
		Widgets:  func() []agent.Widget { return []agent.Widget{k.widget()} },
		Hooks:    agent.Hooks{AfterRun: k.afterRun},
		Start:    k.start,
		Close:    k.close,
	}, k
}

func (k *Keeper) start(context.Context) error {
	if k.hasFile() {
		k.report(k.fire())
	}
	k.watching.Go(k.watch)
	return nil
}

func (k *Keeper) hasFile() bool {
	_, err := os.Stat(k.opts.Store.Path)
	return err == nil
}

func (k *Keeper) close() error {
	k.watching.Wait()
	if k.agent.Log().Path() != "" {
		return nil
	}
	// An unsaved session takes its reminders with it.
	if err := os.Remove(k.opts.Store.Path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// update changes the book, and has the watcher look at it again.
func (k *Keeper) update(change func(*schedule.Book) error) (*schedule.Book, error) {
	k.writing.Lock()
	defer k.writing.Unlock()
	book, err := k.opts.Store.Update(func(b *schedule.Book) error {
		b.Owner = schedule.Owner{SessionID: k.agent.ID(), SessionFile: k.agent.Log().Path(), Workspace: k.opts.Project}
		b.Forget(time.Now(), k.opts.HistoryDays, k.opts.HistoryRecords)
		return change(b)
	})
	if err != nil {
		return nil, err
	}
	k.book.Store(book)
	k.agent.Changed()
	select {
	case k.changed <- struct{}{}:
	default:
	}
	return book, nil
}

// watch has no timer while there is no reminder.
func (k *Keeper) watch() {
	for {
		var due <-chan time.Time
		if wait, ever := k.untilDue(); ever {
			due = time.After(wait)
		}
		select {
		case <-k.changed:
		case <-due:
			k.report(k.fire())
		case <-k.agent.Life().Done():
			return
		}
	}
}

func (k *Keeper) untilDue() (time.Duration, bool) {
	if k.problem.Load() != nil {
		return longestSleep, true
	}
	waiting := schedule.Book{Reminders: k.book.Load().Reminders}
	due, ever := waiting.NextDue(time.Now())
	return min(time.Until(due), longestSleep), ever
}

// fire hands over what is due. A crash at any point leaves a message outgoing,
// to be handed over again; the inbox knows its id, and takes it only once.
func (k *Keeper) fire() error {
	book, err := k.update(func(b *schedule.Book) error {
		b.FillGrants(k.opts.Grant)
		return b.Collect(time.Now())
	})
	if err != nil {
		return err
	}
	for _, m := range book.Outgoing {
		if err := k.opts.Notices.Notify(agent.Notice{Kind: "pi-dsh/schedule", Content: m.Content, Gist: gistOf(book, m, k.zone), Key: m.Key, Once: m.ID, Urgent: true}); err != nil {
			return err
		}
		if _, err := k.update(func(b *schedule.Book) error { b.Sent(m.ID); return nil }); err != nil {
			return err
		}
	}
	return nil
}

// report warns once of each new problem.
func (k *Keeper) report(err error) {
	if err == nil {
		k.problem.Store(nil)
		return
	}
	problem := err.Error()
	if old := k.problem.Swap(&problem); old == nil || *old != problem {
		k.agent.Warn("%s", problem)
		k.agent.Changed()
	}
}

// OutcomeDue reports whether the model has been given a reminder whose outcome the end of a run is to decide.
func (k *Keeper) OutcomeDue() bool {
	k.answering.Lock()
	takenOver := len(k.takenOver) > 0
	k.answering.Unlock()
	return takenOver || slices.ContainsFunc(k.book.Load().History, func(d schedule.Delivery) bool {
		return d.Outcome == schedule.Queued && k.agent.DeliveryState(d.MessageID) == agent.Delivered
	})
}

func (k *Keeper) afterRun(_ *agent.Run, run agent.Outcome) {
	if run.Status != agent.Completed || run.Reply != nil { // not a wake that found nothing to do
		k.answering.Lock()
		k.releaseCompleted(k.awaitsProof) // this run has taken over a check that was due
		k.answering.Unlock()
	}
	k.SettleTakenOver(run)
	if len(k.book.Load().History) == 0 {
		return
	}
	if outcome, detail := k.outcomeOf(run); outcome != schedule.Queued {
		k.settle(outcome, detail)
	}
}

func (k *Keeper) outcomeOf(run agent.Outcome) (_ schedule.Outcome, detail string) {
	switch unmet := k.opts.Unmet(); {
	case run.Status == agent.Aborted:
		return schedule.Interrupted, ""
	case run.Status == agent.Failed:
		return schedule.Failed, fmt.Sprint(run.Err)
	case slices.ContainsFunc(k.agent.Work(), func(w agent.Work) bool { return w.Awaited && (w.Reports || w.Ready) }):
		return schedule.Queued, "" // the run that this work wakes has the last word
	case unmet != nil:
		return schedule.Failed, unmet.Error()
	}
	return schedule.Completed, ""
}

// settle gives an outcome to the occurrences that have reached the model.
func (k *Keeper) settle(outcome schedule.Outcome, detail string) {
	var delivered []occurrence
	stored, detail := k.asProved(outcome, detail)
	_, err := k.update(func(b *schedule.Book) error {
		b.Settle(func(messageID string) (schedule.Outcome, string) {
			switch k.agent.DeliveryState(messageID) {
			case agent.Delivered:
				delivered = append(delivered, occurrence{k.opts.Store, messageID})
				return stored, detail
			case agent.Waiting:
				return schedule.Queued, ""
			}
			return schedule.Dropped, ""
		})
		return nil
	})
	if err != nil {
		k.report(err)
	} else if outcome == schedule.Completed {
		k.answering.Lock()
		defer k.answering.Unlock()
		k.addCompleted(delivered, stored)
	}
}
