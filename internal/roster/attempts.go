package roster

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
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/subagents"
	"github.com/pi-dsh/pi-dsh/tools/goal"
	"github.com/pi-dsh/pi-dsh/tools/plan"
)

// maxAttempts is far above real use, and stops a slip of the finger from filling the disk.
const maxAttempts = 100

// attemptsType is the message that tells the model how the attempts ended.
const attemptsType = "pi-dsh/attempts"

// armAttempts carries out --attempts: the goal's first step is left to isolated children.
func (s *Session) armAttempts() error {
	opts := s.App.Options
	var err error
	switch {
	case opts.Attempts == 0 && opts.Runner == "":
		return nil
	case opts.Attempts == 0:
		err = errors.New("--runner says where attempts run; add --attempts")
	case opts.Attempts > maxAttempts:
		err = fmt.Errorf("--attempts may be %d at most", maxAttempts)
	case opts.Goal == "" || opts.Check == "":
		err = errors.New("--attempts needs --goal and --check, which decide the winner")
	case opts.Runner != "":
		err = s.Tree().CheckRunner(opts.Runner)
	}
	if err != nil {
		return api.UsageError{Err: err}
	}
	s.Tree() // installs the pack that shows and ends children
	done := false
	s.Install(&agent.Pack{Name: "attempts", Hooks: agent.Hooks{BeforeStep: func(ctx context.Context, step *agent.Step) error {
		objective, check, pursued := s.Goal.Pursued()
		if done || !pursued {
			return nil
		}
		if plan.Active(s.Log()) {
			return api.UsageError{Err: errors.New("no attempt can change anything in plan mode; end it first with /plan approve or /plan off")}
		}
		done = true
		news, err := s.runAttempts(ctx, attemptTask(objective, step.Inputs), check)
		if err != nil {
			return err
		}
		return step.Store(ctx, llm.NewCustom(attemptsType, news, false))
	}}})
	return nil
}

func attemptTask(objective string, inputs []*agent.Input) string {
	task := "Meet this objective in full. An auditor will judge your changes, and will reject any that weaken a test.\n<objective>\n" + objective + "\n</objective>"
	for _, input := range inputs {
		if input.Message == nil {
			task += "\n\nThe user adds:\n" + input.Content.Text()
		}
	}
	return task
}

// attempt is how one child's try at the goal ended.
type attempt struct {
	label  string
	report subagents.Report
	audit  goal.Audit
	err    error
}

// runAttempts merges the first attempt that passes, checks it here, and says so for the model.
func (s *Session) runAttempts(ctx context.Context, task, check string) (news string, err error) {
	all, winner := s.raceAttempts(ctx, task, check)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	defer s.tellOfKeptAttempts(all, winner)
	if winner == nil {
		return "", s.giveUpAttempts(all)
	}
	merged, err := s.Tree().Merge(ctx, winner.report.ID)
	if err != nil {
		// The model can do what the refusal asks for, and the goal stays unmet until it is proved here.
		refused := fmt.Sprintf("%s passed, but %v. Its work is kept as agent %s", winner.label, err, winner.report.ID)
		s.Warn("%s", refused)
		return refused + ", which merge_agent merges. Keep whatever work of the user's the objective does not ask to remove, and go on to meet the goal.", ctx.Err()
	}
	passed := fmt.Sprintf("Of %s, %s (%s) passed the check and the audit first. Merged %s.",
		text.Count(len(all), "attempt"), winner.label, merged.Model, text.Count(merged.Changes.Count, "file"))
	s.Inform("%s", passed)
	report := text.Clip(cmp.Or(winner.report.Text, string(winner.report.Data)), 8000)
	news = passed + "\n" + strings.Join(merged.Changes.Files, "\n") + "\nIts report:\n" + report + "\n\n"
	failure, err := s.Goal.Adopt(ctx, report)
	if failure != "" {
		s.Warn("the check or the audit fails in the workspace itself, so the goal goes on from the merged files")
		if note := merged.Changes.LeftOutNote(); note != "" {
			failure += "\nThe attempt worked in " + cmp.Or(merged.Runner, merged.Workspace) + ". " + strings.TrimSpace(note+"\n"+merged.Kept.Note())
		}
		return news + "In this workspace it does not hold. " + failure + "\nA merge carries no commits. Go on from these files to meet the goal.", err
	}
	return news + "The check and the audit pass in this workspace too, so the goal is complete. Call no tool; tell the user briefly what was done.", err
}

// raceAttempts returns once every attempt has ended. The first to pass stops the others.
func (s *Session) raceAttempts(ctx context.Context, task, check string) (all []*attempt, winner *attempt) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	opts := s.App.Options
	models, _ := s.App.Catalog.Scope(opts.Model.Models) // its warnings were shown at the start
	var running sync.WaitGroup
	var first sync.Once
	for i := range opts.Attempts {
		a := &attempt{label: fmt.Sprintf("attempt %d", i+1)}
		all = append(all, a)
		spec := subagents.Spec{
			Task: task, Label: a.label, Role: subagents.RoleAttempt, Queue: true, Check: check, Review: s.auditAttempt(a),
			Choices: subagents.Choices{Isolation: "worktree", Runner: opts.Runner},
		}
		if len(opts.Model.Models) > 0 && len(models) > 0 {
			choice := models[i%len(models)]
			spec.Model, spec.Thinking = choice.Model.Route(), string(choice.Thinking)
		}
		running.Go(func() {
			if a.report, a.err = s.Tree().Run(ctx, spec); a.report.Status == subagents.Completed && a.audit.Accepted {
				first.Do(func() { winner = a })
				stop()
			}
		})
	}
	running.Wait()
	return all, winner
}

// auditAttempt has the auditor work in the attempt's own place.
func (s *Session) auditAttempt(a *attempt) subagents.Review {
	return func(ctx context.Context, child subagents.Record, changes checkpoint.Span) (objection string, err error) {
		if changes.From == "" {
			return "", errors.New("the workspace is past the limits of checkpoints, so an attempt cannot be merged")
		}
		a.audit, objection = s.Goal.AuditAttempt(ctx, func(ctx context.Context, task string, schema json.RawMessage) (data json.RawMessage, _ error) {
			data, err = s.askReadOnlyUnder(ctx, child.ID, "goal-auditor", task, schema)
			return data, err
		}, changes)
		if ctx.Err() != nil || agent.IsFinal(err) {
			return "", cmp.Or(ctx.Err(), err)
		}
		return objection, nil
	}
}

func (s *Session) giveUpAttempts(all []*attempt) error {
	labelsByReason := map[string][]string{}
	for _, a := range all {
		err := cmp.Or(a.report.Err, a.err, errors.New(a.report.State()))
		if agent.IsFinal(err) {
			return err
		}
		reason := text.Clip(text.OneLine(err.Error()), 300)
		labelsByReason[reason] = append(labelsByReason[reason], a.label)
	}
	var reasons []string
	for reason, labels := range labelsByReason {
		reasons = append(reasons, strings.Join(labels, ", ")+": "+reason)
	}
	slices.Sort(reasons)
	return api.NewError(api.CodeGoalUnmet, s.Goal.GiveUp("no attempt passed, and nothing was merged ("+strings.Join(reasons, "; ")+")"))
}

func (s *Session) tellOfKeptAttempts(all []*attempt, winner *attempt) {
	var kept []string
	for _, a := range all {
		if a != winner && a.report.Changes.Unmerged() {
			kept = append(kept, a.label)
		}
	}
	if len(kept) > 0 {
		s.Inform("The changes of %s are kept, unmerged; /agents can show, merge or drop them.", strings.Join(kept, ", "))
	}
}
