package agent

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// Call is one use of a tool on its way through the pipeline.
type Call struct {
	ID    string
	Name  string
	Args  json.RawMessage
	Tool  *Tool  // nil if there is none by that name
	Agent *Agent // the caller, which in an inherited hook may be a descendant
	// Parent is the call that made this one, as a program does.
	Parent *Call
	// FromModel is set when the result goes into the model's context.
	FromModel bool
	// Undeclared is set when the model calls a deferred tool that it has not been shown.
	Undeclared bool
	// ReadOnly, set by a gate, obliges a RunsCommands tool to change nothing. Nested calls inherit it.
	ReadOnly bool
	// Withheld, if a gate sets it, names the files that a search of a folder must pass over.
	Withheld func(path string) bool
	// Approved carries what the tool's Approve decided to its Run.
	Approved any

	nested atomic.Int64 // numbers the calls made under this one
}

// Args decodes a call's arguments.
func Args[In any](call *Call) (In, error) {
	var in In
	if err := json.Unmarshal(call.Args, &in); err != nil {
		return in, fmt.Errorf("invalid arguments for %s: %w", call.Name, err)
	}
	return in, nil
}

// Signature is the same for calls with one name and equal arguments, in any order of keys.
func (c *Call) Signature() string {
	return c.Name + gjson.GetBytes(c.Args, `@pretty:{"sortKeys":true,"indent":""}`).Raw
}

// Progress shows the result so far. Each report replaces the one before.
func (c *Call) Progress(partial Result) {
	if c.Tool.Effect == RunsCommands && len(partial.Content) > 0 {
		c.Agent.SearchForSecrets("", "") // it may have stored a key, and printed it without its name
	}
	partial = partial.Masked()
	partial.Content = maskPassing(partial.Content)
	c.Agent.Emit(Event{Type: ToolUpdate, Call: c.info(), Result: &partial})
}

// OriginID is the id of the outermost call that led to c, which is the one that the model's context holds.
func (c *Call) OriginID() string {
	for c.Parent != nil {
		c = c.Parent
	}
	return c.ID
}

func (c *Call) info() *api.Call {
	info := &api.Call{ID: c.ID, Name: c.Name, Args: secret.MaskJSON(c.Args)}
	if c.Parent != nil {
		info.ParentID = c.Parent.ID
		info.Args = secret.MaskPassingJSON(info.Args) // a program may pass on a key that no result has shown
	}
	return info
}

// Result is what a call gives back.
type Result struct {
	Content llm.Content
	// Value is the structured result that programs get in place of the text.
	Value any
	// Details is stored for front ends, as JSON, and never reaches the model.
	// Use [toolcall.Details], or embed it, for what other tools report too.
	Details any
	// Usage is model work that the tool did and has not recorded itself.
	Usage   *llm.Usage
	IsError bool
	// EndRun ends the run once this reply's results are stored.
	EndRun bool

	// Ran and Duration are set by the pipeline when the call got as far as the tool.
	Ran      bool
	Duration time.Duration
	// SpelledMasks, which the pipeline sets for a program, are a file's own text and must not be restored.
	SpelledMasks []string
}

// SharedDetails returns the fields of Details that mean the same for every tool.
func (r *Result) SharedDetails() toolcall.Details { return toolcall.ReadDetails(r.DetailsJSON()) }

// TextResult makes a successful result.
func TextResult(s string) Result { return Result{Content: llm.Text(s)} }

// DeclinedResult says that what was asked for did not happen. That is no error
// to the model, yet must not look like success to a person.
func DeclinedResult(why string) Result {
	return Result{Content: llm.Text(why), Details: toolcall.Details{Declined: true}}
}

// ErrorResult makes a failed result in the one shape that failures have.
func ErrorResult(err error) Result {
	return Result{Content: llm.Text("Error: " + strings.TrimPrefix(err.Error(), "Error: ")), IsError: true}
}
