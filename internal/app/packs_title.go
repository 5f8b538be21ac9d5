package app

import "github.com/pi-dsh/pi-dsh/internal/agent"

func (s *Session) titlePack() *agent.Pack { return nil }
