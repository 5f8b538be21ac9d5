package extension

import (
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// isActive reports whether a tool is in the set that extensions read and set.
func (b *Binding) isActive(t *agent.Tool) bool {
	b.mu.Lock()
	on, switched := b.switched[t.Name]
	b.mu.Unlock()
	if switched {
		return on
	}
	info := b.registry().tool(b.piName(t.Name))
	return t.Exposure != agent.Undeclared && (info == nil || !info.Inactive || slices.Contains(b.host.opts.NamedTools, t.Name))
}

// isSwitchedOff leaves out the tools that are only for programs, which can call them while they are not active.
func (b *Binding) isSwitchedOff(t *agent.Tool) bool {
	return t.Exposure != agent.Undeclared && !b.isActive(t)
}

func (b *Binding) piNames(tools []*agent.Tool) []string {
	names := make([]string, len(tools))
	for i, t := range tools {
		names[i] = b.piName(t.Name)
	}
	return names
}

func (b *Binding) activeTools() []string {
	return b.piNames(slices.DeleteFunc(b.agent.Tools(), func(t *agent.Tool) bool { return !b.isActive(t) }))
}

func (b *Binding) callableTools() []string {
	return b.piNames(slices.DeleteFunc(b.agent.CallableTools(), b.isSwitchedOff))
}

func (b *Binding) setActiveTools(names []string) error {
	switched := map[string]bool{}
	for _, t := range b.agent.Tools() {
		switched[t.Name] = slices.Contains(names, b.piName(t.Name))
	}
	b.mu.Lock()
	b.switched = switched
	b.mu.Unlock()
	b.install()
	return nil
}

func (b *Binding) declare(declared []*agent.Tool) []*agent.Tool {
	for _, t := range b.agent.Tools() {
		if t.Exposure == agent.Undeclared && !slices.Contains(declared, t) {
			declared = append(declared, t)
		}
	}
	return slices.DeleteFunc(declared, func(t *agent.Tool) bool { return !b.isActive(t) })
}

type listedTool struct {
	llm.ToolSpec
	Exposure string `json:"exposure"`
}

func (b *Binding) allTools() []listedTool {
	listed := []listedTool{}
	for _, t := range b.agent.Tools() {
		tool := listedTool{ToolSpec: t.Spec(), Exposure: [...]string{"direct", "model-only", "codemode", "hidden"}[t.Exposure]}
		tool.Name = b.piName(t.Name)
		listed = append(listed, tool)
	}
	return listed
}
