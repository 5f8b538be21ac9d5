package roster

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/tools/budget"
	"github.com/pi-dsh/pi-dsh/tools/compact"
	"github.com/pi-dsh/pi-dsh/tools/goal"
	"github.com/pi-dsh/pi-dsh/tools/guard"
	"github.com/pi-dsh/pi-dsh/tools/openwork"
	"github.com/pi-dsh/pi-dsh/tools/plan"
	"github.com/pi-dsh/pi-dsh/tools/question"
	"github.com/pi-dsh/pi-dsh/tools/rules"
	"github.com/pi-dsh/pi-dsh/tools/todo"
)

func (s *Session) inboxPack() *agent.Pack { return s.Inbox.Pack() }

func (s *Session) todoPack() *agent.Pack {
	return todo.Pack(s.Agent, todo.Options{AllowParallel: s.Config().AllowParallelInProgress})
}

func (s *Session) openWorkPack() *agent.Pack {
	todos := todo.Unreminded(openwork.ReminderType)
	return openwork.Pack(s.Agent, openwork.Options{
		Todos: func() string { return todos(s.Log()) },
		// A plan's todos wait for its approval, and a goal's rounds remind the model already.
		MayStayOpen: func() bool { return plan.Active(s.Log()) || s.Goal != nil && s.Goal.Unfinished() },
		Unattended:  s.unattended,
	})
}

func (s *Session) planPack() *agent.Pack {
	return plan.Pack(s.Agent, plan.Options{
		SetGoal:  func(objective, check string) error { return s.Goal.Set(objective, check) },
		CutCheck: goal.CutCheck,
		CanSetGoal: func() error {
			switch {
			case s.Goal == nil:
				return errors.New("the goal pack is off, so a plan cannot become a goal")
			case s.Goal.Unfinished():
				return errors.New("there is an unfinished goal already; /goal clear removes it")
			}
			return nil
		},
	})
}

func (s *Session) rulesPack() *agent.Pack { return rules.Pack(s.Agent) }

func (s *Session) goalPack() *agent.Pack {
	s.Goal = goal.New(s.Agent, goal.Options{
		BlockedThreshold: s.Config().GoalBlockedThreshold, RunCheck: s.runCheck, Audit: s.audit, Unattended: s.unattended,
		Checkpoints: s.goalCheckpoints(), Project: s.Project().Workspace, Jobs: s.Jobs, Withheld: s.withheld, CheckBeforeIdle: s.checksGoalInRun,
		HasShutdownHandler: s.hasShutdownHandler, HasSettledHandler: s.hasSettledHandler, QuestionTool: question.ToolName,
		EndExtensions: func() {
			if s.whyLeft().Reason == Quit {
				s.App.projects.Close()
			}
		},
		Disproved: func(why error, driven bool) {
			if s.reminders != nil {
				s.reminders.FailCompleted(why, driven)
			}
		},
		ProofChanged: func() {
			if s.reminders != nil {
				s.reminders.FollowProof()
			}
		},
		Background: func() goal.Background {
			return goal.Background{Plan: plan.Approved(s.Log()), Rules: rules.Standing(s.Log()), OpenTodos: todo.Open(s.Log())}
		},
	})
	return s.Goal.Pack()
}

// unattended reports whether the program exits when the work is done, so that nothing can be left for later.
func (s *Session) unattended() bool {
	return s.App.Options.Mode == ModePrint || s.App.Options.Mode == ModeJSON || s.App.Detached()
}

// givesVerdict reports whether a program is told how the work ended. A person at the TUI sees for themselves what runs.
func (s *Session) givesVerdict() bool {
	return s.unattended() || s.runEndIsVerdict() || s.App.verdictsDue.Load() > 0
}

// ExpectVerdict says that somebody waits for a verdict, until done is called.
func (s *Session) ExpectVerdict() (done func()) {
	s.App.verdictsDue.Add(1)
	return func() { s.App.verdictsDue.Add(-1) }
}

