// Package inspect is the pack behind the cordis preset: read-only tools over the
// live packs, and a skill on writing one.
package inspect

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

//go:embed SKILL.md
var skill []byte

// SaveSkill puts the bundled skill where the model can read it, and returns its path.
func SaveSkill(stateDir string) (string, error) {
	path := filepath.Join(stateDir, "skills", "writing-a-pack", "SKILL.md")
	if saved, err := os.ReadFile(path); err == nil && slices.Equal(saved, skill) {
		return path, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, skill, 0o600)
}

type queryArgs struct {
	Kind string `json:"kind" enum:"pack,tool,hook"`
	Name string `json:"name"`
}

type packView struct {
	Name     string   `json:"name"`
	Tools    []string `json:"tools,omitempty"`
	Commands []string `json:"commands,omitempty"`
	Hooks    []string `json:"hooks,omitempty"`
	// InheritedHooks bind children too.
	InheritedHooks []string `json:"inheritedHooks,omitempty"`
	Guidance       string   `json:"guidance,omitempty"`
	State          string   `json:"state,omitempty"`
}

type toolView struct {
	Name        string          `json:"name"`
	Pack        string          `json:"pack"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	Declared    bool            `json:"declared"`
	Callable    bool            `json:"callableFromPrograms"`
}

type hookView struct {
	Name  string   `json:"name"`
	Packs []string `json:"packsInOrder"`
}

// Pack gives an agent cordis_inspect_list and cordis_inspect_query.
func Pack(a *agent.Agent) *agent.Pack {
	return &agent.Pack{Name: "cordis", Tools: []*agent.Tool{
		agent.NewTool("cordis_inspect_list", "List your own live packs, in order, with their tools, commands and hooks.", agent.Harmless,
			func(context.Context, *agent.Call, struct{}) ([]packView, error) {
				var views []packView
				for _, p := range a.Packs() {
					views = append(views, outline(p))
				}
				return views, nil
			}),
		agent.NewTool("cordis_inspect_query", "Describe one pack (guidance, state), tool (schema, reach) or hook (who uses it).", agent.Harmless,
			func(_ context.Context, _ *agent.Call, in queryArgs) (any, error) { return query(a, in) }),
	}}
}

func outline(p *agent.Pack) packView {
	view := packView{Name: p.Name, Hooks: hookNames(p.Hooks), InheritedHooks: hookNames(p.Inherited)}
	for _, t := range p.Tools {
		view.Tools = append(view.Tools, t.Name)
	}
	for _, c := range p.Commands {
		view.Commands = append(view.Commands, "/"+c.Name)
	}
	return view
}

func hookNames(hooks agent.Hooks) []string {
	var names []string
	for field, value := range reflect.ValueOf(hooks).Fields() {
		if !value.IsNil() {
			names = append(names, field.Name)
		}
	}
	return names
}

func query(a *agent.Agent, in queryArgs) (any, error) {
	hook := hookView{Name: in.Name}
	tool := agent.FindTool(a.Tools(), in.Name)
	for _, p := range a.Packs() {
		view := outline(p)
		switch {
		case in.Kind == "pack" && p.Name == in.Name:
			if view.Guidance = p.Guidance; p.State != nil {
				view.State = p.State()
			}
			return view, nil
		case in.Kind == "tool" && slices.Contains(p.Tools, tool):
			spec := tool.Spec()
			return toolView{spec.Name, p.Name, spec.Description, spec.Parameters, slices.Contains(a.DeclaredTools(), tool), slices.Contains(a.CallableTools(), tool)}, nil
		case in.Kind == "hook" && slices.ContainsFunc(append(view.Hooks, view.InheritedHooks...), func(name string) bool { return strings.EqualFold(name, in.Name) }):
			hook.Packs = append(hook.Packs, p.Name)
		}
	}
	if hook.Packs == nil {
		return nil, fmt.Errorf("no live %s is named %q; cordis_inspect_list shows the names", in.Kind, in.Name)
	}
	return hook, nil
}
