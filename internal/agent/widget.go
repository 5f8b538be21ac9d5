package agent

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Rank orders widgets, and so the status line's segments.
type Rank int

// The built-in widgets' places.
const (
	RankPlan Rank = 10 * (iota + 1)
	RankGoal
	RankTodos
	RankJobs
	RankAgents
	RankTerminals
	RankTeam
	RankNotices
	RankReminders
	RankOther
)

// Widget is what a pack shows, as data, so that every front end shows the same.
// All of its text may come from outside.
type Widget struct {
	ID    string // stable, such as "todos"
	Title string // empty for a widget that is only a segment
	Rank  Rank
	// Status is its segment of the status line, such as "3 todos"; empty shows none.
	Status string
	// Footer is its segment of the footer, such as the sandbox mode.
	Footer string
	// Items are its rows, all of which the dashboard lists.
	Items []Item
	// Rows is how many items that are not Past stay in view above the editor.
	// With zero, the widget is in the dashboard only.
	Rows int
	// Empty is what the dashboard says when there are no items.
	Empty string
}

// Tone is how an item is doing. Front ends choose its colour.
type Tone int

// The tones of an item.
const (
	Plain Tone = iota
	Pending
	Active
	Done
	Attention
	Broken
)

// Mark is the symbol that front ends put before an item.
func (t Tone) Mark() string { return [...]string{"·", "○", "●", "✓", "!", "✗"}[t] }

// Item is one row of a widget. Its functions may do I/O, so front ends call them off their own loop.
type Item struct {
	ID   string
	Text string
	// Note is secondary text, such as a cost or a next time.
	Note  string
	Tone  Tone
	Depth int // in a tree
	// Past items are finished, and left to the dashboard.
	Past bool

	// Detail gives the plain text to show when the item is opened. It is called
	// again while it stays open, so it can be a log's tail.
	Detail func() string
	// Transcript opens a child's conversation.
	Transcript func() (*Transcript, error)
	// Attach lets the user take over a terminal, at the size of their own.
	Attach  func(cols, rows int) (Console, error)
	Actions []Action
}

// Action is something that the user can do to an item.
type Action struct {
	Key   string // one lower-case letter
	Label string
	// Prompt, if set, asks for the line of text that Run gets.
	Prompt string
	// Confirm asks before running.
	Confirm bool
	Run     func(ctx context.Context, input string) (string, error)
}

// Transcript is a conversation opened for viewing.
type Transcript struct {
	Log *session.Log
	// Live is the agent that is writing Log, or nil.
	Live *Agent
	// Close is called when the viewer is done.
	Close func()
}

// Console is a terminal in the user's hands. Reading gives a repaint of its
// screen and then its output; writing types. Close detaches and ends any Read.
type Console interface {
	io.ReadWriteCloser
	Resize(cols, rows int) error
}

// Widgets returns every pack's widgets, by rank.
func (a *Agent) Widgets() []Widget {
	var widgets []Widget
	for _, p := range a.Packs() {
		if p.Widgets != nil {
			widgets = append(widgets, p.Widgets()...)
		}
	}
	slices.SortStableFunc(widgets, func(x, y Widget) int { return cmp.Compare(x.Rank, y.Rank) })
	return widgets
}

// StatusLine joins the widgets' segments, as in "dsh · 3 todos · 1 job".
func StatusLine(widgets []Widget) string {
	parts := []string{"dsh"}
	for _, w := range widgets {
		if w.Status != "" {
			parts = append(parts, w.Status)
		}
	}
	return strings.Join(parts, " · ")
}

// String is the widget as plain text, for commands and print mode.
func (w Widget) String() string {
	if len(w.Items) == 0 {
		return w.Title + ": " + cmp.Or(w.Empty, "none")
	}
	var b strings.Builder
	b.WriteString(w.Title)
	for _, item := range w.Items {
		fmt.Fprintf(&b, "\n%s%s %s", strings.Repeat("  ", item.Depth+1), item.Tone.Mark(), item.Text)
		if item.Note != "" {
			b.WriteString("  (" + item.Note + ")")
		}
	}
	return b.String()
}

// Overview is the whole dashboard as plain text.
func Overview(widgets []Widget) string {
	parts := []string{StatusLine(widgets)}
	for _, w := range widgets {
		if w.Title != "" {
			parts = append(parts, w.String())
		}
	}
	return strings.Join(parts, "\n")
}
