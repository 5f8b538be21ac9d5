package extension

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/agent/callview"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// packName is the roster's name for the pack, which is installed again whenever extensions register something.
const packName = "extensions"

// shutdownLimit bounds the handlers of session_shutdown, whatever commands they wait for.
const shutdownLimit = time.Minute

// Transition says, in Pi's words, why a session starts or ends, and names the session file on the other side.
type Transition struct{ Reason, Other string }

// Limits are the session's, and bind what extensions run through Pi's API.
type Limits struct {
	Sandbox *sandbox.Sandbox
	// AsksFirst is set under --ask.
	AsksFirst bool
	// Budget returns what is left, with zero for no cap, or an error once it is spent.
	Budget func() (usd float64, tokens int, err error)
}

// Binding joins a host to one root agent, from session_start to session_shutdown.
type Binding struct {
	host    *Host
	node    *process
	agent   *agent.Agent
	methods methods
	release func()

	limits Limits
	// countedRequests is how many requests of extensions and their agents the session has counted.
	countedRequests atomic.Int64
	childSandboxes  sync.Map // by *agent.Agent
	typing          callview.TypedLines

	arrival   Transition
	departure func() Transition

	// ctx ends when the binding has closed.
	ctx      context.Context
	cancel   context.CancelFunc
	listener *agent.Subscription
	turn     chan struct{} // held by the event being delivered
	ready    chan struct{} // closed after session_start
	over     atomic.Bool
	holds    atomic.Int32
	widgets  atomic.Pointer[[]agent.Widget]
	outbox   outbox
	loops    loopGuard
	// endedByTool is set while the last step is one that a tool ended with terminate.
	endedByTool atomic.Bool
	// lateMessage is set by a user message that was sent as the session closed.
	lateMessage atomic.Bool
	// outage fails the next run to end. It is not a run's own, since a child may meet it between runs.
	outage atomic.Pointer[error]

	// heard belongs to the listener.
	heard struct {
		model    *config.Model
		thinking string
		reply    *llm.Message // the start of the reply that Node has yet to be told of
	}

	installing sync.Mutex
	mu         sync.Mutex // guards the fields below
	run        runState
	switched   map[string]bool // the tools that setActiveTools has decided
	resume     func()          // takes the terminal back

	promptChange atomic.Pointer[promptChange]
}

// Bind prepares to serve a. Install the binding's Pack, whose Start and Close do the rest.
func (h *Host) Bind(a *agent.Agent, limits Limits, arrival Transition, departure func() Transition) *Binding {
	b := &Binding{
		host: h, node: h.node, agent: a, limits: limits, release: sync.OnceFunc(h.keep()), arrival: arrival, departure: departure,
		turn: make(chan struct{}, 1), ready: make(chan struct{}),
	}
	b.ctx, b.cancel = context.WithCancel(h.life)
	b.methods = b.sessionMethods()
	b.heard.model, b.heard.thinking = a.Model(), string(a.Thinking())
	b.listener = a.Subscribe(b.hear)
	return b
}

func (b *Binding) registry() *registry { return b.host.registry.Load() }

// Pack is what the extensions add to the agent now.
func (b *Binding) Pack() *agent.Pack {
	tools := b.tools()
	return &agent.Pack{
		Name: packName, Tools: tools, Commands: b.commands(), Guidance: b.guidance(tools),
		Widgets: b.shownWidgets, Work: b.work, Start: b.start, Close: b.close,
		Hooks: agent.Hooks{
			Input: b.input, BeforeRun: b.beforeRun, BeforeStep: b.beforeStep, Declare: b.declare, BeforeRequest: b.beforeRequest,
			BeforeStore: b.beforeStore, AfterStep: b.afterStep, BeforeSettle: b.beforeSettle, AfterRun: b.afterRun,
			BeforeCompact: b.beforeCompact, UserCommand: b.userCommand,
		},
		Inherited: agent.Hooks{BeforeRequest: b.direct, RewriteCall: b.gate, AfterCall: b.afterCall},
	}
}

// ChildPack gives a child the extensions' tools that are on, so that one which replaces a built-in does so there too.
func (b *Binding) ChildPack(child *agent.Agent, box *sandbox.Sandbox) *agent.Pack {
	b.childSandboxes.Store(child, box)
	forget := func() error { b.childSandboxes.Delete(child); return nil }
	tools := slices.DeleteFunc(b.tools(), b.isSwitchedOff)
	return &agent.Pack{Name: packName, Tools: tools, Guidance: b.guidance(tools), Close: forget}
}

