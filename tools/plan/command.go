package plan

import (
	"context"
	"errors"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

func (p planner) command(ctx context.Context, task string) (string, error) {
	switch verb := strings.ToLower(task); verb {
	case "off":
		return "Plan mode is off.", modes.Append(p.agent.Log(), mode{})
	case "show", "edit", "approve", "goal":
		return p.actOnPlan(ctx, verb, "")
	}
	// Taken for a new task, an approval would drop the plan and its check, and start no work.
	before, check, checked := p.opts.CutCheck(task)
	switch {
	case checked && isApproval(before) && check != "":
		return p.actOnPlan(ctx, "goal", check)
	case checked:
		return "", errors.New("give a check as you approve the plan, with /plan goal --check COMMAND; if --check is part of the task, put it in backticks")
	case task != "" && p.mode().Proposed != "" && isApproval(strings.TrimRight(strings.Fields(task)[0], ".,:;!")):
		return "", errors.New("only --check COMMAND may follow /plan approve or /plan goal; to plan a new task, begin it with another word")
	}
	next := mode{Active: true, Prompt: task}
	if task == "" {
		next.Proposed = p.mode().Proposed
	}
	if err := modes.Append(p.agent.Log(), next); err != nil || task == "" {
		return "Plan mode is on: nothing changes until you approve a plan.", err
	}
	_, err := p.agent.Submit(ctx, agent.Input{Content: llm.Text(task)})
	return "", err
}

func isApproval(word string) bool {
	return strings.EqualFold(word, "approve") || strings.EqualFold(word, "goal")
}

func (p planner) actOnPlan(ctx context.Context, verb, check string) (string, error) {
	plan := p.mode().plan()
	switch {
	case plan == "":
		return "", errors.New("there is no plan yet; ask for one with /plan <task>")
	case verb == "show":
		return plan, nil
	case verb == "edit":
		edited, err := p.edit(ctx, p.agent.Ask, plan)
		if edited == plan {
			return "The plan is unchanged.", err
		}
		return "The plan is saved.", err
	case p.agent.Busy(): // the model may be waiting for the same answer in a dialog
		return "", errors.New("the model is still working; answer its question, or stop it first")
	}
	if err := p.approve(plan, verb == "goal", check); err != nil {
		return "", err
	}
	if verb == "goal" {
		p.agent.Wake()
		return "The plan is now the goal.", nil
	}
	_, err := p.agent.Submit(ctx, agent.Input{Content: llm.Text("I approve the plan. Carry it out.")})
	return "", err
}
