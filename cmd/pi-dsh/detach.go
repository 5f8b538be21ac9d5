package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/cli"
	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/frontend/print"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/host/background"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// detachedRole runs a session with no terminal. It reads its prompts from stdin, and writes a launchReport to stdout.
const detachedRole proc.Role = "detached"

// launchReport says that a detached run has begun, or why it has not.
type launchReport struct {
	ID    string
	Notes []string
	// Output is that of the commands that came first.
	Output  string
	Failure *api.Error
}

// openDetachedLog opens the stderr of detached hosts, which gets what can go nowhere else, such as a crash.
func (in *invocation) openDetachedLog() (*os.File, error) {
	dir := config.StateDir(in.agentDir)
	_ = os.MkdirAll(dir, 0o700) // a read-only state folder is no reason not to run
	if log, err := os.OpenFile(filepath.Join(dir, "detached.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		return log, nil
	}
	return os.OpenFile(os.DevNull, os.O_WRONLY, 0)
}

func (in *invocation) detach(ctx context.Context, args []string, prompts []api.Prompt) error {
	report, err := in.launchDetached(ctx, args, prompts)
	if err == nil {
		err = errors.Join(printLine(in.stderr, report.Output), printLine(in.stdout, report.ID))
	}
	return err
}

// printLine prints nothing for an empty line.
func printLine(w io.Writer, line string) (err error) {
	if line != "" {
		_, err = fmt.Fprintln(w, text.Inert(strings.TrimSuffix(line, "\n")))
	}
	return err
}

// launchDetached starts a run in the background, and returns once its work has been accepted.
func (in *invocation) launchDetached(ctx context.Context, args []string, prompts []api.Prompt) (report launchReport, _ error) {
	argv, err := detachedRole.Argv(args...)
	if err != nil {
		return report, err
	}
	input, err := json.Marshal(prompts)
	if err != nil {
		return report, err
	}
	log, err := in.openDetachedLog()
	if err != nil {
		return report, err
	}
	defer log.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stderr, cmd.SysProcAttr = bytes.NewReader(input), log, &syscall.SysProcAttr{Setsid: true}
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return report, err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()
	if json.NewDecoder(output).Decode(&report) != nil {
		return report, errors.Join(fmt.Errorf("the detached run ended as it started; %s may say why", log.Name()), cmd.Wait())
	}
	for _, note := range report.Notes {
		fmt.Fprintln(in.stderr, text.Inert(note))
	}
	if report.Failure != nil {
		_ = cmd.Wait() // so that the session is free again; the report has the reason
	}
	return report, report.Failure.Err()
}

// runDetached is the other side of launchDetached. The run is print mode's, so its verdict is too.
func (in *invocation) runDetached(ctx context.Context, line *cli.Line) error {
	var prompts []api.Prompt
	if err := json.NewDecoder(in.stdin).Decode(&prompts); err != nil {
		return err
	}
	opts := line.Options
	// In this mode a question waits for a client, and nobody is asked about trust.
	opts.Mode, opts.Waiting = roster.ModeRPC, nil
	h := host.New(opts)
	service, err := background.Serve(h, opts.Version)
	if err != nil {
		return err
	}
	run := &launch{Session: h, service: service, promptsLeft: len(prompts), out: in.stdout}
	return service.Release(ctx, func(ctx context.Context) error {
		err := print.Run(ctx, run, print.Options{Prompts: prompts, Accepted: run.reported, Streams: print.Streams{Stdout: io.Discard, Stderr: io.Discard}})
		return errors.Join(err, run.report(ctx, err))
	})
}

// launch is the host as the first run has it. That run's end does not close it.
type launch struct {
	api.Session
	service  *background.Service
	endWatch context.CancelFunc
	// promptsLeft counts those not yet sent, and handled is set if the last one sent was a command.
	promptsLeft int
	handled     bool

	mu     sync.Mutex
	out    io.Writer // nil once the report is written
	output string
}

// Close ends only the run's own stream.
func (l *launch) Close() error {
	l.endWatch()
	return nil
}

func (l *launch) Watch(ctx context.Context, _ api.Watch) (api.Snapshot, iter.Seq[api.Event], error) {
	ctx, l.endWatch = context.WithCancel(ctx)
	snapshot, events, err := l.Session.Watch(ctx, api.Watch{Lossless: true})
	return snapshot, func(yield func(api.Event) bool) {
		for e := range events {
			// A question before the first prompt, as an extension's may be, must not hold up the starter.
			if e.Type == api.QuestionAsked && e.Question.Turn == "" {
				_ = l.report(ctx, nil) // the starter is told of a failure
			}
			if !yield(e) {
				return
			}
		}
		yield(api.Event{Type: api.Closed})
	}, err
}

func (l *launch) Do(ctx context.Context, request api.Request) (api.Reply, error) {
	var err error
	switch request.(type) {
	case api.Prompt, api.Continue:
		l.service.JudgeRuns()
		err = l.service.Reachable()
	case api.Wait:
		if !l.workIsToCome(ctx) {
			err = l.report(ctx, nil)
		}
	}
	if err != nil {
		return api.Reply{}, api.NewError(api.CodeOf(err), err)
	}
	if prompt, isPrompt := request.(api.Prompt); isPrompt {
		reply, err := promptWithoutDialogs(ctx, l.Session, prompt)
		l.promptsLeft, l.handled = l.promptsLeft-1, reply.Disposition == api.Handled
		l.mu.Lock()
		defer l.mu.Unlock()
		l.output = strings.Trim(l.output+"\n"+reply.Text, "\n")
		return reply, err
	}
	return l.Session.Do(ctx, request)
}

// workIsToCome reports whether a command has started nothing, and more prompts follow. If the
// starter were given the id now, an earlier run's outcome could be taken for that of those prompts.
func (l *launch) workIsToCome(ctx context.Context) bool {
	if !l.handled || l.promptsLeft <= 0 {
		return false
	}
	now, err := l.Session.Do(ctx, api.GetVerdict{})
	return err == nil && !now.Busy
}

// promptWithoutDialogs fails a command that would open a list or a dialog for its sender, who has no screen.
// It returns once a message that starts a run is stored, so that a kill cannot leave the last run's outcome standing for it.
func promptWithoutDialogs(ctx context.Context, s api.Session, prompt api.Prompt) (api.Reply, error) {
	prompt.Turn = rand.Text()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	storing, giveUp := context.WithCancel(ctx)
	defer giveUp()
	events, err := api.Follow(watching, s, api.Watch{}, func(e api.Event) {
		if e.Type == api.QuestionAsked && e.Question.Turn == prompt.Turn {
			_, _ = s.Do(watching, api.Respond{Question: e.Question.ID, Unable: true}) // if the host has gone, the prompt fails too
		} else if e.Type == api.QuestionAsked {
			giveUp() // the run waits for a person
		}
	})
	if err != nil {
		return api.Reply{}, err
	}
	reply, err := s.Do(ctx, prompt)
	if err == nil && reply.Disposition != api.Waiting {
		_, err = s.Do(storing, api.Wait{Turn: reply.Turn, Stored: true})
		// A run that fails before its first step withdraws the message, and its outcome has the reason.
		if storing.Err() != nil || api.CodeOf(err) == api.CodeWithdrawn {
			err = ctx.Err()
		}
	}
	stop()
	_ = events.Wait() // as above
	return reply, err
}

// reported says whether the starter has had its answer.
func (l *launch) reported() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out == nil
}

func (l *launch) report(ctx context.Context, failure error) (saveErr error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.out == nil {
		return nil
	}
	report := launchReport{Notes: l.service.Notes(ctx), Output: l.output}
	if failure == nil {
		report.ID, saveErr = l.service.Save()
		failure = saveErr
	}
	if failure != nil {
		report.Failure = &api.Error{Code: api.CodeOf(failure), Message: explain(failure)}
	}
	_ = json.NewEncoder(l.out).Encode(report) // the run goes on, even if its starter has gone
	l.out = nil
	return saveErr
}
