package host

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/checkpoints"
)

var errNoCheckpoints = errors.New("the checkpoints pack is off, so no changes are recorded; turn it on with: pi-dsh plugins set checkpoints enabled")

type planner func(context.Context) (*checkpoints.Plan, error)

// refusingConflicts makes a plan fail if it would overwrite later edits, unless args is "force".
func refusingConflicts(name, args string, plan planner) (planner, error) {
	if args != "" && args != "force" {
		return nil, usagef("use /%s, or /%[1]s force to overwrite edits that conflict", name)
	}
	return func(ctx context.Context) (*checkpoints.Plan, error) {
		p, err := plan(ctx)
		if err == nil && args == "" && p.Err() != nil {
			err = fmt.Errorf("%w; /%s force overwrites them", p.Err(), name)
		}
		return p, err
	}, nil
}

func (b builtins) undo(ctx context.Context, args string) (reply api.Reply, err error) {
	if b.s.Timeline == nil {
		return reply, errNoCheckpoints
	}
	turn := b.s.Timeline.LastTurn()
	if turn == nil {
		return reply, errors.New("there is nothing to undo")
	}
	n := &roster.Navigation{Target: turn, Undo: true}
	n.Files, err = refusingConflicts("undo", args, func(ctx context.Context) (*checkpoints.Plan, error) { return b.s.Timeline.PlanMove(ctx, turn.Parent) })
	if err == nil {
		err = b.s.Navigate(ctx, n)
	}
	if err != nil {
		return reply, err
	}
	what := "the last turn"
	if turn.Role == api.RoleUser {
		what, reply.Draft = `"`+text.Clip(text.OneLine(text.Head(n.EditorText, 400)), 60)+`"`, api.Text(n.EditorText)
	}
	reply.Text = restored("Took back "+what+"; /redo brings it back.", n.Restored)
	return reply, nil
}

func (b builtins) redo(ctx context.Context, args string) (reply api.Reply, err error) {
	if b.s.Timeline == nil {
		return reply, errNoCheckpoints
	}
	undone, err := b.s.Timeline.Undone()
	if err != nil {
		return reply, err
	}
	n := &roster.Navigation{Target: undone.Leaf, Exact: true}
	n.Files, err = refusingConflicts("redo", args, func(ctx context.Context) (*checkpoints.Plan, error) { return b.s.Timeline.PlanRedo(ctx, undone) })
	if err == nil {
		err = b.s.Navigate(ctx, n)
	}
	if err != nil {
		return reply, err
	}
	return api.Reply{Text: restored("Brought the turn back.", n.Restored)}, nil
}

func restored(headline string, p *checkpoints.Plan) string {
	return strings.TrimSpace(headline + "\n" + p.Done())
}

// What /tree can take to another point.
const (
	moveBoth         = "Conversation and files"
	moveConversation = "Conversation only"
	moveFiles        = "Files only"
)

// askWhatMoves shows what going to leaf would do to the files. It does not ask if that is nothing.
func (b builtins) askWhatMoves(ctx context.Context, leaf *session.Entry) (choice string, files planner, err error) {
	if b.s.Timeline == nil {
		return moveConversation, nil, nil
	}
	files = func(ctx context.Context) (*checkpoints.Plan, error) {
		p, err := b.s.Timeline.PlanMove(ctx, leaf)
		if err != nil {
			return nil, err
		}
		return p, p.Err()
	}
	q := api.Question{Kind: api.Select, Title: "What should go to that point?", Options: []string{moveBoth, moveConversation, moveFiles}}
	var preview *checkpoints.Plan
	err = b.s.Exclusive(ctx, func(ctx context.Context) error {
		var failure error
		if preview, failure = files(ctx); failure != nil {
			q.Detail, q.Options = "The files cannot follow: "+failure.Error(), []string{moveConversation}
		} else if len(preview.Changes) > 0 {
			q.Detail = preview.Preview()
		}
		return nil
	})
	if err != nil || q.Detail == "" {
		return moveBoth, files, err
	}
	choice, err = b.ask(ctx, q)
	return choice, files, err
}

// restoreFiles changes the files and leaves the conversation where it is.
func (b builtins) restoreFiles(ctx context.Context, plan planner) (p *checkpoints.Plan, err error) {
	err = b.s.Exclusive(ctx, func(ctx context.Context) error {
		if p, err = plan(ctx); err != nil {
			return err
		}
		return b.s.Timeline.RestoreFiles(ctx, p)
	})
	return p, err
}
