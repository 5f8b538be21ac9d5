// Package ui is pi-dsh's terminal interface.
//
// It uses version 2 of Bubble Tea, because version 1 queries the terminal in init, in every
// mode of the program. Nothing waits for a terminal's answer at the start, no timer runs
// while the agent is idle, and only the messages in view are decoded and drawn.
package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// Options say what the interface starts with.
type Options struct {
	Version string
	// Verbose shows the whole greeting, whatever the settings hide.
	Verbose bool
	// Lend, if set, is given the screen for extensions to draw on, before the session starts.
	Lend func(api.Surface)
	// Messages are sent at once, each after the reply to the one before.
	Messages []api.Prompt
	// PickSession starts with the list of saved sessions.
	PickSession bool
	// CanDetach says why the session could not go on without the interface, if that is so.
	CanDetach func() error
	// Attached means that the session is another process's, so quitting does not end its work.
	Attached bool
	// Throwaway means that nothing depends on the work, so quitting never fails.
	Throwaway bool
	// StopAlong is the process that the shell waits for, if it is another than this one.
	StopAlong int
}

// Run ends with one of these when the interface has been left, though the user has not quit.
var (
	ErrDetached = errors.New("the user has detached")
	ErrHangup   = fmt.Errorf("%w: the terminal has closed", api.ErrInterrupted)
)

// openingGrace lets a bad command line fail before the screen is taken over.
const openingGrace = 40 * time.Millisecond

// Run starts the session unless it has been started, runs the interface on the process's
// terminal until the user quits or a signal comes, and closes the session. After a quit it returns the work's verdict.
func Run(ctx context.Context, session api.Session, opts Options) error {
	life, end := context.WithCancelCause(ctx)
	defer end(nil)
	m := newModel(life, func(failure error) { end(cmp.Or(failure, errQuit)) }, session, opts)

	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGTSTP)
	defer signal.Stop(signals)

	if opts.Lend != nil {
		opts.Lend(surface{m})
	}
	opened := make(chan struct{})
	if err := m.connect(sync.OnceFunc(func() { close(opened) })); err != nil {
		return errors.Join(err, session.Close())
	}
	// The first rule that is measured builds a table of 2 MB. Now it delays nothing, and later it would delay the first frame.
	ansi.WcWidth.StringWidth("─")
	select {
	case <-opened:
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
	return errors.Join(err, session.Close())
}

var (
	errQuit           = errors.New("the user has quit")
	errUnsent         = fmt.Errorf("%w: a message was not sent", api.ErrInterrupted)
	errEndedElsewhere = fmt.Errorf("%w: the session was ended from elsewhere", api.ErrInterrupted)
)

func (m *model) run(signals <-chan os.Signal, end context.CancelCauseFunc) error {
	m.Deliver()
	// The first frame waits for one tick, so the highest rate is also the quickest start.
	program := tea.NewProgram(m, tea.WithFPS(120), tea.WithInput(&keyboard{File: os.Stdin}), tea.WithoutSignalHandler(), tea.WithColorProfile(m.profile))
	m.Connect(program.Send)
	m.Go(func(ctx context.Context) func() {
		for {
			select {
			case got := <-signals:
				switch {
				case got == syscall.SIGTSTP:
					m.stopRequested()
				case got == syscall.SIGHUP:
					end(ErrHangup)
				// While another program has the terminal, the keyboard's signals are meant for it.
				case !m.away.Load() || got == syscall.SIGTERM:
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
	ending := context.Cause(m.Life())
	if errors.Is(ending, errQuit) {
		ending = m.verdict()
	}
	m.printConversation(&colorprofile.Writer{Forward: os.Stdout, Profile: m.profile}, ending)
	return ending
}
