// Package code is the pack for run_code: programs that call tools, whose
// intermediate results stay out of the model's context.
package code

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/program"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/internal/permit"
)

const (
	toolName       = "run_code"
	defaultTimeout = 120 * time.Second
	longestTimeout = 600 * time.Second
)

// Options configure run_code.
type Options struct {
	Sandbox *sandbox.Sandbox
	// Mark is on the processes that programs start.
	Mark proc.Mark
	// Limits apply to every program, but for the timeout, which is the call's.
	Limits program.Limits
	// Persistent keeps JavaScript's top-level declarations between calls.
	Persistent bool
	// Only leaves the tools that programs can call out of the request.
	Only bool
}

type runArgs struct {
	Code          string          `json:"code"`
	Description   string          `json:"description,omitempty" doc:"What it does, in a few words"`
	TimeoutMs     *float64        `json:"timeout_ms,omitempty" doc:"Default 120000, most 600000"`
	Backend       program.Backend `json:"backend,omitempty"`
	Permissions   string          `json:"sandbox_permissions,omitempty" enum:"read-only,workspace-write,danger-full-access" doc:"Only after a sandbox denial, with a justification"`
	Justification string          `json:"justification,omitempty"`
}

// details are what front ends are told of a finished program.
type details struct {
	Backend program.Backend  `json:"backend"`
	Calls   int              `json:"calls"`
	Failure *program.Failure `json:"failure,omitempty"`
}

type runner struct {
	Options
	session *program.Session
}

// Pack gives an agent run_code.
func Pack(a *agent.Agent, opts Options) *agent.Pack {
	r := &runner{opts, program.NewSession()}
	tool := agent.NewTool(toolName, r.summary(), agent.RunsCommands, r.run).ForModelOnly()
	tool.Approve, tool.RunsScript = r.decideMode, true
	var declarations declarationCache
	backends := sync.OnceValue(otherBackends)
	tool.Describe = func() string {
		return tool.Description + backends() + declarations.get(a.CallableTools(), a.OfferedTools())
	}

	pack := &agent.Pack{Name: "code", Tools: []*agent.Tool{tool}, Close: func() error { r.session.Close(); return nil }}
	// What another branch declared is unknown to the model on this one.
	pack.Hooks.Rewound = r.session.Close
	if opts.Only {
		pack.Hooks.Declare = keepModelOnly
	}
	return pack
}

func keepModelOnly(declared []*agent.Tool) []*agent.Tool {
	if agent.FindTool(declared, toolName) == nil {
		return declared // with run_code switched off, nothing else could reach them
	}
	return slices.DeleteFunc(declared, func(t *agent.Tool) bool { return t.Exposure != agent.ModelOnly })
}

func (r *runner) summary() string {
	summary := "Run a program that calls tools; only what it logs and returns reaches you, so use it for bulk or filtered work. " +
		"code is the body of an async TypeScript function: `await tools.NAME(args)` (throws on failure), then return plain JSON. " +
		"The default backend js has timers, console, URL, Buffer and TextEncoder, but no modules or fetch: it reaches the outside only through tools."
	if r.Persistent {
		summary += " On js and node, top-level declarations last from call to call."
	}
	return summary
}

// otherBackends tells only of those that are installed. The schema lists none, so that a call for another learns what is missing.
func otherBackends() string {
	about := map[program.Backend]string{
		program.Node:    " Backend node has modules.",
		program.Python:  " In backend python, call tools.NAME(dict) and set `result`.",
		program.Mossbed: " Backend mossbed is isolated JavaScript that keeps nothing between calls.",
	}
	var told string
	for _, backend := range program.Installed() {
		told += about[backend]
	}
	return told
}

// writesItself is false for a backend that changes things only through calls, which are confined one by one.
func writesItself(b program.Backend) bool { return b == program.Node || b == program.Python }

