package agent

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Source says who sent an input. Only a user's begins a human turn.
type Source string

// Who can send input.
const (
	FromUser      Source = ""
	FromExtension Source = "extension"
	FromAgent     Source = "agent"
)

// Input is a message on its way to the model. An idle agent starts a run with
// it; a busy one takes it at its next step or, as a follow-up, once it is done.
type Input struct {
	// ID is set by the inbox.
	ID       string      `json:"id"`
	Content  llm.Content `json:"content,omitempty"`
	Source   Source      `json:"source,omitempty"`
	FollowUp bool        `json:"followUp,omitempty"`
	// Message, if set, is stored as it is in place of a user message of Content, and skips the Input hooks.
	Message *llm.Message `json:"message,omitempty"`
	// Once works as a [Notice]'s does.
	Once string `json:"once,omitempty"`
	// Literal keeps Content from being expanded as a template or skill.
	Literal bool `json:"-"`
	// Attached says that Content has files or piped input in it, besides what was typed.
	Attached bool `json:"-"`
	// Hold keeps the input from starting a run. On an idle agent it waits, behind the next input that does.
	Hold bool `json:"-"`
	// Handled is set by a hook that has dealt with the input itself.
	Handled bool `json:"-"`
	// Typed is Content as it was submitted, before any hook.
	Typed llm.Content `json:"typed,omitempty"`

	receipt  *Receipt
	saved    bool // the log has it as waiting
	leads    bool // it went ahead of held inputs, and does not use up their turn
	restored bool // it was read from the log, so nobody holds its receipt
}

// Receipt is the one that [Agent.Submit] returns for the input.
func (m Input) Receipt() *Receipt { return m.receipt }

// compact leaves out what [readInbox] can work out, so that an image is written once.
func (m Input) compact() *Input {
	if reflect.DeepEqual(m.Typed, m.Content) {
		m.Typed = nil
	}
	if m.Message != nil {
		m.Content = nil
	}
	return &m
}

// Errors of the inbox.
var (
	ErrBusy      = errors.New("the agent is working; wait for it or stop it first")
	ErrWithdrawn = errors.New("the message was withdrawn before the model saw it")
)

// Receipt follows an input into the conversation. Going idle does not prove that it got there.
type Receipt struct {
	done  chan struct{}
	entry *session.Entry
	err   error
}

func newReceipt() *Receipt { return &Receipt{done: make(chan struct{})} }

