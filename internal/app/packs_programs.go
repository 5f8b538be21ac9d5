package app

import (
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/program"
	"github.com/pi-dsh/pi-dsh/tools/code"
)

func programRows() []row {
	return []row{
		{name: "code", build: (*Session).codePack},
	}
}

func (s *Session) programLimits() program.Limits {
	cfg := s.Config()
	return program.Limits{
		Grace: cfg.PTCGrace.Duration(), OutputBytes: cfg.PTCMaxOutputBytes,
		PendingCalls: cfg.PTCMaxPendingCalls, PendingBytes: cfg.PTCMaxMessageBytes, ParallelCalls: cfg.MaxParallelSubCalls,
	}
}

func (s *Session) codePack() *agent.Pack {
	cfg := s.Config()
	return code.Pack(s.Agent, code.Options{Sandbox: s.Sandbox, Limits: s.programLimits(), Persistent: cfg.PersistentPTC, Only: cfg.PTCOnly})
}
