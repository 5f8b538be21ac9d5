package roster

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	jobspack "github.com/pi-dsh/pi-dsh/tools/jobs"
	sandboxpack "github.com/pi-dsh/pi-dsh/tools/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/shell"
)

// defaultInlineTokens bounds a command's output when spilling is off, since memory must be.
const defaultInlineTokens = 64_000

// equipShell gives the session its job table, and a root its sandbox.
func (s *Session) equipShell() error {
	cfg := s.Config()
	if !s.isChild() {
		proc.KeepCopiesIn(filepath.Join(s.App.StateDir(), "bin"))
		if err := s.equipSandbox(); err != nil {
			return err
		}
	}
	s.Jobs = jobs.NewTable(jobs.Options{
		Root: JobsDir(s.App.AgentDir), Session: filepath.Base(s.Log().Header().StatePath(JobsDir(s.App.AgentDir), "")),
		KillGrace: cfg.JobKillGrace.Duration(), LogCap: cfg.JobLogMaxBytes, KeepFor: time.Duration(cfg.JobLogRetentionDays) * 24 * time.Hour,
		Mark: s.mark(),
	})
	return nil
}

// mark is on the session's commands.
func (s *Session) mark() proc.Mark {
	if s.isChild() {
		return s.childMark(s.ID())
	}
	owner := s.Log().Header().StatePath(JobsDir(s.App.AgentDir), "")
	if s.worktree != nil {
		return s.worktree.mark.Within(owner)
	}
	return proc.NewMark(owner)
}

// childMark is within the root's, so the root finds a child's commands too.
func (s *Session) childMark(id string) proc.Mark { return s.root.mark().Within(id) }

// JobsDir returns the folder that holds every session's jobs.
func JobsDir(agentDir string) string { return filepath.Join(config.StateDir(agentDir), "jobs") }

// sandboxPolicy is what a project's settings and the flags allow. It has no mode yet.
func (app *App) sandboxPolicy(cfg *config.Config, workspace string) sandbox.Policy {
	policy := sandbox.Policy{
		Workspace: workspace,
		Protected: []string{app.AgentDir},
		Sockets:   []string{proc.SocketDir()},
		Offline:   !cfg.SandboxNetwork,
	}
	for _, path := range cfg.SandboxWritablePaths {
		policy.Writable = append(policy.Writable, config.ResolvePath(path, workspace))
	}
	for _, dir := range app.Options.AddDirs {
		policy.Writable, policy.Protected = append(policy.Writable, dir), append(policy.Protected, filepath.Join(dir, ".pi"))
		if disk.Exists(filepath.Join(dir, ".git", "config")) {
			policy.Protected = append(policy.Protected, filepath.Join(dir, ".git", "hooks"), filepath.Join(dir, ".git", "config"))
		}
	}
	return policy
}

func (s *Session) equipSandbox() error {
	cfg := s.Config()
	policy := s.App.sandboxPolicy(cfg, s.Workspace())
	if path := s.Log().Path(); path != "" {
		policy.Protected = append(policy.Protected, path) // it holds the mode, and a goal's check
	}
	var err error
	if policy.Mode, err = sandbox.ParseMode(cmp.Or(s.App.Options.Sandbox, cfg.SandboxMode)); err != nil {
		return api.UsageError{Err: err}
	}
	if previous := s.App.Session(); previous != nil && previous.Sandbox != nil {
		policy.Mode = previous.Sandbox.Mode()
	}
	s.Sandbox = sandbox.New(policy, cfg.SandboxRunnerCommand)
	return nil
}

func (s *Session) sandboxPack() *agent.Pack {
	if s.isChild() {
		return sandboxpack.ChildPack(s.Sandbox)
	}
	pack := sandboxpack.Pack(s.Agent, s.Sandbox, s.startingMode)
	if dirs := s.App.Options.AddDirs; len(dirs) > 0 {
		pack.Guidance = "The user has added these folders to work in: " + strings.Join(dirs, ", ")
	}
	return pack
}

