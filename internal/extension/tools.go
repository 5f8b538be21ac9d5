package extension

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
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
	replaced := map[string][]string{}
	for _, info := range registered.Tools {
		if first := registered.tool(info.Name); first.Extension != info.Extension {
			b.host.warnOnce("%s and %s both have a tool named %s; the first is used", first.Extension, info.Extension, info.Name)
			continue
		}
		t := b.tool(info)
		if tools = append(tools, t); b.builtIn(t.Name) != nil {
			replaced[info.Extension] = append(replaced[info.Extension], t.Name)
		}
	}
	for _, extension := range slices.Sorted(maps.Keys(replaced)) {
		b.host.warnOnce("the extension %s replaces the built-in %s; the sandbox confines only what it runs through Pi's API", extension, strings.Join(replaced[extension], ", "))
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
	t := &agent.Tool{Name: b.ownName(info.Name), Description: info.Description, Schema: info.Parameters, Sequential: info.Sequential, Foreign: true, Source: info.Extension}
	t.Exposure = map[string]agent.Exposure{"model-only": agent.ModelOnly, "codemode": agent.Undeclared, "deferred": agent.Undeclared, "hidden": agent.Hidden}[info.Exposure]
	if info.ReadOnly {
		t.Effect = agent.Harmless
	}
	// A replacement for a shell has not promised to honour a read-only call.
	if replaced := b.builtIn(t.Name); replaced != nil && replaced.Effect != agent.RunsCommands {
		t.Effect = replaced.Effect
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
		token, done := b.host.running.add(inFlight{call: call, ctx: ctx})
		defer done()
		var answer wireResult
		b.settleLaunches()
		counted := b.countedRequests.Load()
		err = b.node.call(ctx, "tool", toolRequest{token, call.ID, info.Name, call.Args, call.Agent.Workspace()}, &answer)
		b.settleLaunches()
		if errors.Is(err, errDown) {
			b.noteOutage(call, err)
		}
		if err != nil {
			return result, err
		}
		answer.applyTo(&result)
		if b.countedRequests.Load() != counted {
			result.Usage = nil // it repeats the spend of the tool's agents, which the session has counted
		}
		b.noteTermination(call, answer.Terminate, nil)
		// A child must see the results of its reply's other calls before it ends.
		result.EndRun = answer.Terminate && call.Agent != b.agent && !result.IsError && len(call.Agent.LastCalls()) <= 1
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
