// Package host runs sessions for front ends, and judges how a run ended.
package host

import (
	"context"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/tools/budget"
)

type goalUnmet struct{ error }

// Verdict judges a headless run by its last outcome and its goal. Nil means success.
func Verdict(s *roster.Session, outcome agent.Outcome) error {
	switch outcome.Status {
	case agent.Aborted:
		return api.ErrInterrupted
	case agent.Failed:
		return outcome.Err
	}
	if s.Goal != nil {
		if err := s.Goal.Unmet(); err != nil {
			return goalUnmet{err}
		}
	}
	return nil
}

// ExitCode gives the code for an error.
func ExitCode(err error) int {
	switch {
	case err == nil:
		return api.ExitDone
	case errors.Is(err, api.ErrInterrupted), errors.Is(err, context.Canceled):
		return api.ExitInterrupted
	case errors.Is(err, agent.ErrBudgetSpent):
		return api.ExitBudgetSpent
	case errors.As(err, new(goalUnmet)):
		return api.ExitGoalUnmet
	case errors.As(err, new(api.UsageError)), errors.Is(err, budget.ErrNoPrice):
		return api.ExitUsage
	}
	return api.ExitFailed
}
