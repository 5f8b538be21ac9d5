package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/session/saved"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/tools/goal"
)

const verifyUsage = "verify [SESSION]"

func runVerify(ctx context.Context, in *invocation, args []string) error {
	store := saved.Store{AgentDir: in.agentDir, Workspace: in.workspace}
	args, err := in.parseFlags(verifyUsage, args, func(flags *pflag.FlagSet) {
		flags.StringVar(&store.Override, "session-dir", "", "look for sessions here")
	})
	if err != nil {
		return err
	} else if len(args) > 1 {
		return usagef("use pi-dsh %s", verifyUsage)
	}
	log, receipt, err := findReceipt(store, args)
	if err != nil {
		return err
	}
	defer log.Close()
	switch {
	case !receipt.Complete() && (receipt.Check == nil || receipt.Check.Tree == ""):
		return api.NewError(api.CodeGoalUnmet, fmt.Errorf("the goal is %s, and its receipt has no run of a check to repeat", receipt.Outcome))
	case receipt.Check == nil:
		return errors.New("this goal's receipt has no run of a check to repeat; give a goal one with --check")
	case receipt.Check.Tree == "":
		return errors.New("the workspace that the check ran on was not recorded; docs/undo.md says what is")
	}
	fmt.Fprint(in.stdout, text.Inert(fmt.Sprintf("Goal (%s): %s\nRunning: %s\n", receipt.Outcome, text.Clip(text.OneLine(receipt.Objective), 200), receipt.Check.Command)))
	in.warnIfCopyStandsApart()
	dotenv.Search(log.Header().Cwd)
	if folder := roster.WorkspaceOf(log); folder != log.Header().Cwd {
		fmt.Fprintln(in.stdout, "The workspace is the session's worktree,", text.Inert(folder))
		dotenv.Search(folder)
	}
	output := secret.NewWriter(inertWriter{in.stderr})
	exitCode, err := in.checkOn(ctx, log, receipt.Check.Tree, receipt.Check.Command, output)
	if output.Flush(); err != nil {
		return err
	}
	if exitCode == 0 {
		fmt.Fprintln(in.stdout, "The check passes on the tree in the receipt.")
	}
	for _, f := range receipt.Files {
		if f.Role != checkpoint.NoRole {
			fmt.Fprintln(in.stdout, "The work touched", f)
		}
	}
	fmt.Fprintln(in.stdout, in.changedSince(ctx, log, receipt))
	if exitCode != 0 {
		return fmt.Errorf("the check fails on the tree in the receipt, with exit code %d", exitCode)
	}
	if !receipt.Complete() {
		return api.NewError(api.CodeGoalUnmet, fmt.Errorf("the check passes, but the goal is %s, so the work is not proved", receipt.Outcome))
	}
	return nil
}

// findReceipt opens the session that is named, or else the one with the folder's newest goal.
func findReceipt(store saved.Store, references []string) (*session.Log, *goal.Receipt, error) {
	missing := "no session of this folder has a receipt"
	var reference string
	var err error
	if len(references) > 0 {
		reference, missing = references[0], "that session has no receipt"
	} else if reference, err = newestGoal(store); err != nil {
		return nil, nil, err
	}
	if reference != "" {
		log, err := store.Read(reference)
		if err != nil {
			return nil, nil, err
		}
		receipt, err := goal.StandingReceipt(log)
		if receipt != nil {
			return log, receipt, nil
		}
		log.Close()
		if err != nil {
			return nil, nil, api.NewError(api.CodeGoalUnmet, err)
		}
	}
	return nil, nil, errors.New(missing + "; one is stored when a goal ends")
}

// newestGoal returns the file of the session whose goal ended last, or has not ended, or "".
// A receipt counts by its own time, since a later message or a new name changes its file too.
func newestGoal(store saved.Store) (file string, _ error) {
	var endedAt time.Time
	for _, f := range store.Here() {
		if f.Modified.Before(endedAt) {
			break
		}
		log, err := store.Read(f.Path)
		if err != nil {
			return "", err
		}
		receipt, unproved := goal.StandingReceipt(log)
		log.Close()
		if unproved != nil {
			return f.Path, nil
		}
		if receipt != nil && receipt.At.After(endedAt) {
			file, endedAt = f.Path, receipt.At
		}
	}
	return file, nil
}

func (in *invocation) changedSince(ctx context.Context, log *session.Log, receipt *goal.Receipt) string {
	const mostNamed = 10
	workspace := in.checkpointsOf(log).Workspace(roster.WorkspaceOf(log), roster.OwnFiles(in.agentDir, log)...)
	now, err := workspace.Snapshot(ctx)
	var changes []checkpoint.Change
	if err == nil {
		changes, err = workspace.Changes(ctx, receipt.Check.Tree, now)
	}
	if err != nil {
		return "The workspace cannot be compared with that tree: " + text.Inert(err.Error())
	}
	receiptFile, _ := workspace.Relative(receipt.WrittenTo)
	changes = slices.DeleteFunc(changes, func(c checkpoint.Change) bool { return c.Path == receiptFile })
	if len(changes) == 0 {
		return "The workspace has not changed since."
	}
	var names []string
	for _, c := range changes[:min(len(changes), mostNamed)] {
		names = append(names, "\n  "+c.Verb()+" "+checkpoint.Printable(c.Path))
	}
	return fmt.Sprintf("The workspace has changed since, in %s:%s", text.Count(len(changes), "file"), strings.Join(names, ""))
}

// inertWriter keeps a command's output from acting on the terminal.
type inertWriter struct{ io.Writer }

func (w inertWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.Writer, text.Inert(string(p)))
	return len(p), err
}
