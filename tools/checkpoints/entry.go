// Package checkpoints is the pack that records the workspace as the session
// changes it, so that every change can be shown and taken back.
package checkpoints

import (
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// Entry is the data of a checkpoint's entry in the log.
type Entry struct {
	// Tree is the workspace at this place in the log.
	Tree checkpoint.Tree `json:"tree,omitempty"`
	// From is set when the session itself made the change that leads from there to Tree.
	// Without it, whatever differs from the checkpoint before is somebody else's work, which no undo touches.
	From checkpoint.Tree `json:"from,omitempty"`
	toolcall.ChangedFiles
	// Missed says what the session may have changed without a record, and why.
	Missed []string `json:"missed,omitempty"`
	Work   Work     `json:"work,omitempty"`
	// Restoring means that the files are about to be changed to Tree. The next entry says that they have been.
	Restoring *Restoring `json:"restoring,omitempty"`
}

// Restoring is a restore that has been promised.
type Restoring struct {
	From checkpoint.Tree `json:"from"`
	// Undone, after an undo, is the id of the leaf that a redo returns to.
	Undone string `json:"undone,omitempty"`
}

var latest = session.NewSnapshot[Entry](toolcall.CheckpointType, session.OnBranch)

// Step is a checkpoint with its place in the log.
type Step struct {
	Entry
	At *session.Entry
}

// Steps returns the checkpoints among entries. One that cannot be read becomes a step that was missed.
func Steps(log *session.Log, entries []*session.Entry) []Step {
	var steps []Step
	for _, e := range entries {
		if !latest.Wants(e) {
			continue
		}
		step := Step{At: e}
		line, err := log.Raw(e)
		if err == nil {
			step.Entry, err = session.Field[Entry](line, "data")
		}
		if err != nil {
			step.Entry = Entry{Missed: []string{"a step, because its entry " + e.ID + " is damaged"}}
		}
		steps = append(steps, step)
	}
	return steps
}

// Spans returns the changes that the session itself made in steps, joining those that follow on from each other.
func Spans(steps []Step) []checkpoint.Span {
	var spans []checkpoint.Span
	for _, step := range steps {
		last := len(spans) - 1
		switch {
		case step.From == "":
		case last >= 0 && spans[last].To == step.From:
			spans[last].To = step.Tree
		default:
			spans = append(spans, checkpoint.Span{From: step.From, To: step.Tree})
		}
	}
	return spans
}

// reversed returns the spans that take spans back.
func reversed(spans []checkpoint.Span) []checkpoint.Span {
	var back []checkpoint.Span
	for _, span := range slices.Backward(spans) {
		back = append(back, span.Reversed())
	}
	return back
}

func missed(steps []Step) []string {
	var all []string
	for _, step := range steps {
		all = append(all, step.Missed...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}
