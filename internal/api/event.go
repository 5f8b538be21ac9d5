package api

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
)

// EventType names an event; where Pi's JSON stream has the same one, by Pi's name.
type EventType string

// The agent's events, each with the fields that it sets.
const (
	RunStart EventType = "agent_start"
	RunEnd   EventType = "agent_end"     // Messages, if asked for: those that the run stored
	Settled  EventType = "agent_settled" // Outcome of the run alone, the Verdict so far, and the Work that goes on; the log is synced

	StepStart EventType = "turn_start"
	StepEnd   EventType = "turn_end" // Message: the reply, nil if no request was made; Messages: the results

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
	CompactionEnd   EventType = "compaction_end"   // Compaction

	QueueChanged    EventType = "queue_update"           // Queue
	EntryAppended   EventType = "entry_appended"         // Entry, of any type
	NameChanged     EventType = "session_info_changed"   // Text
	ThinkingChanged EventType = "thinking_level_changed" // Text
	ModelChanged    EventType = "model_changed"          // Text: provider/id
	Rewound         EventType = "rewound"                // Entry: the new leaf, or nil

	Info         EventType = "info"          // Text, and Turn if it is part of a command's dialog
	Warning      EventType = "warning"       // Text, and Fault if an extension threw
	StateChanged EventType = "state_changed" // State

	// ExtensionCalled comes only from a host that was made to relay such calls.
	ExtensionCalled EventType = "extension_called" // UICall
)

// The host's own events.
const (
	// SessionChanged comes before anything else of a session, the first one too.
	SessionChanged EventType = "session_changed" // Snapshot, without State
	TurnEnded      EventType = "turn_ended"      // Turn, Outcome

	QuestionAsked EventType = "question_asked" // Question
	// QuestionEnded says that somebody has answered, or that the answer is no longer wanted.
	QuestionEnded EventType = "question_ended" // Question

	Remark        EventType = "remark"         // Turn, Text: a command's confirmation, to show in passing
	Copy          EventType = "copy"           // Turn, Text: for the clipboard
	ShellOutput   EventType = "shell_output"   // Turn, Text: the end of the output so far
	ConsoleOutput EventType = "console_output" // Data

	Reloaded  EventType = "reloaded"   // the user's set-up has been read again
	QuitAsked EventType = "quit_asked" // by an extension
	Marked    EventType = "marked"     // see [Mark]
	Closed    EventType = "closed"     // the last event
)

// Event tells of something that has happened. Clients in one process share what
// it points to and must not change it.
type Event struct {
	// Seq grows with each event. A client does not get those that it has not asked for.
	Seq  int64
	Type EventType

	Turn       string      `json:",omitzero"`
	Text       string      `json:",omitzero"`
	Data       []byte      `json:",omitzero"`
	Message    *Message    `json:",omitzero"`
	Messages   []*Message  `json:",omitzero"`
	Delta      Delta       `json:",omitzero"`
	Entry      *Entry      `json:",omitzero"`
	Call       *Call       `json:",omitzero"`
	Result     *Result     `json:",omitzero"`
	Retry      *Retry      `json:",omitzero"`
	Compaction *Compaction `json:",omitzero"`
	Queue      []Queued    `json:",omitzero"`
	Work       []Work      `json:",omitzero"`
	Outcome    *Outcome    `json:",omitzero"`
	Verdict    *Outcome    `json:",omitzero"`
	// Followed marks a Settled that another run follows at once. That run gives the verdict.
	Followed bool      `json:",omitzero"`
	Question *Question `json:",omitzero"`
	State    *State    `json:",omitzero"`
	Snapshot *Snapshot `json:",omitzero"`
	UICall   *UICall   `json:",omitzero"`
	Fault    *Fault    `json:",omitzero"`
}

// Entry is a line of the session's log.
type Entry struct {
	ID, ParentID string
	Type         string
	CustomType   string `json:",omitzero"`
	// Message is what it adds to the conversation, if anything.
	Message *Message `json:",omitzero"`
	// Raw is a custom entry as it is stored.
	Raw json.RawMessage `json:",omitzero"`
	// Damage says why it cannot be read.
	Damage string `json:",omitzero"`
}

// Own reports whether the entry is a record that pi-dsh keeps for itself.
func (e *Entry) Own() bool { return strings.HasPrefix(e.CustomType, "pi-dsh/") }

// Shown reports whether a transcript has a place for the entry: it is a
// message, a record of changed files, or an extension's.
func (e *Entry) Shown() bool {
	if e.Type == TypeCustom {
		return e.CustomType == toolcall.CheckpointType || !e.Own()
	}
	return e.Message != nil || e.Damage != ""
}

// Call is one use of a tool.
type Call struct {
	ID   string          `json:"id"`
	Name string          `json:"name"`
	Args json.RawMessage `json:"args,omitzero"`
	// ParentID is the call that made this one, as a program does.
	ParentID string `json:"parentId,omitzero"`
}

// Result is what a call gives back.
type Result struct {
	Content Content
	// Details is for front ends; toolcall.ReadDetails reads the fields that all tools share.
	Details json.RawMessage `json:",omitzero"`
	IsError bool
	// Ran says that the call got as far as the tool, which took Duration.
	Ran      bool
	Duration time.Duration
}

// Retry describes a wait before another attempt, or how the attempts ended.
type Retry struct {
	Attempt, MaxAttempts int
	Delay                time.Duration
	Until                time.Time
	// Failure is what went wrong; at the end, empty means success.
	Failure string
	// Side marks a request that is not a step's, such as a summary.
	Side bool
}

// Compaction describes a summary of the older messages. At its start only Reason is known.
type Compaction struct {
	Reason                    string // "manual", "threshold" or "overflow"
	Summary                   string
	FirstKept                 string // an entry's id
	TokensBefore, TokensAfter int
	Usage                     *Usage          `json:",omitzero"`
	Details                   json.RawMessage `json:",omitzero"`
	Aborted                   bool
	Failure                   string
}

// Queued is a message that waits for the agent.
type Queued struct {
	// Typed is what was sent, and Content what extensions and templates made of it.
	Typed, Content Content
	FollowUp       bool
}

// Work is something that goes on outside the agent's loop, such as a job.
type Work struct {
	ID, Label string
	// Awaited work keeps a turn from ending.
	Awaited bool
	// Outlives marks work that runs on after the session closes.
	Outlives bool
	// Routine marks work that follows every run and is soon over, so it is not announced.
	Routine bool
}

// Promised reports whether the model has yet to see the work's result.
func (w Work) Promised() bool { return w.Awaited && !w.Routine }

// Status says how a run ended.
type Status string

// How a run can end.
const (
	Completed Status = "completed"
	Aborted   Status = "aborted"
	Failed    Status = "failed"
)

// Outcome is the end of a run or a turn.
type Outcome struct {
	Status Status
	// Reply is the model's last whole reply, if there was one.
	Reply *Message `json:",omitzero"`
	// EarlierAnswer is set if the model answered, was asked for more, and then gave no answer and made no call.
	EarlierAnswer *Message `json:",omitzero"`
	// Failure is nil for success. A turn that completed may still have one, such as an unmet goal.
	Failure *Error `json:",omitzero"`
	// LeftOpen is what stays open, such as todos and unmerged changes. It fails nothing. Only a [Wait] without a turn gives it.
	LeftOpen []string `json:",omitzero"`
}
