package app

import "github.com/pi-dsh/pi-dsh/internal/agent"

func (s *Session) mcpPack() *agent.Pack { return nil }
