package agent

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Hooks are awaited, run in the order of the packs, and may change things. The
// call and request hooks may run concurrently; Input runs in its submitter's
// goroutine; the rest run in the loop's. An error ends the run unless said otherwise.
type Hooks struct {
	// Input may rewrite an input before it is queued, or take it by setting
	// Handled. An error refuses it.
	Input func(context.Context, *Input) error
	// BeforeRun runs first, while the inputs that woke the agent are still queued.
	BeforeRun func(context.Context, *Run) error
	// BeforeStep runs once the step's inputs are stored, and may store more.
	BeforeStep func(context.Context, *Step) error
	// Declare picks, from the tools offered so far, those that are meant for the model.
	Declare func(offered []*Tool) []*Tool
	// Defer returns tools, offered or not, that the model may call but is not shown
	// until [Agent.LoadTools] names them. It must not change offered.
	Defer func(offered []*Tool) []*Tool
	// BeforeRequest may change or refuse each attempt at any model request.
	BeforeRequest func(context.Context, *Request) error
	// Overflow runs when the provider refuses the context for its length, its images
	// or its signatures. If any hook shrank it, the request is made again.
	Overflow func(context.Context, llm.ErrorKind) (shrank bool, err error)
	// BeforeStore may change a message that the loop is about to store.
	BeforeStore func(context.Context, *llm.Message) error
	// AfterStep runs once the reply and all its tool results are stored.
	AfterStep func(context.Context, *Step) error
	// BeforeSettle runs when the run has nothing left to do. The first hook
	// that returns true gets another step, in whose BeforeStep it says its piece.
	BeforeSettle func(context.Context, *Run) (more bool, err error)
	// AfterRun sees how a run ended, however it did, before the agent is idle.
	AfterRun func(*Run, Outcome)

	// RewriteCall may replace a call's Args. An error denies the call.
	RewriteCall func(context.Context, *Call) error
	// Gate denies a call with an error, which the model reads.
	Gate func(context.Context, *Call) error
	// AroundCall wraps the tool's own work, as a deadline does.
	AroundCall func(ctx context.Context, call *Call, next func(context.Context) Result) Result
	// AfterCall may change the result of any call, denied ones too.
	AfterCall func(context.Context, *Call, *Result)

	// BeforeCompact may cancel a compaction or supply its summary. An error cancels it.
	BeforeCompact func(context.Context, *Compaction) error
	// UserCommand may run, in the shell's place, a command that the user typed.
	UserCommand func(context.Context, *llm.Execution) (handled bool, err error)
	// Rewound runs after the leaf has moved to another branch.
	Rewound func()
	// SideEffect runs, in any goroutine, for each [Agent.NoteSideEffect].
	SideEffect func()
}

// Compaction describes one compaction to hooks and listeners.
type Compaction struct {
	Reason       string // "manual", "threshold" or "overflow"
	Instructions string
	Replaced     []session.Item // the messages that the summary stands for
	FirstKept    *session.Entry
	TokensBefore int

	// A hook sets Cancel, or Summary to spare the model's own.
	Cancel  bool
	Summary string
	Details json.RawMessage
	Usage   *llm.Usage

	// Set at the end.
	TokensAfter int
	Err         error
}

// PrepareCompaction runs the BeforeCompact hooks, for the pack that compacts.
func (a *Agent) PrepareCompaction(ctx context.Context, c *Compaction) error {
	return runHooks(ctx, a, c, func(h *Hooks) hook[*Compaction] { return h.BeforeCompact })
}

// OfferCommand lets a UserCommand hook run what the user typed.
func (a *Agent) OfferCommand(ctx context.Context, e *llm.Execution) (handled bool, err error) {
	for h := range a.hooks() {
		if h.UserCommand == nil {
			continue
		}
		if handled, err = h.UserCommand(ctx, e); handled || err != nil {
			break
		}
	}
	return handled, err
}

// NoteSideEffect says that something which no AroundCall hook sees may change files,
// such as a command of the user's or of an extension.
func (a *Agent) NoteSideEffect() {
	for h := range a.hooks() {
		if h.SideEffect != nil {
			h.SideEffect()
		}
	}
}

// hooks yields the agent's own hooks, then those inherited from each ancestor.
func (a *Agent) hooks() iter.Seq[*Hooks] {
	return func(yield func(*Hooks) bool) {
		for owner := a; owner != nil; owner = owner.Parent() {
			for _, p := range owner.Packs() {
				if owner == a && !yield(&p.Hooks) || !yield(&p.Inherited) {
					return
				}
			}
		}
	}
}

type hook[T any] = func(context.Context, T) error

// runHooks calls one kind of hook in order, up to the first error or panic.
func runHooks[T any](ctx context.Context, a *Agent, arg T, pick func(*Hooks) hook[T]) error {
	for h := range a.hooks() {
		if fn := pick(h); fn != nil {
			if err := debuglog.Guard(func() error { return fn(ctx, arg) }); err != nil {
				return err
			}
		}
	}
	return nil
}
