package app

import (
	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// firstLog opens the session that the options choose.
func (app *App) firstLog() (*session.Log, error) {
	choice := app.Options.Session
	if choice.Open != "" {
		return openLog(config.ResolvePath(choice.Open, app.Options.Workspace))
	}
	opts := app.logOptions(app.Options.Workspace)
	opts.ID = choice.ID
	return session.New(opts), nil
}

// logOptions say where a new session of a workspace is saved.
func (app *App) logOptions(workspace string) session.Options {
	if app.Options.Session.InMemory {
		return session.Options{Cwd: workspace}
	}
	return session.Options{Cwd: workspace, Dir: session.DefaultDir(app.AgentDir, workspace)}
}

func openLog(path string) (*session.Log, error) { return session.Open(path) }
