package subagents

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// Errors that callers tell apart.
var (
	ErrInvalid      = errors.New("INVALID_ARGUMENT")
	ErrCapacity     = errors.New("ACTIVATION_LIMIT_REACHED")
	ErrNotResumable = errors.New("NOT_RESUMABLE")
	ErrMemberLimit  = errors.New("TEAM_MEMBER_LIMIT")
	ErrClosed       = errors.New("the session is closing")
)

// Host is the program around a [Tree]. Its methods are called from any
// goroutine, never with the tree locked.
type Host interface {
	// Resolve checks a spec and fills in what it leaves open, such as the model and folder.
	Resolve(*Spec) error
	// Open readies a worker for one activation. above is the id of the live
	// agent that it works under, which outlasts it.
	Open(ctx context.Context, child Record, above string) (Worker, error)
	// Recall tells what a child had done when the program last ended under it.
	Recall(Record) (Progress, Result)
	// Save stores a record durably. The last for an id is the one that counts.
	Save(Record) error
	// Deliver gives the root a message, under the terms of [Worker.Deliver].
	Deliver(Message) error
	// CountMessage returns a number that it has never returned for this root.
	CountMessage() (int, error)
	// Changed says that the tree looks different now.
	Changed()
	// Warn reports a failure that no caller is there to hear of.
	Warn(error)
}

// Worker does a child's work during one activation.
type Worker interface {
	// Deliver stores a message durably and has the child act on it, unless it
	// has stopped. A message whose Key the child has ever had is dropped.
	Deliver(Message) error
	// Wait returns once the child has dealt with all that it was given. Done
	// means that it will take no more. If ctx ends first, the child stops for
	// good, as it does after any other error.
	Wait(ctx context.Context) (done bool, err error)
	Progress() Progress
	// Close releases the worker, and returns once nothing of it runs.
	Close() Result
}

// Result is what a worker leaves.
type Result struct {
	Text string
	Data json.RawMessage
	// Err fails an activation that would otherwise count as completed.
	Err    error
	Unread int
	// Unfinished joins [Ending.Unfinished].
	Unfinished []string
}

// Message is a task, a message from an agent or the user, or a notice.
type Message struct {
	// Key is unique to it; ID is set unless it is a task or a notice.
	Key, ID string
	// From is the sender as the receiver would address it, or [User].
	From, Text string
	// FollowUp holds it back until the receiver is otherwise done.
	FollowUp bool
	// Objection marks the reason why the child may not end yet.
	Objection bool
	// Report makes it the notice of an activation's end.
	Report *Report
}

// Choices are what whoever delegates may decide about a child.
type Choices struct {
	Model     string  `json:"model,omitempty"`
	Thinking  string  `json:"thinking_level,omitempty" enum:"off,minimal,low,medium,high,xhigh,max"`
	Preset    string  `json:"preset,omitempty"`
	TimeoutMs float64 `json:"timeout_ms,omitempty"`
	Isolation string  `json:"isolation,omitempty" enum:"worktree"`
	// Runner names one of [Options.Runners]. It isolates the child there.
	Runner string `json:"runner,omitempty"`
}

// Spec describes a child to start. Only Task is required.
type Spec struct {
	Task, Label string
	// Parent is the id of a live child, or empty for the root.
	Parent string
	Role   Role
	// Name and Description belong to a teammate.
	Name, Description string
	// Fork starts it from its parent's history. External names another product instead.
	Fork     bool
	External string
	Choices
	Cwd string
	// Repository, if set, is a folder of the only repository that a worktree may be made of.
	Repository string
	// Tools, unless nil, names the only file and shell tools that it gets.
	Tools []string
	// ReadOnly keeps it from changing files, whatever the sandbox allows.
	ReadOnly          bool
	OutputSchema      json.RawMessage
	RequireStructured bool
	// Check is a command that must pass in its folder, and Review a judge that must
	// then agree. Until both do, it is sent back to work.
	Check  string
	Review Review
	// Queue waits for capacity instead of failing. It has no effect below the
	// root, where the waiter would hold a slot itself.
	Queue bool
}

// Options configure a [Tree].
type Options struct {
	Host   Host
	RootID string
	// Dir takes children's sessions and long results. It and WorktreeDir are made on first use.
	Dir, WorktreeDir string
	// SpareStem, if set, begins the path of each note of a copy that [Tree.Passes] has made. No other
	// root may share it, since [Tree.Restore] removes those copies.
	SpareStem string
	// MaxActive bounds the live children of the whole tree, and MaxMembers the teammates ever named.
	MaxActive, MaxDepth, MaxMembers int
	// Places, if set, says how children are isolated, in place of WorktreeDir.
	Places *Places
	// Runners are the other machines that children may work on, by name.
	Runners map[string]Runner
	// Timeout applies to children that have none of their own; zero means none.
	Timeout time.Duration
}
