package subagent

import (
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/subagents"
)

func (c *Children) externalTools() []*agent.Tool { return nil }

func (c *Children) openExternal(subagents.Record) (subagents.Worker, error) {
	return nil, errors.ErrUnsupported
}
