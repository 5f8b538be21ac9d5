package roster

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/extension"
	"github.com/pi-dsh/pi-dsh/internal/project/resources"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// extensionApp is the app as the extension host sees it.
type extensionApp struct{ app *App }

func (x extensionApp) Catalog() *config.Catalog   { return x.app.Catalog }
func (x extensionApp) Settings() *config.Settings { return x.app.projects.Latest().Settings }
func (x extensionApp) Trusted() bool              { return x.app.projects.Latest().Trusted }
func (x extensionApp) Warn(warning string)        { x.app.warn(warning) }
func (x extensionApp) RelaysUI() bool             { return x.app.FrontEnd().RelayUI }
func (x extensionApp) Surface() api.Surface       { return x.app.FrontEnd().Surface }

func (x extensionApp) Asker() agent.Asker {
	if x.app.Session() == nil {
		return x.app.Options.AskTrust
	}
	return x.app.FrontEnd().Asker
}

func (x extensionApp) Quit() {
	if quit := x.app.FrontEnd().Quit; quit != nil {
		quit()
	}
}

func (x extensionApp) Unattended() bool {
	return x.app.Session() != nil && x.app.Session().unattended()
}
func (x extensionApp) Lose(why error) { x.app.lose(why) }

func (x extensionApp) ScopedModels() []config.Choice { return x.app.ScopedModels() }

func (x extensionApp) resources() *resources.Set { return x.app.Session().Project().Resources() }

func (x extensionApp) PromptParts() extension.PromptParts {
	set := x.resources()
	parts := extension.PromptParts{CustomPrompt: set.System, Appended: strings.Join(set.AppendSystem, "\n\n")}
	for _, file := range set.ContextFiles {
		parts.ContextFiles = append(parts.ContextFiles, extension.ContextFile(file))
	}
	for _, k := range set.Skills {
		parts.Skills = append(parts.Skills, extension.Skill{Name: k.Name, Description: k.Description, FilePath: k.Path, BaseDir: filepath.Dir(k.Path), UserOnly: k.UserOnly})
	}
	return parts
}

func (x extensionApp) BuildPrompt(parts extension.PromptParts) string {
	set := *x.resources()
	present := set.SystemPrompt()
	set.System, set.AppendSystem, set.ContextFiles, set.Skills = parts.CustomPrompt, nil, nil, nil
	if parts.Appended != "" {
		set.AppendSystem = []string{parts.Appended}
	}
	for _, file := range parts.ContextFiles {
		set.ContextFiles = append(set.ContextFiles, resources.File(file))
	}
	for _, k := range parts.Skills {
		set.Skills = append(set.Skills, resources.Skill{Name: k.Name, Description: k.Description, Path: k.FilePath, UserOnly: k.UserOnly})
	}
	return strings.Replace(x.app.Session().SystemPrompt(), present, set.SystemPrompt(), 1)
}

func (x extensionApp) Templates() []extension.Template {
	var templates []extension.Template
	for _, t := range x.resources().Templates {
		templates = append(templates, extension.Template{Name: t.Name, Description: t.Description, Path: t.Path})
	}
	for _, k := range x.resources().Skills {
		templates = append(templates, extension.Template{Name: "skill:" + k.Name, Description: k.Description, Path: k.Path, Skill: true})
	}
	return templates
}

func (x extensionApp) ThemeFiles() []string {
	if x.app.Session() == nil {
		return nil
	}
	return x.resources().ThemeFiles
}

// AddResources loads the skills, templates and themes again, and rebuilds the packs that show them.
func (x extensionApp) AddResources(skills, templates, themes []string) {
	x.app.projects.AddResources(skills, templates, themes)
	s := x.app.Session()
	p := *s.Project()
	x.app.projects.LoadResources(&p.Project, p.bundledSkills)
	s.project.Store(&p)
	for _, r := range s.Project().rows {
		if r.name == "context" || r.name == "instructions" || r.name == "prompts" {
			s.Install(r.pack(s))
		}
	}
}

func (x extensionApp) NewSession(ctx context.Context, parent string) error {
	return x.app.NewSession(byExtension(ctx), parent)
}

func (x extensionApp) Fork(ctx context.Context, entry *session.Entry, at bool) error {
	return x.app.Fork(byExtension(ctx), entry, at)
}

func (x extensionApp) Resume(ctx context.Context, path string) error {
	return x.app.Resume(byExtension(ctx), path)
}

func (x extensionApp) Reload(ctx context.Context) error { return x.app.Reload(ctx) }

func (x extensionApp) Navigate(ctx context.Context, n *extension.Navigation) error {
	return x.app.Session().Navigate(ctx, &Navigation{Target: n.Target, Summarise: n.Summarise, Instructions: n.Instructions, Label: n.Label})
}

func (x extensionApp) Compact(ctx context.Context, instructions string) error {
	_, err := x.app.Session().Compact(ctx, instructions)
	return err
}
