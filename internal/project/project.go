// Package project loads the user's set-up as it applies in one folder: whether
// the folder is trusted, its settings, extensions, instructions, skills and templates.
package project

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/extension"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/project/resources"
)

// Project is the user's set-up in one folder. It does not change once loaded.
type Project struct {
	Workspace string
	Trusted   bool
	Config    *config.Config
	Settings  *config.Settings

	// trustAsked tells a decision from the trust of a folder that had nothing to protect.
	trustAsked bool
	resources  *resources.Set
}

// Resources returns the project's instructions, skills and templates.
func (p *Project) Resources() *resources.Set { return p.resources }

// Options are the flags that bear on loading, and the loader's ways back to its owner.
type Options struct {
	AgentDir string
	// Invoked is the folder that the command line's paths are relative to.
	Invoked string
	Mode    string
	Offline bool
	Trust   config.Trust
	Context resources.Flags

	Extensions   []string
	NoExtensions bool
	// UnknownFlags are the long flags that pi-dsh does not know. A bare one is nil.
	UnknownFlags map[string]*string
	// ClaimableFlags are pi-dsh's own flags that an extension may take over, with the values typed.
	ClaimableFlags map[string]string
	// NamedTools are those of --tools. ToolRule says which tools are on, given the defaultTools setting.
	NamedTools []string
	ToolRule   func(defaults []string) func(*agent.Tool) bool

	App      extension.App
	Warn     func(...string)
	Progress func(step string)
}

// Loader loads one project after another, and keeps the extensions running between them.
type Loader struct {
	opts Options
	// startedIn is the first project's folder, the only one that --approve speaks of.
	startedIn  string
	flags      Flags
	extensions extensionState
	// accepted lists the missing extensions that the user has agreed to go without.
	accepted []string
}

// NewLoader starts nothing until Load finds an extension.
func NewLoader(opts Options) *Loader {
	return &Loader{opts: opts, flags: Flags{Given: opts.UnknownFlags}}
}

// Request says which project to load.
type Request struct {
	Workspace string
	Config    *config.Config
	// Previous is the project of the present session, or nil at start-up.
	Previous *Project
	Reload   bool
	// Extended is false if the user has disabled the extensions pack.
	Extended bool
	// Asker, if set, is asked whether to trust the folder, and whether to go on without an extension.
	Asker agent.Asker
}

// Load settles trust, then reads the settings and starts the extensions. LoadResources completes the project.
func (l *Loader) Load(ctx context.Context, r Request) (*Project, error) {
	p := &Project{Workspace: r.Workspace, Config: r.Config}
	proc.ChooseEnv(r.Config.KeepEnv, r.Config.DropEnv)
	// A model can read these files whether or not the project is trusted.
	dotenv.Protect(r.Workspace)
	for _, name := range []string{"mcp.json", "settings.json"} {
		watchSecrets(filepath.Join(config.ProjectDir(r.Workspace), name), func(string) {})
	}
	var err error
	if p.Trusted, err = l.trusts(ctx, p, r); err != nil {
		return nil, err
	}
	var warnings []string
	p.Settings, warnings = config.LoadSettings(l.opts.AgentDir, r.Workspace, p.Trusted)
	l.opts.Warn(warnings...)
	if !r.Extended {
		return p, l.refuseUnclaimedFlags(nil)
	}
	return p, l.loadExtensions(ctx, p, r)
}

// LoadResources reads the instructions, skills and templates, those of packages and extensions included.
func (l *Loader) LoadResources(p *Project, moreSkills []string) {
	skills, templates, themes := l.extensions.resources()
	p.resources = resources.Load(resources.Options{
		Flags: l.opts.Context, AgentDir: l.opts.AgentDir, Cwd: p.Workspace, Trusted: p.Trusted, Settings: p.Settings,
		MoreSkills: slices.Concat(skills, moreSkills), MoreTemplates: templates, MoreThemes: themes,
	})
	l.opts.Warn(p.resources.Warnings...)
}

// AddResources adds an extension's skills, templates and themes to those that LoadResources reads.
func (l *Loader) AddResources(skills, templates, themes []string) {
	e := &l.extensions
	e.mu.Lock()
	defer e.mu.Unlock()
	e.skills, e.templates = append(e.skills, skills...), append(e.templates, templates...)
	e.themes = append(e.themes, themes...)
}

// Latest returns the project that extensions are being loaded for, or were last.
func (l *Loader) Latest() *Project { return l.extensions.project.Load() }

// Extensions returns the running extension host, or nil.
func (l *Loader) Extensions() *extension.Host { return l.extensions.currentHost() }
