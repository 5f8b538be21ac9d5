package app

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/pi-dsh/pi-dsh/internal/session"
)

// firstLog opens the session that the options choose.
func (app *App) firstLog() (*session.Log, error) {
	choice, shelf := app.Options.Session, app.shelf(app.Options.Workspace)
	opts := app.logOptions(shelf.Workspace)
	opts.ID = choice.ID
	path, err := app.chosenFile(shelf)
	switch {
	case err != nil:
		return nil, err
	case choice.Fork != "" && path != "":
		return nil, UsageError{fmt.Errorf("a session with the id %q exists already; choose another for the fork", choice.ID)}
	case choice.Fork != "":
		return app.copyLog(shelf, choice.Fork, opts)
	case path == "":
		return session.New(opts), nil
	case choice.InMemory:
		return app.copyLog(shelf, path, opts)
	}
	log, err := session.OpenAnyVersion(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, session.ErrEmpty) {
		opts.Path = path
		return session.New(opts), nil
	}
	return log, err
}

// chosenFile returns the file that -c, --session or --session-id names, or "" for a new one.
func (app *App) chosenFile(shelf Shelf) (string, error) {
	switch choice := app.Options.Session; {
	case choice.Open != "":
		path, elsewhere, err := shelf.Find(choice.Open)
		if elsewhere {
			return "", UsageError{fmt.Errorf("session %s belongs to another folder; go on there with --session %s, or copy it here with --fork %[1]s", choice.Open, path)}
		}
		return path, err
	case choice.ID != "":
		if matches, exact := session.Match(shelf.here(), choice.ID); exact {
			return matches[0].Path, nil
		}
	case choice.Continue:
		for _, f := range session.List(shelf.dir()) {
			if header, err := f.Header(); err != nil {
				app.warn(err.Error() + "; it was passed over and left as it is")
			} else if shelf.owns(header) {
				return f.Path, nil
			}
		}
		app.warn("this folder has no session to continue, so a new one starts")
	}
	return "", nil
}

// copyLog forks a whole tree, as Pi's --fork does.
func (app *App) copyLog(shelf Shelf, reference string, opts session.Options) (*session.Log, error) {
	source, err := shelf.Read(reference)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	app.warn(source.TakeDamage()...)
	return source.ForkEntries(source.Entries(), opts)
}

// logOptions say where a new session of a workspace is saved.
func (app *App) logOptions(workspace string) session.Options {
	if app.Options.Session.InMemory {
		return session.Options{Cwd: workspace}
	}
	return session.Options{Cwd: workspace, Dir: app.shelf(workspace).dir()}
}
