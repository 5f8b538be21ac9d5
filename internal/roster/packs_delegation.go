package roster

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/subagents"
	"github.com/pi-dsh/pi-dsh/tools/rules"
	"github.com/pi-dsh/pi-dsh/tools/subagent"
	"github.com/pi-dsh/pi-dsh/tools/team"
	"github.com/pi-dsh/pi-dsh/tools/workflow"
)

// delegationState is made on first use, since the goal and workflows need
// children even where the rows for delegating are left out.
type delegationState struct {
	once     sync.Once
	children *subagent.Children
	team     *team.Team
}

func delegationRows() []row {
	return []row{
		{name: "subagent", about: "Subagents, and other vendors' agents", build: func(s *Session) *agent.Pack { return s.delegates().children.Tools() },
			keys: strings.Fields("maxActiveSubagents maxSubagentDepth subagentTimeoutMs subagentModels subagentPresets externalSubagents worktreeSetup runners")},
		{name: "team", about: "Teammates and their task board", build: func(s *Session) *agent.Pack { return s.delegates().team.Pack() },
			keys: []string{"maxTeamMembers", "maxTeamTasks"}, needs: []string{"subagent"}},
	}
}

// Tree returns the root's tree of children.
func (s *Session) Tree() *subagents.Tree { return s.root.delegates().children.Tree() }

func (s *Session) delegates() *delegationState {
	d := &s.delegation
	d.once.Do(func() {
		d.children = subagent.New(s.Agent, subagent.Options{
			Config: s.Config(), Catalog: s.App.Catalog, Notifier: s.Inbox, Rouse: s.Inbox.Rouse, Sandbox: s.Sandbox, Build: s.buildChild,
			Places: s.childPlaces(), Runners: s.runners(), Rules: func() string { return rules.ForModel(s.Log()) }, Prompt: s.childPrompt,
			CheckBudget: func() error {
				_, _, err := s.budgetLeft()
				return err
			},
			Replaced:     func() map[string]bool { return workflow.Replaced(s.Log()) },
			TeammatePack: func(self subagents.Record) *agent.Pack { return d.team.TeammatePack(self) },
		})
		d.team = team.New(s.Agent, d.children.Tree(), s.Config().MaxTeamTasks)
		s.Install(d.children.Pack())
	})
	return d
}

func (s *Session) buildChild(ctx context.Context, b subagent.Blueprint) error {
	_, err := s.newChild(ctx, childOptions{
		log: b.Log, name: b.Name, role: b.Role, parent: b.Parent, cwd: b.Cwd, sandbox: b.Sandbox, place: b.Place, choice: b.Choice, allow: b.Allow,
		packs: func(child *Session) []*agent.Pack { return b.Packs(child.Agent) },
	})
	return err
}

func (s *Session) childPrompt(own string) string {
	if b := s.App.binding.Load(); b != nil {
		return b.ChildPrompt(own)
	}
	return own
}

// audit is the goal's [goal.Auditor].
func (s *Session) audit(ctx context.Context, task string, schema json.RawMessage) (json.RawMessage, error) {
	return s.askReadOnly(ctx, "goal-auditor", task, schema)
}

// askReadOnly has a child that can change nothing answer in the shape of schema.
// If every agent slot is in use, it waits for one instead of failing.
func (s *Session) askReadOnly(ctx context.Context, label, task string, schema json.RawMessage) (json.RawMessage, error) {
	return s.askReadOnlyUnder(ctx, "", label, task, schema)
}

// askReadOnlyUnder is askReadOnly in the folder of a live child.
func (s *Session) askReadOnlyUnder(ctx context.Context, parent, label, task string, schema json.RawMessage) (json.RawMessage, error) {
	report, err := s.Tree().Run(ctx, subagents.Spec{
		Parent: parent, Task: task, Label: label, Role: subagents.RoleAuditor, OutputSchema: schema, RequireStructured: true, Queue: true,
		Tools: []string{"read", "grep", "find", "ls", "bash"}, ReadOnly: true,
	})
	switch {
	case err != nil:
		return nil, err
	case report.Err != nil:
		return nil, report.Err
	case report.Status != subagents.Completed:
		return nil, fmt.Errorf("the %s ended as %s", label, report.State())
	}
	return report.Data, nil
}
