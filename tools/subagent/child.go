package subagent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/subagents"
)

var errStopped = errors.New("the agent was stopped")

// child is an agent at work for one activation. It is a [subagents.Worker].
type child struct {
	family *Children
	record subagents.Record
	agent  *agent.Agent
	system string // of a fork, which is its parent's
	// reminders, which belongs to the loop, counts the requests for a structured result.
	reminders int
	remnants  remnants

	mu sync.Mutex
	// stopped is final, so that no late message can start another run.
	stopped bool
	failure error
	data    json.RawMessage
	final   *subagents.Progress // set before the log closes
}

func (c *Children) openChild(ctx context.Context, r subagents.Record, parent *agent.Agent) (subagents.Worker, error) {
	choice, err := c.choiceOf(r, parent)
	if err != nil {
		return nil, err
	}
	log, err := openLog(r, parent)
	if err != nil {
		return nil, err
	}
	w := &child{family: c, record: r}
	blueprint := Blueprint{Parent: parent, Log: log, Name: r.Title(), Role: r.Role, Cwd: r.Cwd, Sandbox: c.SandboxOf(r), Place: c.tree.Place(r.ID), Choice: choice, Packs: w.packs}
	if r.Tools != nil {
		blueprint.Allow = func(t *agent.Tool) bool { return slices.Contains(r.Tools, t.Name) }
	}
	if err = c.opts.Build(ctx, blueprint); err != nil {
		return nil, err
	}
	for _, name := range r.Tools {
		if r.Preset != "" && agent.FindTool(w.agent.AllTools(), name) == nil {
			c.root.Warn("the preset %s lists the tool %q, which children do not have", r.Preset, name)
		}
	}
	w.agent.Attend(func(e agent.Event) {
		switch e.Type {
		case agent.Warning:
			c.root.Warn("%s: %s", r.Title(), e.Text)
		case agent.MessageEnd:
			c.root.Changed()
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.live[r.ID] = w
	return w, nil
}

func openLog(r subagents.Record, parent *agent.Agent) (*session.Log, error) {
	opts := session.Options{Cwd: r.Cwd, Path: r.SessionFile, ID: r.ID}
	switch {
	case r.Activation > 1:
		log, err := session.Open(r.SessionFile)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", subagents.ErrNotResumable, err)
		}
		if _, err := log.Append(session.Record{Type: session.TypeCustom, CustomType: activationType}); err != nil {
			return nil, errors.Join(err, log.Close())
		}
		return log, nil
	case r.Provider == subagents.ProviderFork:
		return parent.Log().Fork(lastFinishedTurn(parent.Log()), opts)
	}
	return session.New(opts), nil
}

func (c *child) packs(a *agent.Agent) []*agent.Pack {
	c.agent, c.remnants.find = a, func() []jobs.Remnant { return c.family.tree.Remnants(c.record.ID) }
	forbidWidening(a.AllTools())
	pack := &agent.Pack{
		Name:  "child",
		Tools: append(c.family.childTools(c.record), c.structuredOutput()),
		State: c.family.opts.Rules,
		Hooks: agent.Hooks{BeforeRun: c.setPrompt, AfterCall: c.remnants.noteCall, AfterStep: c.askForMore, AfterRun: c.afterRun},
	}
	if c.record.ReadOnly {
		pack.Hooks.Gate = onlyRead
	}
	if c.forked() {
		c.shareParentsPrefix(&pack.Hooks)
	} else {
		pack.Guidance = c.briefing()
	}
	if c.record.Role == subagents.RoleTeammate {
		return []*agent.Pack{pack, c.family.opts.TeammatePack(c.record)}
	}
	return []*agent.Pack{pack}
}

func (c *child) setPrompt(_ context.Context, run *agent.Run) error {
	run.System = c.family.opts.Prompt(cmp.Or(c.system, c.agent.SystemPrompt()))
	return nil
}

func onlyRead(_ context.Context, call *agent.Call) error {
	if call.ReadOnly = true; call.Tool.Effect != agent.Harmless && call.Tool.Effect != agent.RunsCommands {
		return fmt.Errorf("%s is refused: you may only read", call.Name)
	}
	return nil
}

func (c *child) briefing() string {
	r := c.record
	lines := []string{"You are a subagent: another agent has delegated one task to you, and no user is there to answer questions. " +
		"Your final reply is your report to that agent, which has seen none of your work, so make it complete, and say plainly what failed or was not checked. " +
		"Only the tools that you are shown or can load exist, whatever else is mentioned. Your working folder is " + c.family.folderOf(r) + "."}
	if r.Changes.Recorded() {
		lines = append(lines, "It is in your own copy of the project. Whatever you change there can be merged back, committed or not, except files that git ignores. "+
			"The original, "+r.Changes.Root+", is out of bounds: where your task names a path in it, use the same path in your copy.")
	} else if r.Workspace != "" {
		lines = append(lines, "It is in a git worktree apart from the main checkout. Change files only within "+r.Workspace+".")
	}
	if note := r.StartNote(); note != "" {
		lines = append(lines, note)
	}
	if r.Check != "" {
		lines = append(lines, "When you finish, what you left running is stopped and this check is run there, and you go on working until it passes: "+r.Check)
	}
	if r.Role == subagents.RoleTeammate {
		lines = append(lines, fmt.Sprintf("You are the teammate %q (%s). Claim a task on the board before you work on it, and complete it after. "+
			"If you must wait for somebody, tell them and end your turn; their message will wake you.", r.Name, cmp.Or(r.Description, "no fixed role")))
	}
	if r.RequireStructured || r.OutputSchema != nil {
		lines = append(lines, "Finish by calling structured_output, once, with your result. A reply in prose does not replace it.")
	}
	if extra := c.family.opts.Config.SubagentPresets[r.Preset].SystemAppend; extra != "" {
		lines = append(lines, extra)
	}
	return strings.Join(lines, "\n")
}

func (c *child) stop(cause error) {
	c.agent.Shut()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopped {
		c.stopped, c.failure = true, cause
	}
}

func (c *child) afterRun(_ *agent.Run, outcome agent.Outcome) {
	if outcome.Status != agent.Completed {
		c.stop(cmp.Or(outcome.Err, errStopped))
	}
}

func (c *child) Wait(ctx context.Context) (bool, error) {
	_, err := c.agent.Wait(ctx)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		c.stop(err)
		c.agent.Abort()
		_, _ = c.agent.Wait(context.Background()) // fails only when its context ends
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stopped, c.failure
}

func (c *child) Progress() subagents.Progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.final != nil {
		return *c.final
	}
	return progressOf(c.agent.Log())
}

func (c *child) Close() subagents.Result {
	c.stop(nil)
	progress := progressOf(c.agent.Log())
	tools := c.agent.AllTools()
	c.mu.Lock()
	result := resultOf(c.agent.Log(), c.agent.Queued(), tools, c.failure != nil)
	c.final, result.Data = &progress, c.data
	c.mu.Unlock()
	if c.record.RequireStructured && result.Data == nil {
		result.Err = errors.New("it ended without calling structured_output, which was required")
	}
	c.family.mu.Lock()
	delete(c.family.live, c.record.ID)
	c.family.mu.Unlock()
	if err := c.agent.Close(); err != nil {
		c.family.root.Warn("%s did not close cleanly: %v", c.record.Title(), err)
	}
	return result
}
