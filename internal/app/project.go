package app

import (
	"context"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// Project is the user's set-up as it applies in one folder. It does not change once loaded.
type Project struct {
	Workspace string
	Trusted   bool
	Config    *config.Config
	Settings  *config.Settings

	context contextState
}

func (app *App) loadProject(ctx context.Context, workspace string, why Reason) (*Project, error) {
	cfg, warnings, err := config.Load(app.AgentDir)
	if err != nil {
		return nil, err
	}
	app.warn(warnings...)
	p := &Project{Workspace: workspace, Config: cfg}
	if p.Trusted, err = app.trusts(ctx, workspace, why); err != nil {
		return nil, err
	}
	p.Settings, warnings = config.LoadSettings(app.AgentDir, workspace, p.Trusted)
	app.warn(warnings...)
	// Extensions come first because they may add providers, skills and templates.
	if err := app.loadExtensions(ctx, p, why); err != nil {
		return nil, err
	}
	return p, app.loadContext(p)
}

// The answers to the question of trust.
const (
	trustAlways = "Trust this folder"
	trustOnce   = "Trust it this time"
	trustNotNow = "Not now"
	trustNever  = "Never trust it"
)

func (app *App) trusts(ctx context.Context, workspace string, why Reason) (bool, error) {
	trust := app.Options.Trust
	if trust == config.Undecided || workspace != app.Options.Workspace && trust == config.Trusted && why != Startup {
		var err error
		if trust, err = config.ProjectTrust(app.AgentDir, workspace); err != nil {
			app.warn(err.Error())
			return false, nil
		}
	}
	if trust != config.Undecided {
		return trust == config.Trusted, nil
	}
	asker := app.Options.AskTrust
	if s := app.Session(); s != nil {
		if p := s.Project(); p.Workspace == workspace {
			return p.Trusted, nil // asked already
		}
		asker = app.FrontEnd().Asker
	}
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
