package plan

import (
	"context"
	"errors"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
)

// The further answers to a review.
const (
	choiceGoal = "Approve as a goal"
	choiceEdit = "Edit…"
)

type exitArgs struct {
	Plan string `json:"plan" doc:"Markdown"`
}

// decision is the user's answer to a plan, which they may have edited.
type decision struct {
	api.Answer
	plan string
}

type asker func(context.Context, api.Question) (api.Answer, error)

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
	if err := p.replacePlan(in.Plan); err != nil {
		return err
	}
	call.Approved, err = p.decide(ctx, call.Ask, in.Plan)
	if errors.Is(err, agent.ErrNobodyToAsk) {
		return errors.New("nobody is here to approve the plan, so plan mode stays on; give the plan as your reply, and the user can answer with /plan approve or /plan off; call this again whenever the plan changes, since they approve the last one given here")
	}
	return err
}

// decide shows the plan again after each edit, until the user approves or declines it.
func (p planner) decide(ctx context.Context, ask asker, plan string) (decision, error) {
	choices := []string{choiceGoal, choiceEdit}
	if p.opts.CanSetGoal() != nil {
		choices = choices[1:]
	}
	for {
		answer, err := ask(ctx, api.Question{Kind: api.Review, Title: "Approve this plan?", Detail: plan, Options: choices})
		if err != nil || answer.Key != choiceEdit {
			return decision{answer, plan}, err
		}
		// A client that could show the review may still have no editor.
		if plan, err = p.edit(ctx, ask, plan); err != nil && !errors.Is(err, agent.ErrNobodyToAsk) {
			return decision{}, err
		}
	}
}

// edit stores and returns the user's version of a plan. Dismissing the editor, or emptying it, changes nothing.
func (p planner) edit(ctx context.Context, ask asker, plan string) (string, error) {
	answer, err := ask(ctx, api.Question{Kind: api.Edit, Title: "Edit the plan", Default: plan})
	if err != nil || !answer.OK || strings.TrimSpace(answer.Text) == "" || answer.Text == plan {
		return plan, err
	}
	return answer.Text, p.replacePlan(answer.Text)
}

func (p planner) exit(_ context.Context, call *agent.Call, in exitArgs) (agent.Result, error) {
	d := call.Approved.(decision)
	var edited string
	if d.plan != in.Plan {
		edited = "\nThe user edited the plan. It now reads:\n" + d.plan
	}
	if d.OK {
		if err := p.approve(d.plan, d.Key == choiceGoal, ""); err != nil {
			return agent.Result{}, err
		}
		approved := agent.GistResult("The user approved the plan, and plan mode is off. Carry it out."+edited, "Approved")
		if edited != "" {
			approved.SetDetail("plan", d.plan)
		}
		return approved, nil
	}
	next := "Ask the user what should change."
	if d.Text != "" {
		next = "The user's feedback:\n" + d.Text
	}
	declined := agent.DeclinedResult("Not approved; plan mode stays on. " + next + edited)
	declined.SetDetail("gist", "Not approved; plan mode stays on.\n"+d.Text)
	return declined, nil
}

// approve ends plan mode, unless the goal that was asked for cannot be set.
func (p planner) approve(plan string, asGoal bool, check string) error {
	if asGoal {
		if err := p.opts.CanSetGoal(); err != nil {
			return err
		}
		// The objective holds the plan itself, so a later plan cannot change what the goal means.
		if err := p.opts.SetGoal("Carry out all of this plan: "+plan, check); err != nil {
			return err
		}
	}
	return modes.Append(p.agent.Log(), mode{Approved: plan})
}
