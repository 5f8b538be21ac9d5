package app

import (
	"context"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/tools/budget"
)

// The exit codes of a headless run.
const (
	ExitDone        = 0
	ExitFailed      = 1
	ExitUsage       = 2
	ExitGoalUnmet   = 3
	ExitBudgetSpent = 4
	ExitInterrupted = 130
)

// UsageError is a command line that cannot work.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

// ErrInterrupted is a run that was stopped.
var ErrInterrupted = errors.New("interrupted")

type goalUnmet struct{ error }

// Verdict judges a headless run by its last outcome and its goal. Nil means success.
func (s *Session) Verdict(outcome agent.Outcome) error {
	switch outcome.Status {
	case agent.Aborted:
		return ErrInterrupted
	case agent.Failed:
		return outcome.Err
	}
	if s.goal != nil {
		if err := s.goal.Unmet(); err != nil {
			return goalUnmet{err}
		}
	}
	return nil
}

// ExitCode gives the code for any error from this package.
func ExitCode(err error) int {
	switch {
	case err == nil:
		return ExitDone
	case errors.Is(err, ErrInterrupted), errors.Is(err, context.Canceled):
		return ExitInterrupted
	case errors.Is(err, agent.ErrBudgetSpent):
		return ExitBudgetSpent
	case errors.As(err, new(goalUnmet)):
		return ExitGoalUnmet
	case errors.As(err, new(UsageError)), errors.Is(err, budget.ErrNoPrice):
		return ExitUsage
	}
	return ExitFailed
}
