// Package roster builds sessions: it says which packs a preset has, and gives
// them what they share.
package roster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/extension"
	"github.com/pi-dsh/pi-dsh/internal/llm/signin"
	"github.com/pi-dsh/pi-dsh/internal/project"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/files"
)

// App runs one root session at a time, which it can replace. Its methods are safe for concurrent use.
type App struct {
	Options  Options
	AgentDir string
	Catalog  *config.Catalog

	projects  *project.Loader
	fileLocks files.Locks
	// switches holds, by api.Switch, what a client has set in place of the settings.
	switches sync.Map
	// binding connects the extensions, if there are any, to the present root session.
	binding atomic.Pointer[extension.Binding]
	// lost is the first piece of work that extensions have lost, in whichever session.
	lost atomic.Pointer[error]

	detached atomic.Bool
	// verdictsDue counts those who wait for a verdict, which may come from a later session.
	verdictsDue atomic.Int32

	// changing is held while the session is being replaced or reloaded.
	changing sync.Mutex

	mu       sync.Mutex // guards the fields below
	current  *Session
	front    FrontEnd
	warnings []string // that wait for a session to carry them
}

// FrontEnd is what the app may ask of whoever holds it. Every field is optional.
type FrontEnd struct {
	Asker   agent.Asker
	Surface api.Surface
	// RelayUI turns extensions' notifications, statuses and the like into events, as they are.
	RelayUI bool
	// Adopt is given each session before it starts, the first included, and should
	// Attend it. The one before has closed by then, and with it its subscriptions.
	Adopt func(*Session)
	// Started is told once a session's packs have started, and again after each reload.
	Started func(*Session, Reason)
	// Quit asks the front end to end.
	Quit func()
}

// Open loads the user's set-up and builds the first session. Nothing runs until Start.
func Open(ctx context.Context, opts Options) (*App, error) {
	app, log := &App{Options: opts}, opts.Session.Log
	err := app.loadCatalog()
	if err != nil {
		if log != nil {
			err = errors.Join(err, log.Close())
		}
		return nil, err
	}
	app.projects = app.newLoader()
	if log == nil {
		if log, err = app.openAfterHost(ctx, opts.AskTrust, app.firstLog); err != nil {
			return nil, err
		}
	}
	plan, err := app.plan(ctx, log, Transition{Reason: Startup}, opts.Model)
	if err != nil {
		// Warnings often explain the error, as when a provider in models.json was skipped.
		for _, warning := range app.TakeWarnings() {
			err = fmt.Errorf("%w\nwarning: %s", err, warning)
		}
		app.projects.Close()
		return nil, errors.Join(err, log.Close())
	}
	if app.current, err = app.build(plan); err != nil {
		return nil, errors.Join(err, app.Close())
	}
	return app, nil
}

func (app *App) loadCatalog() (err error) {
	if app.AgentDir, err = config.AgentDir(app.Options.AgentDir, app.Options.Workspace); err != nil {
		return err
	}
	var warnings []string
	app.Catalog, warnings, err = config.LoadCatalog(app.AgentDir)
	if err == nil {
		signin.Attach(app.Catalog)
	}
	app.warn(warnings...)
	if err == nil {
		project.ProtectSecrets(app.AgentDir)
		project.WithholdModelKeys(app.Catalog)
	}
	return err
}

// Start connects a front end and starts the first session. Extensions may ask
// questions meanwhile, so a front end that draws calls it off its own loop.
func (app *App) Start(ctx context.Context, front FrontEnd) error {
	app.mu.Lock()
	app.front = front
	app.mu.Unlock()
	s := app.Session()
	if err := s.makeWayForReceipt(); err != nil {
		return err
	}
	if name := app.Options.Session.Name; name != "" {
		if err := s.SetName(name); err != nil {
			return err
		}
	}
	if err := app.start(ctx, s); err != nil {
		return err
	}
	s.warnOfUnknownTools()
	if err := s.armAttempts(); err != nil {
		return err
	}
	return s.armGoal(app.Options.Goal, app.Options.Check)
}

