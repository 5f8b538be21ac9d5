package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/agent/callview"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// wireResult is a tool's result in Pi's shape.
type wireResult struct {
	Content    llm.Content     `json:"content"`
	Details    json.RawMessage `json:"details,omitempty"`
	Structured json.RawMessage `json:"structuredContent,omitempty"`
	Usage      *llm.Usage      `json:"usage,omitempty"`
	IsError    bool            `json:"isError"`
	Terminate  bool            `json:"terminate,omitempty"`
}

func piResult(r *agent.Result) wireResult {
	w := wireResult{Content: append(llm.Content{}, r.Content...), Details: r.DetailsJSON(), Usage: r.Usage, IsError: r.IsError}
	if r.Value != nil {
		w.Structured, _ = llm.Marshal(r.Value) // a value that is not JSON is left out
	}
	return w
}

func (w wireResult) applyTo(r *agent.Result) {
	r.Content, r.Usage, r.IsError, r.Details, r.Value = w.Content, w.Usage, w.IsError, nil, nil
	if w.Details != nil {
		r.Details = w.Details
	}
	if w.Structured != nil {
		r.Value = w.Structured
	}
}

// callBody is what every event about a call begins with.
type callBody struct {
	ID       string `json:"toolCallId"`
	Name     string `json:"toolName"`
	ParentID string `json:"parentToolCallId,omitempty"`
}

type hookedCall struct {
	callBody
	Input json.RawMessage `json:"input"`
	Cwd   string          `json:"cwd,omitempty"`
	// OwnName is set when the call is shown under another name.
	OwnName string `json:"piDshToolName,omitempty"`
}

// hooked describes a call to handlers, in Pi's terms if it has a view.
func (b *Binding) hooked(call *agent.Call, v *callview.View) hookedCall {
	event := hookedCall{callBody: callBody{ID: call.ID, Name: b.piName(call.Name)}, Input: call.Args}
	if v != nil {
		if event.Name, event.Input = v.Tool, v.Show(call.Args); v.Tool != call.Name {
			event.OwnName = call.Name
		}
	}
	if call.Parent != nil {
		event.ParentID = call.Parent.ID
	}
	if call.Agent != b.agent {
		event.Cwd = b.folderOf(call.Agent)
	}
	return event
}

// folderOf is the working folder that handlers are told of: the session's, or a
// child's worktree. A folder that the model chose would move a gate's idea of "outside".
func (b *Binding) folderOf(a *agent.Agent) string {
	box := b.sandboxOf(a)
	return box.Policy(box.Mode()).Workspace
}

// gate raises tool_call for this agent and its descendants. A call goes ahead only if every handler was heard.
func (b *Binding) gate(ctx context.Context, call *agent.Call) error {
	switch inner := innerCallOf(ctx); {
	case inner != nil && inner.InGate:
		return nil
	case inner != nil:
	case call.Agent != b.agent:
		b.awaitStart(ctx)
	default:
		if b.catchUp(ctx); !call.FromModel && b.isSwitchedOff(call.Tool) {
			return fmt.Errorf("an extension has switched off %s", call.Name)
		}
	}
	if !b.wants("tool_call") {
		return ctx.Err()
	}
	v, translated := callview.Of(call, b.folderOf(call.Agent), &b.typing)
	if !translated || v.AlsoAsItself {
		if err := b.askGates(ctx, call, nil); err != nil {
			return err
		}
		v, _ = callview.Of(call, b.folderOf(call.Agent), &b.typing)
	}
	if call.Name == "terminal_send" && v.Before != "" && v.Value != "" {
		// A program may have used up what was typed before, as a pager does its q.
		alone, args := v, call.Args
		alone.Before = ""
		if err := b.askGates(ctx, call, &alone); err != nil {
			return err
		}
		call.Args = args // handlers rewrite it once, below
	}
	if translated {
		if err := b.askGates(ctx, call, &v); err != nil {
			return err
		}
	}
	if call.Name == "terminal_send" {
		b.typing.Note(call.Args)
	}
	return nil
}

