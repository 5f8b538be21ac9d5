package agent

import (
	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// EventType names an event; where Pi's JSON stream has the same one, by Pi's name.
type EventType string

// The events, each with the fields that it sets.
const (
	RunStart EventType = "agent_start"
	RunEnd   EventType = "agent_end"     // Entries: the messages that the run stored
	Settled  EventType = "agent_settled" // Outcome; the log is synced

	StepStart EventType = "turn_start"
	StepEnd   EventType = "turn_end" // Message: the reply, nil if no request was made; Results

	MessageStart  EventType = "message_start"  // Message
	MessageUpdate EventType = "message_update" // Delta
	MessageEnd    EventType = "message_end"    // Message, Entry

	ToolStart  EventType = "tool_execution_start"  // Call
	ToolUpdate EventType = "tool_execution_update" // Call, Result: all of it so far
	ToolEnd    EventType = "tool_execution_end"    // Call, Result

	RetryStart   EventType = "auto_retry_start" // Retry
	RetryAttempt EventType = "retry_attempt"    // Retry; the wait is over
	RetryEnd     EventType = "auto_retry_end"   // Retry

	CompactionStart EventType = "compaction_start" // Compaction
	CompactionEnd   EventType = "compaction_end"   // Compaction, and Entry if it succeeded

	QueueChanged    EventType = "queue_update"           // Queue
	EntryAppended   EventType = "entry_appended"         // Entry, of any type
	NameChanged     EventType = "session_info_changed"   // Text
	ThinkingChanged EventType = "thinking_level_changed" // Text
	ModelChanged    EventType = "model_changed"          // Model
	Rewound         EventType = "rewound"                // Entry: the new leaf, or nil

	Info    EventType = "info"    // Text
	Warning EventType = "warning" // Text
	// StateChanged says that widgets, work or commands may differ now.
	StateChanged EventType = "state_changed"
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
	Call       *CallInfo
	Result     *Result
	Retry      *Retry
	Compaction *Compaction
	Queue      []*Input
	Outcome    *Outcome
	Model      *config.Model
	Text       string
}
