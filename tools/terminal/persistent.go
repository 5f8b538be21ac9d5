package terminal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/terminals"
	"github.com/pi-dsh/pi-dsh/tools/internal/permit"
	"github.com/pi-dsh/pi-dsh/tools/internal/spill"
)

const (
	persistentSuffix  = "_persistent"
	persistentTimeout = 300 * time.Second
	progressBytes     = 8 << 10
	stateLost         = "the next call starts a fresh one in the workspace"
)

// PersistentOptions configure the persistent shells.
type PersistentOptions struct {
	Sandbox *sandbox.Sandbox
	// Path is the user's shell. It is used if it is a bash.
	Path string
	// Prefix runs in each new bash, before its first command.
	Prefix string
	// Mark is given to the commands.
	Mark proc.Mark
}

// PersistentPack gives an agent bash_persistent and, where pwsh is installed, pwsh_persistent.
func PersistentPack(opts PersistentOptions) *agent.Pack {
	pack := &agent.Pack{Name: "persistent-shell"}
	var all []*persistent
	add := func(dialect terminals.Dialect, program, setUp, description string) {
		spec := terminals.ShellSpec{Dialect: dialect, Program: program, Sandbox: opts.Sandbox, Mark: opts.Mark}
		p := &persistent{spec: spec, setUp: setUp, turn: make(chan struct{}, 1), shells: map[sandbox.Mode]*terminals.Shell{}}
		tool := agent.NewTool(string(dialect)+persistentSuffix, description, agent.RunsCommands, p.run)
		tool.RunsScript = true
		tool.Sequential, tool.Approve, tool.Returns = true, approveMode(opts.Sandbox), reflect.TypeFor[ran]()
		pack.Tools, all = append(pack.Tools, tool), append(all, p)
	}
	if !strings.HasPrefix(filepath.Base(opts.Path), "bash") {
		opts.Path = ""
	}
	add(terminals.Bash, opts.Path, opts.Prefix, "Run a command in one lasting bash, which keeps its folder and variables. No stdin. At the timeout the command is killed and that state is lost.")
	if _, err := exec.LookPath("pwsh"); err == nil {
		add(terminals.PowerShell, "", "", "Like bash_persistent, but PowerShell.")
	}
	pack.LeftOpen = func() (lines []string) {
		for _, p := range all {
			if p.hasPrograms() {
				lines = append(lines, fmt.Sprintf("a program is running in the shell of %s%s, and ends unfinished with this run", p.spec.Dialect, persistentSuffix))
			}
		}
		return lines
	}
	pack.Close = func() error {
		for _, p := range all {
			p.close()
		}
		return nil
	}
	return pack
}

// persistent is one tool. A running shell cannot change its confinement, so
// there is one for each sandbox mode that calls have come under.
type persistent struct {
	spec  terminals.ShellSpec // but for the folder and the mode
	setUp string
	// started is a copy of shells, for those who cannot wait for the turn.
	started atomic.Pointer[[]*terminals.Shell]

	turn     chan struct{} // holds a token during a call, since programs' calls overlap; guards the rest
	shells   map[sandbox.Mode]*terminals.Shell
	lastMode sandbox.Mode
}

type persistentArgs struct {
	Command   string  `json:"command"`
	TimeoutMs float64 `json:"timeout_ms,omitempty" doc:"Default 300000, most 600000"`
}

// ran is what programs get from a persistent shell.
type ran struct {
	Output   string `json:"output"`
	ExitCode int    `json:"exitCode"`
}

func (p *persistent) run(ctx context.Context, call *agent.Call, in persistentArgs) (agent.Result, error) {
	if strings.TrimSpace(in.Command) == "" {
		return agent.Result{}, errors.New("command is empty")
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return agent.Result{}, ctx.Err()
	}
	mode := call.Approved.(sandbox.Mode)
	previous := p.shells[mode]
	shell, notes, err := p.shellFor(call.Agent.Workspace(), mode)
	if err != nil {
		return agent.Result{}, err
	}
	if shell != previous && p.setUp != "" {
		in.Command = p.setUp + "\n" + in.Command
	}
	timeout := timeoutOf(in.TimeoutMs, persistentTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	whole := &overflow{folder: spill.For(call.Agent.StateDir(), call.Agent.Log().Header()), name: call.ID, inMemory: overflowAfter}
	if !call.FromModel {
		whole.inMemory = spill.ProgramLimit // in the file, a key that became known would be overwritten for good
	}
	result, err := shell.Run(limited, in.Command, terminals.Watch{Whole: whole, Progress: func(sofar terminals.Output) {
		call.Progress(agent.TextResult(text.Tail(sofar.Text, progressBytes)))
	}})
	if result.Ended {
		delete(p.shells, mode)
	}
	var output string
	if call.FromModel || err != nil {
		output = whole.finish(result.Output)
	} else {
		output, err = whole.finishWhole(result)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return agent.TextResult(output), errors.New("the command was interrupted and may have partly taken effect. The shell was discarded; " + stateLost)
	case errors.Is(err, context.DeadlineExceeded):
		return agent.TextResult(output), fmt.Errorf("the command timed out after %s and was killed. The shell was discarded; %s", timeout, stateLost)
	case err != nil:
		return agent.Result{}, err
	case result.Ended:
		notes = append(notes, "[the shell exited; "+stateLost+"]")
	}
	if note := permit.DenialNote(call, mode, output); note != "" {
		notes = append(notes, note)
	}
	lines := append([]string{fmt.Sprintf("[exit code: %d]", result.ExitCode)}, notes...)
	if output != "" {
		lines[0] = strings.TrimSuffix(output, "\n") + "\n" + lines[0]
	}
	value := ran{output, result.ExitCode}
	return agent.Result{Content: llm.Text(strings.Join(lines, "\n")), Value: value, Details: toolcall.Details{ExitCode: &result.ExitCode}}, nil
}

// shellFor also says if the shell is not the one that the model expects.
func (p *persistent) shellFor(dir string, mode sandbox.Mode) (shell *terminals.Shell, notes []string, err error) {
	if p.lastMode != "" && p.lastMode != mode {
		notes = append(notes, fmt.Sprintf("[this ran in the shell for %s, which shares nothing with the one for %s]", mode, p.lastMode))
	}
	if shell = p.shells[mode]; shell != nil && !shell.Alive() {
		shell.Close()
		delete(p.shells, mode)
		shell, notes = nil, append(notes, "[the shell had exited since the last call, so this ran in a fresh one]")
	}
	if shell == nil {
		p.spec.Dir, p.spec.Mode = dir, mode
		if shell, err = terminals.StartShell(p.spec); err != nil {
			return nil, nil, err
		}
	}
	p.shells[mode], p.lastMode = shell, mode
	p.started.Store(new(slices.Collect(maps.Values(p.shells))))
	return shell, notes, nil
}

func (p *persistent) hasPrograms() bool {
	shells := p.started.Load()
	return shells != nil && slices.ContainsFunc(*shells, (*terminals.Shell).HasPrograms)
}

func (p *persistent) close() {
	p.turn <- struct{}{}
	defer func() { <-p.turn }()
	for _, shell := range p.shells {
		shell.Close()
	}
	clear(p.shells)
}
