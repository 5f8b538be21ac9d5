// Package headless runs prompts with nobody watching: print mode and Pi's JSON event stream.
package headless

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// Streams are where a run writes. Text for a terminal is made inert, and only a terminal is shown progress.
type Streams struct {
	Stdout, Stderr                 io.Writer
	StdoutTerminal, StderrTerminal bool
}

// run is one invocation. Events arrive on the session's goroutine, and answers on the caller's.
type run struct {
	app     *roster.App
	streams Streams
	json    bool
	// stop ends the run early, when its reader has gone.
	stop context.CancelFunc

	mu       sync.Mutex // guards the streams and the fields below
	heard    *agent.Subscription
	writeErr error

	// answer is the last reply, until it is printed; a later reply replaces it.
	answer, printed *llm.Message
}

// errNoPrompt is a run with nothing to do.
var errNoPrompt = errors.New(`nothing to do: give a message, as in pi-dsh -p "Explain this project", or pipe one in, or set a --goal`)

// Run sends each prompt in turn and waits for the work that it starts. The
// first failure ends it. [host.ExitCode] turns the error into the exit code.
func Run(ctx context.Context, opts roster.Options, prompts []llm.Content, streams Streams) error {
	opened, err := roster.Open(ctx, opts)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := &run{app: opened, streams: streams, json: opts.Mode == roster.ModeJSON, stop: stop}
	err = opened.Start(ctx, roster.FrontEnd{Adopt: r.adopt})
	if err == nil {
		err = r.converse(ctx, prompts)
	}
	if ctx.Err() != nil {
		err = api.ErrInterrupted
	}
	left := opened.Session().Work()
	closeErr := opened.Close()
	r.nameLeftovers(left)
	if r.writeErr != nil {
		err = fmt.Errorf("cannot write the output: %w", r.writeErr)
	}
	return errors.Join(err, closeErr)
}

func (r *run) converse(ctx context.Context, prompts []llm.Content) error {
	hasGoal := r.app.Options.Goal != ""
	if len(prompts) == 0 && !hasGoal {
		return api.UsageError{Err: errNoPrompt}
	}
	var outcome agent.Outcome
	for _, prompt := range prompts {
		s := r.app.Session()
		unmet := host.Verdict(s, outcome)
		sent, err := s.Send(ctx, agent.Input{Content: prompt})
		if err == nil && r.app.Session() != s {
			err = unmet // leaving a session does not meet its goal
		}
		if err != nil {
			r.printAnswer()
			return err
		}
		if sent.Output != "" {
			r.printAnswer()
			r.printOutput(sent.Output)
		}
		if outcome, err = r.settle(ctx); err != nil {
			return err
		}
		if outcome.Status != agent.Completed {
			return host.Verdict(r.app.Session(), outcome)
		}
	}
	// No prompt has started the goal: there was none, or only commands.
	if hasGoal && r.answer == nil {
		err := r.app.Session().NeedsModel()
		if err != nil {
			return err
		}
		r.app.Session().Wake()
		if outcome, err = r.settle(ctx); err != nil {
			return err
		}
	}
	if outcome.Status == agent.Completed {
		r.printAnswer()
	}
	return host.Verdict(r.app.Session(), outcome)
}

func (r *run) settle(ctx context.Context) (agent.Outcome, error) {
	outcome, err := r.app.Session().WaitQuiet(ctx)
	if outcome.Reply != nil {
		r.answer = outcome.Reply
	}
	return outcome, err
}

func (r *run) adopt(s *roster.Session) {
	s.Install(commandPack(s))
	if r.json {
		r.writeJSON(s.Log().Header())
	}
	events := translator{log: s.Log()}
	heard := s.Attend(func(e agent.Event) {
		if r.json {
			r.writeJSON(events.piEvent(e))
		}
		if line := r.describe(s, e); line != "" {
			r.tell(line)
		}
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heard = heard
}

// catchUp lets the events so far be written, so that what follows comes after them.
func (r *run) catchUp() {
	r.mu.Lock()
	heard := r.heard
	r.mu.Unlock()
	heard.Flush()
}

func (r *run) printAnswer() {
	if r.json || r.answer == r.printed {
		return
	}
	r.printed = r.answer
	if answer := r.answer.Content.Text(); answer != "" {
		r.printOutput(answer)
	} else {
		r.tell("warning: the model's last reply has no text")
	}
}

func (r *run) printOutput(output string) {
	r.catchUp()
	if r.json {
		r.writeJSON(commandOutput{"command_output", output})
		return
	}
	if r.streams.StdoutTerminal {
		output = text.Inert(output)
	}
	r.write([]byte(strings.TrimSuffix(output, "\n") + "\n"))
}

func (r *run) writeJSON(record any) {
	if record == nil {
		return
	}
	line, err := llm.Marshal(record)
	if err != nil {
		r.tell("warning: an event was left out: " + err.Error())
		return
	}
	r.write(append(line, '\n'))
}

func (r *run) write(data []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.writeErr != nil {
		return
	}
	if _, r.writeErr = r.streams.Stdout.Write(data); r.writeErr != nil {
		r.stop()
	}
}

// tell writes a line on stderr, which ends up on a terminal sooner or later.
func (r *run) tell(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintln(r.streams.Stderr, text.Inert(line))
}

func (r *run) nameLeftovers(work []agent.Work) {
	for _, w := range work {
		if w.Kind == agent.WorkJob {
			r.tell(fmt.Sprintf("Still running: job %s (%s). pi-dsh jobs lists and stops such jobs.", w.ID, brief(w.Label)))
		}
	}
}
