package acp

import (
	"encoding/json"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
)

// reasonFor gives the stop reason and, with "error", its cause. Version 1 answers with only the cause.
func reasonFor(outcome api.Outcome) (string, *jsonrpc.Error) {
	switch {
	case outcome.Status == api.Aborted:
		return "cancelled", nil
	case outcome.Failure == nil:
		return "end_turn", nil
	case outcome.Failure.Code == api.CodeUnfinished: // only in version 2, where the run that the work wakes gives the reason
		return "", nil
	case outcome.Failure.Code == api.CodeCutOff:
		return "max_tokens", nil
	}
	return "error", wireFailure(outcome.Failure)
}

// failureData lets a program tell an unmet goal or a spent budget from other failures.
type failureData struct {
	Reason api.Code `json:"reason"`
}

func wireFailure(failure *api.Error) *jsonrpc.Error {
	if own, found := errors.AsType[*jsonrpc.Error](failure); found {
		return own
	}
	wire := jsonrpc.Errorf(jsonrpc.CodeInternal, "%v", failure)
	switch failure.Code {
	case api.CodeNoModel, api.CodeUnauthorized:
		wire.Code = codeAuthRequired
	case api.CodeBusy:
		wire.Code = jsonrpc.CodeInvalidRequest
	}
	wire.Data, _ = json.Marshal(failureData{failure.Code}) // a plain struct always encodes
	return wire
}
