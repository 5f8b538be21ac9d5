package roster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/session"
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

// HandedOff reports whether an extension has moved the work on to another session.
// It is known before the session starts to close.
func (s *Session) HandedOff() bool { return s.handedOff.Load() }

// Abandoned reports whether an extension has left the session while promised work ran, whose result nobody will see.
func (s *Session) Abandoned() bool { return s.abandoned.Load() }

// Successor returns the session that took the work over. After a handoff it is set by the time that s is quiet.
func (s *Session) Successor() *Session { return s.successor.Load() }

// noteHandoff is called as s is left for the session in file. That is a handoff if an extension asks for it
// after a run that ended well, and alone holds the work open; otherwise the work is over, or is cut short.
func (s *Session) noteHandoff(ctx context.Context, file string) {
	awaited := slices.DeleteFunc(s.Work(), func(w agent.Work) bool { return !w.Awaited })
	promised := slices.ContainsFunc(awaited, agent.Work.Promised)
	run, idle := s.LastOutcome()
	if ctx.Value(extensionKey{}) == nil || !idle || run.Status != agent.Completed || len(awaited) == 0 {
		return
	}
	if promised {
		s.abandoned.Store(true)
		return
	}
	s.handedOff.Store(true)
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
	old.successor.Store(s)
	waiting.Go(func() {
		if _, err := old.WaitQuiet(s.Life()); err == nil && s.reminders != nil && !s.Busy() {
			s.reminders.SettleTakenOver(agent.Outcome{})
		}
		released.Store(true)
		s.Changed()
	})
}
