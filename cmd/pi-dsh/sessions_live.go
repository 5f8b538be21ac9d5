package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/term"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/host/background"
	"github.com/pi-dsh/pi-dsh/internal/host/socket"
	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// liveSession is what a listing says of a session that has a host.
type liveSession struct {
	// State is "working", "waiting" (for a person), "idle" or "suspended".
	State    string `json:"state"`
	Question string `json:"question,omitempty"`
	PID      int    `json:"pid,omitempty"`
}

// probe returns nil for a session that is not live.
func probe(ctx context.Context, file string) *liveSession {
	switch status, err := socket.Probe(ctx, file); {
	case errors.Is(err, socket.ErrSilent):
		return &liveSession{State: "suspended"}
	case err != nil:
		return nil
	case status.Question != "":
		return &liveSession{"waiting", status.Question, status.PID}
	case status.Working:
		return &liveSession{"working", "", status.PID}
	default:
		return &liveSession{"idle", "", status.PID}
	}
}

func (l *liveSession) String() string {
	if l.Question != "" {
		return "live, waiting for you: " + text.Clip(l.Question, 60)
	}
	return "live, " + l.State
}

// send gives a live session a message or a command. One that has ended goes on with it, detached.
func (c sessionsCommand) send(ctx context.Context, reference string, words []string) error {
	file, err := findExisting(c.store, reference)
	if err != nil {
		return err
	}
	message := api.Text(strings.Join(words, " "))
	client, err := socket.Dial(ctx, file, buildVersion(), false)
	if errors.Is(err, socket.ErrNotLive) {
		report, err := c.launchDetached(ctx, []string{"--session", file}, []api.Prompt{{Content: message}})
		return errors.Join(err, printLine(c.stdout, report.Output))
	} else if err != nil {
		return err
	}
	defer client.Close()
	reply, err := promptWithoutDialogs(ctx, client, api.Prompt{Content: message})
	return errors.Join(err, printLine(c.stdout, reply.Text))
}

func (c sessionsCommand) stop(ctx context.Context, reference string) error {
	file, err := findExisting(c.store, reference)
	if err != nil {
		return err
	}
	if err = socket.Stop(ctx, file); errors.Is(err, socket.ErrNotLive) {
		c.warn("the session was not live, so nothing was stopped")
		return nil
	}
	return err
}

func (c sessionsCommand) wait(ctx context.Context, reference string) error {
	file, err := findExisting(c.store, reference)
	if err != nil {
		return err
	}
	if err := c.awaitEnd(ctx, file, reference); err != nil {
		return err
	}
	return c.followHandoffs(ctx, file, nil)
}

func (c sessionsCommand) awaitEnd(ctx context.Context, file, reference string) error {
	err := socket.Wait(ctx, file, func(status socket.Status) {
		if status.Question != "" {
			fmt.Fprintf(c.stderr, "The run waits for you (%s); answer with: pi-dsh attach %s\n", text.Inert(text.OneLine(status.Question)), reference)
		}
	})
	if errors.Is(err, socket.ErrNotLive) {
		return nil
	}
	return err
}

// followHandoffs prints the outcome of the session in which the work ends. earlier are the files that it has come through.
func (c sessionsCommand) followHandoffs(ctx context.Context, file string, earlier []string) error {
	return c.reading(file, func(log *session.Log) error {
		next := background.Successor(log)
		if next == "" || slices.Contains(earlier, next) {
			return c.printOutcome(log)
		}
		if err := c.awaitEnd(ctx, next, next); err != nil {
			return err
		}
		if !disk.Exists(next) {
			return c.printOutcome(log)
		}
		return c.followHandoffs(ctx, next, append(earlier, file))
	})
}

func (c sessionsCommand) printOutcome(log *session.Log) error {
	outcome, found := background.LastOutcome(log)
	if !found {
		return fmt.Errorf("the session's last run has no recorded end, so it was killed, was not detached, or went on in a new session; pi-dsh attach %s goes on from its log", log.ID())
	}
	var answer string
	var err error
	if outcome.Code == "" || outcome.Code == api.CodeGoalUnmet {
		answer, err = background.LastAnswer(log)
	}
	for _, note := range background.Account(log, outcome) {
		fmt.Fprintln(c.stderr, text.Inert(note))
	}
	switch {
	case err != nil:
	case c.asJSON:
		err = c.printJSON(struct {
			ID       string `json:"id"`
			Answer   string `json:"answer"`
			ExitCode int    `json:"exitCode"`
			Failure  string `json:"failure,omitempty"`
		}{log.ID(), answer, api.ExitCode(outcome.Err()), outcome.Failure})
	case answer != "" && term.IsTerminal(c.stdout.Fd()):
		_, err = fmt.Fprintln(c.stdout, text.Inert(answer))
	case answer != "":
		_, err = fmt.Fprintln(c.stdout, answer)
	}
	return errors.Join(outcome.Err(), err)
}
