// Package ui is pi-dsh's terminal interface.
package ui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

// Options say what the interface starts with.
type Options struct {
	// App is what to open. Run sets its Mode and AskTrust.
	App roster.Options
	// Messages are sent at once, each after the reply to the one before.
	Messages []llm.Content
	// PickSession starts with the list of saved sessions.
	PickSession bool
}

const (
	// openingGrace lets a bad command line fail before the screen is taken over.
	openingGrace = 40 * time.Millisecond
	// maxPrinted is how many of the conversation's last lines are left in the terminal.
	maxPrinted = 5000
)

// Run opens the app, runs the interface on the process's terminal until the
// user quits or a signal comes, and closes the app.
func Run(ctx context.Context, opts Options) error {
	life, end := context.WithCancelCause(ctx)
	defer end(nil)
	m := newModel(life, func() { end(errQuit) }, opts)

	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGTSTP)
	defer signal.Stop(signals)

	opts.App.Mode, opts.App.AskTrust = roster.ModeTUI, m
	var opened *roster.App
	var openErr error
	done := make(chan struct{})
	m.Go(func(ctx context.Context) func() {
		defer close(done)
		if opened, openErr = roster.Open(ctx, opts.App); opened == nil {
			m.quit()
			return nil
		}
		m.Post(func() { m.start(opened) })
		return nil
	})
	select {
	case <-done:
	case <-time.After(openingGrace):
	}
	var err error
	if life.Err() == nil {
		err = m.run(signals, end)
	}
	end(errQuit)
	signal.Reset(syscall.SIGINT, syscall.SIGQUIT) // so that the keyboard can cut a slow exit short
	m.CloseAll()
	m.Wait()
	if cause := context.Cause(life); !errors.Is(cause, errQuit) {
		err = cause
	}
	if opened == nil {
		return errors.Join(openErr, err)
	}
	return errors.Join(err, m.failure, opened.Close())
}

var errQuit = errors.New("the user has quit")

func (m *model) run(signals <-chan os.Signal, end context.CancelCauseFunc) error {
	m.Deliver()
	program := tea.NewProgram(m, tea.WithoutSignalHandler(), tea.WithColorProfile(m.profile))
	m.Connect(program.Send)
	m.Go(func(ctx context.Context) func() {
		for {
			select {
			case got := <-signals:
				switch {
				case got == syscall.SIGTSTP:
					m.stopRequested()
				// While another program has the terminal, the keyboard's signals are meant for it.
				case !m.away.Load() || got == syscall.SIGTERM || got == syscall.SIGHUP:
					end(api.ErrInterrupted)
				}
			case <-ctx.Done():
				program.Send(tea.QuitMsg{})
				return nil
			}
		}
	})
	if _, err := program.Run(); err != nil {
		return fmt.Errorf("the terminal interface failed: %w", err)
	}
	m.printConversation(&colorprofile.Writer{Forward: os.Stdout, Profile: m.profile})
	return nil
}

// printConversation leaves the transcript in the terminal's own scrollback.
func (m *model) printConversation(w io.Writer) {
	if m.session == nil {
		return
	}
	lines, whole := m.transcript.Tail(maxPrinted)
	if !whole {
		lines = append([]string{m.Theme.Muted.On("… earlier messages are in the session's file")}, lines...)
	}
	if _, err := os.Stat(m.session.Log().Path()); err == nil {
		lines = append(lines, "", m.Theme.Muted.On("To continue:")+" pi-dsh --session "+paint.Label(m.session.ID()))
	}
	if len(lines) > 0 {
		_, _ = fmt.Fprintln(w, strings.Join(lines, "\n")) // the terminal may be gone
	}
}
