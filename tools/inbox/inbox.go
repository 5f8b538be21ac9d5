// Package inbox is the pack that carries notices to the model: each waits in
// the log, and is delivered once, at a step's boundary or by waking the agent.
package inbox

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Options say when a notice may wake an idle agent.
type Options struct {
	Quiet bool // never; notices go with the next prompt
	// MaxWakes, if set, limits the wakes between two inputs of the user's.
	MaxWakes *int
	// Coalesce is how long a wake waits for more notices.
	Coalesce time.Duration
}

// Inbox is one session's notices. It implements [agent.Notifier].
type Inbox struct {
	agent *agent.Agent
	opts  Options

	mu      sync.Mutex
	timer   *time.Timer // a wake that is due
	timers  sync.WaitGroup
	urgent  bool // that wake is for an urgent notice
	overdue bool // an urgent notice came after the last step began
	granted bool // a wake was sent, so a run with no input may deliver
	awake   bool // false after a restart, abort or error, until the next step
	wakes   int
	closed  bool
}

// New makes an agent's inbox.
func New(a *agent.Agent, opts Options) *Inbox { return &Inbox{agent: a, opts: opts} }

// Pack delivers the notices, and gives the user /inbox.
func (in *Inbox) Pack() *agent.Pack {
	return &agent.Pack{
		Name:     "inbox",
		Commands: []agent.Command{in.command()},
		Widgets:  func() []agent.Widget { return []agent.Widget{in.widget()} },
		Work:     in.work,
		Hooks:    agent.Hooks{BeforeStep: in.deliver, BeforeSettle: in.wantsStep, AfterRun: in.afterRun},
		Start: func(context.Context) error {
			if slices.ContainsFunc(in.waiting(), func(n notice) bool { return n.Urgent }) {
				in.scheduleWake(true)
			}
			return nil
		},
		Close: in.close,
	}
}

func (in *Inbox) waiting() []notice { return outboxes.Get(in.agent.Log()).waiting }

// Notify queues a notice and syncs the log.
func (in *Inbox) Notify(n agent.Notice) error {
	log := in.agent.Log()
	entry, err := outboxes.Transact(log, func(box outbox) ([]session.Record, error) {
		if box.fate(n.Once) != agent.Unsent {
			return nil, nil
		}
		return snapshot(append(box.without(func(old notice) bool { return n.Key != "" && old.Key == n.Key }), notice{
			ID: "n" + strconv.Itoa(box.lastID+1), Kind: cmp.Or(n.Kind, defaultKind), Content: n.Content, Gist: n.Gist,
			At: time.Now().UnixMilli(), Key: n.Key, Once: n.Once, Urgent: n.Urgent,
		}))
	})
	if err != nil {
		return err
	}
	if entry != nil {
		in.mu.Lock()
		in.overdue = in.overdue || n.Urgent
		in.mu.Unlock()
		in.scheduleWake(n.Urgent)
	}
	return log.Sync()
}

// Take removes the waiting notices and returns their texts, oldest first, for
// a front end that carries them to a model which is not the agent's own.
func (in *Inbox) Take() (texts []string, err error) {
	_, err = in.drop(func(n notice) bool {
		texts = append(texts, n.Content)
		return true
	})
	return texts, err
}

// Withdraw drops the waiting notice with a key.
func (in *Inbox) Withdraw(key string) error {
	_, err := in.drop(func(n notice) bool { return key != "" && n.Key == key })
	return err
}

// Sent reports whether a notice with this Once was ever queued.
func (in *Inbox) Sent(once string) bool { return in.Fate(once) != agent.Unsent }

// Fate tells what became of the notice with this Once.
func (in *Inbox) Fate(once string) (fate agent.Fate) {
	_, _ = outboxes.Transact(in.agent.Log(), func(box outbox) ([]session.Record, error) { // appends nothing, so cannot fail
		fate = box.fate(once)
		return nil, nil
	})
	return fate
}

func (in *Inbox) drop(which func(notice) bool) (dropped int, err error) {
	_, err = outboxes.Transact(in.agent.Log(), func(box outbox) ([]session.Record, error) {
		left := box.without(which)
		if dropped = len(box.waiting) - len(left); dropped == 0 {
			return nil, nil
		}
		return snapshot(left)
	})
	return dropped, err
}

func (in *Inbox) mayWake() bool {
	return in.urgent || in.awake && !in.opts.Quiet && (in.opts.MaxWakes == nil || in.wakes < *in.opts.MaxWakes)
}

func (in *Inbox) scheduleWake(urgent bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.urgent = in.urgent || urgent; in.timer == nil && !in.closed && in.mayWake() {
		in.timers.Add(1)
		in.timer = time.AfterFunc(in.opts.Coalesce, in.wakeIfWanted)
	}
}

// wakeIfWanted holds the lock throughout, so the work that it stands for is never seen to lapse.
func (in *Inbox) wakeIfWanted() {
	defer in.timers.Done()
	defer in.agent.Changed()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.mayWake() && len(in.waiting()) > 0 {
		in.granted = true
		in.agent.Wake()
	}
	in.timer, in.urgent = nil, false
}

// flush wakes the agent whatever the settings say.
func (in *Inbox) flush() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.granted = true
	in.agent.Wake()
}

func (in *Inbox) wantsStep(_ context.Context, run *agent.Run) (bool, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.waiting()) == 0 {
		return false, nil
	}
	if run.Steps == 0 && in.granted {
		in.wakes++
	}
	return run.Steps > 0 || in.granted, nil
}

func (in *Inbox) deliver(ctx context.Context, step *agent.Step) error {
	in.mu.Lock()
	if in.awake, in.granted, in.overdue = true, false, false; step.HasUserInput() {
		in.wakes = 0
	}
	in.mu.Unlock()
	waiting := in.waiting()
	if len(waiting) == 0 {
		return nil
	}
	m, err := nextMessage(waiting)
	if err != nil {
		return err
	}
	if err := step.Store(ctx, m); err != nil {
		return err
	}
	// The fold knows already; this keeps the last snapshot true for other readers of the file.
	_, err = outboxes.Transact(in.agent.Log(), func(box outbox) ([]session.Record, error) { return snapshot(box.waiting) })
	return err
}

// afterRun lets the agent sleep after a stop or an error. An urgent notice that
// the run never got to has one more wake, so that it is neither stranded nor a cause of endless runs.
func (in *Inbox) afterRun(_ *agent.Run, outcome agent.Outcome) {
	if outcome.Status == agent.Completed {
		return
	}
	in.mu.Lock()
	overdue := in.overdue
	in.awake, in.granted, in.overdue = false, false, false
	in.mu.Unlock()
	if overdue {
		in.scheduleWake(true)
	}
}

func (in *Inbox) work() []agent.Work {
	in.mu.Lock()
	defer in.mu.Unlock()
	var work []agent.Work
	for _, n := range in.waiting() {
		work = append(work, agent.Work{Kind: agent.WorkNotice, ID: n.ID, Label: n.Kind, Awaited: in.timer != nil})
	}
	return work
}

func (in *Inbox) close() error {
	in.mu.Lock()
	if in.closed = true; in.timer != nil && in.timer.Stop() {
		in.timers.Done()
	}
	in.mu.Unlock()
	in.timers.Wait()
	return nil
}
