package roster

import (
	"context"
	"errors"
	"slices"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Reason says, in Pi's words, why a session starts or ends.
type Reason string

// The reasons.
const (
	Startup Reason = "startup"
	New     Reason = "new"
	Resume  Reason = "resume"
	Fork    Reason = "fork"
	Reload  Reason = "reload"
	Quit    Reason = "quit"
)

// Transition is a change of session as one side of it sees it.
type Transition struct {
	Reason Reason
	// Other is the file of the session on the other side, if there is one.
	Other string
	// Entry is where a fork is made: just before it or, with At, just after.
	Entry *session.Entry
	At    bool
}

// NewSession replaces the session with an empty one on the same model.
func (app *App) NewSession(ctx context.Context, parent string) error {
	return app.replace(ctx, Transition{Reason: New}, func(old *Session) (*session.Log, error) {
		opts := app.logOptions(old.Project().Workspace)
		opts.ParentSession = parent
		return session.New(opts), nil
	})
}

// Resume replaces the session with a saved one.
func (app *App) Resume(ctx context.Context, path string) error {
	if path == app.Session().Log().Path() {
		return nil
	}
	return app.replace(ctx, Transition{Reason: Resume, Other: path}, func(*Session) (*session.Log, error) {
		return app.openAfterHost(ctx, app.FrontEnd().Asker, func() (*session.Log, error) { return session.OpenAnyVersion(path) })
	})
}

// Fork replaces the session with a copy of its history before entry or, with at, up to and including it.
func (app *App) Fork(ctx context.Context, entry *session.Entry, at bool) error {
	return app.replace(ctx, Transition{Reason: Fork, Entry: entry, At: at}, func(old *Session) (*session.Log, error) {
		leaf := entry
		if !at && entry != nil {
			leaf = entry.Parent
		}
		return old.Log().Fork(leaf, app.logOptions(old.Project().Workspace))
	})
}

// replace keeps the old session until the new one is sure to load.
func (app *App) replace(ctx context.Context, why Transition, open func(old *Session) (*session.Log, error)) error {
	if !app.changing.TryLock() {
		return agent.ErrBusy
	}
	defer app.changing.Unlock()
	old := app.Session()
	if err := old.beforeLeave(ctx, why); err != nil {
		return err
	}
	log, err := open(old)
	if err != nil {
		return err
	}
	arrival, selection := why, config.Selection{Models: app.Options.Model.Models}
	arrival.Other, why.Other = old.Log().Path(), log.Path()
	b, err := app.plan(ctx, log, arrival, selection)
	if err != nil {
		return errors.Join(err, log.Close())
	}
	if old.Model() != nil && (why.Reason != Resume || b.noModel != nil) {
		b.choice, b.noModel = config.Choice{Model: old.Model(), Thinking: old.Thinking()}, nil
	}
	old.TakeBack() // their senders get them back, so they must not also wait in the old session
	old.noteHandoff(ctx, log.Path())
	if !old.HandedOff() && slices.ContainsFunc(old.Work(), agent.Work.Promised) {
		app.warn("the last session was left before the work that it waited for had ended; resume it to go on")
	}
	if err := old.leave(why); err != nil {
		app.warn("the last session did not close cleanly: " + err.Error())
	}
	// ctx may be a command's, and end with the session that it ran in.
	ctx = context.WithoutCancel(ctx)
	s, err := app.build(b)
	if old.HandedOff() {
		s.takeOver(old)
	}
	if s.Goal != nil && old.Goal != nil {
		err = errors.Join(err, s.Goal.TakeOver(old.Goal))
	}
	app.mu.Lock()
	app.current = s
	app.mu.Unlock()
	return errors.Join(err, app.start(ctx, s))
}

// Reload reads settings, models, instructions, skills, templates and extensions
// again. Jobs, terminals and children go on, under the pi-dsh.json that they started with.
func (app *App) Reload(ctx context.Context) error {
	if !app.changing.TryLock() {
		return agent.ErrBusy
	}
	defer app.changing.Unlock()
	s := app.Session()
	defer app.passWarnings(s)
	return s.Exclusive(ctx, func(ctx context.Context) error {
		warnings, err := app.Catalog.Reload()
		if app.warn(warnings...); err != nil {
			return err
		}
		rows := slices.DeleteFunc(slices.Clone(s.Project().rows), func(r row) bool { return !r.reloads })
		s.departure.Store(&Transition{Reason: Reload})
		for _, p := range slices.Backward(s.Packs()) {
			if p.Close != nil && slices.ContainsFunc(rows, func(r row) bool { return r.name == p.Name }) {
				err = errors.Join(err, p.Close())
			}
		}
		s.departure.Store(nil)
		// The packs are rebuilt even if loading fails, from the set-up that they had.
		if project, loadErr := app.loadProject(ctx, s.Project().Workspace, s.Log(), Reload); loadErr != nil {
			err = errors.Join(err, loadErr)
		} else {
			project.Config, project.Preset, project.rows = s.Config(), s.Project().Preset, s.Project().rows
			s.project.Store(project)
			s.applySwitches()
		}
		s.arrival.Store(&Transition{Reason: Reload})
		for _, r := range rows {
			pack := r.pack(s)
			if s.Install(pack); pack.Start != nil {
				err = errors.Join(err, pack.Start(ctx))
			}
		}
		if started := app.FrontEnd().Started; started != nil {
			started(s, Reload)
		}
		return err
	})
}
