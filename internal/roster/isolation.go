package roster

import (
	"context"
	"io"
	"path/filepath"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/subagents"
	"github.com/pi-dsh/pi-dsh/tools/checkpoints"
)

func (s *Session) worktreeDir() string { return filepath.Join(s.App.StateDir(), "worktrees") }

func (s *Session) childPlaces() *subagents.Places {
	return &subagents.Places{
		Dir: s.worktreeDir(), Files: s.Checkpoints, Setup: s.Config().WorktreeSetup, History: checkpoints.History{Log: s.Log()},
		Shell: func(ctx context.Context, child subagents.Record, dir, command string, out io.Writer) (int, error) {
			return s.runFor(ctx, child, s.delegates().children.SandboxOf(child), dir, command, out)
		},
		MayWrite: func(path string) error { return s.Sandbox.Policy(s.Sandbox.Mode()).CheckWrite(path) },
		Step: func(ctx context.Context, merge func() error) error {
			if s.Timeline == nil {
				return merge()
			}
			return s.Timeline.Step(ctx, merge)
		},
		WritesOutside: func(path string) {
			if s.Timeline != nil {
				s.Timeline.NoteOutside(path)
			}
		},
	}
}

// runFor runs a child's setup or check. Only a command that the user wrote gets their whole environment.
func (s *Session) runFor(ctx context.Context, child subagents.Record, box *sandbox.Sandbox, dir, script string, out io.Writer) (exitCode int, err error) {
	usersOwn := script == s.Config().WorktreeSetup || child.Role == subagents.RoleAttempt
	if usersOwn {
		if script, err = secret.RestoreCheck(script); err != nil {
			return 0, err
		}
	}
	command := s.shellOptions().Bash(script, dir)
	command.WholeEnv = usersOwn
	mode := box.Mode()
	if child.ReadOnly {
		mode = sandbox.ReadOnly
	}
	if command.Argv, err = box.Wrap(box.Policy(mode), command.Argv); err != nil {
		return 0, err
	}
	return jobs.Run(ctx, command, out)
}
