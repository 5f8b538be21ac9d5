package app

import "github.com/pi-dsh/pi-dsh/internal/agent"

func (s *Session) schedulePack() *agent.Pack { return nil }