func (b *Binding) install() {
	b.installing.Lock()
	defer b.installing.Unlock()
	if !b.over.Load() {
		b.agent.Install(b.Pack())
		b.publishTerms()
	}
}

func (b *Binding) shownWidgets() []agent.Widget {
	if widgets := b.widgets.Load(); widgets != nil {
		return *widgets
	}
	return nil
}

type sessionChange struct {
	Reason   string `json:"reason"`
	Previous string `json:"previousSessionFile,omitempty"`
	Target   string `json:"targetSessionFile,omitempty"`
}

func (b *Binding) start(ctx context.Context) error {
	defer close(b.ready)
	h := b.host
	// A session goes on after an aborted reload, and so must its gates, also those that session_start adds.
	if h.renew() && ctx.Err() != nil {
		ctx = b.ctx
	}
	h.mu.Lock()
	h.bound, h.spent = b, true
	h.mu.Unlock()
	b.install()
	if err := b.node.ask(ctx, h.timeout(), "prepareSession", nil, nil); err != nil && h.Alive() {
		b.agent.Warn("an extension failed to set up the new session: %v", err)
	}
	b.emit(ctx, "session_start", sessionChange{Reason: b.arrival.Reason, Previous: b.arrival.Other}, nil)

	discovery := cwdBody{Cwd: b.agent.Workspace(), Reason: "startup"}
	if b.arrival.Reason == "reload" {
		discovery.Reason = "reload"
	}
	var found struct{ SkillPaths, PromptPaths, ThemePaths []string }
	if b.emit(ctx, "resources_discover", discovery, &found) && len(found.SkillPaths)+len(found.PromptPaths)+len(found.ThemePaths) > 0 {
		h.opts.App.AddResources(found.SkillPaths, found.PromptPaths, found.ThemePaths)
	}
	return errors.Join(ctx.Err(), h.takeRefusal(), b.resumeAfterReload(ctx))
}

func (b *Binding) close() error {
	defer b.release()
	started := b.host.binding() == b
	if started {
		patience, cancel := context.WithTimeout(b.ctx, grace)
		b.catchUp(patience)
		cancel()
	}
	// This releases the handlers and dialogs that are still being waited for.
	b.cancel()
	b.listener.Close()
	var lost error
	if started {
		lost = b.shutDown()
	}
	b.over.Store(true)
	return cmp.Or(b.reportCutOff(), lost)
}

var (
	errLateMessage   = errors.New("an extension sent a message as the session closed, and the model never answered it")
	errAgentReloaded = errors.New("a reload cut off an extension's work")
)

// reportCutOff accounts for the work that ends with the binding. At the program's end the verdict has been given, so the close fails.
func (b *Binding) reportCutOff() error {
	running, _ := b.host.agents.state()
	switch reason := b.departure().Reason; {
	case reason == "reload":
		if running {
			b.host.lose(errAgentReloaded)
		}
	case !b.lateMessage.Load() || !b.host.opts.App.Unattended():
	case reason == "quit":
		return errLateMessage
	default:
		b.host.lose(errLateMessage)
	}
	return nil
}

// HandlesShutdown reports whether an extension has a handler for session_shutdown.
func (b *Binding) HandlesShutdown() bool { return b.wants("session_shutdown") }

// HandlesSettled reports whether an extension has a handler for agent_settled.
func (b *Binding) HandlesSettled() bool { return b.wants("agent_settled") }

func (b *Binding) shutDown() (lost error) {
	h, why := b.host, b.departure()
	ctx, cancel := context.WithTimeout(h.life, shutdownLimit)
	defer cancel()
	if b.HandlesShutdown() {
		event := wireEvent{"session_shutdown", sessionChange{Reason: why.Reason, Target: why.Other}}
		b.succeeded(ctx, event.Type, b.node.ask(ctx, grace, "emit", event, nil))
	}
	if why.Reason == "quit" && h.opts.App.Unattended() {
		lost = h.finishBeforeExit()
	}
	b.settleLaunches()
	b.installing.Lock()
	b.over.Store(true)
	b.installing.Unlock()
	if why.Reason != "quit" {
		b.succeeded(ctx, "unloading", b.node.ask(ctx, 0, "unload", nil, nil))
	}
	h.clearScreen()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.bound = nil
	return lost
}
