package subagent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/subagents"
)

const (
	defaultChangeWait = time.Minute
	leastChangeWait   = time.Second
)

type taskArgs struct {
	Task  string `json:"task"`
	Label string `json:"label,omitempty"`
}

type spawnArgs struct {
	taskArgs
	Cwd               string          `json:"cwd,omitempty"`
	OutputSchema      json.RawMessage `json:"output_schema,omitempty" schema:"{\"type\":\"object\",\"description\":\"JSON Schema of its result\"}"`
	RequireStructured bool            `json:"require_structured,omitempty"`
	subagents.Choices
}

type targetArgs struct {
	AgentID string `json:"agent_id"`
}

type messageArgs struct {
	targetArgs
	Message string `json:"message"`
}

type sendArgs struct {
	messageArgs
	DeliverAs string `json:"deliver_as,omitempty" enum:"steer,followUp"`
}

type listArgs struct {
	Scope string `json:"scope,omitempty" enum:"children,descendants"`
}

type waitArgs struct {
	AgentID   string  `json:"agent_id,omitempty"`
	TimeoutMs float64 `json:"timeout_ms,omitempty" doc:"Longest wait; the child works on"`
}

const (
	forkDescription      = "Delegate a task to a background agent that has seen your finished turns, but nothing of the present one, so put that in task. Its result arrives as a notice."
	interruptDescription = "Stop a live child and those below it; it stays resumable."
)

// Tools gives the root the tools with which it delegates.
func (c *Children) Tools() *agent.Pack {
	spawn := func(fork bool) func(context.Context, *agent.Call, spawnArgs) (agent.Result, error) {
		return func(ctx context.Context, call *agent.Call, in spawnArgs) (agent.Result, error) {
			if call.ReadOnly && in.Isolated() {
				return agent.Result{}, errWorktreeWrites
			}
			return c.start(ctx, subagents.Spec{
				Task: in.Task, Label: in.Label, Fork: fork, Cwd: in.Cwd, Choices: in.Choices, OutputSchema: in.OutputSchema, RequireStructured: in.RequireStructured,
			})
		}
	}
	fork := agent.NewTool("subagent_fork", forkDescription, agent.RunsCommands, spawn(true))
	fork.Omit(nil, "preset") // it keeps its parent's setup
	tools := []*agent.Tool{
		agent.NewTool("subagent", "Delegate to a background agent with file tools and bash. It sees only task. "+
			"Its result comes as a notice; do not poll. isolation gives it a copy of your files."+c.presetsNote(), agent.RunsCommands, spawn(false)),
		fork,
		agent.NewTool("send_message", "Message a child (id, label or name), resuming it if it has ended. Returns no reply. With deliver_as followUp, it reads the message once its present work is done.", agent.Harmless,
			func(ctx context.Context, _ *agent.Call, in sendArgs) (agent.Result, error) {
				return c.send(ctx, "", in.messageArgs, in.DeliverAs == "followUp")
			}),
		c.interruptTool(""),
		agent.NewTool("merge_agent", "Merge an isolated child's changes into your files. A conflict changes nothing.", agent.ChangesFiles,
			func(ctx context.Context, _ *agent.Call, in targetArgs) (agent.Result, error) {
				told, _, err := c.merge(ctx, in.AgentID)
				return toldUnless(err, agent.TextResult(told))
			}),
		agent.NewTool("list_agents", "List your agents and their status.", agent.Harmless, c.list),
		agent.NewTool("wait_agent", "Wait for a child's result, or fetch it again. Without agent_id, wait for any start, end, message or task change.", agent.Harmless, c.wait),
		agent.NewTool("agent_status", "A child's progress and latest text.", agent.Harmless, func(_ context.Context, _ *agent.Call, in targetArgs) (agent.Result, error) {
			r, err := c.tree.Find(in.AgentID)
			return toldUnless(err, agent.GistResult(status(r), stateGist(r)+"\n"+cmp.Or(r.Error, r.LatestText, r.ResultText)))
		}),
		agent.NewTool("list_subagent_models", "List the models that a child may use.", agent.Harmless, c.listModels),
	}
	return &agent.Pack{Tools: forModelOnly(c.withExternal(c.naming(tools)))}
}

// childTools are the same controls, as far as a child's place in the tree reaches.
func (c *Children) childTools(self subagents.Record) []*agent.Tool {
	if self.Role == subagents.RoleAuditor {
		return nil // the one audited must not be able to argue with it, nor it to hand on its job
	}
	tools := []*agent.Tool{
		agent.NewTool("send_message", `Message "parent", "lead", your own child or, as a teammate, another by name. Returns no reply. Not for your final report.`, agent.Harmless,
			func(ctx context.Context, _ *agent.Call, in messageArgs) (agent.Result, error) {
				return c.send(ctx, self.ID, in, false)
			}),
		agent.NewTool("list_agents", "List your children and, for a teammate, the team.", agent.Harmless, func(context.Context, *agent.Call, struct{}) (agent.Result, error) {
			return listOf(c.tree.List(), false, func(r subagents.Record) bool {
				return r.ParentID == self.ID || r.Role == subagents.RoleTeammate && self.Role == subagents.RoleTeammate
			}), nil
		}),
	}
	if self.Depth >= c.opts.Config.MaxSubagentDepth {
		return forModelOnly(tools)
	}
	spawn := func(name, description string, fork bool) *agent.Tool {
		return agent.NewTool(name, description, agent.Harmless, func(ctx context.Context, _ *agent.Call, in taskArgs) (agent.Result, error) {
			return c.start(ctx, subagents.Spec{Parent: self.ID, Task: in.Task, Label: in.Label, Fork: fork})
		})
	}
	delegating := []*agent.Tool{
		spawn("subagent", "Delegate a task to a background agent that sees none of this conversation. To wait for it, end your turn: its result wakes you.", false),
		spawn("subagent_fork", forkDescription, true), c.interruptTool(self.ID),
	}
	// What the user has turned off for the lead is off for all.
	leads := c.root.Tools()
	return forModelOnly(append(tools, slices.DeleteFunc(delegating, func(t *agent.Tool) bool { return agent.FindTool(leads, t.Name) == nil })...))
}

