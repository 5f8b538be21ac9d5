package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

type cancellation struct {
	Cancel bool
}

// BeforeSwitch lets extensions stop a change to a new or saved session.
func (b *Binding) BeforeSwitch(ctx context.Context, to Transition) error {
	return b.unlessCancelled(ctx, "session_before_switch", sessionChange{Reason: to.Reason, Target: to.Other})
}

type forkPoint struct {
	EntryID  string `json:"entryId"`
	Position string `json:"position"`
}

// BeforeFork lets extensions stop a fork before an entry or, with at, after it.
func (b *Binding) BeforeFork(ctx context.Context, entry *session.Entry, at bool) error {
	point := forkPoint{Position: map[bool]string{false: "before", true: "at"}[at]}
	if entry != nil {
		point.EntryID = entry.ID
	}
	return b.unlessCancelled(ctx, "session_before_fork", point)
}

func (b *Binding) unlessCancelled(ctx context.Context, event string, body any) error {
	var answer cancellation
	if b.wants(event) && b.raise(ctx, event, body, &answer) && answer.Cancel {
		return ErrCancelled
	}
	return ctx.Err()
}

type treeMove struct {
	TargetID     string  `json:"targetId"`
	OldLeafID    *string `json:"oldLeafId"`
	AncestorID   *string `json:"commonAncestorId"`
	WantsSummary bool    `json:"userWantsSummary"`
	Instructions string  `json:"customInstructions,omitempty"`
	Label        string  `json:"label,omitempty"`
}

// BeforeNavigate lets extensions stop a move in the tree, or supply its summary.
func (b *Binding) BeforeNavigate(ctx context.Context, n *Navigation) error {
	move := treeMove{OldLeafID: idOf(n.From), AncestorID: idOf(n.From), WantsSummary: n.Summarise, Instructions: n.Instructions, Label: n.Label}
	if n.Target != nil {
		move.TargetID = n.Target.ID
	}
	abandoned := make([]string, len(n.Left))
	for i, entry := range n.Left {
		abandoned[i], move.AncestorID = entry.ID, idOf(n.Left[0].Parent)
	}
	var answer struct {
		cancellation
		Summary *struct {
			Summary string
			Details json.RawMessage
		}
		CustomInstructions, Label string
	}
	b.raise(ctx, "session_before_tree", struct {
		Preparation treeMove `json:"preparation"`
		Abandoned   []string `json:"abandoned"`
	}{move, abandoned}, &answer)
	if answer.Cancel {
		return ErrCancelled
	}
	n.Instructions, n.Label = cmp.Or(answer.CustomInstructions, n.Instructions), cmp.Or(answer.Label, n.Label)
	if answer.Summary != nil && n.Summarise {
		n.Summary, n.Details = answer.Summary.Summary, answer.Summary.Details
	}
	return ctx.Err()
}

// AfterNavigate tells extensions of a move in the tree.
func (b *Binding) AfterNavigate(ctx context.Context, n *Navigation) {
	event := struct {
		NewLeafID     *string         `json:"newLeafId"`
		OldLeafID     *string         `json:"oldLeafId"`
		Summary       *session.Record `json:"summaryEntry,omitempty"`
		FromExtension bool            `json:"fromExtension"`
	}{NewLeafID: b.leafID(), OldLeafID: idOf(n.From)}
	if n.Summary != "" {
		if event.Summary = b.newest(session.TypeBranchSummary); event.Summary != nil {
			event.FromExtension = event.Summary.FromHook
		}
	}
	b.raise(ctx, "session_tree", event, nil)
}

// newest returns the branch's last entry of a type, or nil.
func (b *Binding) newest(entryType string) *session.Record {
	for e := b.agent.Log().Leaf(); e != nil; e = e.Parent {
		if e.Type == entryType {
			record, _ := b.agent.Log().Record(e) // the log reports its own damage
			return record
		}
	}
	return nil
}

type changeOutcome struct {
	Cancelled bool `json:"cancelled"`
}

// change makes a change that may close this very binding, so the host must outlast it.
func (b *Binding) change(do func(App) error) (changeOutcome, error) {
	defer b.host.keep()()
	err := do(b.host.opts.App)
	if errors.Is(err, ErrCancelled) {
		return changeOutcome{Cancelled: true}, nil
	}
	return changeOutcome{}, err
}

func (b *Binding) find(id string) (*session.Entry, error) {
	if entry := b.agent.Log().Find(id); entry != nil {
		return entry, nil
	}
	return nil, fmt.Errorf("the session has no entry %q", id)
}

func (b *Binding) newSession(ctx context.Context, in struct{ ParentSession string }) (changeOutcome, error) {
	return b.change(func(app App) error { return app.NewSession(ctx, in.ParentSession) })
}

func (b *Binding) switchSession(ctx context.Context, in struct{ Path string }) (changeOutcome, error) {
	return b.change(func(app App) error { return app.Resume(ctx, config.ResolvePath(in.Path, b.agent.Workspace())) })
}

// resumeKey marks the context of a reload for which a tool has ended the run.
type resumeKey struct{}

// resumeAfterReload lets the model finish the work that it broke off for a reload, where nobody is there to tell it to.
func (b *Binding) resumeAfterReload(ctx context.Context) error {
	if ctx.Value(resumeKey{}) == nil || len(b.agent.Queued()) > 0 {
		return nil
	}
	m := llm.NewCustom(agent.AskAgainType, "The reload is done. Finish the work, or give your answer if none remains.", false)
	_, err := b.agent.Submit(ctx, agent.Input{Message: m, Content: m.Content, Source: agent.FromExtension})
	return err
}

func (b *Binding) reload(ctx context.Context, _ struct{}) (changeOutcome, error) {
	if b.endedByTool.Load() && b.host.opts.App.Unattended() {
		ctx = context.WithValue(ctx, resumeKey{}, true)
	}
	return b.change(func(app App) error { return app.Reload(ctx) })
}

func (b *Binding) fork(ctx context.Context, point forkPoint) (changeOutcome, error) {
	entry, err := b.find(point.EntryID)
	if err != nil {
		return changeOutcome{}, err
	}
	return b.change(func(app App) error { return app.Fork(ctx, entry, point.Position == "at") })
}

type navigationRequest struct {
	TargetID, CustomInstructions, Label string
	Summarize                           bool
}

func (b *Binding) navigate(ctx context.Context, in navigationRequest) (changeOutcome, error) {
	entry, err := b.find(in.TargetID)
	if err != nil {
		return changeOutcome{}, err
	}
	n := &Navigation{Target: entry, Summarise: in.Summarize, Instructions: in.CustomInstructions, Label: in.Label}
	return b.change(func(app App) error { return app.Navigate(ctx, n) })
}

// quit waits, as Pi does, for the work in hand.
func (b *Binding) quit() {
	b.host.tasks.Go(func() {
		if _, err := b.agent.Wait(b.ctx); err == nil {
			b.host.opts.App.Quit()
		}
	})
}
