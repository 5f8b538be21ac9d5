package roster

import (
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/plan"
)

// Widgets are the packs' own, but for the sandbox's footer: plan mode
// makes commands read-only, which neither of the two packs can know alone.
func (s *Session) Widgets() []agent.Widget {
	widgets := s.Agent.Widgets()
	for i, w := range widgets {
		if w.ID == "sandbox" && plan.Active(s.Log()) {
			widgets[i].Footer = string(sandbox.ReadOnly) + " (plan)"
		}
	}
	return widgets
}
