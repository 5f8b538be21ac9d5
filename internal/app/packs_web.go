package app

import "github.com/pi-dsh/pi-dsh/internal/agent"

func (s *Session) webPack() *agent.Pack { return nil }
