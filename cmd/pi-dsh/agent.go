package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/charmbracelet/x/term"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/cli"
	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/waiter"
	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/frontend/print"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session/export"
	"github.com/pi-dsh/pi-dsh/internal/session/saved"
	"github.com/pi-dsh/pi-dsh/tools/goal"
)

// parse reads the usual flags, for the agent itself or for a subcommand that runs one.
func (in *invocation) parse(args []string) (*cli.Line, error) {
	line, err := cli.Parse(args)
	if err != nil {
		return line, err
	}
	if in.waiter != nil || in.detached {
		line.Warnings = nil // the process that started this one has shown them
	}
	opts := &line.Options
	secret.Add("api-key", opts.Model.APIKey)
	opts.Workspace, opts.AgentDir, opts.Version = in.workspace, in.agentDir, buildVersion()
	opts.Offline = opts.Offline || offlineByVariable()
	opts.Waiting = func(why string) { fmt.Fprintln(in.stderr, why) }
	in.warn(line.Warnings...)
	return line, nil
}

func offlineByVariable() bool {
	return slices.Contains([]string{"1", "true", "yes"}, strings.ToLower(os.Getenv("PI_OFFLINE")))
}

func (in *invocation) warn(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(in.stderr, "warning:", text.Inert(warning))
	}
}

func runAgent(ctx context.Context, in *invocation, args []string) error {
	line, err := in.parse(args)
	switch {
	case err != nil:
		return errors.Join(err, in.removeOldReceipt(line))
	case line.Help:
		return writeHelp(in.stdout)
	case line.Version:
		_, err := fmt.Fprintln(in.stdout, buildVersion())
		return err
	case line.Export != "":
		return exportSession(in, line)
	case line.ListModels:
		return listModels(ctx, in, line)
	case in.detached:
		return in.runDetached(ctx, line)
	case !line.RPC && in.interactive(line) && in.waiter == nil:
		return waiter.Become()
	}
	prompts, err := in.readPrompts(ctx, line) // first, since they may include the old receipt
	switch err = errors.Join(err, in.removeOldReceipt(line)); {
	case err != nil:
		return err
	case line.RPC:
		return runRPC(ctx, in, line)
	case in.interactive(line):
		return in.runTUI(ctx, line, prompts)
	case line.Detach:
		return in.detach(ctx, args, prompts)
	case line.JSON:
		line.Options.Mode = roster.ModeJSON
	default:
		line.Options.Mode = roster.ModePrint
	}
	streams := print.Streams{
		Stdout: in.stdout, StdoutTerminal: term.IsTerminal(in.stdout.Fd()),
		Stderr: in.stderr, Quiet: line.Quiet,
	}
	printing := print.Options{Prompts: prompts, JSON: line.JSON, Streams: streams}
	if schema := line.Options.OutputSchema; schema != nil {
		printing.CheckAnswer = schema.Check
	}
	h := host.New(line.Options)
	defer context.AfterFunc(ctx, h.Interrupt)()
	return print.Run(ctx, h, printing)
}

// readPrompts gathers the messages of a run, unless its flags do not suit its front end.
func (in *invocation) readPrompts(ctx context.Context, line *cli.Line) (_ []api.Prompt, err error) {
	switch interactive := in.interactive(line); {
	case line.Options.OutputSchema != nil && (line.RPC || line.Detach || interactive):
		return nil, usagef("--output-schema is for an answer that is printed; use it with -p")
	case line.RPC:
		return nil, nil
	case line.Resume && !interactive:
		return nil, usagef("--resume needs the TUI to pick in; use -c or --session ID")
	}
	var piped []byte
	if !term.IsTerminal(in.stdin.Fd()) {
		if piped, err = cli.ReadPiped(ctx, in.stdin, in.stderr); err != nil {
			return nil, err
		}
	}
	return line.Prompts(piped)
}

// removeOldReceipt keeps an earlier run's receipt from passing for that of a run that fails before it has a session.
func (in *invocation) removeOldReceipt(line *cli.Line) error {
	if line.Options.Receipt == "" {
		return nil
	}
	return goal.MakeWayForReceipt(config.ResolvePath(line.Options.Receipt, in.workspace))
}

func (in *invocation) interactive(line *cli.Line) bool {
	return !line.Print && !line.JSON && !line.Detach && term.IsTerminal(in.stdin.Fd()) && term.IsTerminal(in.stdout.Fd())
}

// listModels opens a session that is never started, because extensions may add providers.
func listModels(ctx context.Context, in *invocation, line *cli.Line) error {
	opts := line.Options
	opts.Mode, opts.Session = roster.ModePrint, roster.SessionOptions{InMemory: true}
	opened, err := roster.Open(ctx, opts)
	if err != nil {
		return err
	}
	in.warn(opened.TakeWarnings()...)
	return errors.Join(cli.ListModels(in.stdout, opened.Catalog, strings.Join(line.Messages, " ")), opened.Close())
}

func exportSession(in *invocation, line *cli.Line) error {
	if len(line.Messages) > 1 {
		return usagef("--export takes a session and at most one file to write")
	}
	log, err := saved.Store{AgentDir: in.agentDir, Workspace: in.workspace, Override: line.Options.Session.Dir, Trust: line.Options.Trust}.Read(line.Export)
	if err != nil {
		return err
	}
	defer log.Close()
	in.warn(log.TakeDamage()...)
	path := config.ResolvePath(append(line.Messages, export.DefaultName(log))[0], in.workspace)
	if err := export.File(log, path); err != nil {
		return err
	}
	_, err = fmt.Fprintln(in.stdout, "Exported to", path)
	return err
}
