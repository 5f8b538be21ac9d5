// Package print runs prompts with nobody watching: print mode and Pi's JSON event stream.
package print

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/frontend/pijson"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// Options say what a run sends, and where it writes.
type Options struct {
	Prompts []api.Prompt
	// JSON writes every event in place of the answer.
	JSON bool
	// CheckAnswer, if set, gives what is printed for an answer. The run fails if it refuses the last.
	CheckAnswer func(answer string) (string, error)
	// Accepted, if set, reports whether the user has been told that the prompts will be sent. A failure then leaves the rest stored.
	Accepted func() bool
	Streams
}

// run is one invocation. Events arrive on the follower's goroutine, and answers on the caller's.
type run struct {
	Options
	session api.Session
	events  *api.Follower
	pi      pijson.Translator
	out     *output

	// unsent are the run's own prompts that wait for their turn.
	unsent []string
	// answer is the last reply, until it is printed; a later reply replaces it.
	answer, printed *api.Message
	// settled is the verdict at the end of the last run.
	settled atomic.Pointer[api.Outcome]
	// openID holds the id of the session that is open.
	openID atomic.Value
}

// errNoPrompt is a run with nothing to do.
var errNoPrompt = errors.New(`nothing to do: give a message, as in pi-dsh -p "Explain this project", or pipe one in, or set a --goal`)

var errGoalLeft error = api.NewError(api.CodeGoalUnmet, errors.New("the session was left before its goal was met; /goal clear drops a goal"))

// Run starts the session, sends each prompt in turn and waits for the work that it starts,
// and closes the session. The first failure ends it. [api.ExitCode] turns the error into the exit code.
func Run(ctx context.Context, s api.Session, opts Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := &run{Options: opts, session: s, out: newOutput(ctx, opts.Streams, stop)}
	// What the session says as it closes is written too, even after a signal.
	lasting := context.WithoutCancel(ctx)
	var err error
	if r.events, err = api.Follow(lasting, s, api.Watch{Lossless: true, RunMessages: opts.JSON}, r.show); err != nil {
		return errors.Join(err, s.Close())
	}
	if err = r.converse(ctx); ctx.Err() != nil {
		err = api.ErrInterrupted
	}
	r.giveUpUnsent(lasting)
	left, _ := s.Do(lasting, api.GetWork{}) // a session that never started has none
	closeErr := errors.Join(s.Close(), r.events.Wait())
	r.correctSettled(errors.Join(err, closeErr))
	r.nameLeftovers(left.Work)
	if writeErr := r.out.failure(); writeErr != nil {
		err = writeErr
	}
	return errors.Join(err, closeErr)
}

func (r *run) converse(ctx context.Context) error {
	started, err := r.session.Do(ctx, api.Start{})
	if err != nil {
		return err
	}
	if len(r.Prompts) == 0 && !started.Goal {
		return api.UsageError{Err: errNoPrompt}
	}
	if err := r.storeUnsent(ctx); err != nil {
		return err
	}
	var outcome *api.Outcome
	unmet, goalToStart := started.Goal, started.Goal
	for sent := 0; ; sent++ {
		var request api.Request
		if sent == 0 && len(r.Prompts) > 0 {
			request = r.Prompts[0]
		} else if len(r.unsent) > 0 {
			request = r.nextUnsent()
		} else if goalToStart && r.answer == nil { // no prompt has started the goal: there was none, or only commands
			request, goalToStart = api.Continue{}, false
		} else {
			break
		}
		before := r.sessionID(ctx)
		if outcome, err = r.send(ctx, request); err != nil {
			return err
		}
		// No later prompt can meet the goal of a session that has been left.
		if (unmet || outcome.Failure != nil) && r.sessionID(ctx) != before {
			r.printAnswer(ctx)
			return cmp.Or(outcome.Failure.Err(), errGoalLeft)
		}
		unmet = outcome.Failure != nil && outcome.Failure.Code != api.CodeUnsent // unsent prompts stay with their session
	}
	r.printAnswer(ctx)
	if r.answer != nil {
		r.nameLeftOpen(ctx, outcome.LeftOpen)
	}
	if outcome.Failure != nil || r.CheckAnswer == nil {
		return outcome.Failure.Err()
	}
	if r.answer == nil {
		return errors.New("the model gave no answer")
	}
	_, err = r.CheckAnswer(r.answer.Content.Text())
	return err
}

