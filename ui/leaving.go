package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

const (
	// printingLimit keeps a host that does not answer from holding up the exit.
	printingLimit = 2 * time.Second
	// maxPrinted is how many of the conversation's last lines are left in the terminal.
	maxPrinted = 5000
)

// detach leaves once the user's own commands have ended, since they cannot outlive the interface.
func (m *model) detach() {
	if m.opts.CanDetach == nil {
		m.Say("This session cannot be detached")
	} else if err := m.opts.CanDetach(); err != nil {
		m.report(fmt.Errorf("cannot detach: %w", err))
	} else if m.detaching = true; len(m.work.tasks) > 0 {
		m.transcript.Note(api.Attention, "Detaching once your command has ended, which needs this terminal. "+keyPhrase(m.Keys.Label(keys.Interrupt), "stops it."))
	}
	m.detachIfFree()
}

func (m *model) detachIfFree() {
	if !m.detaching || len(m.work.tasks) > 0 {
		return
	}
	// A message that was sent just before must reach the host first.
	wait, pass := m.outbox.order.join()
	m.Go(func(context.Context) func() {
		defer pass()
		wait()
		m.end(ErrDetached)
		return nil
	})
}

// verdict says how the work stands for a user who quits. Work that goes on elsewhere has none yet.
func (m *model) verdict() error {
	if m.opts.Throwaway {
		return nil
	}
	var unsent error
	if m.outbox.delivered < len(m.opts.Messages) || len(m.outbox.unstored)+len(m.early) > 0 {
		unsent = errUnsent
	}
	if m.status.ID == "" {
		return unsent
	}
	ctx, cancel := context.WithTimeout(context.Background(), printingLimit)
	defer cancel()
	reply, err := m.session.Do(ctx, api.GetVerdict{})
	switch {
	case err != nil:
		return err
	case reply.Busy && m.opts.Attached:
		return ErrDetached
	}
	return cmp.Or(reply.Outcome.Failure.Err(), unsent)
}

// printConversation leaves the transcript in the terminal's own scrollback.
func (m *model) printConversation(w io.Writer, ending error) {
	if m.status.ID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), printingLimit)
	defer cancel()
	var lines []string
	if !m.status.Display.QuietExit {
		tail, whole := m.transcript.Tail(ctx, maxPrinted)
		if lines = tail; !whole {
			lines = append([]string{m.Theme.Muted.On("… earlier messages are in the session's file")}, tail...)
		}
	}
	if !errors.Is(ending, ErrDetached) {
		if left := m.leftovers(ctx, ending); len(left) > 0 {
			lines = append(append(lines, ""), left...)
		}
		if m.saved() {
			lines = append(lines, "", m.Theme.Muted.On("To continue:")+" pi-dsh --session "+paint.Label(m.status.ID))
		}
	}
	if len(lines) > 0 {
		_, _ = fmt.Fprintln(w, strings.Join(lines, "\n")) // the terminal may be gone
	}
}

// leftovers says what was still at work when the user quit, and what becomes of it.
func (m *model) leftovers(ctx context.Context, ending error) (lines []string) {
	reply, _ := m.session.Do(ctx, api.GetWork{}) // a host that has gone has nothing to name
	t, outlived := m.Theme, false
	if m.status.Busy && !m.opts.Attached && ending != nil { // the screen may lag behind a run that has ended well
		lines = append(lines, t.Warn.On("Stopped:")+" the run")
	}
	for _, w := range m.status.Widgets {
		for _, item := range w.Items {
			switch {
			case item.HasConsole:
				lines = append(lines, t.Warn.On("Terminal left open:")+" "+paint.Label(item.Text)+t.Muted.On(" (it ends now unless it is durable)"))
			case item.HasConversation && !item.Past:
				lines = append(lines, t.Warn.On("Agent unfinished:")+" "+paint.Label(item.Text))
			}
		}
	}
	for _, w := range reply.Work {
		if w.Outlives {
			outlived = true
			lines = append(lines, t.Warn.On("Still running:")+" "+paint.Label(w.ID+" "+w.Label))
		}
	}
	if outlived {
		lines = append(lines, t.Muted.On("pi-dsh jobs lists and stops such jobs."))
	}
	return lines
}
