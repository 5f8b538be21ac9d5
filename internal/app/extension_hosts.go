package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/extension"
	"github.com/pi-dsh/pi-dsh/internal/project/packages"
)

// extensionState outlives each session. Without extensions it stays empty, and no process is started.
type extensionState struct {
	// project is the one being loaded, or loaded last; binding is the present root session's.
	project atomic.Pointer[Project]
	binding atomic.Pointer[extension.Binding]

	mu                sync.Mutex // guards the fields below
	host              *extension.Host
	workspace         string          // the host's
	early             *extension.Host // started to decide trust, and not yet taken over
	all               []*extension.Host
	skills, templates []string

	retiring sync.WaitGroup
}

func (e *extensionState) currentHost() *extension.Host {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.host
}

// resources lists the skills and templates of packages and extensions.
func (e *extensionState) resources() (skills, templates []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.skills), slices.Clone(e.templates)
}

func (app *App) packageManager(p *Project) *packages.Manager {
	m := &packages.Manager{AgentDir: app.AgentDir, Workspace: p.Workspace, Settings: p.Settings, Offline: app.Options.Offline}
	m.Progress = func(step string) {
		if s := app.Session(); s != nil {
			s.Inform("%s", step)
		} else {
			fmt.Fprintln(os.Stderr, step) // no front end has the screen yet
		}
	}
	return m
}

func (app *App) findExtensions(ctx context.Context, p *Project) (packages.Found, error) {
	app.extensions.project.Store(p)
	m := app.packageManager(p)
	m.Invoked = app.Options.Workspace
	found, err := m.Find(ctx, app.Options.Extensions, !app.Options.NoExtensions)
	if err != nil {
		return found, UsageError{err}
	}
	return found, nil
}

// loadExtensions runs before each session is built, and on a reload. After an error, the last host stays.
func (app *App) loadExtensions(ctx context.Context, p *Project, why Reason) error {
	found, err := app.findExtensions(ctx, p)
	if err != nil {
		return err
	}
	app.warn(found.Warnings...)
	e := &app.extensions
	e.mu.Lock()
	old, host, sameFolder := e.host, e.early, e.workspace == p.Workspace
	e.early = nil
	e.mu.Unlock()
	if old != nil && old.Alive() && sameFolder && why != Reload {
		host = old
	} else if host, err = app.loadHost(ctx, p, host, found.Extensions, app.warn); err != nil {
		return err
	}
	if why == Startup {
		if err := app.settleFlags(host); err != nil {
			return err
		}
	}
	if old != nil && old != host {
		e.retiring.Go(old.Retire(host))
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.host, e.workspace, e.skills, e.templates = host, p.Workspace, pathsOf(found.Skills), pathsOf(found.Prompts)
	return nil
}

func pathsOf(resources []packages.Resource) []string {
	var paths []string
	for _, r := range resources {
		paths = append(paths, r.Path)
	}
	return paths
}

// loadHost loads sources into host, or into a new one if that is nil. It gives nil when none could be loaded.
func (app *App) loadHost(ctx context.Context, p *Project, host *extension.Host, sources []packages.Resource, warn func(...string)) (*extension.Host, error) {
	for len(sources) > 0 {
		var failures []extension.Failure
		var err error
		if host == nil {
			host, err = app.startHost(ctx, p)
		}
		if err == nil {
			failures, err = host.Load(ctx, sources)
		}
		if err != nil {
			failures = nil
			for _, source := range sources {
				failures = append(failures, extension.Failure{Resource: source, Err: err})
			}
		}
		var fatal error
		for _, failure := range failures {
			sources = slices.DeleteFunc(sources, func(r packages.Resource) bool { return r == failure.Resource })
			if failure.Scope == packages.Temporary || p.Config.Extensions.OnUnsupported == "fail" {
				fatal = errors.Join(fatal, failure)
			} else {
				warn(failure.Error())
			}
		}
		if fatal == nil && len(sources) > 0 && host.Alive() {
			return host, nil
		}
		// One that took Node down is left out of the next attempt.
		if host = app.dropHost(host); fatal != nil {
			return nil, fatal
		}
	}
	return app.dropHost(host), ctx.Err()
}

func (app *App) dropHost(host *extension.Host) *extension.Host {
	if host != nil {
		host.Retire(app.extensions.currentHost())()
	}
	return nil
}

func (app *App) startHost(ctx context.Context, p *Project) (*extension.Host, error) {
	node, err := exec.LookPath("node")
	if err != nil {
		return nil, errors.New("extensions need Node 22.19 or newer, and there is no node on PATH")
	}
	piDir, err := app.packageManager(p).SuppliedPi(ctx, app.StateDir())
	if err != nil {
		return nil, err
	}
	opts := extension.Options{
		ExtensionPolicy: p.Config.Extensions, App: extensionApp{app}, Node: node, PiDir: piDir,
		Workspace: p.Workspace, StateDir: app.StateDir(), Mode: string(app.Options.Mode), Flags: map[string]*string{},
		AllowTool: app.Options.Tools.rule(p.Settings.DefaultTools),
	}
	for _, name := range slices.Concat(app.Options.Tools.Only, p.Settings.DefaultTools) {
		opts.NamedTools = append(opts.NamedTools, strings.TrimPrefix(name, "+"))
	}
	for name, value := range app.Options.claimableFlags() {
		if *value != "" {
			opts.Flags[name] = new(*value)
		}
	}
	maps.Copy(opts.Flags, app.Options.ExtensionFlags)
	host, err := extension.Start(opts)
	if err == nil {
		app.extensions.mu.Lock()
		defer app.extensions.mu.Unlock()
		app.extensions.all = append(app.extensions.all, host)
	}
	return host, err
}

// trustByExtension lets the user's own extensions decide on a project, before anything of it is loaded.
func (app *App) trustByExtension(ctx context.Context, workspace string, cfg *config.Config) config.Trust {
	if s := app.Session(); s != nil && s.Project().Workspace == workspace {
		return config.Undecided // they have had their say on this folder, and their host is running
	}
	if len(config.ProtectedResources(workspace)) == 0 {
		return config.Undecided
	}
	// What cannot be loaded here is reported by the real load, which follows.
	p := &Project{Workspace: workspace, Config: cfg}
	p.Settings, _ = config.LoadSettings(app.AgentDir, workspace, false)
	found, _ := app.findExtensions(ctx, p)
	host, _ := app.loadHost(ctx, p, nil, found.Extensions, func(...string) {})
	if host == nil {
		return config.Undecided
	}
	app.extensions.mu.Lock()
	app.extensions.early = host
	app.extensions.mu.Unlock()
	trust, remember := host.DecideTrust(ctx)
	if remember && trust != config.Undecided && config.SaveTrust(app.AgentDir, workspace, trust) != nil {
		return config.Undecided // the usual way reports the damaged file
	}
	return trust
}

func (app *App) closeExtensions() {
	e := &app.extensions
	e.mu.Lock()
	all := e.all
	e.mu.Unlock()
	for _, host := range all {
		host.Close()
	}
	e.retiring.Wait()
}
