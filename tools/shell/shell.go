// Package shell is the pack for bash and, where it is installed, pwsh.
package shell

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/internal/permit"
	"github.com/pi-dsh/pi-dsh/tools/internal/spill"
)

const (
	defaultTimeout = 120 * time.Second
	maxTimeout     = 600 * time.Second
	labelChars     = 60
	// framing leaves room for the lines that a result adds to the output.
	framing = 1500
)

// Options configure the shell tools.
type Options struct {
	Sandbox *sandbox.Sandbox
	Jobs    *jobs.Table
	// MaxResult bounds, in bytes, a result that the model reads.
	MaxResult int
	// Path replaces bash, and Prefix is run before each of its commands.
	Path, Prefix string
	// Unattended reports whether the program exits when the model is done, so no later notice can be promised.
	Unattended func() bool
}

type foregroundArgs struct {
	Command     string  `json:"command"`
	Description string  `json:"description,omitempty"`
	Seconds     float64 `json:"timeout_seconds,omitempty" doc:"Default and most 600"`
	Timeout     float64 `json:"timeout,omitempty"`
	Workdir     string  `json:"workdir,omitempty"`
}

type pwshArgs struct {
	Command     string  `json:"command"`
	Description string  `json:"description,omitempty"`
	Seconds     float64 `json:"timeout_seconds,omitempty"`
	Timeout     float64 `json:"timeout,omitempty"`
	Workdir     string  `json:"workdir,omitempty"`
	Background  bool    `json:"run_in_background,omitempty"`
}

type bashArgs struct {
	Command       string  `json:"command"`
	Description   string  `json:"description,omitempty"`
	Seconds       float64 `json:"timeout_seconds,omitempty" doc:"Default 120, most 600"`
	Timeout       float64 `json:"timeout,omitempty"`
	Workdir       string  `json:"workdir,omitempty"`
	Background    bool    `json:"run_in_background,omitempty" doc:"A notice tells of its end"`
	NotifyOn      string  `json:"notify_on,omitempty" doc:"Regex: a notice when background output matches"`
	Permissions   string  `json:"sandbox_permissions,omitempty" enum:"read-only,workspace-write,danger-full-access" doc:"Only after a sandbox denial; the user must approve"`
	Justification string  `json:"justification,omitempty" doc:"Why it needs wider permissions"`
}

// shell is one tool: a way to turn a script into a command.
type shell struct {
	Options
	command func(script, dir string) jobs.Command
	// foreground tools make no jobs and ask for no wider sandbox.
	foreground bool
}

// Pack gives an agent shell tools whose commands can become jobs.
func Pack(opts Options) *agent.Pack {
	tools := []*agent.Tool{newTool("bash",
		"Run a command in a fresh bash, without stdin. At the timeout it goes on as a background job.",
		shell{Options: opts, command: opts.Bash}, func(in bashArgs) bashArgs { return in })}
	if _, err := exec.LookPath("pwsh"); err == nil {
		tools = append(tools, newTool("pwsh", "Like bash, but runs PowerShell.", shell{Options: opts, command: pwsh}, func(in pwshArgs) bashArgs {
			return bashArgs{Command: in.Command, Description: in.Description, Timeout: in.Timeout, Workdir: in.Workdir, Background: in.Background}
		}))
	}
	return &agent.Pack{Name: "shell", Tools: tools}
}

// ForegroundPack gives a child agent a bash without jobs or escalation. The
// table is the pack's own, and closes with it.
func ForegroundPack(opts Options) *agent.Pack {
	tool := newTool("bash",
		"Run a command in a fresh bash, without stdin. It is killed at the timeout.",
		shell{Options: opts, command: opts.Bash, foreground: true}, func(in foregroundArgs) bashArgs {
			return bashArgs{Command: in.Command, Timeout: cmp.Or(in.Timeout, maxTimeout.Seconds()), Workdir: in.Workdir}
		})
	return &agent.Pack{Name: "shell", Tools: []*agent.Tool{tool}, Close: func() error {
		opts.Jobs.Close()
		return nil
	}}
}

// newTool makes a tool whose own arguments are a subset of bash's.
func newTool[In any](name, description string, s shell, widen func(In) bashArgs) *agent.Tool {
	tool := &agent.Tool{
		Name: name, Description: description, Effect: agent.RunsCommands, RunsScript: true,
		Schema: agent.SchemaOf[In](), Returns: reflect.TypeFor[jobs.Outcome](), Prepare: mendTimeout, Destroys: mayRemoveFiles,
	}
	tool.Omit(nil, "timeout", "description") // a command makes a good enough label, and costs no more tokens
	tool.Approve = func(ctx context.Context, call *agent.Call) error {
		in, err := agent.Args[In](call)
		if err == nil {
			call.Approved, err = s.approve(ctx, call, widen(in))
		}
		return err
	}
	tool.Run = func(ctx context.Context, call *agent.Call) (agent.Result, error) {
		return s.run(ctx, call, call.Approved.(approved))
	}
	return tool
}

