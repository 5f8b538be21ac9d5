package api

import "errors"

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
