package agent

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Source says who sent an input. Only a user's begins a human turn.
type Source int

// Who can send input.
const (
	FromUser Source = iota
	FromExtension
	FromAgent
)

// Input is a message on its way to the model. An idle agent starts a run with
// it; a busy one takes it at its next step or, as a follow-up, once it is done.
type Input struct {
	Content  llm.Content
	Source   Source
	FollowUp bool
	// Message, if set, is stored as it is in place of a user message of Content, and skips the Input hooks.
	Message *llm.Message
	// Literal keeps Content from being expanded as a template or skill.
	Literal bool
	// Handled is set by a hook that has dealt with the input itself.
	Handled bool
	// Typed is Content as it was submitted, before any hook.
	Typed llm.Content

	receipt *Receipt
}

// Errors of the inbox.
var (
	ErrBusy      = errors.New("the agent is working; wait for it or stop it first")
	ErrWithdrawn = errors.New("the message was withdrawn before the model saw it")
)

// Receipt follows an input into the log. Going idle does not prove that it got there.
type Receipt struct {
	done  chan struct{}
	entry *session.Entry
	err   error
}

// Stored waits until the input is in the log. The entry is nil if a hook handled it.
func (r *Receipt) Stored(ctx context.Context) (*session.Entry, error) {
	select {
	case <-r.done:
		return r.entry, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *Receipt) settle(entry *session.Entry, err error) {
	r.entry, r.err = entry, err
	close(r.done)
}

// inbox holds what waits for the loop, and who has the loop. One lock covers
// both, which makes "nothing is waiting, so go idle" a single step.
type inbox struct {
	mu     sync.Mutex
	queue  []*Input
	asides []*llm.Message // to store at the next boundary, without asking for a reply
	wanted bool           // something arrived that deserves a run
	closed bool

	busy    chan struct{} // closed when the agent goes idle; nil while it is
	cancel  context.CancelFunc
	outcome Outcome // of the last run
}

func (in *inbox) shut() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
}

// Submit sends input to the model and returns at once.
func (a *Agent) Submit(ctx context.Context, input Input) (*Receipt, error) {
	input.receipt, input.Typed = &Receipt{done: make(chan struct{})}, slices.Clone(input.Content)
	for h := range a.hooks() {
		if h.Input == nil || input.Message != nil {
			continue
		}
		if err := h.Input(ctx, &input); err != nil {
			return nil, err
		}
		if input.Handled {
			input.receipt.settle(nil, nil)
			return input.receipt, nil
		}
	}
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return nil, ErrClosed
	}
	in.queue = append(in.queue, &input)
	if in.busy != nil {
		a.queueChanged()
	}
	a.wake()
	return input.receipt, nil
}

// Wake makes sure that the BeforeSettle hooks are asked once more, in a new run if need be.
func (a *Agent) Wake() {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	a.wake()
}

func (a *Agent) wake() {
	in := &a.inbox
	if in.closed {
		return
	}
	if in.wanted = true; in.busy == nil {
		in.busy = make(chan struct{})
		go a.serve(a.beginWork(a.life))
	}
	a.Changed()
}

func (a *Agent) beginWork(parent context.Context) context.Context {
	ctx, cancel := context.WithCancel(parent)
	a.inbox.cancel = cancel
	return ctx
}

// Queued returns the inputs that wait, oldest first.
func (a *Agent) Queued() []*Input {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	return slices.Clone(a.inbox.queue)
}

// TakeBack withdraws and returns the inputs that wait.
func (a *Agent) TakeBack() []*Input {
	return a.withdraw(func(*Input) bool { return true })
}

// Withdraw takes back one input, if it still waits. Its receipt tells whether it did.
func (a *Agent) Withdraw(r *Receipt) {
	a.withdraw(func(input *Input) bool { return input.receipt == r })
}

func (a *Agent) withdraw(chosen func(*Input) bool) (taken []*Input) {
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, input := range in.queue {
		if chosen(input) {
			taken = append(taken, input)
		}
	}
	if in.queue = slices.DeleteFunc(in.queue, chosen); len(taken) > 0 {
		a.queueChanged()
	}
	for _, input := range taken {
		input.receipt.settle(nil, ErrWithdrawn)
	}
	return taken
}

func (a *Agent) queueChanged() {
	a.Emit(Event{Type: QueueChanged, Queue: slices.Clone(a.inbox.queue)})
	a.Changed()
}

// take removes the next steering input or, if the run is otherwise done, the next follow-up.
func (a *Agent) take(ctx context.Context, orFollowUp bool) []*Input {
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if ctx.Err() != nil {
		return nil
	}
	taken := in.remove(false, a.opts.SteerAll)
	if len(taken) == 0 && orFollowUp {
		taken = in.remove(true, a.opts.FollowUpAll)
	}
	// This run answers every wake so far, since its settle hooks are yet to be asked.
	in.wanted = len(in.queue) > 0
	if len(taken) > 0 {
		a.queueChanged()
	}
	return taken
}

func (in *inbox) remove(followUp, all bool) (taken []*Input) {
	in.queue = slices.DeleteFunc(in.queue, func(input *Input) bool {
		if input.FollowUp != followUp || len(taken) > 0 && !all {
			return false
		}
		taken = append(taken, input)
		return true
	})
	return taken
}

// AddMessage puts a message in the model's context without asking for a reply:
// now if the agent is idle, and otherwise at the next step's boundary.
func (a *Agent) AddMessage(m *llm.Message) error {
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.busy != nil {
		in.asides = append(in.asides, m)
		return nil
	}
	return a.storeAside(m)
}

func (a *Agent) storeAside(m *llm.Message) error {
	a.Emit(Event{Type: MessageStart, Message: m})
	_, err := a.commit(m)
	return err
}

func (a *Agent) takeAsides() []*llm.Message {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	asides := a.inbox.asides
	a.inbox.asides = nil
	return asides
}
