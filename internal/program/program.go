// Package program runs model-written programs in a child process and serves
// the calls that they make. It knows nothing of agents or tools.
package program

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// Backend names what runs a program.
type Backend string

// The backends.
const (
	JS      Backend = "js"
	Node    Backend = "node"
	Python  Backend = "python"
	Mossbed Backend = "mossbed"
)

const (
	// The compiler runs in the agent. These two keep its recursion far from Go's stack limit.
	maxCodeBytes = 128 << 10
	maxNesting   = 2000
	// heapBytes caps the JavaScript heaps.
	heapBytes = 512 << 20
	// processBytes caps what no heap limit covers: Node's buffers, and all of Python.
	processBytes = 1 << 30
)

// Limits bound one program. A zero timeout sets none.
type Limits struct {
	Timeout time.Duration
	// SyncTimeout bounds each stretch in which a JS program computes without waiting.
	SyncTimeout time.Duration
	// LeftoverTimeout bounds each stretch after the program has returned in which it has no call unanswered.
	LeftoverTimeout time.Duration
	// Grace is the time between SIGTERM and SIGKILL.
	Grace time.Duration
	// OutputBytes covers the logs, the notes and the value together.
	OutputBytes int
	// PendingCalls and PendingBytes bound the unanswered calls and their arguments.
	PendingCalls, PendingBytes int
	// ParallelCalls is how many calls run at once.
	ParallelCalls int
}

// Caller serves a program's calls in two steps. It is itself called in the
// program's order, one call at a time. The function that it returns is always
// called, beside other calls, and gives a value for JSON. If its error is a
// [*Failure], the program sees that failure's Code.
type Caller func(ctx context.Context, name string, args json.RawMessage) func() (any, error)

// Request is a program to run.
type Request struct {
	Backend Backend
	Code    string
	Dir     string
	// Sandbox confines the program under Mode.
	Sandbox *sandbox.Sandbox
	Mode    sandbox.Mode
	Limits  Limits
	Call    Caller
	// Mark, if set, is on the processes that the program starts.
	Mark proc.Mark

	// Prelude, for JS, declares a function `prelude`, whose result replaces
	// `tools` as the program's globals. It is given Data; see runners/protocol.d.ts.
	Prelude string
	Data    any
	// OnNote and OnLog, if set, hear of the prelude's notes and of printed text as they come.
	OnNote func(name, text string)
	OnLog  func(text string)
}

// Outcome is what a program left, however it ended.
type Outcome struct {
	Logs string
	// Stderr is the end of what reached descriptor 2, as from a crash or a subprocess.
	Stderr string
	// Value is nil if the program gave none, or null.
	Value json.RawMessage
	// Unfinished counts the calls that were still unanswered at the end, and so cancelled.
	Unfinished int
	// Failure is nil if the program succeeded.
	Failure *Failure
	// StateLost says that a [Session]'s earlier declarations are gone.
	StateLost bool
}

// Kind classes a failure.
type Kind string

// The kinds of failure.
const (
	Exception          Kind = "exception"
	Timeout            Kind = "timeout"
	Abort              Kind = "abort"
	WorkerExit         Kind = "worker-exit"
	InvalidOutput      Kind = "invalid-output"
	OutputLimit        Kind = "output-limit"
	Protocol           Kind = "protocol"
	SandboxUnavailable Kind = "sandbox-unavailable"
)

// Failure says why a program ended early.
type Failure struct {
	Kind    Kind   `json:"kind"`
	Message string `json:"message"`
	// Code is the thrown error's code, if it had one.
	Code string `json:"code,omitempty"`
	// Line counts from 1 in the program as it was given; zero if unknown.
	Line int `json:"line,omitempty"`
}

func (f *Failure) Error() string {
	if f.Line > 0 {
		return fmt.Sprintf("%s at line %d: %s", f.Kind, f.Line, f.Message)
	}
	return fmt.Sprintf("%s: %s", f.Kind, f.Message)
}

func failf(kind Kind, format string, args ...any) *Failure {
	return &Failure{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Installed lists the backends that can run on this machine.
func Installed() []Backend {
	installed := []Backend{JS}
	if _, err := interpreter("node"); err == nil {
		installed = append(installed, Node)
	}
	if _, err := interpreter("python3"); err == nil {
		installed = append(installed, Python)
	}
	if _, err := findMossbed(); err == nil {
		installed = append(installed, Mossbed)
	}
	return installed
}

// Run runs a program in a process of its own. When it returns, that process
// and all that it started are gone, and every call has returned.
func Run(ctx context.Context, req Request) Outcome {
	// The padding keeps the prelude's lines apart from the program's in a stack trace.
	compiled, failure := compile(req, strings.Count(req.Prelude, "\n")+1, false)
	if failure != nil {
		return Outcome{Failure: failure}
	}
	if req.Backend == Mossbed {
		return runMossbed(ctx, req, compiled)
	}
	w, failure := startWorker(req)
	if failure != nil {
		return Outcome{Failure: failure}
	}
	return w.run(ctx, req, compiled, false)
}
