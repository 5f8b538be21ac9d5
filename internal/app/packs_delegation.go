package app

import (
	"context"
	"encoding/json"
	"errors"
)

type delegationState struct{}

// audit is the goal's [goal.Auditor].
func (s *Session) audit(context.Context, string, json.RawMessage) (json.RawMessage, string, error) {
	return nil, "", errors.New("no auditor is available")
}

func delegationRows() []row { return nil }
