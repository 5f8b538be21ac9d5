package roster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/goal"
)

// HandoffType is the entry that says where a session's work went on.
const HandoffType = "pi-dsh/handoff"

// Handoff is the data of a [HandoffType] entry.
type Handoff struct {
	SessionFile string `json:"sessionFile"`
}

// extensionKey marks the context of a change of session that an extension asks for.
type extensionKey struct{}

func byExtension(ctx context.Context) context.Context {
	return context.WithValue(ctx, extensionKey{}, true)
}

// Undone is what sessions were left without at their handoffs. No later session can make up for it.
type Undone struct {
	// Work is set if promised work still ran, whose result nobody will see.
	Work bool
	// Goal says why a goal is not met or not proved.
	Goal error
}

// handover is what a session passes on as it is handed off.
type handover struct {
	undone Undone
	// taken is closed once successor is set.
	taken     chan struct{}
	successor *Session
}

// HandedOff reports whether an extension has moved the work on to another session.
// It is known before the session starts to close.
func (s *Session) HandedOff() bool { return s.handover.Load() != nil }

// Successor waits for the session that takes the work over. It needs [Session.HandedOff].
func (s *Session) Successor(ctx context.Context) (*Session, error) {
	h := s.handover.Load()
	select {
	case <-h.taken:
		return h.successor, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Undone returns what the handoffs that led to this session have left undone.
func (s *Session) Undone() Undone {
	if undone := s.undone.Load(); undone != nil {
		return *undone
	}
	return Undone{}
}

// ForgetUndone is called when the user begins new work, whose verdict is its own.
func (s *Session) ForgetUndone() { s.undone.Store(nil) }

func (app *App) lose(why error) { app.lost.CompareAndSwap(nil, &why) }

// Lost says which work extensions have lost outside the last run. It is nil if none.
func (app *App) Lost() error {
	if why := app.lost.Load(); why != nil {
		return *why
	}
	return nil
}

// ForgetLost is called when a client that has seen the verdict begins new work.
func (app *App) ForgetLost() { app.lost.Store(nil) }

// UnmetGoal says why the session's goal is not met after run. It is nil if it is, or if there is none.
func (s *Session) UnmetGoal(run agent.Outcome) error {
	if s.Goal != nil {
		return s.Goal.Unmet()
	}
	if run.Reply != nil {
		return goal.UnmetWithoutPack(s.Log())
	}
	return nil
}

// UncheckedGoal is an error if the run has yet to make the final check of a goal that is complete.
func (s *Session) UncheckedGoal() error {
	if s.Goal == nil {
		return nil
	}
	return s.Goal.Unchecked()
}

// HasExtensions reports whether anything can follow a run with a handoff.
func (s *Session) HasExtensions() bool { return s.App.binding.Load() != nil }

// HasRoutineWork reports whether an extension may yet follow the last run with more work.
func (s *Session) HasRoutineWork() bool {
	return slices.ContainsFunc(s.Work(), func(w agent.Work) bool { return w.Routine })
}

// noteHandoff is called as s is left for the session in file. That is a handoff if an extension asks for it
// after a run that ended well, while the work is still open; otherwise the work is over, or is cut short.
func (s *Session) noteHandoff(ctx context.Context, file string) {
	awaited := slices.DeleteFunc(s.Work(), func(w agent.Work) bool { return !w.Awaited })
	run, idle := s.LastOutcome()
	if ctx.Value(extensionKey{}) == nil || !idle {
		return
	}
	if run.Status == agent.Failed && s.unattended() {
		s.App.lose(run.Err) // the next session's model knows nothing of it
	}
	if run.Status != agent.Completed || len(awaited) == 0 {
		return
	}
	undone := s.Undone()
	undone.Work = undone.Work || slices.ContainsFunc(awaited, agent.Work.Promised)
	undone.Goal = errors.Join(undone.Goal, s.UnmetGoal(run))
	if s.Goal != nil && s.givesVerdict() {
		undone.Goal = errors.Join(undone.Goal, s.Goal.HandOff())
	}
	s.handover.Store(&handover{undone: undone, taken: make(chan struct{})})
	if file == "" || run.Reply == nil { // nothing was done here that somebody could wait for
		return
	}
	record, err := session.CustomRecord(HandoffType, Handoff{file})
	if err == nil {
		_, err = s.Log().Append(record)
	}
	if err != nil {
		s.App.warn("the last session does not say where its work went on: " + err.Error())
	}
}

// takeOver holds s open for as long as the extension holds old, since it may yet send s the work.
func (s *Session) takeOver(old *Session) {
	var released atomic.Bool
	var waiting sync.WaitGroup
	s.Install(&agent.Pack{
		Name: "handoff",
		Work: func() []agent.Work {
			if released.Load() {
				return nil
			}
			return []agent.Work{{ID: "handoff", Label: "an extension's handoff", Awaited: true, Routine: true}}
		},
		Close: func() error { waiting.Wait(); return nil },
	})
	if s.reminders != nil && old.reminders != nil {
		s.reminders.TakeOver(old.reminders)
	}
	h := old.handover.Load()
	s.undone.Store(&h.undone)
	h.successor = s
	close(h.taken)
	waiting.Go(func() {
		ended := old.WaitUntil(s.Life(), func() bool { return !old.HasRoutineWork() })
		if ended && s.reminders != nil && !s.Busy() {
			s.reminders.SettleTakenOver(agent.Outcome{})
		}
		released.Store(true)
		s.Changed()
	})
}
