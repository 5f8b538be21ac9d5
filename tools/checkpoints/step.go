package checkpoints

import (
	"context"
	"iter"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// Step records, as one step of the session, a change to the files that may be
// made outside any tool call. No call begins to change files meanwhile. change gives the merges that it has made.
func (t *Timeline) Step(ctx context.Context, change func() ([]checkpoint.Span, error)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.activityMu.Lock()
	userMayHaveWorked := !t.inRun && t.running == 0 && !t.activity.called
	t.activityMu.Unlock()
	if t.start == "" || userMayHaveWorked {
		t.begin(ctx)
	}
	merges, err := change()
	t.activityMu.Lock()
	t.activity.work = brought(merges...)
	t.activityMu.Unlock()
	t.record(ctx)
	return err
}

// WorkSince leads from before the session's first change after the log had so many entries, to after its last,
// and notes that for [Timeline.IsUndone]. It is empty if there was none, or if there is no timeline.
func (t *Timeline) WorkSince(ctx context.Context, entries int) (span checkpoint.Span) {
	if t == nil {
		return span
	}
	t.catchUp(ctx)
	log := t.agent.Log()
	since := log.Entries()[entries:]
	// Only the ends are read, since thousands of steps may lie between.
	firstChange := func(order iter.Seq2[int, *session.Entry]) checkpoint.Span {
		for i := range order {
			if spans := Spans(Steps(log, since[i:i+1])); len(spans) > 0 {
				return spans[0]
			}
		}
		return checkpoint.Span{}
	}
	span = checkpoint.Span{From: firstChange(slices.All(since)).From, To: firstChange(slices.Backward(since)).To}
	if span.From != span.To {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.store(Entry{Tree: latest.Get(log).Tree, Work: brought(span)})
	}
	return span
}

// NoteOutside has an undo name a file that the present step changes outside the workspace.
func (t *Timeline) NoteOutside(path string) {
	t.activityMu.Lock()
	defer t.activityMu.Unlock()
	t.activity.missed = append(t.activity.missed, path+" (outside the workspace)")
}

// worksElsewhere reports whether an agent's calls cannot reach the workspace.
func (t *Timeline) worksElsewhere(a *agent.Agent) bool {
	return a != t.agent && t.Isolated != nil && t.Isolated(a)
}
