package checkpoints

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// LastTurn returns the entry that began the branch's last turn, or nil.
func (t *Timeline) LastTurn() *session.Entry {
	e := t.agent.Log().Leaf()
	for e != nil && !t.StartsTurn(e) {
		e = e.Parent
	}
	return e
}

// Redo is what an undo took back.
type Redo struct {
	Leaf *session.Entry
	span checkpoint.Span
	work Work
}

// Undone returns the last undo that no turn has followed.
func (t *Timeline) Undone() (Redo, error) {
	log := t.agent.Log()
	since, _ := session.Between(log.Leaf(), t.LastTurn())
	for _, step := range slices.Backward(Steps(log, since)) {
		if step.Restoring == nil {
			continue
		}
		if leaf := log.Find(step.Restoring.Undone); leaf != nil {
			return Redo{leaf, checkpoint.Span{From: step.Tree, To: step.Restoring.From}, step.Work.reversed()}, nil
		}
	}
	return Redo{}, errors.New("there is nothing to redo")
}

// PlanRedo works out how to bring the files back to what they were before an undo.
func (t *Timeline) PlanRedo(ctx context.Context, redo Redo) (*Plan, error) {
	return t.namingLinks(t.planSpan(ctx, redo.span, redo.work))
}

// PlanSpan works out how to make one change to the files as they are now.
func (t *Timeline) PlanSpan(ctx context.Context, span checkpoint.Span) (*Plan, error) {
	return t.planSpan(ctx, span, nil)
}

func (t *Timeline) planSpan(ctx context.Context, span checkpoint.Span, work Work) (*Plan, error) {
	return t.plan(ctx, func() move {
		if span.From == span.To {
			return move{work: work}
		}
		return move{spans: []checkpoint.Span{span}, work: work}
	})
}

// ParseTurn reads a turn's number, "last", or nothing, as the number that [Turn] takes.
func ParseTurn(given string) (int, error) {
	switch strings.ToLower(given) {
	case "":
		return 0, nil
	case "last":
		return -1, nil
	}
	return strconv.Atoi(given)
}

// Turn returns the entries of one turn of a branch, counted from 1, or from the end if negative. Zero gives them all.
func Turn(branch []*session.Entry, startsTurn func(*session.Entry) bool, number int) ([]*session.Entry, error) {
	if number == 0 {
		return branch, nil
	}
	var starts []int
	for i, e := range branch {
		if startsTurn(e) {
			starts = append(starts, i)
		}
	}
	if number < 0 {
		number += len(starts) + 1
	}
	if number < 1 || number > len(starts) {
		return nil, fmt.Errorf("there is no such turn: this session has %s", text.Count(len(starts), "turn"))
	}
	starts = append(starts, len(branch))
	return branch[starts[number-1]:starts[number]], nil
}

// Diff is what a session changed over some of its entries.
type Diff struct {
	// Span ends at the files as the session last left them, and starts at those same files
	// without the session's changes. So it holds none of the user's own edits.
	Span    checkpoint.Span
	Changes []checkpoint.Change
	Missed  []string
}

// DiffOf works out what a session changed over entries. It needs no open session.
func DiffOf(ctx context.Context, store *checkpoint.Store, log *session.Log, entries []*session.Entry) (*Diff, error) {
	steps := Steps(log, entries)
	diff := &Diff{Span: checkpoint.Span{From: checkpoint.Empty, To: checkpoint.Empty}, Missed: missed(steps)}
	spans := Spans(steps)
	if len(spans) == 0 {
		return diff, nil
	}
	end := spans[len(spans)-1].To
	without, err := store.Replay(ctx, end, reversed(spans)...)
	if err != nil {
		return nil, err
	}
	diff.Span = checkpoint.Span{From: without.Tree, To: end}
	diff.Changes, err = store.Changes(ctx, without.Tree, end)
	return diff, err
}

// Diff is [DiffOf] one [Turn] of the timeline's own session.
func (t *Timeline) Diff(ctx context.Context, turn int) (*Diff, error) {
	t.catchUp(ctx)
	entries, err := Turn(t.agent.Log().Branch(), t.StartsTurn, turn)
	if err != nil {
		return nil, err
	}
	return DiffOf(ctx, t.Workspace.Store, t.agent.Log(), entries)
}
