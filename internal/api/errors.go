package api

import (
	"context"
	"errors"
)

// Code says what kind of failure an [Error] is.
type Code string

// The kinds of failure.
const (
	CodeFailed       Code = "failed"
	CodeUsage        Code = "usage"        // the request or command line cannot work
	CodeInterrupted  Code = "interrupted"  // somebody stopped it
	CodeGoalUnmet    Code = "goal_unmet"   // the run ended, but its goal stands
	CodeUnfinished   Code = "unfinished"   // the run ended, but work that it promised has not
	CodeUnsent       Code = "unsent"       // the run ended, but an earlier one left prompts that nobody has sent
	CodeBudgetSpent  Code = "budget_spent" // a cap was reached
	CodeCutOff       Code = "cut_off"      // the reply ran into the model's output limit
	CodeNoModel      Code = "no_model"     // none is set up
	CodeUnauthorized Code = "unauthorized" // the provider refused the key
	CodeBusy         Code = "busy"         // it needs an idle agent
	CodeVetoed       Code = "vetoed"       // an extension stopped a change of session or branch
	CodeWithdrawn    Code = "withdrawn"    // the message was taken back before the model saw it
	CodeClosed       Code = "closed"       // the session has ended
)

// Error is a failure as clients see it.
type Error struct {
	Code    Code
	Message string

	cause error // known only in the host's process
}

// NewError gives a failure its code.
func NewError(code Code, cause error) *Error {
	return &Error{Code: code, Message: cause.Error(), cause: cause}
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.cause }

// Err returns e as an error that is nil if e is.
func (e *Error) Err() error {
	if e == nil {
		return nil
	}
	return e
}

// UsageError is a command line or request that cannot work.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }
func (e UsageError) Unwrap() error { return e.Err }

// ErrInterrupted is a run that was stopped.
var ErrInterrupted = errors.New("interrupted")

// CodeOf returns an error's code, which is empty for nil.
func CodeOf(err error) Code {
	coded, isCoded := errors.AsType[*Error](err)
	switch {
	case err == nil:
		return ""
	case errors.Is(err, ErrInterrupted), errors.Is(err, context.Canceled):
		return CodeInterrupted
	case isCoded:
		return coded.Code
	case errors.As(err, new(UsageError)):
		return CodeUsage
	}
	return CodeFailed
}

// The exit codes of a run.
const (
	ExitDone        = 0
	ExitFailed      = 1
	ExitUsage       = 2
	ExitGoalUnmet   = 3
	ExitBudgetSpent = 4
	ExitInterrupted = 130
)

// ExitCode gives the process's exit code for an error.
func ExitCode(err error) int {
	switch CodeOf(err) {
	case "":
		return ExitDone
	case CodeInterrupted:
		return ExitInterrupted
	case CodeBudgetSpent:
		return ExitBudgetSpent
	case CodeGoalUnmet:
		return ExitGoalUnmet
	case CodeUsage:
		return ExitUsage
	}
	return ExitFailed
}
