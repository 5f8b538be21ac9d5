package extension

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// This file serves host/confine.ts. What extensions do through Pi's API runs in
// Node, but only after the session's gates and sandbox have had their say here.

// innerCall is a command of pi.exec, or a tool call of an agent that an extension started.
type innerCall struct {
	// Token names the extension's own tool call, if this happens within one.
	Token int
	Name  string
	Args  json.RawMessage
	// RunBy is the extension that runs a command. Its own gate is not asked.
	RunBy string
	// InGate is set if a gate is the cause. Asking the gates would never end.
	InGate bool
	Result wireResult
}

type innerKey struct{}

// innerCallOf returns nil unless ctx serves an inner call. Such a call does not
// queue behind other events, since the handler that made it may be first in that queue.
func innerCallOf(ctx context.Context) *innerCall {
	inner, _ := ctx.Value(innerKey{}).(*innerCall)
	return inner
}

func (b *Binding) asCall(inner *innerCall) *agent.Call {
	tool := &agent.Tool{Name: inner.Name, Schema: json.RawMessage(`{}`), Foreign: true}
	switch inner.Name {
	case "read", "grep", "find", "ls":
		tool.Effect = agent.Harmless
	case "write", "edit":
		tool.Effect = agent.ChangesFiles
	case "bash", "powershell":
		tool.Effect, tool.RunsScript = agent.RunsCommands, true
	}
	if info := b.registry().tool(inner.Name); info != nil && info.ReadOnly {
		tool.Effect = agent.Harmless
	}
	call := &agent.Call{ID: fmt.Sprintf("inner_%08x", rand.Uint32()), Name: inner.Name, Args: inner.Args, Tool: tool, Agent: b.agent}
	if parent := b.host.running.get(inner.Token).call; parent != nil {
		call.Parent, call.Agent, call.ReadOnly = parent, parent.Agent, parent.ReadOnly
	}
	return call
}

// permission lets an inner call run, with the arguments as the gates left them.
type permission struct {
	Args     json.RawMessage `json:"args"`
	ReadOnly bool            `json:"readOnly"`
}

func (h *Host) screenCall(ctx context.Context, inner innerCall) (permission, error) {
	b := h.binding()
	if b == nil {
		return permission{Args: inner.Args}, nil // extensions are still loading, so there are no gates yet
	}
	call := b.asCall(&inner)
	err := call.Agent.Screen(context.WithValue(ctx, innerKey{}, &inner), call)
	return permission{call.Args, call.ReadOnly}, err
}

// finishCall masks an inner call's result and lets handlers change it.
func (h *Host) finishCall(ctx context.Context, inner innerCall) (json.RawMessage, error) {
	b, result := h.binding(), agent.Result{Ran: true}
	inner.Result.applyTo(&result)
	if b != nil {
		b.asCall(&inner).LearnSecrets(result)
	}
	if b != nil && !inner.InGate {
		b.afterCall(context.WithValue(ctx, innerKey{}, &inner), b.asCall(&inner), &result)
		ends := inner.Result.Terminate
		inner.Result = piResult(&result)
		inner.Result.Terminate = ends
	}
	encoded, err := llm.Marshal(inner.Result)
	return secret.MaskJSON(encoded), err
}

// confinement asks for a command to be wrapped, or for a write to be checked.
type confinement struct {
	Token    int
	ReadOnly bool
	Argv     []string
	Path     string
}

func (h *Host) policyFor(c confinement) (*sandbox.Sandbox, sandbox.Policy) {
	call := h.running.get(c.Token).call
	var box *sandbox.Sandbox
	switch b := h.binding(); {
	case b == nil:
		box = h.opts.App.StartingSandbox()
	case call == nil:
		box = b.limits.Sandbox
	default:
		box = b.sandboxOf(call.Agent)
	}
	if c.ReadOnly || call != nil && call.ReadOnly {
		return box, box.Policy(sandbox.ReadOnly)
	}
	return box, box.Policy(box.Mode())
}

func (b *Binding) sandboxOf(a *agent.Agent) *sandbox.Sandbox {
	if box, found := b.childSandboxes.Load(a); found {
		return box.(*sandbox.Sandbox)
	}
	return b.limits.Sandbox
}

type confinedCommand struct {
	Argv []string `json:"argv"`
	// Withheld names the variables that a model's commands do not get.
	Withheld []string `json:"withheld"`
}

func (h *Host) confine(c confinement) (confinedCommand, error) {
	box, policy := h.policyFor(c)
	argv, err := box.Wrap(policy, c.Argv)
	command, given := confinedCommand{argv, []string{}}, proc.Environ()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); !slices.Contains(given, pair) {
			command.Withheld = append(command.Withheld, name)
		}
	}
	return command, err
}

func (h *Host) checkWrite(c confinement) error {
	_, policy := h.policyFor(c)
	return policy.CheckWrite(c.Path)
}
