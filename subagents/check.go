package subagents

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

const (
	// maxObjections is how often a child is sent back to work before it fails.
	maxObjections = 10
	// commandTimeout bounds a check or a setup.
	commandTimeout = 30 * time.Minute
	// outputTailBytes is how much is kept of what a failed command printed.
	outputTailBytes = 3000
)

// Review judges a live child whose check has passed. changes is empty unless it is
// isolated. An objection sends the child back to work, and an error fails it.
type Review func(ctx context.Context, child Record, changes checkpoint.Span) (objection string, err error)

// standard is what a child's work must meet before it may end. Only the child's own loop and its supervisor use it, in turn.
type standard struct {
	check      string
	review     Review
	objections int
	// toldOfSetAside is set once the child has been reminded of work that only git has.
	toldOfSetAside bool
	// met is set while the work has passed.
	met bool
	// stopped names the commands that were stopped for a check, unless the child has been told of them.
	stopped []string
}

// Objection runs a live child's check and review, and says what it must still do.
// It is empty if the child may end. An error means that it has failed for good.
func (t *Tree) Objection(ctx context.Context, id string) (string, error) {
	t.mu.Lock()
	a := t.active[id]
	t.mu.Unlock()
	if a == nil {
		return "", errors.New("the agent has stopped")
	}
	return t.objection(ctx, a)
}

func (t *Tree) objection(ctx context.Context, a *activation) (objection string, err error) {
	s := &a.standard
	defer func() { s.met = objection == "" && err == nil }()
	remote, isRemote := a.place.(remotePlace)
	if isRemote && !s.toldOfSetAside {
		if refs := remote.SetAside(ctx); len(refs) > 0 {
			s.toldOfSetAside = true
			return "Only the files in your working folder can be merged when you end, so the work in " + listPaths(refs) +
				" would be left out. Bring what is wanted into the files, delete the rest, and then finish again.", nil
		}
	}
	if objection, err = t.judge(ctx, a); err != nil {
		return "", err
	}
	var loss string
	if isRemote {
		loss = remote.TakeLossNote()
	}
	switch {
	case objection != "":
		objection = strings.TrimSpace(objection + "\n\n" + loss)
	case loss != "":
		return loss + " Make again any that your task needs, and then finish again.", nil
	default:
		return "", nil
	}
	if s.objections++; s.objections >= maxObjections {
		return "", fmt.Errorf("its work was not accepted in %d tries. %s", s.objections, objection)
	}
	if len(s.stopped) > 0 {
		objection += "\n\nWhat you left running was stopped before the check, which must pass without it: " + strings.Join(s.stopped, ", ") + "."
		s.stopped = nil
	}
	return objection + "\n\nYou are not done. Fix the cause, without weakening the check, and then finish again.", nil
}

// judge stops the child's commands before it checks, so that none can answer the check, or change the files after it.
func (t *Tree) judge(ctx context.Context, a *activation) (objection string, err error) {
	s := &a.standard
	if s.check == "" && s.review == nil {
		return "", nil
	}
	r, err := t.Find(a.id)
	if err != nil {
		return "", err
	}
	if s.check != "" {
		s.stopped = append(s.stopped, t.stopRemnants(a.id)...)
		if objection, err = t.runCheck(ctx, r, a.place, s.check); err != nil {
			return "", fmt.Errorf("its check could not be run: %w", err)
		}
	}
	if objection != "" || s.review == nil {
		return objection, nil
	}
	var changes checkpoint.Span
	if r.Changes.Recorded() {
		changes.From = r.Changes.Start
		if changes.To, err = a.place.Tree(ctx); err != nil {
			return "", err
		}
	}
	return s.review(ctx, r, changes)
}

// runCheck stops what the check leaves running, which could otherwise answer the next one.
func (t *Tree) runCheck(ctx context.Context, r Record, place Place, check string) (objection string, err error) {
	defer t.machineOf(place).StopRemnants(Check.Owner(r.ID))
	command := Command{Kind: Check, Dir: r.Cwd, Script: check}
	run := func(ctx context.Context, command Command, out io.Writer) (int, error) {
		return t.places.Shell(ctx, r, command, out)
	}
	if place != nil {
		run, command.Dir = place.Run, r.Folder()
	}
	failure, err := runToPass(ctx, run, command)
	if failure != "" {
		objection = "The check " + failure
	}
	return objection, err
}

// runToPass says how a command failed, or nothing if it passed.
func runToPass(ctx context.Context, run func(context.Context, Command, io.Writer) (int, error), command Command) (failure string, err error) {
	limited, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var output tail
	masked := secret.NewWriter(&output)
	exitCode, err := run(limited, command, masked)
	_ = masked.Flush() // a tail takes every write
	dotenv.LearnPrinted(string(output))
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case limited.Err() != nil:
		failure = fmt.Sprintf("was stopped after %v", commandTimeout)
	case err != nil || exitCode == 0:
		return "", err
	default:
		failure = fmt.Sprintf("ended with exit code %d", exitCode)
	}
	return strings.TrimSpace(fmt.Sprintf("`%s` %s.\n%s", command.Script, failure, strings.ToValidUTF8(string(output), ""))), nil
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p[max(len(p)-outputTailBytes, 0):]...)
	*t = (*t)[max(len(*t)-outputTailBytes, 0):]
	return len(p), nil
}
