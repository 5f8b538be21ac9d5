package host

import (
	"errors"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/extension"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/tools/budget"
)

// failure gives an error the code by which clients tell it from others. It is nil for nil.
func failure(err error) *api.Error {
	if err == nil {
		return nil
	}
	return api.NewError(codeOf(err), err)
}

func codeOf(err error) api.Code {
	code := api.CodeOf(err)
	request, _ := errors.AsType[*llm.Error](err)
	switch {
	case code == api.CodeInterrupted:
	case errors.Is(err, budget.ErrSpent):
		return api.CodeBudgetSpent
	case code != api.CodeFailed:
	case errors.Is(err, budget.ErrNoPrice):
		return api.CodeUsage
	case errors.Is(err, agent.ErrCutOff):
		return api.CodeCutOff
	case errors.Is(err, config.ErrNoModel):
		return api.CodeNoModel
	case request != nil && request.Kind == llm.Unauthorized:
		return api.CodeUnauthorized
	case errors.Is(err, agent.ErrBusy):
		return api.CodeBusy
	case errors.Is(err, extension.ErrCancelled):
		return api.CodeVetoed
	case errors.Is(err, agent.ErrWithdrawn):
		return api.CodeWithdrawn
	case errors.Is(err, agent.ErrClosed):
		return api.CodeClosed
	}
	return code
}

// ExitCode gives the process's exit code for an error, whether or not it came through the API.
func ExitCode(err error) int { return api.ExitCode(failure(err).Err()) }
