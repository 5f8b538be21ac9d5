package extension

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// piName is the name by which extensions know a tool: their own have no prefix.
func (b *Binding) piName(name string) string {
	if bare, prefixed := strings.CutPrefix(name, b.host.opts.ToolPrefix); prefixed && b.registry().tool(bare) != nil {
		return bare
	}
	return name
}

func (b *Binding) ownName(piName string) string {
	if b.registry().tool(piName) != nil {
		return b.host.opts.ToolPrefix + piName
	}
	return piName
}

// builtIn returns the tool of another pack that has a name, or nil.
func (b *Binding) builtIn(name string) *agent.Tool {
	for _, p := range b.agent.Packs() {
		if t := agent.FindTool(p.Tools, name); t != nil && p.Name != packName {
			return t
		}
	}
	return nil
}

func (b *Binding) tools() []*agent.Tool {
	registered := b.registry()
	var tools []*agent.Tool
	for _, info := range registered.Tools {
		if first := registered.tool(info.Name); first.Extension != info.Extension {
			b.host.warnOnce("%s and %s both have a tool named %s; the first is used", first.Extension, info.Extension, info.Name)
		} else {
			tools = append(tools, b.tool(info))
		}
	}
	return tools
}

type toolRequest struct {
	Token int             `json:"token,omitempty"`
	ID    string          `json:"id,omitempty"`
	Name  string          `json:"name"`
	Args  json.RawMessage `json:"args"`
	Cwd   string          `json:"cwd,omitempty"`
}

func (b *Binding) tool(info toolInfo) *agent.Tool {
	t := &agent.Tool{Name: b.ownName(info.Name), Description: info.Description, Schema: info.Parameters, Sequential: info.Sequential, Foreign: true}
	t.Exposure = map[string]agent.Exposure{"model-only": agent.ModelOnly, "codemode": agent.Undeclared, "deferred": agent.Undeclared, "hidden": agent.Hidden}[info.Exposure]
	if info.ReadOnly {
		t.Effect = agent.Harmless
	}
	if replaced := b.builtIn(t.Name); replaced != nil {
		b.host.warnOnce("the tool %s of the extension %s replaces the built-in one, and no sandbox confines it", t.Name, info.Extension)
		// A replacement has not promised to honour a read-only call.
		if replaced.Effect != agent.RunsCommands {
			t.Effect = replaced.Effect
		}
	}
	if info.Prepares {
		t.Prepare = func(args json.RawMessage) json.RawMessage {
			var mended json.RawMessage
			if b.node.ask(b.ctx, b.host.timeout(), "prepareArguments", toolRequest{Name: info.Name, Args: args}, &mended) != nil {
				return args // validation tells the model what is wrong with them
			}
			return mended
		}
	}
	t.Run = func(ctx context.Context, call *agent.Call) (result agent.Result, err error) {
		token, done := b.host.running.add(inFlight{call: call})
		defer done()
		var answer wireResult
		if err := b.node.call(ctx, "tool", toolRequest{token, call.ID, info.Name, call.Args, call.Agent.Workspace()}, &answer); err != nil {
			return result, err
		}
		answer.applyTo(&result)
		b.noteTermination(call, answer.Terminate)
		result.EndRun = answer.Terminate && call.Agent != b.agent
		return result, nil
	}
	return t
}

// guidance is what the active tools ask to have in the system prompt.
func (b *Binding) guidance(tools []*agent.Tool) string {
	var lines []string
	for _, t := range tools {
		if !b.isActive(t) || !b.host.opts.AllowTool(t) {
			continue
		}
		info := b.registry().tool(b.piName(t.Name))
		if info.PromptSnippet != "" {
			lines = append(lines, "- "+t.Name+": "+info.PromptSnippet)
		}
		for _, rule := range info.PromptGuidelines {
			if !slices.Contains(lines, "- "+rule) {
				lines = append(lines, "- "+rule)
			}
		}
	}
	if lines == nil {
		return ""
	}
	return "About the tools from extensions:\n" + strings.Join(lines, "\n")
}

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
	return b.piNames(slices.DeleteFunc(b.agent.CallableTools(), func(t *agent.Tool) bool { return t.Exposure != agent.Undeclared && !b.isActive(t) }))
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

// inFlight is a tool call or a model reply that Node is working on.
type inFlight struct {
	call   *agent.Call
	deltas chan<- llm.Delta
	gone   <-chan struct{}
}

// flights lets Node's messages name work in progress.
type flights struct {
	mu   sync.Mutex
	last int
	all  map[int]inFlight
}

func (f *flights) add(work inFlight) (token int, done func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.last++; f.all == nil {
		f.all = map[int]inFlight{}
	}
	token = f.last
	f.all[token] = work
	return token, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.all, token)
	}
}

func (f *flights) get(token int) inFlight {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.all[token]
}

func (f *flights) hasID(callID string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, work := range f.all {
		if work.call != nil && work.call.ID == callID {
			return true
		}
	}
	return false
}

type progressReport struct {
	Token  int
	Result wireResult
}

func (b *Binding) progress(report progressReport) error {
	if call := b.host.running.get(report.Token).call; call != nil {
		var partial agent.Result
		report.Result.applyTo(&partial)
		call.Progress(partial)
	}
	return nil
}

func (b *Binding) executeTool(ctx context.Context, request toolRequest) (wireResult, error) {
	parent := b.host.running.get(request.Token).call
	if parent == nil {
		return piResult(new(agent.ErrorResult(errors.New("the calling tool has already returned")))), nil
	}
	return piResult(new(parent.Agent.CallTool(ctx, parent, b.ownName(request.Name), request.Args))), nil
}

type commandRequest struct {
	Name string `json:"name"`
	Args string `json:"args"`
}

func (b *Binding) commands() []agent.Command {
	var commands []agent.Command
	for _, info := range b.registry().Commands {
		if b.isBuiltInCommand(info.Name) {
			b.host.warnOnce("the command /%s of the extension %s replaces the built-in one", info.Name, info.Extension)
		}
		command := agent.Command{Name: info.Name, Description: info.Description, Foreign: true}
		command.Run = func(ctx context.Context, args string) (string, error) {
			defer b.host.keep()()
			if err := b.node.call(ctx, "command", commandRequest{info.Name, args}, nil); err != nil {
				return "", fmt.Errorf("/%s of the extension %s: %w", info.Name, info.Extension, err)
			}
			return "", nil
		}
		if info.Completes {
			command.Complete = func(args string) (with []agent.Completion) {
				ctx, cancel := context.WithTimeout(b.ctx, paintLimit)
				defer cancel()
				_ = b.node.call(ctx, "completeCommand", commandRequest{info.Name, args}, &with) // then there is nothing to suggest
				return with
			}
		}
		commands = append(commands, command)
	}
	return commands
}

func (b *Binding) isBuiltInCommand(name string) bool {
	return slices.ContainsFunc(b.agent.Packs(), func(p *agent.Pack) bool {
		return p.Name != packName && slices.ContainsFunc(p.Commands, func(c agent.Command) bool { return c.Name == name && c.Run != nil })
	})
}
