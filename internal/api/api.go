// Package api is what a front end may ask of a session, and what it is told.
// Everything that passes through [Session] can be written as JSON and read
// back, so a front end works alike in the host's process and over a socket.
package api

import (
	"context"
	"iter"
)

// Session is all that a front end may do. Its methods are safe for concurrent
// use, and their errors are of type [*Error].
type Session interface {
	// Do carries out a request. Ending ctx gives it up.
	Do(context.Context, Request) (Reply, error)
	// Watch gives the present state and every event after it, until ctx ends or a
	// [Closed] event has come. A stream that ends otherwise has fallen behind, and
	// the client watches again. [Follow] does that.
	Watch(context.Context, Watch) (Snapshot, iter.Seq[Event], error)
	// Entries pages backwards, so that a long transcript costs what is shown.
	Entries(context.Context, Page) ([]Entry, error)
	// Close lets go of the session. Closing the host itself ends the session.
	Close() error
}

// Watch says what a client wants to hear. What it leaves out costs the host nothing.
type Watch struct {
	// State asks for Snapshot.State and for [StateChanged] events.
	State bool
	// Messages fills in the Message of each [EntryAppended] event's Entry.
	Messages bool
	// RunMessages fills in the Messages of each [RunEnd] event.
	RunMessages bool
	// Lossless makes the agent wait, between steps, for this client if it falls behind.
	// It is for a stream that is itself the output. Any other client is dropped instead.
	Lossless bool

	// Item, if set, watches a widget's item in place of the session: its
	// conversation or, with Console, its terminal at that size.
	Item    *ItemRef
	Console *Size
}

// Size is a terminal's, in cells.
type Size struct{ Cols, Rows int }

// Page is a stretch of the conversation: about Limit entries, oldest first, that end
// with Last or just before it. It holds only entries that are shown, and never starts
// between a reply and its tool results. The page before it has the first entry's
// ParentID as Last; an empty Last gives an empty page.
type Page struct {
	// View is from the Snapshot of an item's conversation, and empty for the session's own.
	View  string
	Last  string
	Limit int
	// Outline asks for only the last entry, without its message, of this page and of each
	// one before it. With those ids a client can read any page without the ones between.
	Outline bool `json:",omitzero"`
}

// Snapshot is how things stand when a stream starts, or a session does.
type Snapshot struct {
	// Seq is the number of the last event that it accounts for.
	Seq int64
	// Header has no ID until [Start] has opened a session.
	Header Header
	// Leaf is the newest entry on the branch, from which [Session.Entries] pages.
	Leaf string
	// InProgress retells what has begun and not ended: the run, the reply so far, the
	// calls, a retry, a compaction. A client applies these as it would live events.
	InProgress []Event
	Questions  []Question
	State      *State
	// View names a watched item in later requests, for as long as the stream lasts.
	View string
}
