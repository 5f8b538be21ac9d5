package checkpoints

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// differType is the hidden message that tells the model when files and conversation differ.
const differType = "pi-dsh/files-differ"

var errCallsRunning = errors.New("an agent is changing files right now; wait for it or stop it, then try again")

// Plan is a restore that has been worked out and not begun. The files as they are now are already on record.
type Plan struct {
	Changes []checkpoint.Change
	// Conflicts are files that have been edited since, in a way that does not merge. The plan overwrites them.
	Conflicts []string
	// Missed names what stays as it is because it was not recorded.
	Missed []string

	span checkpoint.Span // empty if there is nothing to restore
	work Work
}

// ConflictError refuses a restore that would overwrite somebody's edits.
type ConflictError struct{ Paths []string }

func (e ConflictError) Error() string {
	return "nothing was changed, because later edits conflict in " + names(e.Paths)
}

// Err is a [ConflictError] if the plan has conflicts.
func (p *Plan) Err() error {
	if len(p.Conflicts) > 0 {
		return ConflictError{p.Conflicts}
	}
	return nil
}

// PlanMove works out how the files would follow the conversation to another leaf.
func (t *Timeline) PlanMove(ctx context.Context, to *session.Entry) (*Plan, error) {
	return t.namingLinks(t.plan(ctx, func() move {
		log := t.agent.Log()
		left, entered := session.Between(log.Leaf(), to)
		back, forward := Steps(log, left), Steps(log, entered)
		return move{append(reversed(Spans(back)), Spans(forward)...), missed(append(back, forward...)), workOfMove(back, forward)}
	}))
}

// move is what a restore is to do, whatever the files are now.
type move struct {
	spans  []checkpoint.Span
	missed []string
	work   Work
}

func (t *Timeline) namingLinks(p *Plan, err error) (*Plan, error) {
	if err != nil {
		return p, err
	}
	for _, path := range t.Workspace.LinkedElsewhere(p.Changes) {
		p.Missed = append(p.Missed, "the other hard links to "+path)
	}
	return p, nil
}

// plan asks for the spans only once the last step's checkpoint is in the log.
func (t *Timeline) plan(ctx context.Context, wanted func() move) (*Plan, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.handOver(ctx) {
		return nil, errCallsRunning
	}
	m := wanted()
	p := &Plan{Missed: m.missed, work: m.work.newTo(undoneWork.Get(t.agent.Log()))}
	if len(m.spans) == 0 {
		return p, nil
	}
	now, replayed, err := t.Workspace.Plan(ctx, m.spans...)
	if err != nil {
		return nil, fmt.Errorf("the files cannot be restored: %w", err)
	}
	p.span, p.Conflicts = checkpoint.Span{From: now, To: replayed.Tree}, replayed.Conflicts
	for _, c := range replayed.Unrecorded {
		p.Missed = append(p.Missed, c.Path+" ("+c.WhyUnrecorded()+")")
	}
	p.Changes, err = t.Workspace.Changes(ctx, now, replayed.Tree)
	return p, err
}

// Records promises a restore that goes with a move of the conversation. Store them at the
// new leaf, then call [Timeline.Finish]. undone, if not nil, is the leaf that a redo returns to.
func (p *Plan) Records(undone *session.Entry) ([]session.Record, error) {
	if undone == nil && p.span.From == p.span.To && len(p.Missed)+len(p.work) == 0 {
		return nil, nil
	}
	entry := Entry{Tree: p.span.To, Work: p.work, Restoring: &Restoring{From: p.span.From}}
	if undone != nil {
		entry.Restoring.Undone = undone.ID
	}
	promise, err := session.CustomRecord(toolcall.CheckpointType, entry)
	if len(p.Missed) == 0 {
		return []session.Record{promise}, err
	}
	return []session.Record{tell("The user moved this conversation and the files to this point. These were not recorded, and may hold changes from another branch of it: " + names(p.Missed)), promise}, err
}

func tell(news string) session.Record {
	return session.MessageRecord(llm.NewCustom(differType, "<pi_dsh>\n"+news+"\nRead files again before you rely on them.\n</pi_dsh>", false))
}