func (app *App) start(ctx context.Context, s *Session) error {
	front := app.FrontEnd()
	s.SetAsker(front.Asker)
	s.applySwitches()
	if front.Adopt != nil {
		front.Adopt(s)
	}
	err := s.Start(ctx)
	app.passWarnings(s)
	if front.Started != nil {
		front.Started(s, s.arrival.Load().Reason)
	}
	// In the other modes a client starts each run, and what was queued goes ahead of its next prompt.
	if err == nil && app.Options.Mode == ModeTUI && s.Model() != nil && len(s.Queued()) > 0 {
		s.Wake()
	}
	return err
}

// Session returns the present session.
func (app *App) Session() *Session {
	app.mu.Lock()
	defer app.mu.Unlock()
	return app.current
}

// FrontEnd returns what Start was given.
func (app *App) FrontEnd() FrontEnd {
	app.mu.Lock()
	defer app.mu.Unlock()
	return app.front
}

// Detach has the packs behave from now on as if the program exits when the work is done.
func (app *App) Detach() { app.detached.Store(true) }

// Detached reports whether [App.Detach] has been called.
func (app *App) Detached() bool { return app.detached.Load() }

// DropSurface tells extensions that the screen has gone.
func (app *App) DropSurface() {
	app.mu.Lock()
	defer app.mu.Unlock()
	app.front.Surface = nil
}

// ScopedModels returns those of --models, or else of the enabledModels setting.
func (app *App) ScopedModels() []config.Choice {
	patterns := app.Options.Model.Models
	if len(patterns) == 0 {
		patterns = app.projects.Latest().Settings.EnabledModels
	}
	scope, _ := app.Catalog.Scope(patterns) // its warnings were shown at the start
	return scope
}

// StateDir is the folder for what only pi-dsh keeps.
func (app *App) StateDir() string { return config.StateDir(app.AgentDir) }

// Close ends the session and everything that it started, but for shell jobs and durable terminals.
func (app *App) Close() error {
	defer app.projects.Close()
	return app.Session().leave(Transition{Reason: Quit})
}

// Interrupt keeps [App.Close] from waiting for a goal's check, or for what extensions have left running.
func (app *App) Interrupt() {
	if b := app.binding.Load(); b != nil {
		b.Interrupt()
	}
	if goal := app.Session().Goal; goal != nil {
		goal.Interrupt()
	}
}

func (app *App) warn(warnings ...string) {
	app.mu.Lock()
	defer app.mu.Unlock()
	app.warnings = append(app.warnings, warnings...)
}

// TakeWarnings returns what loading had to say, for a command that never calls Start.
func (app *App) TakeWarnings() []string {
	app.mu.Lock()
	defer app.mu.Unlock()
	warnings := app.warnings
	app.warnings = nil
	return warnings
}

func (app *App) passWarnings(s *Session) {
	for _, warning := range app.TakeWarnings() {
		s.Warn("%s", warning)
	}
	s.ReportDamage()
}

// blueprint is everything about a session that can fail to load, gathered
// before the session that it replaces is given up.
type blueprint struct {
	log     *session.Log
	project *Project
	choice  config.Choice
	noModel error
	arrival Transition
}

func (app *App) plan(ctx context.Context, log *session.Log, arrival Transition, selection config.Selection) (*blueprint, error) {
	workspace := log.Header().Cwd
	if info, err := os.Stat(workspace); err != nil || !info.IsDir() {
		app.warn(fmt.Sprintf("the session's folder %s is gone; working in %s instead", workspace, app.Options.Workspace))
		workspace = app.Options.Workspace
	}
	loaded, err := app.loadProject(ctx, workspace, log, arrival.Reason)
	if err != nil {
		return nil, err
	}
	b := &blueprint{log: log, project: loaded, arrival: arrival}
	last := log.Model()
	selection.SessionProvider, selection.SessionModel, selection.SessionThinking = last.Provider, last.ID, log.ThinkingLevel()
	var warnings []string
	b.choice, warnings, b.noModel = app.Catalog.Choose(selection, loaded.Settings)
	app.warn(warnings...)
	if b.noModel != nil && selection.Model != "" && !errors.Is(b.noModel, config.ErrNoModel) {
		return nil, api.UsageError{Err: b.noModel}
	}
	return b, nil
}
