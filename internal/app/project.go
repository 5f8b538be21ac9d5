package app

import (
	"context"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/project/resources"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Project is the user's set-up as it applies in one folder. It does not change once loaded.
type Project struct {
	Workspace string
	Trusted   bool
	Config    *config.Config
	Settings  *config.Settings

	Preset Preset

	// trustAsked tells a decision from the trust of a folder that had nothing to protect.
	trustAsked    bool
	rows          []row
	bundledSkills []string
	resources     *resources.Set
}

func (app *App) loadProject(ctx context.Context, workspace string, log *session.Log, why Reason) (*Project, error) {
	cfg, warnings, err := config.Load(app.AgentDir)
	if err != nil {
		return nil, err
	}
	app.warn(warnings...)
	overrides, err := LoadOverrides(app.AgentDir)
	if err == nil {
		err = overrides.apply(cfg)
	}
	if err != nil {
		return nil, err
	}
	for _, g := range app.Options.grants {
		g.bound(cfg)
	}
	overrides.Disabled = append(overrides.Disabled, app.Options.WithoutPacks...)
	extended := !slices.Contains(overrides.Disabled, "extensions")
	p := &Project{Workspace: workspace, Config: cfg}
	if p.Trusted, err = app.trusts(ctx, p, why, extended); err != nil {
		return nil, err
	}
	p.Settings, warnings = config.LoadSettings(app.AgentDir, workspace, p.Trusted)
	app.warn(warnings...)
	// Extensions come first because they may add providers, skills and templates, or claim a flag.
	if extended {
		if err := app.loadExtensions(ctx, p, why); err != nil {
			return nil, err
		}
	} else if err := app.Options.refuseUnclaimedFlags(nil); err != nil {
		return nil, err
	}
	if err := app.compose(p, overrides, log); err != nil {
		return nil, err
	}
	app.loadResources(p)
	return p, nil
}

// The answers to the question of trust.
const (
	trustAlways = "Trust this folder"
	trustOnce   = "Trust it this time"
	trustNotNow = "Not now"
	trustNever  = "Never trust it"
)

// trusts asks, in turn: the flags, extensions, what is saved, and the user.
func (app *App) trusts(ctx context.Context, p *Project, why Reason, extended bool) (bool, error) {
	s := app.Session()
	again := s != nil && s.Project().Workspace == p.Workspace
	if again && why != Reload && s.Project().trustAsked {
		p.trustAsked = true
		return s.Project().Trusted, nil
	}
	trust := app.Options.Trust
	if s == nil {
		app.startedIn = p.Workspace
	}
	if trust == config.Trusted && p.Workspace != app.startedIn {
		trust = config.Undecided
	}
	if trust == config.Undecided && extended && why != Reload {
		trust = app.trustByExtension(ctx, p.Workspace, p.Config)
		p.trustAsked = trust != config.Undecided
	}
	if trust == config.Undecided {
		var err error
		if trust, err = config.ProjectTrust(app.AgentDir, p.Workspace); err != nil {
			app.warn(err.Error())
			return false, nil
		}
	}
	switch {
	case trust != config.Undecided:
		return trust == config.Trusted, nil
	case again && s.Project().trustAsked:
		p.trustAsked = true
		return s.Project().Trusted, nil
	}
	p.trustAsked = true
	if s != nil {
		return app.askTrust(ctx, app.FrontEnd().Asker, p.Workspace)
	}
	return app.askTrust(ctx, app.Options.AskTrust, p.Workspace)
}

func (app *App) askTrust(ctx context.Context, asker agent.Asker, workspace string) (bool, error) {
	found := strings.Join(config.ProtectedResources(workspace), ", ")
	if asker == nil {
		app.warn("this project is not trusted, so these were not loaded: " + found + "; --approve loads them")
		return false, nil
	}
	answer, err := asker.Ask(ctx, agent.Question{
		Kind: agent.Select, Title: "Trust " + workspace + "?", Options: []string{trustAlways, trustOnce, trustNotNow, trustNever},
		Detail: "It has its own " + found + ". They can change the agent's instructions and run code as you.",
	})
	if err != nil || !answer.OK {
		return false, err
	}
	if saved, lasting := map[string]config.Trust{trustAlways: config.Trusted, trustNever: config.Untrusted}[answer.Text]; lasting {
		if err := config.SaveTrust(app.AgentDir, workspace, saved); err != nil {
			app.warn(err.Error())
		}
	}
	return answer.Text == trustAlways || answer.Text == trustOnce, nil
}
