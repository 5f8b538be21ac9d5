package extension

import (
	"context"
	"errors"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// Every event of a session passes through one queue. The agent's events enter
// it from a listener; its hooks first wait for the listener, so nothing overtakes.

// grace is how long handlers are still waited for after an abort or at the end.
const grace = 2 * time.Second

func (b *Binding) wants(event string) bool { return b.registry().handles(event) }

// deliver sends one event and waits for its handlers.
func (b *Binding) deliver(ctx context.Context, event string, body, answer any) error {
	if innerCallOf(ctx) != nil {
		return b.node.ask(ctx, b.host.timeout(), "emit", wireEvent{event, body}, answer)
	}
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if b.ctx.Err() != nil {
		return agent.ErrClosed
	}
	return b.node.ask(ctx, b.host.timeout(), "emit", wireEvent{event, body}, answer)
}

type wireEvent struct {
	Type string `json:"type"`
	Body any    `json:"body,omitempty"`
}

// emit reports whether handlers heard the event. Without them, all goes on as if there were none.
func (b *Binding) emit(ctx context.Context, event string, body, answer any) bool {
	if !b.wants(event) {
		return false
	}
	return b.succeeded(ctx, event, b.deliver(ctx, event, body, answer))
}

func (b *Binding) succeeded(ctx context.Context, event string, err error) bool {
	if err != nil && ctx.Err() == nil && !errors.Is(err, errDown) && !errors.Is(err, agent.ErrClosed) {
		b.agent.Warn("the answer of %s to %s was ignored: %v", b.handlersOf(event), event, err)
	}
	return err == nil
}

// raise is emit for a hook.
func (b *Binding) raise(ctx context.Context, event string, body, answer any) bool {
	b.catchUp(ctx)
	return b.emit(ctx, event, body, answer)
}

// catchUp waits until handlers have heard all that has happened.
func (b *Binding) catchUp(ctx context.Context) {
	if innerCallOf(ctx) != nil {
		return
	}
	heard := make(chan struct{})
	go func() { // ends at the latest when the binding closes
		b.awaitStart(b.ctx)
		b.listener.Flush()
		close(heard)
	}()
	select {
	case <-heard:
	case <-ctx.Done():
	}
}

// lingering outlasts ctx by the grace period.
func lingering(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() { stop(); cancel() }
}

// listenerContext lets an abort release the handler that is being waited for, but not skip those that tell of it.
func (b *Binding) listenerContext() context.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.run.ctx != nil && b.run.ctx.Err() == nil {
		return b.run.ctx
	}
	return b.ctx
}

func (b *Binding) awaitStart(ctx context.Context) {
	select {
	case <-b.ready:
	case <-ctx.Done():
	case <-b.ctx.Done():
	}
}

func (b *Binding) hear(e agent.Event) {
	b.awaitStart(b.ctx)
	ctx := b.listenerContext()
	switch e.Type {
	case agent.RunStart, agent.RunEnd, agent.StepStart, agent.StepEnd, agent.Settled:
		b.settleLaunches()
		b.hearRun(ctx, e)
	case agent.MessageStart, agent.MessageUpdate, agent.MessageEnd:
		b.hearMessage(ctx, e)
	case agent.ToolStart, agent.ToolUpdate, agent.ToolEnd:
		b.hearCall(ctx, e)
	case agent.CompactionEnd:
		b.hearCompaction(ctx, e)
	case agent.NameChanged:
		b.emit(ctx, "session_info_changed", struct {
			Name string `json:"name,omitempty"`
		}{e.Text}, nil)
	case agent.ModelChanged:
		b.emit(ctx, "model_select", modelSelect{e.Model.Priced(), b.heard.model.Priced(), "set"}, nil)
		b.heard.model = e.Model
	case agent.ThinkingChanged:
		if e.Text != b.heard.thinking {
			b.emit(ctx, "thinking_level_select", thinkingSelect{e.Text, b.heard.thinking}, nil)
		}
		b.heard.thinking = e.Text
	case agent.StateChanged:
		b.publishTerms()
	default:
	}
}

type modelSelect struct {
	Model    *config.Model `json:"model"`
	Previous *config.Model `json:"previousModel,omitempty"`
	Source   string        `json:"source"`
}

type thinkingSelect struct {
	Level    string `json:"level"`
	Previous string `json:"previousLevel"`
}
