package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/schedule"
)

// RunReminders resumes a book's session headless, and returns once what was due has been done.
func RunReminders(ctx context.Context, agentDir, version string, book *schedule.Book) error {
	if !exists(book.Owner.Workspace) {
		return fmt.Errorf("the folder %s is gone", book.Owner.Workspace)
	}
	opts, err := Options{Mode: ModePrint, AgentDir: agentDir, Version: version, Workspace: book.Owner.Workspace}.within(book)
	if err != nil {
		return err
	}
	if opts.Session.Log, err = session.Open(book.Owner.SessionFile); errors.Is(err, session.ErrLocked) {
		return schedule.ErrBusy
	} else if err != nil {
		return err
	}
	// Named outright, so that a missing key is an error and not a change of model.
	own := opts.Session.Log.Model()
	opts.Model = config.Selection{Provider: own.Provider, Model: own.ID, Thinking: opts.Session.Log.ThinkingLevel()}
	opened, err := Open(ctx, opts)
	if err != nil {
		return err
	}
	return errors.Join(opened.runDue(ctx), opened.Close())
}

func (app *App) runDue(ctx context.Context) error {
	s := app.Session()
	if err := s.NeedsModel(); err != nil {
		return err
	}
	if err := app.Start(ctx, FrontEnd{}); err != nil {
		return err
	}
	outcome, err := s.WaitQuiet(ctx)
	if err != nil {
		return err
	}
	return s.Verdict(outcome)
}

// openAfterHost opens a session, first waiting for the reminder host if that is who has it.
func (app *App) openAfterHost(ctx context.Context, asker agent.Asker, open func() (*session.Log, error)) (*session.Log, error) {
	const why = "The reminder host is running this session"
	log, err := open()
	locked, isLocked := errors.AsType[session.LockedError](err)
	hosted := func() bool { return schedule.HostIsRunning(ScheduleDir(app.AgentDir), locked.Path) }
	if !isLocked || !hosted() {
		return log, err
	}
	waiting, stop := context.WithCancel(ctx)
	asked := make(chan struct{})
	go func() {
		defer close(asked)
		if asker != nil {
			_, _ = asker.Ask(waiting, agent.Question{Kind: agent.Select, Title: why, Detail: "It opens here as soon as that run ends.", Options: []string{"Stop waiting"}})
			stop()
		} else if app.Options.Waiting != nil {
			app.Options.Waiting(why + "; waiting for it to finish (Ctrl-C gives up, and --fork works on a copy).")
		} else {
			stop()
		}
	}()
	for hosted() && waiting.Err() == nil {
		select {
		case <-waiting.Done():
		case <-time.After(200 * time.Millisecond):
		}
	}
	stop()
	if <-asked; hosted() {
		return nil, errors.Join(errors.New("the reminder host is running this session; try again when it has finished"), ctx.Err())
	}
	return open()
}
