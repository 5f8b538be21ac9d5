package budget

import (
	"fmt"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// Left returns what the agent's session may still spend, or an error if that is nothing.
func Left(a *agent.Agent, configured Limits) (Limits, error) {
	m := &meter{agent: a, configured: configured}
	if over := m.overrun(); over != nil {
		return Limits{}, fmt.Errorf("%w: %s", ErrSpent, over.what)
	}
	limits, spent := m.limits(), a.Log().Usage()
	return Limits{USD: max(limits.USD-spent.Cost.Total, 0), Tokens: max(limits.Tokens-spent.Tokens(), 0)}, nil
}
