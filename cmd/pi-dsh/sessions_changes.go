package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/charmbracelet/x/term"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/internal/workspace/scratch"
	"github.com/pi-dsh/pi-dsh/tools/checkpoints"
)

func (in *invocation) checkpointsOf(log *session.Log) *checkpoint.Store {
	return checkpoint.Open(config.StateDir(in.agentDir), log.Path())
}

func (c sessionsCommand) diff(ctx context.Context, log *session.Log) error {
	turn, err := checkpoints.ParseTurn(c.turn)
	if err != nil {
		return usagef(`--turn takes a number or "last"`)
	}
	entries, err := checkpoints.Turn(log.Branch(), roster.StartsTurn, turn)
	if err != nil {
		return usagef("%v", err)
	}
	store := c.checkpointsOf(log)
	diff, err := checkpoints.DiffOf(ctx, store, log, entries)
	if err != nil {
		return err
	}
	for _, missed := range diff.Missed {
		c.warn("not recorded, so not in the patch: " + missed)
	}
	patch, err := store.Patch(ctx, diff.Span.From, diff.Span.To, checkpoint.PatchOptions{Binary: true})
	if err != nil {
		return err
	}
	// Anywhere but on a screen the bytes must be exact, for git apply.
	if term.IsTerminal(c.stdout.Fd()) {
		patch = text.Inert(patch)
	}
	_, err = io.WriteString(c.stdout, patch)
	return err
}

// checkOn runs a check as a goal would, but on a copy of one of a session's checkpoints.
func (in *invocation) checkOn(ctx context.Context, log *session.Log, tree checkpoint.Tree, check string, out io.Writer) (exitCode int, err error) {
	command, err := roster.CheckCommand(in.agentDir, check)
	if err != nil {
		return 0, err
	}
	runner := scratch.Runner{Store: in.checkpointsOf(log), Workspace: roster.WorkspaceOf(log), Dir: filepath.Join(config.StateDir(in.agentDir), "scratch")}
	return runner.Run(ctx, tree, command, out)
}

func (in *invocation) warnIfCopyStandsApart() {
	if !scratch.CanStandIn() {
		in.warn("without bubblewrap the copy has a path of its own, so an absolute path, as in a Python environment, still leads to the real workspace")
	}
}

func (c sessionsCommand) bisect(ctx context.Context, log *session.Log) error {
	if c.check == "" {
		return usagef("name the command that broke, as in: pi-dsh sessions bisect %s --check \"make test\"", log.ID())
	}
	c.warnIfCopyStandsApart()
	culprit, err := checkpoints.Bisect(log, func(tree checkpoint.Tree) (bool, error) {
		exitCode, err := c.checkOn(ctx, log, tree, c.check, io.Discard)
		if err == nil {
			fmt.Fprintf(c.stderr, "checkpoint %.8s: exit %d\n", tree, exitCode)
		}
		return exitCode == 0, err
	})
	if err != nil {
		return err
	}
	patch, err := c.checkpointsOf(log).Patch(ctx, culprit.Span.From, culprit.Span.To, checkpoint.PatchOptions{})
	if err != nil {
		return err
	}
	var out bytes.Buffer
	switch calls := culprit.Step.Calls(log); {
	case culprit.Step.Restoring != nil:
		out.WriteString("The check broke when files were restored.\n")
	case culprit.Step.From == "":
		out.WriteString("The check broke between two turns, by a change that the session did not make.\n")
	case len(calls) == 0:
		out.WriteString("The check broke by a change that a job or a child made in the background.\n")
	default:
		fmt.Fprintf(&out, "The check broke in the step that ends at entry %s:\n", culprit.Step.At.ID)
		for _, call := range calls {
			fmt.Fprintf(&out, "→ %s %s\n", call.Name, text.Clip(string(call.Arguments), 2000))
		}
	}
	_, err = fmt.Fprintf(c.stdout, "%s\n%s\n", text.Inert(out.String()), strings.TrimSuffix(text.Inert(secret.Mask(patch)), "\n"))
	return err
}