// approved is a call that may run, and the mode that it runs in.
type approved struct {
	bashArgs
	mode sandbox.Mode
}

func (s shell) approve(ctx context.Context, call *agent.Call, in bashArgs) (approved, error) {
	if strings.TrimSpace(in.Command) == "" {
		return approved{}, errors.New("command is empty")
	}
	if in.Timeout < 0 {
		return approved{}, errors.New("the timeout is in seconds, from 1 to 600")
	}
	mode, err := permit.Decide(ctx, call, s.Sandbox, permit.Request{
		Command: in.Command, Dir: in.Workdir, Permissions: in.Permissions, Justification: in.Justification, ReadOnly: call.ReadOnly,
	})
	return approved{in, mode}, err
}

func (s shell) run(ctx context.Context, call *agent.Call, in approved) (agent.Result, error) {
	command := s.command(in.Command, config.ResolvePath(in.Workdir, call.Agent.Workspace()))
	command.Env = append(command.Env, sessionEnv(call.Agent)...)
	var err error
	if command.Argv, err = s.Sandbox.Wrap(s.Sandbox.Policy(in.mode), command.Argv); err != nil {
		return agent.Result{}, err
	}
	label := cmp.Or(text.Clip(text.OneLine(secret.Mask(in.Description)), 2*labelChars), Label(in.Command))
	job := jobs.Shell{Command: command, Label: label, NotifyOn: in.NotifyOn}
	if in.mode != sandbox.FullAccess {
		job.Sandbox = string(in.mode)
	}
	if in.Background {
		status, err := s.Jobs.Start(job)
		if err != nil {
			return agent.Result{}, err
		}
		return started(status, in.NotifyOn, s.Unattended()), nil
	}

	how := jobs.Foreground{
		Timeout: defaultTimeout, NoJob: s.foreground, Movable: call.FromModel, MaxOutput: spill.ProgramLimit,
		Progress: func(tail string) { call.Progress(agent.TextResult(tail)) },
	}
	if in.Timeout > 0 {
		how.Timeout = time.Duration(min(max(in.Timeout, 1), maxTimeout.Seconds()) * float64(time.Second))
	}
	if call.FromModel {
		how.MaxOutput = max(s.MaxResult-framing, framing)
	}
	outcome, err := s.Jobs.Run(ctx, job, how)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = errors.New("the command was killed (aborted); it may have partly taken effect")
	}
	if outcome.Cut && !call.FromModel {
		return result("", outcome), cmp.Or(err, spill.TooLongForProgram(ending(outcome), outcome.File))
	}
	return finished(outcome, how.Timeout, permit.DenialNote(call, in.mode, outcome.Output)), err
}

// Bash returns the command that runs a script with the user's shell settings.
func (o Options) Bash(script, dir string) jobs.Command {
	if o.Prefix != "" {
		script = o.Prefix + "\n" + script
	}
	command := jobs.Bash(script, dir)
	if o.Path != "" {
		command.Argv[0] = o.Path
	}
	return command
}

func pwsh(script, dir string) jobs.Command {
	// pwsh makes these on its first run, and crashes if a sandbox does not let it.
	if home, err := os.UserHomeDir(); err == nil {
		_ = os.MkdirAll(cmp.Or(os.Getenv("XDG_CACHE_HOME"), home+"/.cache")+"/powershell", 0o755)
		_ = os.MkdirAll(cmp.Or(os.Getenv("XDG_DATA_HOME"), home+"/.local/share")+"/powershell/Modules", 0o755)
	}
	// Left to itself, pwsh turns any program's failure into exit code 1.
	const keepExitCode = "\n\nif (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE } else { exit 1 } }"
	return jobs.Command{
		Argv: []string{"pwsh", "-NoLogo", "-NoProfile", "-NonInteractive", "-Command", script + keepExitCode},
		Dir:  dir,
		Env:  []string{"NO_COLOR=1", "TERM=dumb"},
	}
}

// Label names a job after its command.
func Label(command string) string {
	return text.Clip(text.OneLine(secret.Mask(text.Head(command, 1000))), labelChars)
}

// sessionEnv holds the variables that Pi gives its commands, for scripts that rely on them.
func sessionEnv(a *agent.Agent) []string {
	env := []string{
		"AI_AGENT=pi-dsh", "PI_CODING_AGENT=true", "PI_SESSION_ID=" + a.ID(),
		"PI_SESSION_FILE=" + a.Log().Path(), "PI_REASONING_LEVEL=" + string(a.Thinking()),
	}
	if model := a.Model(); model != nil {
		env = append(env, "PI_PROVIDER="+model.Provider, "PI_MODEL="+model.ID)
	}
	return env
}
