// Package host implements [api.Session]. It owns the commands, the questions, the
// turns and the verdict, so that each behaves alike under every front end.
package host

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// Host runs one session at a time for any number of clients.
type Host struct {
	opts roster.Options
	feed *feed
	// servesTools is set by [NewToolServer].
	servesTools bool
	// app is nil until Start has opened it.
	app atomic.Pointer[roster.App]

	// life ends when the host starts to close, and every request with it.
	life    context.Context
	endLife context.CancelFunc
	// working counts the requests in progress, and the goroutines that they leave behind.
	working sync.WaitGroup
	close   func() error

	startOnce sync.Once
	startErr  error
	turns     turns
	parked    parked
	views     views
	unsent    unsent
	// opener follows the newest message that was to start a run, whoever sent it.
	opener atomic.Pointer[agent.Receipt]

	mu      sync.Mutex // guards the fields below, and additions to working
	surface api.Surface
	relayUI bool
	// shadowed names the host's commands that the user knows an extension has taken.
	shadowed map[string]bool
}

// New makes a host that does nothing until it gets [api.Start]. In the modes with a person
// behind them, TUI and RPC, a question waits until a client answers it, even if none is
// there yet. In the others there is nobody to ask.
func New(opts roster.Options) *Host {
	h := &Host{opts: opts, feed: newFeed(), shadowed: map[string]bool{}}
	h.feed.unsent = &h.unsent
	h.life, h.endLife = context.WithCancel(context.Background())
	h.close = sync.OnceValue(h.shutDown)
	if opts.Mode == roster.ModeTUI {
		h.opts.AskTrust = asker{h}
	}
	return h
}

func (h *Host) attended() bool { return h.opts.Mode == roster.ModeTUI || h.opts.Mode == roster.ModeRPC }

// Lend lets extensions draw on a front end in this process. Call it before [api.Start].
func (h *Host) Lend(surface api.Surface) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.surface = surface
}

// RelayUI sends extensions' notifications, statuses and the like as [api.ExtensionCalled]
// events, for a client that shows them itself. Call it before [api.Start].
func (h *Host) RelayUI() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.relayUI = true
}

// App returns what the host runs, for code in its own process, or nil before [api.Start].
func (h *Host) App() *roster.App { return h.app.Load() }

func (h *Host) session() *roster.Session { return h.App().Session() }

// workspace is that of the session or, before there is one, of the command line.
func (h *Host) workspace() string {
	if h.App() == nil {
		return h.opts.Workspace
	}
	return h.session().Workspace()
}

// enter admits a request, unless the host is closing. Its context ends if the host does.
func (h *Host) enter(ctx context.Context) (_ context.Context, leave func(), _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.life.Err() != nil {
		return nil, nil, failure(agent.ErrClosed)
	}
	h.working.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(h.life, cancel)
	return ctx, func() { stop(); cancel(); h.working.Done() }, nil
}

func (h *Host) start(ctx context.Context) (api.Reply, error) {
	h.startOnce.Do(func() { h.startErr = debuglog.Guard(func() error { return h.open(ctx) }) })
	if h.startErr != nil {
		return api.Reply{}, h.startErr
	}
	return api.Reply{Goal: h.App().Options.Goal != ""}, nil
}

func (h *Host) open(ctx context.Context) error {
	app, err := roster.Open(ctx, h.opts)
	if err != nil {
		return err
	}
	h.app.Store(app)
	h.mu.Lock()
	front := roster.FrontEnd{Surface: h.surface, RelayUI: h.relayUI, Adopt: h.adopt, Started: h.started, Quit: func() { h.tell(api.Event{Type: api.QuitAsked}) }}
	h.mu.Unlock()
	if h.attended() {
		front.Asker = asker{h}
	}
	return app.Start(ctx, front)
}

// adopt is given each session before it starts.
func (h *Host) adopt(s *roster.Session) {
	s.Install(&agent.Pack{Name: "clients", Hooks: agent.Hooks{
		BeforeStep: func(ctx context.Context, _ *agent.Step) error { return h.feed.waitForRoom(ctx) },
		Input: func(_ context.Context, input *agent.Input) error {
			if !input.Hold && !s.Busy() {
				h.opener.Store(input.Receipt())
			}
			return nil
		},
	}})
	s.Install(&agent.Pack{Name: "questions", Hooks: h.parked.hooks()})
	s.Install(h.unsentPack(s))
	if h.servesTools {
		s.Install(toolServer{s}.pack())
	}
	h.feed.follow(s.Log(), s.Attend, func() *api.State { return h.state(s) }, s)
}

// started is called once a session's packs have started, and again after each reload.
func (h *Host) started(s *roster.Session, why roster.Reason) {
	h.warnOfShadows(s)
	s.Changed() // a held Settled may have waited only for this session
	if why == roster.Reload {
		h.tell(api.Event{Type: api.Reloaded})
		return
	}
	h.askAgain(s)
	if err := h.takeUpUnsent(s); err != nil {
		s.Warn("the prompts that wait for their turn were not taken up: %v", err)
	}
}

// tell sends an event of the host's own, after those that the agent has emitted so far.
func (h *Host) tell(e api.Event) int64 {
	h.feed.flush()
	return h.feed.publish(e)
}

// Close ends the session and everything that it started, but for shell jobs and durable terminals.
func (h *Host) Close() error { return h.close() }

// Interrupt passes on a signal, so that [Host.Close] does not wait for a goal's check.
func (h *Host) Interrupt() {
	if app := h.App(); app != nil {
		app.Interrupt()
	}
}

func (h *Host) shutDown() (err error) {
	h.mu.Lock()
	h.endLife()
	h.mu.Unlock()
	h.working.Wait()
	if app := h.App(); app != nil {
		err = app.Close()
	} else if log := h.opts.Session.Log; log != nil {
		h.startOnce.Do(func() { err = log.Close() }) // a failed start has closed it already
	}
	h.feed.end()
	return failure(err).Err()
}

var errNotStarted = errors.New("the session has not started")