// decideMode settles the sandbox mode before any deadline starts, since it may ask a person.
func (r *runner) decideMode(ctx context.Context, call *agent.Call) error {
	in, err := agent.Args[runArgs](call)
	switch {
	case err != nil:
		return err
	case strings.TrimSpace(in.Code) == "":
		return errors.New("code is empty; give the program to run")
	case !slices.Contains([]program.Backend{"", program.JS, program.Node, program.Python, program.Mossbed}, in.Backend):
		return fmt.Errorf("there is no backend %q; this machine has %q", in.Backend, program.Installed())
	case in.TimeoutMs != nil && *in.TimeoutMs < 1:
		return errors.New("timeout_ms must be 1 or more")
	}
	call.Approved, err = permit.Decide(ctx, call, r.Sandbox, permit.Request{
		Command: in.Code, Permissions: in.Permissions, Justification: in.Justification,
		ReadOnly: call.ReadOnly && writesItself(in.Backend),
	})
	return err
}

func (r *runner) run(ctx context.Context, call *agent.Call, in runArgs) (agent.Result, error) {
	calls := newSubCalls(call)
	live := watchLogs(call)
	req := program.Request{
		Backend: cmp.Or(in.Backend, program.JS), Code: in.Code, Dir: call.Agent.Workspace(),
		Sandbox: r.Sandbox, Mode: call.Approved.(sandbox.Mode), Limits: r.Limits, Mark: r.Mark, Call: calls.admit, OnLog: live.add,
	}
	req.Limits.Timeout = defaultTimeout
	if in.TimeoutMs != nil {
		req.Limits.Timeout = time.Duration(min(*in.TimeoutMs, float64(longestTimeout.Milliseconds()))) * time.Millisecond
	}

	run := program.Run
	// A mode that holds for one call gets a process for one call.
	if r.Persistent && req.Mode == r.Sandbox.Mode() {
		run = r.session.Run
	}
	outcome := run(ctx, req)
	live.stop()

	images, leftOut := calls.images()
	said := report(outcome, calls, leftOut)
	if note := permit.DenialNote(call, req.Mode, said); note != "" && writesItself(req.Backend) {
		said += "\n" + note
	}
	result := agent.Result{
		Content: append(llm.Text(said), images...), Usage: calls.usage,
		Details: details{Backend: req.Backend, Calls: calls.started, Failure: outcome.Failure}, IsError: outcome.Failure != nil,
	}
	return result, nil
}

func report(outcome program.Outcome, calls *subCalls, imagesLeftOut int) string {
	var parts []string
	add := func(holds bool, format string, args ...any) {
		if holds {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	add(outcome.Failure != nil, "Error: %v", outcome.Failure)
	add(outcome.Failure != nil && outcome.Logs != "", "Logs so far:")
	add(outcome.Logs != "", "%s", strings.TrimSuffix(outcome.Logs, "\n"))
	add(outcome.Stderr != "", "[stderr]\n%s", outcome.Stderr)
	// Masked as JSON, so that a mask which is written back gives the value without JSON's escapes.
	add(outcome.Value != nil, "%s", secret.MaskJSON(outcome.Value))
	add(outcome.Unfinished > 0, "[%s had not finished and may or may not have taken effect; await every call]", text.Count(outcome.Unfinished, "tool call"))
	add(calls.badCommands > 0, "[%s did not end cleanly, which throws nothing; the first: %s]", text.Count(calls.badCommands, "command"), calls.firstBad)
	unchanged, why := calls.unchanged()
	add(outcome.Failure == nil && unchanged > 0, "[the program went on after it failed to change %s; the first: %s]", text.Count(unchanged, "file"), why)
	add(outcome.StateLost, "[the process was replaced, so earlier declarations are gone]")
	add(imagesLeftOut > 0, "[%s left out; a program returns %d at most]", text.Count(imagesLeftOut, "image"), maxImages)
	add(len(parts) == 0 && calls.started == 0, "(no output, and no tool was called; a function that the code only declares does not run)")
	return cmp.Or(strings.Join(parts, "\n"), "(no output)")
}
