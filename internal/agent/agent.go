// Package agent is the loop, the tool pipeline, hooks and events. It knows no
// feature by name: each one is a [Pack].
package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Options are what an agent is made of, apart from its packs.
type Options struct {
	// Log belongs to the agent from now on, which closes it.
	Log *session.Log
	// Workspace is the absolute folder against which paths resolve.
	Workspace string
	// StateDir is where packs keep files, each in a subfolder made on first use.
	StateDir string
	// System is the system prompt, to which packs add their guidance.
	System   string
	Streamer llm.Streamer
	// Model may be nil until the user has chosen one.
	Model    *config.Model
	Thinking config.ThinkingLevel
	// Fallbacks lists, in order, the models to go on with when retries or quota run out.
	Fallbacks func() []*config.Model
	Retry     RetryPolicy
	// AllowTool selects among the packs' tools; nil allows all.
	AllowTool func(*Tool) bool
	// SteerAll and FollowUpAll deliver a whole queue at once, not a message a step.
	SteerAll, FollowUpAll bool
	// Asker reaches a person; nil means there is nobody. A child uses its parent's.
	Asker Asker

	// Parent makes this a child: its ancestors' inherited hooks apply to it,
	// and what it spends counts in their totals.
	Parent *Agent
	// Name is what the user knows a child as.
	Name string
}

// ErrClosed is returned by an agent that has been closed.
var ErrClosed = errors.New("the session is closed")

// Agent is one conversation with a model. Its methods are safe for concurrent
// use; at most one goroutine at a time runs its loop.
type Agent struct {
	opts Options
	bus  bus

	// life ends when the agent closes.
	life    context.Context
	endLife context.CancelFunc

	setupMu  sync.Mutex // guards the fields below; never held while calling a pack
	packs    []*Pack    // replaced, never changed in place
	allow    func(*Tool) bool
	asker    Asker
	model    *config.Model
	thinking config.ThinkingLevel

	inbox     inbox
	closeOnce sync.Once

	masker requestMasker
}

// New makes an idle agent. Install its packs, then Start it.
func New(opts Options) *Agent {
	a := &Agent{opts: opts, allow: opts.AllowTool, asker: opts.Asker, model: opts.Model, thinking: opts.Thinking}
	a.inbox.waiting = readInbox(opts.Log)
	a.life, a.endLife = context.WithCancel(context.Background())
	opts.Log.Observe(func(e *session.Entry) {
		a.Emit(Event{Type: EntryAppended, Entry: e})
		a.Changed()
	})
	if debuglog.Enabled() {
		a.Subscribe(a.traceEvent)
	}
	return a
}

// Log returns the agent's session.
func (a *Agent) Log() *session.Log { return a.opts.Log }

// ID returns the session's id.
func (a *Agent) ID() string { return a.opts.Log.ID() }

// Workspace returns the folder that the agent works in.
func (a *Agent) Workspace() string { return a.opts.Workspace }

// StateDir returns the folder for packs' files.
func (a *Agent) StateDir() string { return a.opts.StateDir }

// Parent returns the agent that started this one, or nil at the root.
func (a *Agent) Parent() *Agent { return a.opts.Parent }

// Name returns a child's name; the root has none.
func (a *Agent) Name() string { return a.opts.Name }

// Root returns the agent that the user talks to.
func (a *Agent) Root() *Agent {
	for a.Parent() != nil {
		a = a.Parent()
	}
	return a
}

// Life returns a context that ends when the agent starts to close.
func (a *Agent) Life() context.Context { return a.life }

// Start runs the packs' Start hooks, in order. One that fails does not stop the
// rest, whose gates must hold if a front end goes on with the session.
func (a *Agent) Start(ctx context.Context) error {
	defer a.Changed() // packs restore their jobs and terminals as they start
	var errs []error
	for _, p := range a.Packs() {
		if p.Start != nil {
			errs = append(errs, p.Start(ctx))
		}
	}
	return errors.Join(errs...)
}

// Close stops the run, closes the packs in reverse order, lets listeners hear
// what is left, and closes the log. Queued input stays in the log, for a resume.
func (a *Agent) Close() error {
	var errs []error
	a.closeOnce.Do(func() {
		a.closeInbox()
		a.endLife()
		_, _ = a.Wait(context.Background()) // fails only when its context ends
		a.releaseSenders()
		for _, p := range slices.Backward(a.Packs()) {
			if p.Close != nil {
				errs = append(errs, p.Close())
			}
		}
		a.bus.close()
		errs = append(errs, a.Log().Close())
	})
	return errors.Join(errs...)
}

// Model returns the model of the next request, or nil if none is chosen.
func (a *Agent) Model() *config.Model {
	a.setupMu.Lock()
	defer a.setupMu.Unlock()
	return a.model
}

// Thinking returns the thinking level of the next request.
func (a *Agent) Thinking() config.ThinkingLevel {
	a.setupMu.Lock()
	defer a.setupMu.Unlock()
	return a.thinking
}

// SetModel changes the model from the next request on.
func (a *Agent) SetModel(model *config.Model) error {
	if _, err := a.Log().Append(session.Record{Type: session.TypeModelChange, Provider: model.Provider, ModelID: model.ID}); err != nil {
		return err
	}
	a.setupMu.Lock()
	a.model = model
	a.setupMu.Unlock()
	a.Emit(Event{Type: ModelChanged, Model: model})
	a.Changed()
	return nil
}

// SetThinking changes the thinking level from the next request on.
func (a *Agent) SetThinking(level config.ThinkingLevel) error {
	if _, err := a.Log().Append(session.Record{Type: session.TypeThinkingLevel, ThinkingLevel: level}); err != nil {
		return err
	}
	a.setupMu.Lock()
	a.thinking = level
	a.setupMu.Unlock()
	a.Emit(Event{Type: ThinkingChanged, Text: string(level)})
	a.Changed()
	return nil
}

// SetName gives the session its display name.
func (a *Agent) SetName(name string) error {
	a.LearnSecrets(name, "") // a name may come before any prompt
	if _, err := a.Log().Append(session.Record{Type: session.TypeSessionInfo, Name: name}); err != nil {
		return err
	}
	a.Emit(Event{Type: NameChanged, Text: name})
	return nil
}

// MoveTo makes leaf the end of the conversation, and appends any records there;
// nil goes back to the very start. Nothing is deleted. Call it within [Agent.Exclusive].
func (a *Agent) MoveTo(leaf *session.Entry, records ...session.Record) (err error) {
	a.Log().MoveTo(leaf)
	if len(records) > 0 {
		_, err = a.Log().Append(records...)
	}
	for h := range a.hooks() {
		if h.Rewound != nil {
			h.Rewound()
		}
	}
	a.Emit(Event{Type: Rewound, Entry: a.Log().Leaf()})
	return err
}

// Inform tells the user something that the model need not know.
func (a *Agent) Inform(format string, args ...any) {
	a.Emit(Event{Type: Info, Text: fmt.Sprintf(format, args...)})
}

// Warn tells the user of a problem that the agent goes on despite. Warnings
// from before anyone listens are kept for the first listener that wants them.
func (a *Agent) Warn(format string, args ...any) {
	a.Emit(Event{Type: Warning, Text: fmt.Sprintf(format, args...)})
}