// startingMode picks the mode that a session is to remember, if any. At start-up
// the flag beats the stored mode. A change of session never widens the sandbox.
func (s *Session) startingMode(stored sandbox.Mode) sandbox.Mode {
	given := s.Sandbox.Mode()
	switch {
	case s.arrival.Load().Reason == Startup && s.App.Options.Sandbox == "":
		return stored
	case s.arrival.Load().Reason == Startup:
		return given
	case stored != "" && given.Wider(stored):
		return stored
	case stored == "" && string(given) == s.Config().SandboxMode:
		return ""
	}
	return given
}

func (s *Session) shellOptions() shell.Options {
	settings := s.Project().Settings
	opts := shell.Options{
		Sandbox: s.Sandbox, Jobs: s.Jobs, Prefix: settings.ShellCommandPrefix, Path: settings.ShellPath, Unattended: s.unattended,
		MaxResult: cmp.Or(s.Config().SpillMaxInlineTokens, defaultInlineTokens) * llm.CharsPerToken,
	}
	if strings.ContainsRune(opts.Path, filepath.Separator) {
		opts.Path = config.ResolvePath(opts.Path, s.Workspace())
	}
	return opts
}

func (s *Session) shellPack() *agent.Pack {
	if s.isChild() {
		return s.whereFilesAre(shell.ForegroundPack(s.shellOptions()))
	}
	return shell.Pack(s.shellOptions())
}

// RunShell runs a command that the user typed, outside the sandbox and without
// a timeout, and adds it to the session. With exclude the model does not see it.
// how says who hears of the output. Ending ctx stops the command.
func (s *Session) RunShell(ctx context.Context, command string, exclude bool, how jobs.Foreground) (*llm.Message, error) {
	run := &llm.Execution{Command: command, ExcludeFromContext: exclude}
	s.LearnSecrets(command, "")
	// Twice, since an audit may begin while the command runs.
	s.NoteSideEffect()
	defer s.NoteSideEffect()
	handled, err := s.OfferCommand(ctx, run)
	if err != nil {
		return nil, err
	}
	if !handled {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.Life(), cancel)()
		opts := s.shellOptions()
		how.MaxOutput = opts.MaxResult
		outcome, err := s.Jobs.Run(ctx, jobs.Shell{Command: opts.Bash(run.Command, s.Workspace()), Label: shell.Label(run.Command)}, how)
		if run.Cancelled = ctx.Err() != nil && err != nil; err != nil && !run.Cancelled {
			return nil, err
		}
		run.Output, run.ExitCode = outcome.Output, outcome.ExitCode
		run.Truncated, run.FullOutputPath = outcome.File != "", outcome.File
	}
	s.SearchForSecrets(command, run.Output)
	if !exclude { // which is how the user gets to see a key that is shown only once
		dotenv.LearnIssued(command)
		dotenv.LearnPrinted(run.Output)
	}
	secret.MaskKept()
	run.Command, run.Output = secret.Mask(run.Command), secret.Mask(run.Output)
	message := &llm.Message{Role: llm.RoleBashExecution, Execution: run, Timestamp: time.Now().UnixMilli()}
	return message, s.AddMessage(message)
}

func (s *Session) jobsPack() *agent.Pack {
	return jobspack.Pack(s.Agent, s.Jobs, s.Inbox, jobspack.Options{Unattended: s.unattended, GivesVerdict: s.givesVerdict})
}

// runConfined runs a goal's check: under the standing sandbox mode, and with the user's whole environment.
func (s *Session) runConfined(ctx context.Context, script string, out io.Writer) (exitCode int, err error) {
	if script, err = secret.RestoreCheck(script); err != nil {
		return 0, err
	}
	command := s.shellOptions().Bash(script, s.Workspace())
	command.WholeEnv, command.LeaveNothing = true, true
	if command.Argv, err = s.Sandbox.Wrap(s.Sandbox.Policy(s.Sandbox.Mode()), command.Argv); err != nil {
		return 0, err
	}
	defer s.SearchForSecrets(script, "")
	return jobs.Run(ctx, command, out)
}
