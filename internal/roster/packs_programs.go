package roster

import (
	"context"
	"maps"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/program"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/tools/code"
	"github.com/pi-dsh/pi-dsh/tools/plan"
	"github.com/pi-dsh/pi-dsh/tools/subagent"
	"github.com/pi-dsh/pi-dsh/tools/workflow"
)

func (s *Session) programLimits() program.Limits {
	cfg := s.Config()
	return program.Limits{
		Grace: cfg.PTCGrace.Duration(), OutputBytes: cfg.PTCMaxOutputBytes,
		PendingCalls: cfg.PTCMaxPendingCalls, PendingBytes: cfg.PTCMaxMessageBytes, ParallelCalls: cfg.MaxParallelSubCalls,
	}
}

func (s *Session) codePack() *agent.Pack {
	cfg := s.Config()
	return code.Pack(s.Agent, code.Options{Sandbox: s.Sandbox, Mark: s.mark(), Limits: s.programLimits(), Persistent: cfg.PersistentPTC, Only: cfg.PTCOnly})
}

func (s *Session) workflowPack() *agent.Pack {
	cfg, limits := s.Config(), s.programLimits()
	limits.SyncTimeout = cfg.WorkflowSyncTimeout.Duration()
	return workflow.Pack(s.Agent, workflow.Options{
		Sandbox: s.Sandbox, Jobs: s.Jobs, Tree: s.Tree(), Capacity: s.Tree().Capacity(),
		Files: s.Checkpoints, WorkSince: func(ctx context.Context, entries int) checkpoint.Span { return s.Timeline.WorkSince(ctx, entries) },
		IsUndone:     s.isUndone,
		ExternalTool: subagent.ExternalToolName, OnlyReading: func() bool { return plan.Active(s.Log()) },
		Presets: slices.Sorted(maps.Keys(cfg.SubagentPresets)), Runners: slices.Sorted(maps.Keys(cfg.Runners)), Externals: slices.Sorted(maps.Keys(cfg.ExternalSubagents)),
		Limits: limits, MaxAgents: cfg.WorkflowMaxAgents, MaxItems: cfg.WorkflowMaxItemsPerCall,
	})
}
