package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// maxCallDepth stops tools that call each other without end.
const maxCallDepth = 16

var errNotStarted = errors.New("interrupted before it started, so it had no effect")

// CallTool takes a call that is not the model's own through the pipeline: one
// from a program or extension, made under parent, or from a client, with no parent.
func (a *Agent) CallTool(ctx context.Context, parent *Call, name string, args json.RawMessage) Result {
	return a.AdmitCall(ctx, parent, name, args)()
}

// AdmitCall is the first half of [Agent.CallTool], up to approval. The function
// that it returns, which must be called, is the rest. Callers use it to start
// calls in order and run them side by side.
func (a *Agent) AdmitCall(ctx context.Context, parent *Call, name string, args json.RawMessage) func() Result {
	call := &Call{ID: fmt.Sprintf("call_%012x", rand.Uint64()>>16), Name: name, Args: args, Agent: a, Parent: parent}
	if parent != nil {
		call.ID = fmt.Sprintf("%s/%d", parent.ID, parent.nested.Add(1))
	}
	var refusal error
	depth := 0
	for above := parent; above != nil; above = above.Parent {
		call.ReadOnly = call.ReadOnly || above.ReadOnly
		if depth++; depth == maxCallDepth {
			refusal = fmt.Errorf("tool calls are nested more than %d deep", maxCallDepth)
		}
	}
	return a.admit(ctx, call, a.CallableTools(), refusal)
}

// admit runs the steps that may deny a call, and returns the steps that finish it.
func (a *Agent) admit(ctx context.Context, call *Call, tools []*Tool, refusal error) func() Result {
	if len(call.Args) == 0 {
		call.Args = json.RawMessage("{}")
	}
	a.LearnSecrets(string(call.Args), "")
	call.Tool = FindTool(tools, call.Name)
	a.Emit(Event{Type: ToolStart, Call: call.info()})
	switch {
	case refusal != nil:
	case call.Tool == nil:
		refusal = unknownTool(call.Name, tools)
	default:
		refusal = debuglog.Guard(func() error { return a.screen(ctx, call) })
	}
	return func() Result {
		var result Result
		switch {
		case ctx.Err() != nil:
			result = ErrorResult(errNotStarted)
		case refusal != nil:
			result = ErrorResult(refusal)
		default:
			result = a.execute(ctx, call)
		}
		call.LearnSecrets(result)
		if !call.FromModel {
			result.SpelledMasks = call.spelledMasks(result.Content.Text())
		}
		known := secret.Count()
		result = result.Masked()
		masked := slices.Clone(result.Content)
		for h := range a.hooks() {
			if h.AfterCall == nil {
				continue
			}
			if err := debuglog.Guard(func() error { h.AfterCall(ctx, call, &result); return nil }); err != nil {
				a.Warn("after %s: %v", call.Name, err)
			}
		}
		changed := !slices.EqualFunc(masked, result.Content, func(a, b llm.Block) bool { return a.Text == b.Text })
		if changed {
			call.learnPrintedSecrets(result.Content.Text())
		}
		if changed || known != secret.Count() {
			result.Content, _ = maskContent(result.Content)
		}
		if call.FromModel && dotenv.IsFull() {
			result.Content = maskPassing(result.Content)
		}
		secret.MaskKept() // only now, since a hook may read a log, and nothing restores what is overwritten there
		seen := result
		a.Emit(Event{Type: ToolEnd, Call: call.info(), Result: &seen})
		return result
	}
}

func unknownTool(name string, tools []*Tool) error {
	names := make([]string, len(tools))
	for i, t := range tools {
		names[i] = t.Name
	}
	return fmt.Errorf("there is no tool named %q here; the tools are: %s", name, strings.Join(names, ", "))
}

// rewrite records that a call ran with other arguments than the log's reply shows.
type rewrite struct {
	ToolCallID string          `json:"toolCallId"`
	ToolName   string          `json:"toolName"`
	Arguments  json.RawMessage `json:"arguments"`
}

func (a *Agent) screen(ctx context.Context, call *Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if call.Tool.Prepare != nil {
		if err := refuseRepeatedKey(call); err != nil { // which Prepare might hide
			return err
		}
		call.Args = call.Tool.Prepare(call.Args)
	}
	if err := errors.Join(validate(call), refuseUnknownArguments(call)); err != nil {
		if call.Undeclared {
			spec := call.Tool.Spec()
			return fmt.Errorf("%w\n%s: %s\nIts arguments: %s", err, spec.Name, spec.Description, spec.Parameters)
		}
		return err
	}
	if call.FromModel && call.Tool.Effect == ChangesFiles {
		dotenv.NoteWritten(call.Args)
	}
	if err := unmaskArgs(call); err != nil {
		return err
	}
	given := call.Args
	if err := runHooks(ctx, a, call, func(h *Hooks) hook[*Call] { return h.RewriteCall }); err != nil {
		return err
	}
	if !bytes.Equal(given, call.Args) {
		if err := validate(call); err != nil {
			return err
		}
		record, err := session.CustomRecord("pi-dsh/call-rewritten", rewrite{call.ID, call.Name, call.Args})
		if err == nil {
			_, err = a.Log().Append(record)
		}
		if err != nil {
			return err
		}
	}
	if err := runHooks(ctx, a, call, func(h *Hooks) hook[*Call] { return h.Gate }); err != nil {
		return err
	}
	if call.Tool.Approve != nil {
		return call.Tool.Approve(ctx, call)
	}
	return nil
}

func (a *Agent) execute(ctx context.Context, call *Call) Result {
	run := func(ctx context.Context) Result { return runTool(ctx, call) }
	for _, h := range slices.Backward(slices.Collect(a.hooks())) {
		if next := run; h.AroundCall != nil {
			run = func(ctx context.Context) Result { return h.AroundCall(ctx, call, next) }
		}
	}
	start := time.Now()
	var result Result
	if err := debuglog.Guard(func() error { result = run(ctx); return nil }); err != nil {
		result = ErrorResult(err)
	}
	result.Ran, result.Duration = true, time.Since(start)
	return result
}

func runTool(ctx context.Context, call *Call) Result {
	var result Result
	err := debuglog.Guard(func() (err error) {
		result, err = call.Tool.Run(ctx, call)
		return err
	})
	if err == nil {
		return result
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted; it may have partly taken effect")
	}
	failure := ErrorResult(err).Content
	if partial := result.Content.Text(); partial != "" {
		failure[0].Text += "\n" + partial
	}
	result.Content, result.IsError, result.Value = append(failure, result.Content.Only(llm.BlockImage)...), true, nil
	return result
}