// runEndIsVerdict reports whether the end of a run is taken for the verdict:
// by a program that reads the events, or by the history of a reminder that the run answers.
func (s *Session) runEndIsVerdict() bool {
	opts := s.App.Options
	streamed := (opts.Mode == ModeRPC || opts.Mode == ModeJSON) && !s.App.Detached()
	return streamed || s.reminders != nil && s.reminders.OutcomeDue()
}

// checksGoalInRun reports whether a goal's final check is the last part of a run, and is made again after
// extensions' agent_settled handlers. An unattended process needs neither for them, since its exit has a check.
func (s *Session) checksGoalInRun() bool {
	return s.runEndIsVerdict() || s.hasSettledHandler() && !s.unattended()
}

// armGoal carries out --goal and --check. The front end then starts the run, with a prompt or with Wake.
func (s *Session) armGoal(objective, check string) error {
	var err error
	switch {
	case objective == "" && check == "":
		return nil
	case s.Goal == nil:
		err = errors.New("--goal needs the goal pack, which this preset leaves out or which is disabled")
	case objective != "":
		err = s.Goal.Set(objective, check)
	case s.Goal.SetCheck(check) != nil:
		err = errors.New("--check needs a goal; add --goal")
	default:
		s.Goal.AnswerForGoal()
	}
	if err != nil {
		return api.UsageError{Err: err}
	}
	return nil
}

// runCheck is confined like the model's own commands, since it runs code that the model wrote.
func (s *Session) runCheck(ctx context.Context, command string) (string, int, error) {
	output := tailBuffer{limit: 64 << 10}
	exitCode, err := s.runConfined(ctx, command, &output)
	dotenv.LearnPrinted(output.String())
	return output.String(), exitCode, err
}

// tailBuffer keeps at least the last limit bytes written, and at most twice that.
type tailBuffer struct {
	buf   bytes.Buffer
	limit int
}

func (b *tailBuffer) Write(p []byte) (int, error) {
	if b.buf.Write(p); b.buf.Len() > 2*b.limit {
		b.buf.Next(b.buf.Len() - b.limit)
	}
	return len(p), nil
}

func (b *tailBuffer) String() string { return b.buf.String() }

func (s *Session) budgetPack() *agent.Pack {
	cfg, flags := s.Config(), s.App.Options
	return budget.Pack(s.Agent, budget.Limits{USD: cfg.BudgetUSD, Tokens: cfg.BudgetTokens}, budget.Limits{USD: flags.BudgetUSD, Tokens: flags.BudgetTokens})
}

func (s *Session) repeatPack() *agent.Pack { return guard.Repeats(s.Inbox) }

func (s *Session) deadlinePack() *agent.Pack {
	cfg := s.Config()
	opts := guard.DeadlineOptions{ByTool: map[string]time.Duration{}, Default: cfg.DefaultToolTimeout.Duration(), NotifyOnly: cfg.ToolTimeoutAction == "notify"}
	for name, limit := range cfg.ToolTimeouts {
		opts.ByTool[name] = limit.Duration()
	}
	return guard.Deadlines(opts, s.Inbox)
}

func (s *Session) spillPack() *agent.Pack {
	if s.Config().SpillMaxInlineTokens == 0 {
		return nil
	}
	return guard.Spill(s.Agent, s.Config().SpillMaxInlineTokens, "read", "read_image")
}

func (s *Session) compactPack() *agent.Pack {
	cfg := s.Config()
	return compact.Pack(s.Agent, compact.Options{
		PruneAtPercent: float64(cfg.PruneAtContextPercent), PruneAtChars: cfg.PruneThresholdChars,
		Manual:   func() bool { return !s.Switches()[api.AutoCompaction] },
		Settings: func() config.CompactionSettings { return s.Project().Settings.Compaction },
	})
}

// Compact summarises the older part of an idle session.
func (s *Session) Compact(ctx context.Context, instructions string) (*agent.Compaction, error) {
	return compact.Now(ctx, s.Agent, s.Project().Settings.Compaction, instructions)
}
