package subagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// maxToolName is what every provider accepts.
const maxToolName = 64

type externalArgs struct {
	taskArgs
	Cwd       string  `json:"cwd,omitempty"`
	TimeoutMs float64 `json:"timeout_ms,omitempty"`
	Isolation string  `json:"isolation,omitempty" enum:"worktree"`
}

// ExternalToolName names the tool for an entry of externalSubagents.
func ExternalToolName(entry string) string {
	return text.Head("subagent_"+strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, entry), maxToolName)
}

// withExternal adds a tool for each configured product.
func (c *Children) withExternal(tools []*agent.Tool) []*agent.Tool {
	entries := c.opts.Config.ExternalSubagents
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		tool := ExternalToolName(name)
		if agent.FindTool(tools, tool) != nil {
			c.root.Warn("externalSubagents.%s is left out, because there is already a tool named %s; rename it", name, tool)
			continue
		}
		remote := entries[name].Cwd
		description := fmt.Sprintf("Delegate one self-contained task to %s, another agent product, on its own account. Its answer arrives as a notice. It takes no follow-up.", name)
		if remote != "" {
			description += " It always works in its own " + remote + "."
		}
		tools = append(tools, agent.NewTool(tool, description, agent.RunsCommands, func(ctx context.Context, call *agent.Call, in externalArgs) (agent.Result, error) {
			if remote != "" && in.Cwd != "" {
				return agent.Result{}, errors.New("it always works in its own " + remote + "; leave out cwd and isolation")
			}
			return c.start(ctx, subagents.Spec{
				External: name, Task: in.Task, Label: in.Label, Cwd: in.Cwd, ReadOnly: call.ReadOnly,
				Choices: subagents.Choices{TimeoutMs: in.TimeoutMs, Isolation: in.Isolation},
			})
		}))
		tools[len(tools)-1].Omit(func() bool { return remote != "" }, "cwd", "isolation")
		tools[len(tools)-1].Program = cmp.Or(entries[name].Command, strings.TrimSuffix(entries[name].Type, "-code"))
	}
	return tools
}

func (c *Children) resolveExternal(spec *subagents.Spec) error {
	entries := c.opts.Config.ExternalSubagents
	entry, known := entries[spec.External]
	switch {
	case !known:
		return fmt.Errorf("there is no external agent %q; externalSubagents has: %s", spec.External, cmp.Or(strings.Join(slices.Sorted(maps.Keys(entries)), ", "), "none"))
	case entry.Cwd != "" && (spec.Isolated() || spec.Check != ""):
		return errors.New("it always works in its own " + entry.Cwd + "; leave out cwd and isolation, and any check")
	case spec.Model != "" || spec.Preset != "" || spec.Thinking != "" || spec.OutputSchema != nil || spec.RequireStructured:
		return errors.New("an external agent takes no model, preset, thinking level or schema")
	}
	spec.Model = entry.Model
	return nil
}

// billed adds what a product says that it spent to the session's totals.
type billed struct {
	subagents.Worker
	root   *agent.Agent
	record subagents.Record
	rules  string
}

func (c *Children) openExternal(r subagents.Record) (subagents.Worker, error) {
	// Its requests pass no hook of ours, so its start is the only place to hold it to the budget.
	if err := c.opts.CheckBudget(); err != nil {
		return nil, err
	}
	return billed{c.tree.External(r, c.opts.Config.ExternalSubagents[r.Provider], c.SandboxOf(r), c.opts.Places.MarkOf(r.ID)), c.root, r, c.opts.Rules()}, nil
}

// Deliver adds the standing rules to the task, which is all that a product is told.
func (b billed) Deliver(m subagents.Message) error {
	if b.rules != "" && !m.Objection {
		m.Text += "\n\n" + b.rules
	}
	return b.Worker.Deliver(m)
}

func (b billed) Close() subagents.Result {
	result, spent := b.Worker.Close(), b.Progress()
	usage := llm.Usage{Input: spent.Tokens, TotalTokens: spent.Tokens, Cost: llm.Cost{Total: spent.Cost}}
	if err := b.root.RecordChildUsage(agent.Spender{ID: b.record.ID, Name: b.record.Title()}, b.record.Provider, b.record.Model, usage); err != nil {
		b.root.Warn("the spend of %s was not recorded: %v", b.record.Title(), err)
	}
	// It is not asked again: it takes no follow-up, and a second run could repeat its changes.
	if fault := agent.CheckAnswer(llm.Text(result.Text), nil); fault != nil && result.Err == nil {
		result.Text, result.Err = "", fmt.Errorf("it gave no answer: its reply %w", fault)
	}
	return result
}
