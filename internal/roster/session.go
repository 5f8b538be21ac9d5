package roster

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/internal/workspace/runner"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/subagents"
	"github.com/pi-dsh/pi-dsh/tools/checkpoints"
	"github.com/pi-dsh/pi-dsh/tools/goal"
	"github.com/pi-dsh/pi-dsh/tools/inbox"
	"github.com/pi-dsh/pi-dsh/tools/permissions"
	"github.com/pi-dsh/pi-dsh/tools/schedule"
)

// Session is an agent with the services that its packs share. Children are sessions too.
type Session struct {
	*agent.Agent
	App *App

	Inbox   *inbox.Inbox
	Sandbox *sandbox.Sandbox
	Jobs    *jobs.Table
	Goal    *goal.Keeper // nil in a child, or without the pack
	// Checkpoints records the workspace, and Timeline ties that to the log. Both are nil in a child, and Timeline without its pack.
	Checkpoints *checkpoint.Workspace
	Timeline    *checkpoints.Timeline
	// reminders is nil without the pack.
	reminders *schedule.Keeper
	// arrival says why the session was started, or last reloaded.
	arrival atomic.Pointer[Transition]

	root      *Session
	project   atomic.Pointer[Project]    // set at the root only
	departure atomic.Pointer[Transition] // why it is closing
	handover  atomic.Pointer[handover]
	undone    atomic.Pointer[Undone]
	noModel   error

	permissions permissions.Keeper // used at the root only
	delegation  delegationState
	// worktree is set for a root that works in a copy of the project.
	worktree *ownWorktree
	// role is empty for a root.
	role subagents.Role
	// place holds the files of an isolated child, and is nil for any other session.
	place subagents.Place
	// remote is set if that place is on a runner.
	remote *runner.Forwarder
}

// Project returns the set-up that the session runs under.
func (s *Session) Project() *Project { return s.root.project.Load() }

// Config returns pi-dsh.json.
func (s *Session) Config() *config.Config { return s.Project().Config }

func (s *Session) isChild() bool { return s.root != s }

// NeedsModel says, while no model is chosen, how to get one.
func (s *Session) NeedsModel() error {
	if s.Model() != nil {
		return nil
	}
	return s.noModel
}

// build makes a root session. It returns one even with an error, for the caller to close.
func (app *App) build(b *blueprint) (*Session, error) {
	s := &Session{App: app, noModel: b.noModel}
	s.root = s
	s.arrival.Store(&b.arrival)
	s.project.Store(b.project)
	opts := s.agentOptions(b.log, b.project.Workspace, b.choice)
	worktree, worktreeErr := s.planWorktree(b)
	if worktree != nil && worktreeErr == nil {
		worktree.mark = proc.NewMark(worktree.record.Workspace)
		s.worktree, opts.Workspace = worktree, worktree.record.Cwd
	}
	opts.AllowTool = s.toolRule()
	opts.Fallbacks = sync.OnceValue(s.fallbacks)
	s.Agent = agent.New(opts)
	if err := errors.Join(worktreeErr, s.equipShell()); err != nil {
		return s, err
	}
	if s.worktree != nil {
		if err := s.enterWorktree(); err != nil {
			return s, err
		}
	}
	// A failed write must leave it whole, since the session that it replaces is gone.
	err := s.recordChoice()
	s.equipCheckpoints()
	s.installRoster()
	return s, err
}

func (s *Session) agentOptions(log *session.Log, workspace string, choice config.Choice) agent.Options {
	settings := s.Project().Settings
	return agent.Options{
		Log: log, Workspace: workspace, StateDir: s.App.StateDir(), Model: choice.Model, Thinking: choice.Thinking,
		SteerAll: settings.SteeringMode == "all", FollowUpAll: settings.FollowUpMode == "all",
		Streamer: s.App.newStreamer(settings), Retry: retryPolicy(settings.Retry),
	}
}

// recordChoice logs the model and level that the session starts with, where they are news.
func (s *Session) recordChoice() error {
	model := s.Model()
	if model == nil {
		return nil
	}
	var err error
	if s.Log().Model() != (session.ModelRef{Provider: model.Provider, ID: model.ID}) {
		err = s.SetModel(model)
	}
	if s.Log().ThinkingLevel() != s.Thinking() {
		err = errors.Join(err, s.SetThinking(s.Thinking()))
	}
	return err
}

// fallbacks is asked only after a failure, since resolving may read the whole catalog.
func (s *Session) fallbacks() []*config.Model {
	var models []*config.Model
	for _, pattern := range s.Config().FallbackModels {
		choice, err := s.App.Catalog.Resolve("", pattern)
		if err == nil {
			err = s.App.Catalog.Check(choice.Model)
		}
		if err != nil {
			s.Warn("fallbackModels: %s cannot be used: %v", pattern, err)
			continue
		}
		models = append(models, choice.Model)
	}
	return models
}

// UseModel switches to a model, keeping the thinking level unless the choice names one.
func (s *Session) UseModel(choice config.Choice) error {
	if err := s.App.Catalog.Check(choice.Model); err != nil {
		return err
	}
	level := s.Thinking()
	if choice.Thinking != "" {
		level = choice.Thinking
	} else if s.Model() == nil || !s.Model().Reasoning {
		level = s.Project().Settings.ThinkingFor(choice.Model)
	}
	if err := s.SetModel(choice.Model); err != nil {
		return err
	}
	if level = choice.Model.ClampThinking(level); level != s.Thinking() {
		return s.SetThinking(level)
	}
	return nil
}

func (s *Session) leave(why Transition) error {
	s.departure.CompareAndSwap(nil, &why)
	return s.Close()
}

func (s *Session) whyLeft() Transition {
	if why := s.departure.Load(); why != nil {
		return *why
	}
	return Transition{Reason: Quit}
}
