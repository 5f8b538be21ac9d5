package api

import "strings"

// Widget is what a pack shows. All of its text may come from outside.
type Widget struct {
	ID    string // stable, such as "todos"
	Title string // empty for a widget that is only a segment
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

// ItemRef names an item for as long as it is there.
type ItemRef struct{ Widget, Item string }

// Item is one row of a widget.
type Item struct {
	Ref  ItemRef
	Text string
	// Note is secondary text, such as a cost or a next time.
	Note  string
	Tone  Tone
	Depth int // in a tree
	// Past items are finished, and left to the dashboard.
	Past bool

	// HasDetail offers [GetDetail]. The other two offer a [Watch] of the item.
	HasDetail, HasConversation, HasConsole bool
	Actions                                []Action
}

// Action is something that the user can do to an item, with [Act].
type Action struct {
	Key   string // one lower-case letter
	Label string
	// Prompt, if set, asks for the line of text that the action takes.
	Prompt string
	// Confirm asks before running.
	Confirm bool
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
