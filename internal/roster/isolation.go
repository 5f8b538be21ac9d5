package roster

import (
	"context"
	"io"
	"path/filepath"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/subagents"
)

func (s *Session) worktreeDir() string { return filepath.Join(s.App.StateDir(), "worktrees") }

func (s *Session) childPlaces() *subagents.Places {
	return &subagents.Places{
		Dir: s.worktreeDir(), Files: s.Checkpoints, Setup: s.Config().WorktreeSetup,
		IsUndone:      s.isUndone,
		RestoresSince: func(position int) []checkpoint.Span { return s.Timeline.RestoresSince(position) },
		MarkOf:        s.childMark, KillGrace: s.Config().JobKillGrace.Duration(),
		Shell: func(ctx context.Context, child subagents.Record, command subagents.Command, out io.Writer) (int, error) {
			return s.runFor(ctx, child, s.delegates().children.SandboxOf(child), command, out)
		},
		MayWrite: func(path string) error { return s.Sandbox.Policy(s.Sandbox.Mode()).CheckWrite(path) },
		Step: func(ctx context.Context, merge func() ([]checkpoint.Span, error)) error {
			if s.Timeline == nil {
				_, err := merge()
				return err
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
func (s *Session) runFor(ctx context.Context, child subagents.Record, box *sandbox.Sandbox, given subagents.Command, out io.Writer) (exitCode int, err error) {
	script, usersOwn := given.Script, given.Kind == subagents.Setup || given.Kind == subagents.Check && child.Role == subagents.RoleAttempt
	if usersOwn {
		if script, err = secret.RestoreCheck(script); err != nil {
			return 0, err
		}
	}
	command := s.shellOptions().Bash(script, given.Dir)
	command.WholeEnv = usersOwn
	if child.ID != "" { // the setup of a session's own worktree serves the user, and may outlast the session
		command.Mark = s.childMark(given.Kind.Owner(child.ID))
	}
	mode := box.Mode()
	if child.ReadOnly {
		mode = sandbox.ReadOnly
	}
	if command.Argv, err = box.Wrap(box.Policy(mode), command.Argv); err != nil {
		return 0, err
	}
	return jobs.Run(ctx, command, out)
}
