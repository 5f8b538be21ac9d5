// Package loader is the pack that keeps requests small. It leaves families of tools
// out of them, names each in a line, and declares one when it is asked for or first needed.
package loader

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

const (
	toolName = "load_tools"
	// smallWindow is the largest context window, in tokens, in which even everyday tools wait.
	smallWindow = 16 << 10
)

// Use says how many sessions need a family, which decides when leaving it out pays.
type Use int

const (
	// Seldom families always wait.
	Seldom Use = iota
	// Often families wait where the provider can add tools and keep its cache. Elsewhere
	// paying for the conversation again would cost more than carrying them does.
	Often
	// Daily families wait only in a small window.
	Daily
)

// Family is tools that are loaded together.
type Family struct {
	Name string
	// About tells the model what the family is for. Without it the model is not told of the family.
	About string
	Tools []string
	Use   Use
	// Needed, if set, is asked before each step until it holds, and then the family is loaded.
	Needed func() bool
}

// Options configure the pack.
type Options struct {
	Families []Family
	// Named reports that the user asked for a tool by name, so that it never waits.
	Named func(tool string) bool
}

type loadArgs struct {
	Names []string `json:"names"`
}

type loader struct {
	Options
	agent    *agent.Agent
	tool     *agent.Tool
	familyOf map[string]*Family
}

// Pack gives an agent load_tools. While that tool is off, nothing waits.
func Pack(a *agent.Agent, opts Options) *agent.Pack {
	l := &loader{Options: opts, agent: a, familyOf: map[string]*Family{}}
	for i, family := range opts.Families {
		for _, name := range family.Tools {
			if !opts.Named(name) {
				l.familyOf[name] = &opts.Families[i]
			}
		}
	}
	l.tool = agent.NewTool(toolName, "Load more tools as needed. Names:", agent.Harmless, l.load).ForModelOnly()
	l.tool.Describe = l.describe
	return &agent.Pack{
		Tools: []*agent.Tool{l.tool},
		Hooks: agent.Hooks{Declare: l.dropIfIdle, Defer: l.deferred, BeforeStep: l.loadNeeded, AfterCall: l.loadCalled},
	}
}

func (l *loader) waits(family *Family) bool {
	model := l.agent.Model()
	switch {
	case family.Use == Seldom:
		return true
	case model == nil:
		return false
	case model.ContextWindow > 0 && model.ContextWindow <= smallWindow:
		return true
	}
	return family.Use == Often && model.TakesLateTools()
}

// deferred returns the offered tools that wait to be loaded, or have waited.
func (l *loader) deferred(offered []*agent.Tool) (tools []*agent.Tool) {
	if !slices.Contains(offered, l.tool) {
		return nil
	}
	for _, t := range offered {
		if family := l.familyOf[t.Name]; family != nil && !t.Foreign && l.waits(family) {
			tools = append(tools, t)
		}
	}
	return tools
}

// members names those of the deferred tools that belong to a family.
func (l *loader) members(family *Family, deferred []*agent.Tool) (names []string) {
	for _, t := range deferred {
		if l.familyOf[t.Name] == family {
			names = append(names, t.Name)
		}
	}
	return names
}

// listed returns the families that the model is told of. Those that are loaded stay, so that the description does not change.
func (l *loader) listed(deferred []*agent.Tool) (families []*Family) {
	for _, t := range deferred {
		if family := l.familyOf[t.Name]; family.About != "" && !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	return families
}

func (l *loader) dropIfIdle(offered []*agent.Tool) []*agent.Tool {
	if len(l.listed(l.deferred(offered))) > 0 {
		return offered
	}
	return slices.DeleteFunc(offered, func(t *agent.Tool) bool { return t == l.tool })
}

func (l *loader) describe() string {
	lines := []string{l.tool.Description}
	for _, family := range l.listed(l.deferred(l.agent.OfferedTools())) {
		lines = append(lines, family.Name+": "+family.About)
	}
	return strings.Join(lines, "\n")
}

// load also takes the name of a tool, which is all that a notice or the user may have given.
func (l *loader) load(_ context.Context, _ *agent.Call, in loadArgs) (string, error) {
	offered := l.agent.OfferedTools()
	deferred := l.deferred(offered)
	var found []string
	for _, name := range in.Names {
		name = strings.ToLower(strings.TrimSpace(name))
		tools := l.toolsNamed(name, offered, deferred)
		if len(tools) == 0 {
			return "", fmt.Errorf("nothing was loaded, as no tools here go by %q; choose from %s", name, namesOf(l.listed(deferred)))
		}
		found = append(found, slices.DeleteFunc(tools, func(tool string) bool { return slices.Contains(found, tool) })...)
	}
	if len(found) == 0 {
		return "", fmt.Errorf("names is empty; choose from %s", namesOf(l.listed(deferred)))
	}
	waiting := slices.DeleteFunc(slices.Clone(found), func(name string) bool { return agent.FindTool(deferred, name) == nil })
	return "You can now call: " + strings.Join(found, ", "), l.agent.LoadTools(waiting...)
}

func (l *loader) toolsNamed(name string, offered, deferred []*agent.Tool) (tools []string) {
	at := slices.IndexFunc(l.Families, func(family Family) bool { return family.Name == name })
	switch {
	case at >= 0:
		return slices.DeleteFunc(slices.Clone(l.Families[at].Tools), func(tool string) bool { return agent.FindTool(offered, tool) == nil })
	case agent.FindTool(deferred, name) != nil:
		return l.members(l.familyOf[name], deferred)
	case agent.FindTool(offered, name) != nil:
		return []string{name}
	}
	return nil
}

func namesOf(families []*Family) string {
	names := make([]string, len(families))
	for i, family := range families {
		names[i] = family.Name
	}
	return strings.Join(names, ", ")
}

func (l *loader) loadNeeded(context.Context, *agent.Step) error {
	loaded := l.agent.LoadedTools()
	waits := func(name string) bool { return !slices.Contains(loaded, name) }
	deferred := sync.OnceValue(func() []*agent.Tool { return l.deferred(l.agent.OfferedTools()) })
	var needed []string
	for i, family := range l.Families {
		if family.Needed != nil && slices.ContainsFunc(family.Tools, waits) && family.Needed() {
			needed = append(needed, l.members(&l.Families[i], deferred())...)
		}
	}
	return l.agent.LoadTools(needed...)
}

// loadCalled loads the family of a tool that the model called without being shown it.
func (l *loader) loadCalled(_ context.Context, call *agent.Call, _ *agent.Result) {
	family := l.familyOf[call.Name]
	if family == nil || !call.Undeclared {
		return
	}
	if err := l.agent.LoadTools(l.members(family, l.deferred(l.agent.OfferedTools()))...); err != nil {
		l.agent.Warn("cannot record that the %s tools are loaded: %v", family.Name, err)
	}
}
