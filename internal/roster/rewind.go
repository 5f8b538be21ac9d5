package roster

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/checkpoints"
	"github.com/pi-dsh/pi-dsh/tools/compact"
)

// Navigation is a move to another place in the session's tree.
type Navigation struct {
	// Target is the entry chosen. Unless Exact, a user's message is rewound past, so that it can be edited and sent again.
	Target       *session.Entry
	Exact        bool
	Summarise    bool
	Instructions string
	Label        string
	// Files, if set, plans how the files follow. Its error stops the move.
	Files func(context.Context) (*checkpoints.Plan, error)
	// Undo lets /redo come back.
	Undo bool

	// Navigate sets these. An extension may supply Summary and Details beforehand.
	From, To *session.Entry
	Left     []*session.Entry // on the old branch only, oldest first
	Summary  string
	Details  json.RawMessage
	// EditorText is the user's message that was rewound past.
	EditorText string
	Restored   *checkpoints.Plan
}

// Leaf is where the move ends.
func (n *Navigation) Leaf() *session.Entry {
	if !n.Exact && n.Target != nil && (n.Target.Role == llm.RoleUser || n.Target.Type == session.TypeCustomMessage) {
		return n.Target.Parent
	}
	return n.Target
}

// Navigate moves an idle session's leaf, perhaps with its files, and perhaps with a summary of the branch that it leaves.
func (s *Session) Navigate(ctx context.Context, n *Navigation) error {
	log := s.Log()
	if n.To = n.Leaf(); n.To != n.Target {
		m, err := log.Message(n.Target)
		if err != nil {
			return err
		}
		n.EditorText = m.Content.Text()
	}
	err := s.Exclusive(ctx, func(ctx context.Context) (err error) {
		if n.Files != nil {
			if n.Restored, err = n.Files(ctx); err != nil {
				return err
			}
		}
		n.From = log.Leaf()
		n.Left, _ = session.Between(n.From, n.To)
		if err := s.beforeNavigate(ctx, n); err != nil {
			return err
		}
		fromHook := n.Summary != ""
		if n.Summarise && !fromHook {
			if n.Summary, err = compact.SummariseBranch(ctx, s.Agent, s.Project().Settings.BranchSummary, n.Left, n.Instructions); err != nil {
				return err
			}
		}
		return s.arriveAt(ctx, n, fromHook)
	})
	if err != nil {
		return err
	}
	s.afterNavigate(ctx, n)
	// Last, so that extensions are told of the entry that the user chose as the leaf.
	return s.keepPlace()
}

// rewindType is an entry that only marks where the user went back to.
const rewindType = "pi-dsh/rewind"

// keepPlace makes sure that the file ends on the present branch, since that is where a session reopens.
func (s *Session) keepPlace() error {
	log := s.Log()
	if all := log.Entries(); len(all) == 0 || all[len(all)-1] == log.Leaf() {
		return nil
	}
	if _, err := log.Append(session.Record{Type: session.TypeCustom, CustomType: rewindType}); err != nil {
		return err
	}
	return log.Sync()
}

// arriveAt stores the move and the promise to restore the files in one write, so that a kill cannot part them.
func (s *Session) arriveAt(ctx context.Context, n *Navigation, fromHook bool) error {
	records, err := s.fileRecords(ctx, n)
	if err != nil {
		return err
	}
	if n.Summary != "" && n.From != nil {
		records = append(records, session.Record{Type: session.TypeBranchSummary, FromID: n.From.ID, Summary: n.Summary, Details: n.Details, FromHook: fromHook})
	}
	if n.Label != "" && n.Target != nil {
		records = append(records, session.Record{Type: session.TypeLabel, TargetID: n.Target.ID, Label: n.Label})
	}
	move := func() error { return s.MoveTo(n.To, records...) }
	if s.Goal != nil {
		err = s.Goal.KeepThrough(move)
	} else {
		err = move()
	}
	if err == nil && n.Restored != nil {
		err = s.Timeline.Finish(ctx)
	}
	return errors.Join(err, s.recordChoice())
}

func (s *Session) fileRecords(ctx context.Context, n *Navigation) ([]session.Record, error) {
	switch {
	case n.Undo:
		return n.Restored.Records(n.From)
	case n.Restored != nil:
		return n.Restored.Records(nil)
	case s.Timeline == nil:
		return nil, nil
	}
	records, warning := s.Timeline.Divergence(ctx, n.To)
	if warning != "" {
		s.Inform("%s", warning)
	}
	return records, nil
}
