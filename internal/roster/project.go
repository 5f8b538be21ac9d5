package roster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/project"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// Project is the user's set-up in one folder, with the packs that it comes to.
type Project struct {
	project.Project
	Preset Preset

	rows          []row
	bundledSkills []string
	// permissions are the part of pi-dsh.json that /reload renews.
	permissions config.Permissions
}

// claimableFlags are the flags that pi-dsh has and Pi has not, so that an extension may have taken their names.
func (o *Options) claimableFlags() map[string]*string {
	return map[string]*string{"preset": &o.Preset, "sandbox": &o.Sandbox, "goal": &o.Goal, "check": &o.Check}
}

func (app *App) newLoader() *project.Loader {
	o := app.Options
	claimable := map[string]string{}
	for name, value := range o.claimableFlags() {
		claimable[name] = *value
	}
	return project.NewLoader(project.Options{
		AgentDir: app.AgentDir, Invoked: o.Workspace, Mode: string(o.Mode), Offline: o.Offline, Trust: o.Trust, Context: o.Context,
		Extensions: o.Extensions, NoExtensions: o.NoExtensions, UnknownFlags: o.ExtensionFlags, ClaimableFlags: claimable,
		NamedTools: o.Tools.Only, ToolRule: o.Tools.rule, App: extensionApp{app}, Warn: app.warn, Progress: app.showProgress,
	})
}

func (app *App) showProgress(step string) {
	if s := app.Session(); s != nil {
		s.Inform("%s", step)
	} else {
		fmt.Fprintln(os.Stderr, step) // no front end has the screen yet
	}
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
	request := project.Request{
		Workspace: workspace, Config: cfg, Reload: why == Reload,
		Extended: !slices.Contains(overrides.Disabled, "extensions"), Asker: extensionApp{app}.Asker(),
	}
	if s := app.Session(); s != nil {
		request.Previous = &s.Project().Project
	}
	// Extensions come first because they may add providers, skills and templates, or claim a flag.
	loaded, err := app.projects.Load(ctx, request)
	if err != nil {
		return nil, err
	}
	app.warn(config.NotYetSaid(app.AgentDir, loaded.Settings.Unused)...)
	if why == Startup {
		own, err := app.Options.without(app.projects.Flags())
		if err != nil {
			return nil, err
		}
		app.Options = own
	}
	p := &Project{Project: *loaded, permissions: cfg.Permissions}
	if err := app.compose(p, overrides, log); err != nil {
		return nil, err
	}
	app.projects.LoadResources(&p.Project, p.bundledSkills)
	return p, nil
}

// without gives the options that remain pi-dsh's own once extensions have taken their flags.
// A sandbox or a check that the user may count on is never lost that way.
func (o Options) without(taken project.Flags) (Options, error) {
	typed := o
	for _, name := range taken.Claimed {
		if own := o.claimableFlags()[name]; own != nil {
			*own = ""
		}
	}
	if _, err := sandbox.ParseMode(typed.Sandbox); err == nil {
		o.Sandbox = typed.Sandbox
	}
	if o.Goal != "" && o.Check != typed.Check {
		return o, api.UsageError{Err: errors.New(`an extension has taken --check, so the goal would have no check; send "/goal TEXT --check COMMAND" as the message instead`)}
	}
	o.ExtensionFlags = taken.Given
	return o, nil
}
