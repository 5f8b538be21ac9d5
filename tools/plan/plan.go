// Package plan is the pack for plan mode, in which nothing changes until the user approves a plan.
package plan

import (
	"cmp"
	"context"
	"errors"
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
}

var modes = session.NewSnapshot[mode]("pi-dsh/plan", session.OnBranch)

var approvals = session.NewFold("pi-dsh/plan", session.OnBranch, func(last string, m mode) string { return cmp.Or(m.Approved, last) })

// Approved returns the last plan that the user approved, or "".
func Approved(log *session.Log) string { return approvals.Get(log) }

// Active reports whether plan mode is on.
func Active(log *session.Log) bool { return modes.Get(log).Active }

type planner struct{ agent *agent.Agent }

type exitArgs struct {
	Plan string `json:"plan" doc:"Markdown"`
}

// Pack gives an agent /plan and exit_plan_mode. Its gate binds children and programs too.
func Pack(a *agent.Agent) *agent.Pack {
	p := planner{a}
	exit := agent.NewTool("exit_plan_mode", "In plan mode only: show the user your finished plan for approval.", agent.Harmless, p.exit).ForModelOnly()
	exit.Sequential, exit.Approve = true, p.review
	return &agent.Pack{
		Name:      "plan",
		Tools:     []*agent.Tool{exit},
		State:     p.state,
		Inherited: agent.Hooks{Gate: p.gate, BeforeStep: p.tellChild},
		Commands: []agent.Command{{
			Name: "plan", Description: "Plan before changing anything", Usage: "[task | off]", Complete: agent.CompleteFrom("off"), Run: p.command,
		}},
		Widgets: func() []agent.Widget {
			if !p.mode().Active {
				return nil
			}
			return []agent.Widget{{ID: "plan", Rank: rank.Plan, Status: "plan"}}
		},
	}
}

func (p planner) mode() mode { return modes.Get(p.agent.Log()) }

func (p planner) state() string {
	m := p.mode()
	if !m.Active {
		return ""
	}
	state := "Plan mode is on. Investigate without changing anything: edits are refused and commands run read-only. Then present your plan with exit_plan_mode."
	if m.Prompt != "" {
		state += "\nThe task to plan: " + text.Clip(m.Prompt, 1000)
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

func (p planner) review(ctx context.Context, call *agent.Call) error {
	in, err := agent.Args[exitArgs](call)
	switch {
	case err != nil:
		return err
	case !p.mode().Active:
		return errors.New("plan mode is not on; carry on with the work")
	case strings.TrimSpace(in.Plan) == "":
		return errors.New("the plan is empty; write it out in Markdown")
	}
	call.Approved, err = call.Ask(ctx, agent.Question{Kind: agent.Review, Title: "Approve this plan?", Detail: in.Plan})
	if errors.Is(err, agent.ErrNobodyToAsk) {
		return errors.New("nobody is here to approve the plan, so plan mode stays on; give the plan as your reply, and the user can leave with /plan off")
	}
	return err
}

func (p planner) exit(_ context.Context, call *agent.Call, in exitArgs) (agent.Result, error) {
	answer := call.Approved.(agent.Answer)
	if answer.OK {
		return agent.TextResult("The user approved the plan, and plan mode is off. Carry it out."), modes.Append(p.agent.Log(), mode{Approved: in.Plan})
	}
	next := "Ask the user what should change."
	if answer.Text != "" {
		next = "The user's feedback:\n" + answer.Text
	}
	return agent.DeclinedResult("Not approved; plan mode stays on. " + next), nil
}

func (p planner) command(ctx context.Context, task string) (string, error) {
	if strings.EqualFold(task, "off") {
		return "Plan mode is off.", modes.Append(p.agent.Log(), mode{})
	}
	if err := modes.Append(p.agent.Log(), mode{Active: true, Prompt: task}); err != nil || task == "" {
		return "Plan mode is on: nothing changes until you approve a plan.", err
	}
	_, err := p.agent.Submit(ctx, agent.Input{Content: llm.Text(task)})
	return "", err
}
