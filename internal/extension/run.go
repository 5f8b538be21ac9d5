package extension

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// runState maps the agent's run onto Pi's, which ends before settling and starts
// again if there is more to do. The binding's lock guards it.
type runState struct {
	ctx     context.Context
	unwatch func()
	open    bool // between agent_start and agent_end
	turn    int
	stored  []session.Item // since agent_start
	// unstarted is a reply of which nothing has arrived yet.
	unstarted *llm.Message
	// ended is the last message whose message_end a hook has raised.
	ended *llm.Message
	// turnEnded is set when a hook has raised the step's turn_end.
	turnEnded bool
	// deferred holds what was sent for this turn, and opening what before_agent_start added, until the prompt is stored.
	deferred, opening []*llm.Message
	// terminating counts the step's calls that asked to end the run.
	terminating int
	// refusal is set if a gate blocked one of those calls. The run then ends with its work undone.
	refusal error
}

func (b *Binding) update(change func(*runState)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.run)
}

type runTrigger struct {
	MessageType string       `json:"messageType"`
	Prompt      *string      `json:"prompt,omitempty"`
	Images      llm.Content  `json:"images,omitempty"`
	Message     *llm.Message `json:"message,omitempty"`
}

func (b *Binding) beforeRun(ctx context.Context, run *agent.Run) error {
	b.catchUp(ctx)
	b.node.tell("run", "started")
	unwatch := b.watchAbort(ctx)
	b.update(func(r *runState) { *r = runState{ctx: ctx, unwatch: unwatch} })

	// A run that a notice or a goal starts has no prompt, and in Pi's terms a custom message.
	trigger := runTrigger{MessageType: "custom", Message: llm.NewCustom("pi-dsh/wake", "", false)}
	var deferred, added []*llm.Message
	if queued := b.agent.Queued(); len(queued) > 0 && queued[0].Message != nil {
		trigger.Message = queued[0].Message
	} else if len(queued) > 0 {
		content := queued[0].Content
		trigger = runTrigger{MessageType: "user", Prompt: new(content.Text()), Images: content.Only(llm.BlockImage)}
		deferred = b.outbox.takeForNextTurn()
	}
	var answer struct {
		Messages     []*llm.Message
		SystemPrompt string
	}
	b.emit(ctx, "before_agent_start", trigger, &answer)
	for _, m := range answer.Messages {
		added = append(added, asCustom(m))
	}
	b.update(func(r *runState) { r.deferred, r.opening = deferred, added })
	run.System = answer.SystemPrompt
	b.promptChange.Store(&promptChange{b.agent.SystemPrompt(), run.System})
	return b.recordText(rewroteSystem, "before_agent_start", b.agent.SystemPrompt(), run.System)
}

// watchAbort fires ctx.signal when the run is aborted. Once unwatch returns, Node has been told of
// any abort. Were it told later, it would miss this run's signal, or fire the next one's.
func (b *Binding) watchAbort(ctx context.Context) (unwatch func()) {
	tell := sync.OnceFunc(func() { b.node.tell("run", "aborted") })
	stop := context.AfterFunc(ctx, tell)
	return func() {
		stop()
		if ctx.Err() != nil {
			tell()
		}
	}
}

func asCustom(m *llm.Message) *llm.Message {
	content := append(llm.Content{}, m.Content...)
	return &llm.Message{Role: llm.RoleCustom, CustomType: m.CustomType, Content: content, Display: m.Display, Details: m.Details, Timestamp: time.Now().UnixMilli()}
}

func (b *Binding) beforeStep(ctx context.Context, step *agent.Step) error {
	var opening []*llm.Message
	b.update(func(r *runState) {
		opening = slices.Concat(r.deferred, r.opening)
		r.deferred, r.opening, r.terminating, r.refusal = nil, nil, 0, nil
	})
	for _, m := range opening {
		if err := step.Store(ctx, m); err != nil {
			return err
		}
	}
	b.catchUp(ctx) // handlers may yet change the tools of this step
	b.settleLaunches()
	return cmp.Or(b.host.takeRefusal(), b.loops.beforeStep(step))
}

func (b *Binding) hearRun(ctx context.Context, e agent.Event) {
	switch e.Type {
	case agent.RunStart:
		b.openRun(ctx)
	case agent.StepStart:
		b.openRun(ctx)
		var turn int
		b.update(func(r *runState) { turn, r.turnEnded = r.turn, false })
		b.emit(ctx, "turn_start", struct {
			TurnIndex int   `json:"turnIndex"`
			Timestamp int64 `json:"timestamp"`
		}{turn, time.Now().UnixMilli()}, nil)
	case agent.StepEnd:
		var raised bool
		b.update(func(r *runState) { raised = r.turnEnded })
		if !raised && e.Message != nil {
			b.endTurn(ctx, e.Message, e.Results)
		}
	case agent.RunEnd:
		b.closeRun(ctx)
	default:
		b.emit(ctx, "agent_settled", struct {
			Aborted bool `json:"aborted"`
		}{e.Outcome.Status == agent.Aborted}, nil)
		if e.Outcome.Status == agent.Completed {
			b.holdForErrands()
		}
		b.hold(-1)
	}
}

