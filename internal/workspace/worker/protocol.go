// Package worker is the far end of a runner: a copy of this program that holds one
// child's workspace, and runs its file and shell tools. It speaks JSON-RPC on standard
// input and output, and when its input ends it stops its commands and removes the workspace.
package worker

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// Role starts a worker. Its argument is the folder to make, use and remove.
const Role proc.Role = "worker"

// Protocol changes with any message below, and with the arguments of the file and shell tools.
const Protocol = 7

// PingEvery is how often home must be heard from. A worker that has heard nothing for much longer ends.
const PingEvery = 15 * time.Second

// The methods. Each comment gives the parameters and the result.
const (
	MethodHello   = "hello"   // Settings → Greeting; it comes first
	MethodPing    = "ping"    // nothing → nothing
	MethodFill    = "fill"    // Fill → nothing
	MethodCall    = "call"    // ToolCall → ToolResult
	MethodRun     = "run"     // Command → its exit code
	MethodChanges = "changes" // Changes → the tree that they lead to
	MethodReset   = "reset"   // a tree → nothing; the files are made as it has them
	MethodReady   = "ready"   // nothing → nothing; the setup is over, and what is written from now on is the child's
	MethodBeside  = "beside"  // a tree → its ignored folders in which the child has written, and what only git has
	MethodAside   = "aside"   // nothing → the stash, branches and detached heads that hold commits which the files do not show
	MethodKeep    = "keep"    // Keep → the paths and refs that are too large to send

	MethodRemnants = "remnants" // an agent's id or a Command's Owner → what its commands have left running
	MethodStop     = "stop"     // the same → nothing; what its commands have left running is ended

	MethodData   = "data" // a notification of a Chunk, either way
	MethodCancel = "cancel"
)

// The streams that home sends before a Fill.
const (
	// PackStream is a checkpoint's pack.
	PackStream = "pack"
	// StartStream is the pack of [Fill.Start], if that is not the same.
	StartStream = "start"
	// FilesStream is a tar archive of the files that no checkpoint holds.
	FilesStream = "files"
)

// Settings hold for as long as a worker runs.
type Settings struct {
	Env map[string]string
	// Disposable means that the machine is itself the sandbox.
	Disposable bool
	// MaxResult bounds, in bytes, a command's output that the model reads.
	MaxResult int
	KillGrace time.Duration
}

// Greeting is what a worker says of itself.
type Greeting struct {
	Protocol int
	Host     string
	// Root is the top of the workspace.
	Root string
}

// Fill makes the workspace from the streams that came before it.
type Fill struct {
	// Tree is what the workspace is to hold, and Start what it held before the child's own work.
	Tree, Start checkpoint.Tree
	// Excludes are the ignore rules that hold at home and are in no file of the workspace.
	Excludes []byte
}

// Scope is where a tool or command works, and what it may change.
type Scope struct {
	// Dir is relative to the top of the workspace.
	Dir  string
	Mode sandbox.Mode
}

// Trial makes a call only tell what it would do, so that the user's rules can be applied at home.
type Trial string

// The trials. Without one, a call is carried out.
const (
	// TrialDiff gives, as the result's text, the diff of a write or an edit.
	TrialDiff Trial = "diff"
	// TrialFiles gives the files that a search would open.
	TrialFiles Trial = "files"
)

// ToolCall is a call that has passed the gates at home, or a trial for them.
type ToolCall struct {
	Scope
	// Agent is the caller's id. What an agent has read is remembered for it alone.
	Agent     string
	Name      string
	Args      json.RawMessage
	FromModel bool
	Trial     Trial
	// Withheld are the files that a search must pass over. They are bytes because a name need not be UTF-8.
	Withheld [][]byte
	// Stream gets the call's progress, of which each chunk replaces the one before. It is the call's id here.
	Stream string
	Kept   Kept
	// Unseen are the streams of the calls in the same reply, whose results the model has yet to see.
	Unseen []string
}

// Kept says what the model still had after its context was last pruned or summarised.
type Kept struct {
	// Entry is the id of that change in the log, or empty before the first.
	Entry string
	// Calls are named by their streams.
	Calls map[string]bool
}

// ToolResult is what a tool returned.
type ToolResult struct {
	Content llm.Content
	Value   json.RawMessage `json:",omitempty"`
	Details json.RawMessage `json:",omitempty"`
	IsError bool
	Error   string
	// Files answers [TrialFiles], with absolute paths.
	Files [][]byte `json:",omitempty"`
	// Secrets are all that the worker masks. Home needs them to put a value back for its mask.
	Secrets []secret.Value `json:",omitempty"`
}

// Command is a setup or a check. Stream gets its output.
type Command struct {
	Scope
	Script, Stream string
	// Owner is what the processes that it starts are found by.
	Owner string
}

// Changes asks for a checkpoint. Stream gets the export of what leads to it from Since.
type Changes struct {
	Since  checkpoint.Tree
	Stream string
}

// Keep asks for the work that Tree does not hold. Stream gets a tar archive of files/, patches/ and repositories/.
type Keep struct {
	Tree   checkpoint.Tree
	Stream string
}

// Chunk is the next part of a stream.
type Chunk struct {
	Stream string
	Data   []byte
}

// Sender writes a stream to the other end.
type Sender struct {
	Ctx    context.Context
	Conn   *jsonrpc.Conn
	Stream string
}

func (s Sender) Write(p []byte) (sent int, err error) {
	// Small enough that a ping gets through between two, even on a slow line.
	const chunkBytes = 256 << 10
	for part := range slices.Chunk(p, chunkBytes) {
		if err := s.Conn.Notify(s.Ctx, MethodData, Chunk{s.Stream, part}); err != nil {
			return sent, err
		}
		sent += len(part)
	}
	return sent, nil
}
