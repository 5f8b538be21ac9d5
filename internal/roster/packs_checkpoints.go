package roster

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/tools/checkpoints"
	"github.com/pi-dsh/pi-dsh/tools/goal"
	"github.com/pi-dsh/pi-dsh/tools/review"
	"github.com/pi-dsh/pi-dsh/tools/shell"
)

// StartsTurn picks what sets the model to work anew: a message of the user's, a goal's round or a reminder.
func StartsTurn(e *session.Entry) bool {
	return e.Role == llm.RoleUser || e.CustomType == "pi-dsh/goal-round" || e.CustomType == "pi-dsh/schedule"
}

// OwnFiles is what checkpoints leave out, since an undo must rewind neither this log nor another session's beside it.
func OwnFiles(agentDir string, log *session.Log) []string {
	if log.Path() == "" {
		return []string{agentDir}
	}
	return []string{agentDir, log.Path(), filepath.Join(filepath.Dir(log.Path()), session.FilePattern)}
}

func (s *Session) equipCheckpoints() {
	own := OwnFiles(s.App.AgentDir, s.Log())
	s.Checkpoints = checkpoint.Open(s.StateDir(), s.Log().Path()).Workspace(s.Workspace(), own...)
}

func (s *Session) checkpointsPack() *agent.Pack {
	s.Timeline = checkpoints.New(s.Agent, checkpoints.Options{
		Workspace: s.Checkpoints, StartsTurn: StartsTurn,
		Isolated: func(child *agent.Agent) bool { return s.Tree().Place(child.ID()) != nil },
		JobsRunning: func() bool {
			return slices.ContainsFunc(s.Jobs.List(), func(job jobs.Status) bool { return job.State == jobs.Running })
		},
	})
	return s.Timeline.Pack()
}

// isUndone looks for the timeline late, since its pack may be built after those that ask.
func (s *Session) isUndone(work checkpoint.Span) bool { return s.Timeline.IsUndone(work) }

// goalCheckpoints is nil when the user has turned recording off.
func (s *Session) goalCheckpoints() *checkpoint.Workspace {
	if s.Timeline == nil {
		return nil
	}
	return s.Checkpoints
}

func (s *Session) receiptPack() *agent.Pack {
	if s.Goal == nil {
		return nil
	}
	return s.Goal.ReceiptPack(s.receiptFile())
}

// receiptFile is empty if no copy of the receipt was asked for.
func (s *Session) receiptFile() string {
	if s.App.Options.Receipt == "" {
		return ""
	}
	return config.ResolvePath(s.App.Options.Receipt, s.App.Options.Workspace)
}

func (s *Session) makeWayForReceipt() error {
	if file := s.receiptFile(); file != "" {
		return goal.MakeWayForReceipt(file)
	}
	return nil
}

// CheckCommand is a check as a goal would run it, for running it again outside any session.
func CheckCommand(agentDir, check string) (jobs.Command, error) {
	check, err := secret.RestoreCheck(check)
	if err != nil {
		return jobs.Command{}, err
	}
	settings, _ := config.LoadSettings(agentDir, "", false) // a session shows the warnings
	command := shell.Options{Prefix: settings.ShellCommandPrefix, Path: settings.ShellPath}.Bash(check, "")
	command.WholeEnv, command.LeaveNothing = true, true
	return command, nil
}

func (s *Session) reviewPack() *agent.Pack {
	return review.Pack(s.Agent, review.Options{
		Withheld: s.withheld,
		Ask: func(ctx context.Context, task string, schema json.RawMessage) (json.RawMessage, error) {
			return s.askReadOnly(ctx, "reviewer", task, schema)
		},
		SessionPatch: func(ctx context.Context) (string, error) {
			if s.Timeline == nil {
				return "", nil
			}
			diff, err := s.Timeline.Diff(ctx, 0)
			if err != nil {
				return "", err
			}
			return s.Checkpoints.Patch(ctx, diff.Span.From, diff.Span.To, checkpoint.PatchOptions{Withheld: s.withheld})
		},
	})
}
