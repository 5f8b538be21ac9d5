package agent

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Rank orders widgets, and so the status line's segments.
type Rank int

// RankOther is the place of a widget that has no claim to come first.
const RankOther Rank = 100

// Widget is what a pack shows: an [api.Widget], whose fields are described there,
// with its place among the others and the code behind its items.
type Widget struct {
	ID, Title      string
	Rank           Rank
	Status, Footer string
	Items          []Item
	Rows           int
	Empty          string
}

// Item is one row of a widget. Its functions may do I/O; the host calls them when a client asks.
type Item struct {
	ID   string
	Text string
	// Note is secondary text, such as a cost or a next time.
	Note  string
	Tone  api.Tone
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

// Ref names one of the widget's items to clients.
func (w Widget) Ref(index int) api.ItemRef {
	return api.ItemRef{Widget: w.ID + "/" + w.Title, Item: cmp.Or(w.Items[index].ID, strconv.Itoa(index))}
}

// Describe gives widgets as plain data, for clients.
func Describe(widgets []Widget) []api.Widget {
	described := make([]api.Widget, len(widgets))
	for i, w := range widgets {
		described[i] = api.Widget{ID: w.ID, Title: w.Title, Status: w.Status, Footer: w.Footer, Rows: w.Rows, Empty: w.Empty}
		for j, item := range w.Items {
			row := api.Item{
				Ref: w.Ref(j), Text: item.Text, Note: item.Note, Tone: item.Tone, Depth: item.Depth, Past: item.Past,
				HasDetail: item.Detail != nil, HasConversation: item.Transcript != nil, HasConsole: item.Attach != nil,
			}
			for _, a := range item.Actions {
				row.Actions = append(row.Actions, api.Action{Key: a.Key, Label: a.Label, Prompt: a.Prompt, Confirm: a.Confirm})
			}
			described[i].Items = append(described[i].Items, row)
		}
	}
	return described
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
	parts := []string{api.StatusLine(Describe(widgets))}
	for _, w := range widgets {
		if w.Title != "" {
			parts = append(parts, w.String())
		}
	}
	return strings.Join(parts, "\n")
}
