package host

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/schedule"
)

// RunReminders resumes a book's session headless, and returns once what was due has been done.
func RunReminders(ctx context.Context, agentDir, version string, book *schedule.Book) error {
	if _, err := os.Stat(book.Owner.Workspace); err != nil {
		return fmt.Errorf("the folder %s is gone", book.Owner.Workspace)
	}
	opts, err := roster.Options{Mode: roster.ModePrint, AgentDir: agentDir, Version: version, Workspace: book.Owner.Workspace}.Within(book)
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
	opened, err := roster.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, opened.Interrupt)()
	return errors.Join(runDue(ctx, opened), opened.Close())
}

func runDue(ctx context.Context, app *roster.App) error {
	s := app.Session()
	if err := s.NeedsModel(); err != nil {
		return err
	}
	if err := app.Start(ctx, roster.FrontEnd{}); err != nil {
		return err
	}
	outcome, err := judge(ctx, s, new(unsent)) // a reminder is no part of the work that a run left unsent
	if err != nil {
		return err
	}
	return outcome.Failure.Err()
}
