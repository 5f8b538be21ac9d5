package extension

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

type compactionCause struct {
	Reason    string `json:"reason"`
	WillRetry bool   `json:"willRetry"`
}

func causeOf(c *agent.Compaction) compactionCause {
	return compactionCause{c.Reason, c.Reason == "overflow"}
}

type compactionPlan struct {
	FirstKeptEntryID string         `json:"firstKeptEntryId"`
	Messages         []*llm.Message `json:"messagesToSummarize"`
	TurnPrefix       [0]llm.Message `json:"turnPrefixMessages"`
	IsSplitTurn      bool           `json:"isSplitTurn"`
	TokensBefore     int            `json:"tokensBefore"`
	PreviousSummary  string         `json:"previousSummary,omitempty"`
}

func (b *Binding) beforeCompact(ctx context.Context, c *agent.Compaction) error {
	plan := compactionPlan{Messages: []*llm.Message{}, TokensBefore: c.TokensBefore}
	if c.FirstKept != nil {
		plan.FirstKeptEntryID = c.FirstKept.ID
	}
	for _, item := range c.Replaced {
		if m := item.Message; m.Role == llm.RoleCompactionSummary {
			plan.PreviousSummary = m.Summary
		} else {
			plan.Messages = append(plan.Messages, m)
		}
	}
	var answer struct {
		cancellation
		Compaction *struct {
			Summary, FirstKeptEntryID string
			Details                   json.RawMessage
			Usage                     *llm.Usage
		}
	}
	b.raise(ctx, "session_before_compact", struct {
		compactionCause
		Preparation  compactionPlan `json:"preparation"`
		Instructions string         `json:"customInstructions,omitempty"`
	}{causeOf(c), plan, c.Instructions}, &answer)
	c.Cancel = c.Cancel || answer.Cancel
	if given := answer.Compaction; given != nil {
		c.Summary, c.Details, c.Usage = given.Summary, given.Details, given.Usage
		if given.FirstKeptEntryID != plan.FirstKeptEntryID {
			c.FirstKept = b.agent.Log().Find(given.FirstKeptEntryID)
		}
	}
	return ctx.Err()
}

func (b *Binding) hearCompaction(ctx context.Context, e agent.Event) {
	event := struct {
		compactionCause
		Entry         *session.Record `json:"compactionEntry,omitempty"`
		FromExtension bool            `json:"fromExtension"`
		Aborted       *bool           `json:"aborted,omitempty"`
		ErrorMessage  string          `json:"errorMessage,omitempty"`
	}{compactionCause: causeOf(e.Compaction)}
	if e.Entry != nil {
		if event.Entry, _ = b.agent.Log().Record(e.Entry); event.Entry != nil { // the log reports its own damage
			event.FromExtension = event.Entry.FromHook
			b.emit(ctx, "session_compact", event, nil)
		}
		return
	}
	err := e.Compaction.Err
	if event.Aborted = new(e.Compaction.Cancel || errors.Is(err, context.Canceled)); !*event.Aborted && err != nil {
		event.ErrorMessage = err.Error()
	}
	b.emit(ctx, "session_compact_failed", event, nil)
}

// compact waits for the run in hand to end, where Pi would abort it.
func (b *Binding) compact(ctx context.Context, instructions string) (*session.Record, error) {
	b.hold(1)
	defer b.hold(-1)
	for {
		if _, err := b.agent.Wait(ctx); err != nil {
			return nil, err
		}
		if err := b.host.opts.App.Compact(ctx, instructions); !errors.Is(err, agent.ErrBusy) {
			return b.newest(session.TypeCompaction), err
		}
	}
}

type contextUsage struct {
	Tokens  int     `json:"tokens"`
	Window  int     `json:"contextWindow"`
	Percent float64 `json:"percent"`
}

func (b *Binding) contextUsage() *contextUsage {
	usage := b.agent.ContextUsage()
	if usage.Window == 0 {
		return nil
	}
	return &contextUsage{usage.Tokens, usage.Window, usage.Percent()}
}