// sessionID goes by the events, since asking for the state would add up a long session's whole spend.
func (r *run) sessionID(ctx context.Context) string {
	_ = r.events.CatchUp(ctx) // it fails only once the run is ending
	id, _ := r.openID.Load().(string)
	return id
}

// send waits until the session is quiet again. An unmet goal is no error yet, since a later prompt may meet it.
func (r *run) send(ctx context.Context, request api.Request) (*api.Outcome, error) {
	sent, err := r.session.Do(ctx, request)
	if err != nil {
		r.printAnswer(ctx)
		return nil, err
	}
	if sent.Text != "" {
		r.printAnswer(ctx)
		r.printOutput(ctx, sent.Text)
	}
	waited, err := r.session.Do(ctx, api.Wait{})
	if err != nil {
		return nil, err
	}
	outcome := waited.Outcome
	if outcome.Status != api.Completed {
		if outcome.EarlierAnswer != nil {
			r.answer = outcome.EarlierAnswer
			r.printAnswer(ctx)
		}
		return nil, outcome.Failure.Err()
	}
	if outcome.Reply != nil {
		r.answer = outcome.Reply
	}
	return outcome, nil
}

// correctSettled makes the stream's last word agree with the exit code, since much can fail
// after the last run has ended well: a goal's last check, the answer's schema, the receipt, a signal.
// The work that the last run waited for may also end without waking the model.
func (r *run) correctSettled(err error) {
	settled := r.settled.Load()
	if !r.JSON || settled == nil {
		return
	}
	if said := api.CodeOf(settled.Failure.Err()); said != api.CodeUnfinished && (said != "" || err == nil) {
		return
	}
	outcome := &api.Outcome{Status: api.Completed}
	if err != nil {
		outcome.Status, outcome.Failure = api.Failed, api.NewError(api.CodeOf(err), err)
	}
	if api.CodeOf(err) == api.CodeInterrupted {
		outcome.Status = api.Aborted
	}
	r.writeJSON(new(pijson.Translator).Translate(api.Event{Type: api.Settled, Outcome: outcome}))
}

func (r *run) show(e api.Event) {
	if e.Type == api.Settled {
		r.settled.Store(cmp.Or(e.Verdict, e.Outcome))
	}
	if e.Type == api.SessionChanged {
		r.openID.Store(e.Snapshot.Header.ID)
	}
	switch {
	case !r.JSON:
	case e.Type != api.SessionChanged:
		r.writeJSON(r.pi.Translate(e))
	case e.Snapshot.Header.ID != "":
		r.writeJSON(e.Snapshot.Header)
	}
	if line := r.describe(e); line != "" {
		r.out.tell(line)
	}
}

func sameReply(a, b *api.Message) bool {
	return a == b || a != nil && b != nil && a.Timestamp == b.Timestamp && a.Content.Text() == b.Content.Text()
}

func (r *run) printAnswer(ctx context.Context) {
	if r.JSON || sameReply(r.answer, r.printed) {
		return
	}
	r.printed = r.answer
	answer := r.answer.Content.Text()
	if r.CheckAnswer != nil {
		if checked, err := r.CheckAnswer(answer); err == nil {
			r.printOutput(ctx, checked)
		}
	} else if answer != "" {
		r.printOutput(ctx, answer)
	} else {
		r.out.tell("warning: the model's last reply has no text")
	}
}

func (r *run) printOutput(ctx context.Context, output string) {
	_ = r.events.CatchUp(ctx) // it fails only once the run is ending, when order matters less than output
	if r.JSON {
		r.writeJSON(pijson.CommandOutput(output))
		return
	}
	if r.StdoutTerminal {
		output = text.Inert(output)
	}
	r.out.print([]byte(strings.TrimSuffix(output, "\n") + "\n"))
}

func (r *run) writeJSON(record any) {
	if record == nil {
		return
	}
	line, err := api.Marshal(record)
	if err != nil {
		r.out.tell("warning: an event was left out: " + err.Error())
		return
	}
	r.out.print(append(line, '\n'))
}

func (r *run) nameLeftOpen(ctx context.Context, lines []string) {
	_ = r.events.CatchUp(ctx) // only for the order of lines
	for _, line := range lines {
		r.out.tell("Still open: " + brief(line))
	}
}

func (r *run) nameLeftovers(work []api.Work) {
	for _, w := range work {
		if w.Outlives {
			r.out.tell(fmt.Sprintf("Still running: job %s (%s). pi-dsh jobs lists and stops such jobs.", w.ID, brief(w.Label)))
		}
	}
}
