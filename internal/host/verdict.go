package host

import (
	"context"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/tools/goal"
	"github.com/pi-dsh/pi-dsh/tools/todo"
)

// facts are all that a verdict rests on.
type facts struct {
	// run is how the last run ended. One that gave no answer has failed.
	run agent.Outcome
	// unmetGoal says why the session's goal is not met; it is nil if it is, or if there is none.
	unmetGoal error
}

func gatherFacts(s *roster.Session, run agent.Outcome) facts {
	known := facts{run: run}
	if s.Goal != nil {
		known.unmetGoal = s.Goal.Unmet()
	} else if run.Reply != nil {
		known.unmetGoal = goal.UnmetWithoutPack(s.Log())
	}
	return known
}

// verdict decides how work ended, for every front end. Nil means success.
func verdict(known facts) error {
	switch {
	case known.run.Status == agent.Aborted:
		return api.ErrInterrupted
	case known.run.Status == agent.Failed:
		return known.run.Err
	case known.unmetGoal != nil:
		return api.NewError(api.CodeGoalUnmet, known.unmetGoal)
	}
	return nil
}

// conclude gives the outcome of a quiet session whose last run ended as run.
func conclude(s *roster.Session, run agent.Outcome) *api.Outcome {
	outcome := outcomeOf(run, verdict(gatherFacts(s, run)))
	outcome.OpenTodos = todo.Open(s.Log())
	return outcome
}

// describeSettled adds to the end of a run what goes on, and the verdict. That is the
// run's own outcome while awaited work may still meet a goal.
func describeSettled(s *roster.Session, e *api.Event, run agent.Outcome) {
	e.Work, e.Verdict = workOf(s.Work()), e.Outcome
	if !slices.ContainsFunc(e.Work, func(w api.Work) bool { return w.Awaited }) {
		e.Verdict = conclude(s, run)
	}
}

// judge waits until nothing that the session has promised is still running, runs
// a completed goal's check once more, and gives the verdict.
func judge(ctx context.Context, s *roster.Session) (*api.Outcome, error) {
	for {
		run, err := s.WaitQuiet(ctx)
		again := false
		if err == nil && run.Status == agent.Completed && s.Goal != nil {
			again, err = s.Goal.Confirm(ctx)
		}
		if err != nil {
			return nil, err
		}
		// A short run can come and go while WaitQuiet looks, and leave work behind.
		awaited := run.Status == agent.Completed && slices.ContainsFunc(s.Work(), func(w agent.Work) bool { return w.Awaited })
		if !again && !awaited {
			return conclude(s, run), nil
		}
	}
}
