package app

import (
	"context"
	"io"
	"path/filepath"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	jobspack "github.com/pi-dsh/pi-dsh/tools/jobs"
	sandboxpack "github.com/pi-dsh/pi-dsh/tools/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/shell"
)

// equipShell gives the session its sandbox and job table. A child shares its
// parent's sandbox unless it has a worktree.
func (s *Session) equipShell(parent *Session, worktree string) error {
	cfg := s.Config()
	switch {
	case parent == nil:
		if flag := s.App.Options.Sandbox; flag != "" {
			if _, err := sandbox.ParseMode(flag); err != nil {
				return UsageError{err}
			}
		}
		s.Sandbox = sandbox.New(sandbox.Policy{Mode: sandbox.Mode(cfg.SandboxMode), Workspace: s.Workspace(), Writable: cfg.SandboxWritablePaths, Protected: []string{s.App.AgentDir}}, cfg.SandboxRunnerCommand)
	case worktree != "":
		s.Sandbox = parent.Sandbox.Child(worktree)
	default:
		s.Sandbox = parent.Sandbox
	}
	s.Jobs = jobs.NewTable(jobs.Options{
		Root: filepath.Join(s.StateDir(), "jobs"), Session: s.ID(),
		KillGrace: cfg.JobKillGrace.Duration(), LogCap: cfg.JobLogMaxBytes, KeepFor: time.Duration(cfg.JobLogRetentionDays) * 24 * time.Hour,
	})
	return nil
}

func (s *Session) sandboxPack() *agent.Pack {
	if s.isChild() {
		return sandboxpack.ChildPack(s.Sandbox)
	}
	return sandboxpack.Pack(s.Agent, s.Sandbox, sandbox.Mode(s.App.Options.Sandbox))
}

func (s *Session) shellPack() *agent.Pack {
	settings := s.Project().Settings
	opts := shell.Options{Sandbox: s.Sandbox, Jobs: s.Jobs, MaxResult: s.Config().SpillMaxInlineTokens * llm.CharsPerToken, Path: settings.ShellPath, Prefix: settings.ShellCommandPrefix}
	if s.isChild() {
		return shell.ForegroundPack(opts)
	}
	return shell.Pack(opts)
}

func (s *Session) jobsPack() *agent.Pack { return jobspack.Pack(s.Agent, s.Jobs, s.Inbox) }

// runConfined runs a command under the standing sandbox mode.
func (s *Session) runConfined(ctx context.Context, script string, out io.Writer) (exitCode int, err error) {
	command := jobs.Bash(script, s.Workspace())
	if command.Argv, err = s.Sandbox.Wrap(s.Sandbox.Policy(s.Sandbox.Mode()), command.Argv); err != nil {
		return 0, err
	}
	return jobs.Run(ctx, command, out)
}