// Stored waits until the input is in the conversation. The entry is nil if a
// hook handled it or its Once key was known. [ErrClosed] means that it still
// waits in the log, for the next time that the session is opened.
func (r *Receipt) Stored(ctx context.Context) (*session.Entry, error) {
	select {
	case <-r.done:
		return r.entry, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Handled reports, at once, whether the input was dealt with and so will not be stored.
func (r *Receipt) Handled() bool {
	select {
	case <-r.done:
		return r.entry == nil && r.err == nil
	default:
		return false
	}
}

func (r *Receipt) settle(entry *session.Entry, err error) {
	r.entry, r.err = entry, err
	close(r.done)
}

// Submit sends input to the model without waiting for an answer. Input that has
// to wait is written to the log, and a user's is on disk when Submit returns.
func (a *Agent) Submit(ctx context.Context, input Input) (*Receipt, error) {
	input.receipt, input.Typed = newReceipt(), slices.Clone(input.Content)
	input.saved, input.restored, input.leads = false, false, false // it may be one that was taken back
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
	a.SearchForSecrets(input.Content.Text(), "")
	if input.Attached || input.Source == FromExtension {
		dotenv.LearnPrinted(input.Content.Text())
	} else {
		dotenv.LearnIssued(input.Content.Text())
	}
	saved, err := a.enqueue(&input)
	if err != nil {
		return nil, err
	}
	if saved && input.Source == FromUser {
		if err := a.Log().Sync(); err != nil {
			a.Warn("the queued message may not survive a power cut: %v", err)
		}
	}
	return input.receipt, nil
}

func (a *Agent) enqueue(input *Input) (saved bool, err error) {
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.closed:
		return false, ErrClosed
	case in.once[input.Once] != Unsent:
		input.receipt.settle(nil, nil)
		a.wake() // for the first copy, if that still waits
		return false, nil
	case len(in.inputs) >= maxInputs:
		return false, errInboxFull(maxInputs, "messages")
	}
	idle := in.busy == nil
	held := idle && input.Hold
	input.leads = idle && !held && len(in.inputs) > 0 && !slices.ContainsFunc(in.inputs, func(older *Input) bool { return !older.Hold })
	if input.leads {
		input.FollowUp = false
	} else if idle && !held && slices.ContainsFunc(in.inputs, func(older *Input) bool { return older.FollowUp }) {
		input.FollowUp = true // there is no run to steer, so it must not overtake them
	}
	input.ID = in.newID("q")
	// A prompt that starts a run is about to be stored as a message, so it is not written twice.
	if !idle || held || in.shut || len(in.inputs) > 0 || input.Once != "" {
		if err := a.save(append(slices.Clip(in.inputs), input)); err != nil {
			return false, err
		}
	}
	in.apply(inboxChange{Input: input})
	if input.leads {
		in.inputs = slices.Insert(in.inputs[:len(in.inputs)-1], 0, input)
	}
	if !idle || held {
		a.queueChanged()
	}
	if !held {
		a.wake()
	}
	return input.saved, nil
}

// save writes to the log those of the inputs that it lacks.
func (a *Agent) save(inputs []*Input) error {
	for _, input := range inputs {
		if input.saved {
			continue
		}
		if err := a.record(inboxChange{Input: input.compact()}); err != nil {
			return err
		}
		input.saved = true
	}
	return nil
}

// Queued returns the inputs that wait, oldest first. Those of a resumed session
// wait until something wakes the agent. Callers must not change them.
func (a *Agent) Queued() []*Input {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	return a.inbox.copyOfInputs()
}

// copyOfInputs lets readers go on without the lock, while the inbox marks its own as saved.
func (in *inbox) copyOfInputs() []*Input {
	copies := make([]*Input, len(in.inputs))
	for i, input := range in.inputs {
		copies[i] = new(*input)
	}
	return copies
}

// TakeBack withdraws and returns the inputs that wait.
func (a *Agent) TakeBack() []*Input {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	return a.withdraw(func(*Input) bool { return true })
}

// Withdraw takes back one input, if it still waits. Its receipt tells whether it did.
func (a *Agent) Withdraw(r *Receipt) {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	a.withdraw(func(input *Input) bool { return input.receipt == r })
}

// refuseInputs follows a run that could not start, which the same inputs would
// only start again. Those that no sender is there to take back stay queued.
func (a *Agent) refuseInputs() {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	a.withdraw(func(input *Input) bool { return !input.restored && input.Once == "" })
	a.inbox.wanted = false
}

func (a *Agent) withdraw(chosen func(*Input) bool) []*Input {
	if a.inbox.closed {
		return nil // what waits is kept for the next time that the session is opened
	}
	taken := a.removeInputs(chosen)
	for _, input := range taken {
		a.giveUp(input, ErrWithdrawn)
	}
	a.recordWithdrawals()
	return taken
}

// giveUp tells the sender of an input that has left the queue that the model will not get it.
func (a *Agent) giveUp(input *Input, why error) {
	in := &a.inbox
	if input.saved {
		in.unrecorded = append(in.unrecorded, input.ID)
	}
	in.mark(input.Once, Dropped)
	input.receipt.settle(nil, why)
}

// recordWithdrawals is tried again after each run, since the disk may have been full.
func (a *Agent) recordWithdrawals() {
	if in := &a.inbox; len(in.unrecorded) > 0 && a.record(inboxChange{Drop: in.unrecorded}) == nil {
		in.unrecorded = nil
	}
}

func (a *Agent) removeInputs(chosen func(*Input) bool) (taken []*Input) {
	a.inbox.inputs = slices.DeleteFunc(a.inbox.inputs, func(input *Input) bool {
		if !chosen(input) {
			return false
		}
		taken = append(taken, input)
		return true
	})
	if len(taken) > 0 {
		a.queueChanged()
	}
	return taken
}

func (a *Agent) queueChanged() {
	a.Emit(Event{Type: QueueChanged, Queue: a.inbox.copyOfInputs()})
	a.Changed()
}

// SetDelivery says whether each queue is delivered all at once, or a message a step.
func (a *Agent) SetDelivery(steerAll, followUpAll bool) {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	a.opts.SteerAll, a.opts.FollowUpAll = steerAll, followUpAll
}

// take removes the next steering input or, if the model has answered, the next
// follow-up. Messages from other agents are taken all at once.
func (a *Agent) take(ctx context.Context, answered bool) []*Input {
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if ctx.Err() != nil {
		return nil
	}
	followUps, all := false, a.opts.SteerAll
	if answered && !slices.ContainsFunc(in.inputs, func(input *Input) bool { return !input.FollowUp }) {
		followUps, all = true, a.opts.FollowUpAll
	}
	count := 0
	taken := a.removeInputs(func(input *Input) bool {
		if input.Source == FromAgent {
			return answered || !input.FollowUp
		}
		if input.FollowUp != followUps {
			return false
		}
		if input.leads {
			return true
		}
		count++
		return all || count == 1
	})
	// This run answers every wake so far, since its settle hooks are yet to be asked.
	in.wanted = len(in.inputs) > 0
	return taken
}

// stored tells the inbox and the sender how storing an input went.
func (a *Agent) stored(input *Input, entry *session.Entry, err error) {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	switch {
	case entry != nil:
		a.inbox.mark(input.Once, Delivered)
		input.receipt.settle(entry, nil)
	case input.restored || input.Once != "":
		input.receipt.settle(nil, err) // nobody will send it again, so it stays in the log as waiting
	default:
		a.giveUp(input, err)
	}
}

// AddMessage puts a message in the model's context without asking for a reply:
// now if the agent is idle, and otherwise at the next step's boundary.
func (a *Agent) AddMessage(m *llm.Message) error {
	dotenv.LearnPrinted(m.Content.Text())
	in := &a.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.busy == nil:
		return errors.Join(a.storeAsides(), a.storeNow(m, ""))
	case len(in.asides) >= maxInputs:
		return errInboxFull(maxInputs, "messages")
	}
	return a.change(inboxChange{Aside: &Input{ID: in.newID("q"), Message: m}})
}

// storeAsides stores the waiting asides between runs. The caller holds the inbox's lock.
func (a *Agent) storeAsides() error {
	for in := &a.inbox; len(in.asides) > 0; in.asides = in.asides[1:] {
		if err := a.storeNow(in.asides[0].Message, in.asides[0].ID); err != nil {
			return err
		}
	}
	return nil
}

func (a *Agent) storeNow(m *llm.Message, inboxID string) error {
	a.Emit(Event{Type: MessageStart, Message: m})
	_, err := a.commit(m, inboxID)
	return err
}

func (a *Agent) takeAsides() []*Input {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	asides := a.inbox.asides
	a.inbox.asides = nil
	return asides
}
