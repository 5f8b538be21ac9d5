package extension

import (
	"path/filepath"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/project/packages"
)

type promptOptions struct {
	PromptParts
	Cwd           string   `json:"cwd"`
	SelectedTools []string `json:"selectedTools"`
}

func (b *Binding) promptOptions() promptOptions {
	return promptOptions{b.host.opts.App.PromptParts(), b.agent.Workspace(), b.activeTools()}
}

func (b *Binding) buildPrompt(parts PromptParts) (string, error) {
	return b.host.opts.App.BuildPrompt(parts), nil
}

type slashCommand struct {
	Name        string             `json:"name"`
	Description string             `json:"description"`
	Source      string             `json:"source,omitempty"`
	SourceInfo  *packages.Resource `json:"sourceInfo,omitempty"`
}

func (b *Binding) templates() []slashCommand {
	commands := []slashCommand{}
	for _, t := range b.host.opts.App.Templates() {
		origin := &packages.Resource{Path: t.Path, Source: "local", Scope: packages.User, Origin: "top-level", BaseDir: filepath.Dir(t.Path)}
		if strings.HasPrefix(t.Path, b.agent.Workspace()+"/") {
			origin.Scope = packages.Project
		}
		commands = append(commands, slashCommand{t.Name, t.Description, map[bool]string{false: "prompt", true: "skill"}[t.Skill], origin})
	}
	return commands
}

// slashCommands feeds the completion of an extension's own editor.
func (b *Binding) slashCommands() []slashCommand {
	commands := []slashCommand{}
	for _, c := range b.agent.Commands() {
		commands = append(commands, slashCommand{Name: c.Name, Description: c.Description})
	}
	return commands
}
