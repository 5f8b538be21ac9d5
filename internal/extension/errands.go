package extension

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// This file serves host/errands.ts, which follows what extensions start and do not await.

// ownAgents are the agents that extensions run themselves, and overdue handlers, which may be waiting for one.
// They belong to the host, since they outlast a change of session.
type ownAgents struct {
	mu sync.Mutex
	// ended is nil unless some run, and is closed when the last has ended.
	ended chan struct{}
	// followed counts the waits for them, each of which lasts until what their end sets off is over too.
	followed int
}

func (o *ownAgents) state() (running, followed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.ended != nil, o.followed > 0
}

func (h *Host) setAgentsRun(running bool) error {
	o := &h.agents
	defer h.changed()
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case running && o.ended == nil:
		ended := make(chan struct{})
		o.ended = ended
		o.followed++
		h.tasks.Go(func() { h.followAgents(ended) })
	case !running && o.ended != nil:
		close(o.ended)
		o.ended = nil
	}
	return nil
}

func (h *Host) followAgents(ended <-chan struct{}) {
	select {
	case <-ended:
		h.finishErrands()
	case <-h.life.Done():
	case <-h.node.dead:
		h.lose(fmt.Errorf("an extension's work was cut off: %w", h.node.trouble()))
		_ = h.setAgentsRun(false) // it cannot fail
	}
	h.agents.mu.Lock()
	h.agents.followed--
	h.agents.mu.Unlock()
	h.changed()
}

func (h *Host) changed() {
	if b := h.binding(); b != nil {
		b.agent.Changed()
	}
}

// awaitsErrands is false for a person at the screen, for whom nothing ends with a run.
func (h *Host) awaitsErrands() bool { return h.opts.Mode != "tui" || h.opts.App.Unattended() }

// finishErrands gives what commands, tools and handlers have left running a short while to end, or to start more work.
func (h *Host) finishErrands() {
	if h.awaitsErrands() {
		_ = h.node.ask(h.life, h.timeout(), "finishErrands", errandStage{"verdict"}, nil) // a Node that is down has been reported
	}
}

// errandStage says what the wait comes before; see Stage in host/errands.ts.
type errandStage struct {
	Stage string `json:"stage"`
}

// finishBeforeExit waits for the processes and requests that no shutdown handler has stopped, which end with Node.
// It returns the work that is lost meanwhile, since the verdict has been given.
func (h *Host) finishBeforeExit() error {
	h.lastLoss.Store(nil)
	_ = h.node.ask(h.patience, h.timeout(), "finishErrands", errandStage{"exit"}, nil) // as above
	interrupted := h.patience.Err() != nil
	if interrupted {
		_ = h.node.ask(h.life, 0, "abandonErrands", nil, nil) // as above
	}
	switch why := h.lastLoss.Load(); {
	case why == nil:
		return nil
	case interrupted:
		return api.NewError(api.CodeInterrupted, *why)
	default:
		return *why
	}
}

// Interrupt keeps the exit from waiting for what extensions have left running.
func (b *Binding) Interrupt() { b.host.endPatience() }

// listens reports whether a process, or one that it has started, is a server.
func listens(pid int) (bool, error) {
	return slices.ContainsFunc(proc.Identify(pid).Tree(), proc.ID.Listens), nil
}

// holdForErrands keeps the work open while [Host.finishErrands] runs.
func (b *Binding) holdForErrands() {
	b.background(func() error { b.host.finishErrands(); return nil })
}

// lose fails the verdict, for work that will not be done although no run has failed.
func (h *Host) lose(why error) {
	if h.life.Err() == nil {
		masked := errors.New(secret.Mask(why.Error()))
		h.lastLoss.Store(&masked)
		h.opts.App.Lose(masked)
	}
}

// hold counts work that a headless run must wait for.
func (b *Binding) hold(change int32) {
	b.holds.Add(change)
	b.agent.Changed()
}

func (b *Binding) work() (work []agent.Work) {
	// In this order, since a handler starts its agent before its hold ends, and the reverse is true of an agent.
	held := b.holds.Load() > 0
	running, followed := b.host.agents.state()
	if b.over.Load() {
		running, followed = false, false
	}
	if running {
		work = append(work, agent.Work{ID: "extension-agent", Label: "an extension's work", Awaited: true})
	}
	if held || b.holds.Load() > 0 || followed && b.host.awaitsErrands() {
		work = append(work, agent.Work{ID: packName, Label: "an extension's handler", Awaited: true, Routine: true})
	}
	return work
}
