package roster

import (
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/tools/title"
)

// titlePack spares headless runs the extra request.
func (s *Session) titlePack() *agent.Pack {
	if mode := s.App.Options.Mode; mode != ModeTUI && mode != ModeRPC {
		return nil
	}
	return title.Pack(s.Agent)
}
