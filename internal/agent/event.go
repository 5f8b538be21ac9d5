package agent

import (
	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// EventType names an event.
type EventType = api.EventType

// The events, each with the fields that it sets.
const (
	RunStart = api.RunStart
	RunEnd   = api.RunEnd  // Entries: the messages that the run stored
	Settled  = api.Settled // Outcome; the log is synced

	StepStart = api.StepStart
	StepEnd   = api.StepEnd // Message: the reply, nil if no request was made; Results

	MessageStart  = api.MessageStart  // Message
	MessageUpdate = api.MessageUpdate // Delta
	MessageEnd    = api.MessageEnd    // Message, Entry

	ToolStart  = api.ToolStart  // Call
	ToolUpdate = api.ToolUpdate // Call, Result: all of it so far
	ToolEnd    = api.ToolEnd    // Call, Result

	RetryStart   = api.RetryStart   // Retry
	RetryAttempt = api.RetryAttempt // Retry; the wait is over
	RetryEnd     = api.RetryEnd     // Retry

	CompactionStart = api.CompactionStart // Compaction
	CompactionEnd   = api.CompactionEnd   // Compaction, and Entry if it succeeded

	QueueChanged    = api.QueueChanged    // Queue
	EntryAppended   = api.EntryAppended   // Entry, of any type
	NameChanged     = api.NameChanged     // Text
	ThinkingChanged = api.ThinkingChanged // Text
	ModelChanged    = api.ModelChanged    // Model
	Rewound         = api.Rewound         // Entry: the new leaf, or nil

	Info    = api.Info    // Text
	Warning = api.Warning // Text
	// StateChanged says that widgets, work or commands may differ now.
	StateChanged = api.StateChanged
)

// Event tells of something that has happened. Listeners share what it points
// to and must not change it.
type Event struct {
	Type EventType

	Message    *llm.Message
	Results    []*llm.Message
	Delta      llm.Delta
	Entry      *session.Entry
	Entries    []*session.Entry
	Call       *api.Call
	Result     *Result
	Retry      *Retry
	Compaction *Compaction
	Queue      []*Input
	Outcome    *Outcome
	Model      *config.Model
	Text       string
	UICall     *api.UICall
	Fault      *api.Fault
}