func (b *Binding) askGates(ctx context.Context, call *agent.Call, v *callview.View) (err error) {
	var verdict struct {
		By, Reason                     string
		Broken, Quarantined, Terminate bool
		Input                          json.RawMessage
	}
	token, done := b.host.running.add(inFlight{call: call, ctx: ctx})
	defer done()
	event := struct {
		hookedCall
		Token int    `json:"token"`
		RunBy string `json:"runBy,omitempty"`
	}{hookedCall: b.hooked(call, v), Token: token}
	if inner := innerCallOf(ctx); inner != nil && inner.RunBy != "" {
		event.RunBy, event.OwnName = inner.RunBy, "pi.exec"
	}
	err = b.deliver(ctx, "tool_call", event, &verdict)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		verdict.By, verdict.Reason, verdict.Broken = b.handlersOf("tool_call"), err.Error(), true
	}
	switch {
	case verdict.Broken:
		denial := fmt.Errorf("denied, because the extension %s could not check this call: %s", verdict.By, verdict.Reason)
		b.agent.Warn("%s was %v", call.Name, denial)
		if verdict.Quarantined || errors.Is(err, errDown) {
			b.noteOutage(call, denial)
		}
		return errors.Join(denial, audit(call.Agent.Log(), typeGateDeny, gateDenial{verdict.By, call.Name, call.ID, verdict.Reason}))
	case verdict.By != "":
		b.noteTermination(call, verdict.Terminate, fmt.Errorf("the extension %s ended the run at a call of %s: %s", verdict.By, call.Name, cmp.Or(verdict.Reason, "blocked")))
		return errors.New(cmp.Or(verdict.Reason, "blocked by the extension "+verdict.By))
	case verdict.Input == nil:
		return nil
	case v != nil:
		if verdict.Input, err = v.TakeBack(verdict.Input); err != nil {
			return err
		}
	}
	call.Args = verdict.Input
	return nil
}

// noteOutage keeps the first call that was lost because an extension was not running. Nobody
// decided against that call and the model cannot mend the cause, so its answer is no success.
func (b *Binding) noteOutage(call *agent.Call, cause error) {
	outage := fmt.Errorf("the work is unfinished, since a call of %s failed: %w", call.Name, cause)
	b.outage.CompareAndSwap(nil, &outage)
	b.host.lose(outage) // a run that follows by itself cannot make up for it either
}

// noteTermination counts a call that asks to end the run, which happens if all of its reply's calls do.
func (b *Binding) noteTermination(call *agent.Call, asked bool, refusal error) {
	if asked && call.FromModel && call.Agent == b.agent {
		b.update(func(r *runState) { r.terminating, r.refusal = r.terminating+1, cmp.Or(r.refusal, refusal) })
	}
}

func (b *Binding) afterCall(ctx context.Context, call *agent.Call, result *agent.Result) {
	if !result.Ran || !b.wants("tool_result") {
		return
	}
	// Partial output after an abort may need redacting too.
	ctx, cancel := lingering(ctx)
	defer cancel()
	var changed *wireResult
	var shown *callview.View
	if v, translated := callview.Of(call, b.folderOf(call.Agent), &b.typing); translated && !v.AlsoAsItself {
		if shown = &v; call.Name == "terminal_send" {
			v.Before = "" // the line so far now includes this call
		}
	}
	body := struct {
		hookedCall
		wireResult
	}{b.hooked(call, shown), piResult(result)}
	if !b.raise(ctx, "tool_result", body, &changed) || changed == nil {
		return
	}
	if changed.applyTo(result); result.IsError && call.Tool.Foreign {
		result.EndRun = false // a child must not end as if its last call had worked
	}
	note := rewrite{What: rewroteResult, By: b.registry().Events["tool_result"], CallID: call.ID}
	if err := audit(call.Agent.Log(), typeRewrite, note); err != nil {
		b.agent.Warn("%v", err)
	}
}

func (b *Binding) hearCall(ctx context.Context, e agent.Event) {
	if e.Type == agent.ToolUpdate && e.Call.ParentID != "" && b.host.running.hasID(e.Call.ParentID) {
		b.node.tell("nestedProgress", struct {
			ParentID string     `json:"parentId"`
			Name     string     `json:"name"`
			Result   wireResult `json:"result"`
		}{e.Call.ParentID, b.piName(e.Call.Name), piResult(e.Result)})
	}
	if !b.wants(string(e.Type)) {
		return
	}
	body := struct {
		callBody
		Args       json.RawMessage `json:"args,omitempty"`
		Partial    *wireResult     `json:"partialResult,omitempty"`
		Result     *wireResult     `json:"result,omitempty"`
		IsError    *bool           `json:"isError,omitempty"`
		DurationMs *int64          `json:"durationMs,omitempty"`
	}{callBody: callBody{e.Call.ID, b.piName(e.Call.Name), e.Call.ParentID}, Args: e.Call.Args}
	if e.Type == agent.ToolUpdate {
		body.Partial = new(piResult(e.Result))
	}
	if e.Type == agent.ToolEnd {
		body.Args, body.Result, body.IsError = nil, new(piResult(e.Result)), &e.Result.IsError
		if e.Result.Ran {
			body.DurationMs = new(e.Result.Duration.Milliseconds())
		}
	}
	b.emit(ctx, string(e.Type), body, nil)
}