func (b *Binding) openRun(ctx context.Context) {
	var wasOpen bool
	b.update(func(r *runState) { wasOpen, r.open = r.open, true })
	if !wasOpen {
		b.emit(ctx, "agent_start", nil, nil)
	}
}

func (b *Binding) closeRun(ctx context.Context) {
	var wasOpen bool
	messages := []*llm.Message{}
	b.update(func(r *runState) {
		for _, item := range r.stored {
			messages = append(messages, item.Message)
		}
		wasOpen, r.open, r.stored, r.turn = r.open, false, nil, 0
	})
	if wasOpen {
		b.emit(ctx, "agent_end", struct {
			Messages []*llm.Message `json:"messages"`
		}{messages}, nil)
	}
}

type turnEnd struct {
	TurnIndex          int            `json:"turnIndex"`
	Message            *llm.Message   `json:"message"`
	ToolResults        []*llm.Message `json:"toolResults"`
	MessageEntryID     string         `json:"messageEntryId"`
	ToolResultEntryIDs []string       `json:"toolResultEntryIds"`
	Outcome            string         `json:"outcome"`
}

// endTurn reports whether a handler asked for another step.
func (b *Binding) endTurn(ctx context.Context, reply *llm.Message, results []*llm.Message) bool {
	event := turnEnd{Message: reply, ToolResults: append([]*llm.Message{}, results...), ToolResultEntryIDs: []string{}, Outcome: "completed"}
	if reply.Failed() {
		event.Outcome = string(reply.StopReason)
	}
	b.update(func(r *runState) {
		event.TurnIndex, r.turn, r.turnEnded = r.turn, r.turn+1, true
		for _, item := range slices.Backward(r.stored) {
			if item.Message == reply {
				event.MessageEntryID = item.Entry.ID
				break
			}
			event.ToolResultEntryIDs = slices.Insert(event.ToolResultEntryIDs, 0, item.Entry.ID)
		}
	})
	return b.boundary(ctx, "turn_end", event)
}

func (b *Binding) afterStep(ctx context.Context, step *agent.Step) (err error) {
	b.loops.afterStep(step)
	b.catchUp(ctx)
	more := b.endTurn(ctx, step.Reply, step.Results)
	b.outbox.drain(ctx)
	step.Continue = step.Continue || more
	var ended bool
	b.update(func(r *runState) {
		if ended = !more && r.terminating > 0 && r.terminating == len(step.Results); ended {
			step.Stop, err = true, cmp.Or(r.refusal, firstFailure(step.Results))
		}
	})
	if ended {
		err = cmp.Or(err, b.takeOutage())
	}
	b.endedByTool.Store(ended && err == nil)
	if !ended || err != nil || ctx.Err() != nil {
		return err
	}
	return audit(b.agent.Log(), TypeEndedByTool, struct{}{})
}

// firstFailure goes by the stored results, since a handler may have found fault with what a tool returned.
func firstFailure(results []*llm.Message) error {
	for _, result := range results {
		if result.IsError {
			return fmt.Errorf("%s failed and ended the run: %s", result.ToolName, text.Clip(result.Content.Text(), 500))
		}
	}
	return nil
}

func (b *Binding) takeOutage() error {
	if outage := b.outage.Swap(nil); outage != nil {
		return *outage
	}
	return nil
}

func (b *Binding) beforeSettle(ctx context.Context, _ *agent.Run) (bool, error) {
	if err := b.takeOutage(); err != nil {
		return false, err
	}
	b.catchUp(ctx)
	b.closeRun(ctx)
	if b.outbox.drain(ctx); len(b.agent.Queued()) > 0 {
		return false, nil
	}
	more := b.boundary(ctx, "agent_before_settle", struct {
		Outcome string `json:"outcome"`
	}{"completed"})
	b.outbox.drain(ctx)
	return more, nil
}

func (b *Binding) afterRun(_ *agent.Run, outcome agent.Outcome) {
	if outcome.Status != agent.Completed {
		b.outage.Store(nil) // the run that lost the call is no success anyway
	}
	ctx := b.ctx
	var unsent []*llm.Message
	b.update(func(r *runState) {
		if r.ctx != nil {
			ctx = r.ctx
		}
		unsent, r.deferred = r.deferred, nil
	})
	b.outbox.putBack(unsent)
	ctx, cancel := lingering(ctx)
	defer cancel()
	b.catchUp(ctx)
	var unwatch func()
	b.update(func(r *runState) { unwatch, r.unwatch, r.ctx = r.unwatch, nil, nil })
	if unwatch != nil {
		unwatch()
	}
	b.node.tell("run", "ended")
	if b.loops.afterRun(outcome) {
		b.outbox.drain(ctx)
		b.stopLoop()
	}
	b.hold(1) // until the handlers of agent_settled, which may start more work, are done
}