// Divergence is for a move of the conversation that leaves the files alone. If
// they then differ, it returns the record that tells the model, and words for the user.
func (t *Timeline) Divergence(ctx context.Context, to *session.Entry) (records []session.Record, warning string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.handOver(ctx)
	log := t.agent.Log()
	left, entered := session.Between(log.Leaf(), to)
	steps := Steps(log, append(left, entered...))
	files := missed(steps)
	for _, step := range steps {
		for _, f := range step.Files {
			files = append(files, f.Path)
		}
		if step.MoreFiles > 0 {
			files = append(files, "others")
		}
	}
	if len(files) == 0 {
		return nil, ""
	}
	slices.Sort(files)
	list := names(slices.Compact(files))
	return []session.Record{tell("The user moved this conversation to this point but left the files as another branch of it had made them. These may differ from what you saw: " + list)},
		"The conversation has moved, but the files have not: " + list
}

// RestoreFiles carries out a plan and leaves the conversation where it is. Like any change
// that the session makes, it is part of the turn. The agent must be idle.
func (t *Timeline) RestoreFiles(ctx context.Context, p *Plan) error {
	if p.span.From == p.span.To {
		return nil
	}
	promise, err := session.CustomRecord(toolcall.CheckpointType, Entry{Tree: p.span.To, From: p.span.From, ChangedFiles: listed(p.Changes), Work: p.work, Restoring: &Restoring{From: p.span.From}})
	if err != nil {
		return err
	}
	defer t.agent.NoteSideEffect()
	var paths []string
	for _, c := range p.Changes {
		paths = append(paths, c.Path)
	}
	if _, err := t.agent.Log().Append(tell("The user restored files to another version, so they differ from what this conversation shows: "+names(paths)), promise); err != nil {
		return err
	}
	return t.Finish(ctx)
}

// Finish makes the files what the log has promised, if it has. It merges the
// promise with what is there, so doing it again after a kill is safe.
func (t *Timeline) Finish(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx) // half a restore is worse than none or all
	t.mu.Lock()
	defer t.mu.Unlock()
	log := t.agent.Log()
	promise := latest.Get(log)
	if promise.Restoring == nil {
		return nil
	}
	if err := log.Sync(); err != nil || promise.Restoring.From == promise.Tree {
		return errors.Join(err, latest.Append(log, Entry{Tree: promise.Tree}))
	}
	now, replayed, err := t.Workspace.Plan(ctx, checkpoint.Span{From: promise.Restoring.From, To: promise.Tree})
	if err == nil && len(replayed.Conflicts) > 0 {
		return errors.Join(fmt.Errorf("restoring the files was given up: %w", ConflictError{replayed.Conflicts}), latest.Append(log, Entry{Tree: now}))
	}
	if err == nil {
		err = t.Workspace.Restore(ctx, t.Workspace.Root(), now, replayed.Tree)
	}
	if err != nil {
		return fmt.Errorf("the files are only partly restored: %w; once that is mended, open the session again to finish", err)
	}
	return latest.Append(log, Entry{Tree: replayed.Tree})
}

// Preview lists what the plan would do, a file to a line, and what it would leave.
func (p *Plan) Preview() string {
	return p.describe(map[string]string{"added": "bring back", "deleted": "remove", "changed": "restore"})
}

// Done is [Plan.Preview] for a plan that has been carried out.
func (p *Plan) Done() string {
	return p.describe(map[string]string{"added": "brought back", "deleted": "removed", "changed": "restored"})
}

func (p *Plan) describe(verbs map[string]string) string {
	var b strings.Builder
	for _, c := range p.Changes[:min(len(p.Changes), mostListed)] {
		fmt.Fprintf(&b, "- %s %s\n", verbs[c.Verb()], checkpoint.Printable(c.Path))
	}
	if more := len(p.Changes) - mostListed; more > 0 {
		fmt.Fprintf(&b, "- and %s\n", text.Count(more, "more file"))
	}
	if len(p.Missed) > 0 {
		fmt.Fprintf(&b, "Not recorded, so not restored: %s\n", names(p.Missed))
	}
	return strings.TrimSuffix(b.String(), "\n")
}

func names(all []string) string {
	var shown []string
	for _, name := range all[:min(len(all), mostListed)] {
		shown = append(shown, checkpoint.Printable(name))
	}
	if more := len(all) - mostListed; more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, ", ")
}
