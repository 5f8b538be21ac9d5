// Package plan is the pack for plan mode, in which nothing changes until the user approves a plan.
package plan

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/internal/rank"
)

type mode struct {
	Active bool   `json:"active"`
	Prompt string `json:"prompt,omitempty"`
	// Approved is the plan whose approval ended the mode.
	Approved string `json:"approved,omitempty"`
	// Proposed is the plan that waits for approval.
	Proposed string `json:"proposed,omitempty"`
}

func (m mode) plan() string { return cmp.Or(m.Proposed, m.Approved) }

// toldChars is how much of an approved plan the model is reminded of.
const toldChars = 20_000

var modes = session.NewSnapshot[mode]("pi-dsh/plan", session.OnBranch)

var approvals = session.NewFold("pi-dsh/plan", session.OnBranch, func(last string, m mode) string { return cmp.Or(m.Approved, last) })

// Approved returns the last plan that the user approved, or "".
func Approved(log *session.Log) string { return approvals.Get(log) }

// Active reports whether plan mode is on.
func Active(log *session.Log) bool { return modes.Get(log).Active }

// Options connect plans to goals.
type Options struct {
	// CanSetGoal says why a plan cannot become the goal now, or nil.
	CanSetGoal func() error
	SetGoal    func(objective, check string) error
	// CutCheck splits a command's text at --check, as /goal does.
	CutCheck func(args string) (before, check string, found bool)
}

type planner struct {
	agent *agent.Agent
	opts  Options
}

// Pack gives an agent /plan and exit_plan_mode. Its gate binds children and programs too.
func Pack(a *agent.Agent, opts Options) *agent.Pack {
	p := planner{a, opts}
	exit := agent.NewTool("exit_plan_mode", "In plan mode only: show the user your finished plan for approval.", agent.Harmless, p.exit).ForModelOnly()
	exit.Sequential, exit.Approve = true, p.review
	return &agent.Pack{
		Name:      "plan",
		Tools:     []*agent.Tool{exit},
		State:     p.state,
		Inherited: agent.Hooks{Gate: p.gate, BeforeStep: p.tellChild},
		Commands: []agent.Command{{
			Name: "plan", Description: "Plan before changing anything", Usage: "[task] | show | edit | approve | goal [--check <command>] | off",
			Complete: agent.CompleteFrom("show", "edit", "approve", "goal", "off"), Run: p.command,
		}},
		Widgets:  p.widgets,
		LeftOpen: p.leftOpen,
	}
}

func (p planner) leftOpen() []string {
	if !p.mode().Active {
		return nil
	}
	return []string{"plan mode is on, so nothing can change until /plan approve or /plan off"}
}

func (p planner) widgets() []agent.Widget {
	m := p.mode()
	w := agent.Widget{ID: "plan", Title: "Plan", Rank: rank.Plan}
	if m.Active {
		w.Status = "plan"
	}
	if plan := m.plan(); plan != "" {
		heading, _, _ := strings.Cut(strings.TrimLeft(plan, "# \r\n"), "\n")
		w.Items = []agent.Item{{ID: "plan", Text: text.Clip(heading, 200), Past: true, Detail: func() string { return plan }}}
	} else if !m.Active {
		return nil
	}
	return []agent.Widget{w}
}

// replacePlan stores a proposal in plan mode, and otherwise changes the approved plan.
func (p planner) replacePlan(plan string) error {
	_, err := modes.Update(p.agent.Log(), func(m mode) (mode, error) {
		if m.Active {
			m.Proposed = plan
		} else {
			m.Approved = plan
		}
		return m, nil
	})
	return err
}

func (p planner) mode() mode { return modes.Get(p.agent.Log()) }

func (p planner) state() string {
	m := p.mode()
	if m.Approved != "" {
		return "The user approved this plan. Follow it until it is done, or until they say otherwise:\n" + text.Clip(m.Approved, toldChars)
	}
	if !m.Active {
		return ""
	}
	state := "Plan mode is on. Investigate without changing anything: edits are refused and commands run read-only. Then present your plan with exit_plan_mode."
	if m.Prompt != "" {
		state += "\nThe task to plan: " + text.Clip(m.Prompt, 1000)
	}
	if m.Proposed != "" {
		state += "\nThe plan so far, with any edits of the user's:\n" + text.Clip(m.Proposed, toldChars)
	}
	return state
}

// tellChild spares a child finding out from a refusal. The lead knows from its state.
func (p planner) tellChild(ctx context.Context, step *agent.Step) error {
	if step.Agent == p.agent || step.Run.Steps > 0 || !p.mode().Active || !step.Agent.AwaitsReply() {
		return nil
	}
	return step.Store(ctx, llm.NewCustom("pi-dsh/plan", "For this task plan mode is on: edits are refused and commands run read-only. Report what you would change.", false))
}

func (p planner) gate(_ context.Context, call *agent.Call) error {
	switch {
	case !p.mode().Active || call.Tool.Effect == agent.Harmless:
		return nil
	case call.Tool.Effect == agent.RunsCommands:
		call.ReadOnly = true
		return nil
	case call.Agent != p.agent:
		return fmt.Errorf("%s is refused in plan mode; report what you would change, for the lead to put to the user with exit_plan_mode", call.Name)
	}
	return fmt.Errorf("%s is refused in plan mode; finish investigating, then ask for approval with exit_plan_mode", call.Name)
}