func forModelOnly(tools []*agent.Tool) []*agent.Tool {
	for _, t := range tools {
		// Apart from a wait, a timeout here is a child's, which may be hours.
		t.ForModelOnly().Detached = t.Name != "wait_agent"
		t.Ignores = []string{"run_in_background", "subagent_type", "agent_type"}
	}
	return tools
}

func (c *Children) presetsNote() string {
	var note strings.Builder
	presets := c.opts.Config.SubagentPresets
	for _, name := range slices.Sorted(maps.Keys(presets)) {
		fmt.Fprintf(&note, "\npreset %s: %s", name, presets[name].Description)
	}
	if len(c.opts.Runners) > 0 {
		fmt.Fprintf(&note, "\nrunner isolates it on another machine: %s", strings.Join(slices.Sorted(maps.Keys(c.opts.Runners)), ", "))
	}
	return note.String()
}

func (c *Children) start(ctx context.Context, spec subagents.Spec) (agent.Result, error) {
	r, err := c.tree.Start(ctx, spec)
	if err != nil {
		return agent.Result{}, err
	}
	return agent.GistResult(r.Started(), r.StartedGist()), nil
}

func (c *Children) send(ctx context.Context, from string, in messageArgs, followUp bool) (agent.Result, error) {
	if from == subagents.User {
		c.opts.Rouse() // or the child's report, even of a failure, would wait for the next prompt
	}
	receipt, err := c.tree.Send(ctx, from, in.AgentID, in.Message, followUp)
	if receipt.Resumed {
		return toldUnless(err, agent.GistResult(fmt.Sprintf("Message %s accepted; it resumed %s.", receipt.ID, in.AgentID), "Resumed with: "+in.Message))
	}
	return toldUnless(err, agent.GistResult(fmt.Sprintf("Message %s accepted for %s.", receipt.ID, in.AgentID), "Sent: "+in.Message))
}

func (c *Children) interruptTool(by string) *agent.Tool {
	return agent.NewTool("interrupt_agent", interruptDescription, agent.Harmless, func(ctx context.Context, _ *agent.Call, in targetArgs) (agent.Result, error) {
		return c.interrupt(ctx, by, in.AgentID)
	})
}

func (c *Children) interrupt(ctx context.Context, by, address string) (agent.Result, error) {
	report, err := c.tree.Interrupt(ctx, by, address)
	return toldUnless(err, agent.GistResult(fmt.Sprintf("Agent %s has stopped [%s].", address, report.State()), "Stopped "+report.Title()))
}

func (c *Children) list(_ context.Context, _ *agent.Call, in listArgs) (agent.Result, error) {
	all := in.Scope == "descendants"
	return listOf(c.tree.List(), all, func(r subagents.Record) bool { return all || r.Depth == 1 }), nil
}

func (c *Children) listModels(context.Context, *agent.Call, struct{}) (string, error) {
	allowed := slices.DeleteFunc(c.opts.Catalog.Available(), func(m *config.Model) bool { return !c.allows(m) })
	return cmp.Or(strings.Join(routes(allowed), "\n"), "No model may be named; leave model out to use your own."), nil
}

func (c *Children) wait(ctx context.Context, _ *agent.Call, in waitArgs) (agent.Result, error) {
	limit := time.Duration(min(max(in.TimeoutMs, 0), 1<<31) * float64(time.Millisecond))
	if in.AgentID == "" {
		limit = max(cmp.Or(limit, defaultChangeWait), leastChangeWait)
	}
	expired := errors.New("the wait expired")
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, expired)
		defer cancel()
	}
	answer, err := c.await(ctx, in.AgentID)
	if err != nil && errors.Is(context.Cause(ctx), expired) {
		return agent.GistResult("timeout: nothing was stopped, and a notice will still come.", "Still working"), nil
	}
	return answer, err
}

func (c *Children) await(ctx context.Context, address string) (agent.Result, error) {
	if address != "" {
		report, err := c.tree.Wait(ctx, address)
		return toldUnless(err, agent.GistResult(wholeOutcome(report), reportGist(report)))
	}
	changes := c.tree.Changes()
	if len(c.tree.Outstanding()) == 0 {
		return agent.GistResult("noProgress: no agent is live, so there is nothing to wait for.", "No agent is working"), nil
	}
	changed := agent.GistResult("changed", "An agent has news")
	// News that came while the model was writing this call would otherwise sit behind the wait.
	if slices.ContainsFunc(c.root.Notices(), func(n agent.Notice) bool { return n.Kind == kindMessage || n.Kind == kindNotice }) {
		return changed, nil
	}
	select {
	case <-changes:
		return changed, nil
	case <-ctx.Done():
		return agent.Result{}, ctx.Err()
	}
}
