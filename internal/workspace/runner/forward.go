package runner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/workspace/worker"
)

// Forwarder moves one agent's tools to a place.
type Forwarder struct {
	place   *Place
	agentID string
	// dir is relative to the top of the workspace.
	dir string
	// staysHome picks the absolute paths that are read on this machine.
	staysHome func(path string) bool
	// known is the machine that the agent last heard of.
	known atomic.Pointer[link]
	reads reads
}

// Forwarder serves an agent that works in the place's copy of cwd.
func (p *Place) Forwarder(agentID, cwd string, staysHome func(path string) bool) *Forwarder {
	dir, _ := filepath.Rel(p.from.Root, cwd) // both are absolute
	f := &Forwarder{place: p, agentID: agentID, dir: dir, staysHome: staysHome}
	l, _ := p.current()
	f.known.Store(l)
	return f
}

// Dir is the agent's working folder on the machine.
func (f *Forwarder) Dir() string { return f.place.Dir(f.dir) }

// Move has the worker run the pack's tools. The rest of each call's way through the pipeline stays here.
func (f *Forwarder) Move(pack *agent.Pack) *agent.Pack {
	for _, tool := range pack.Tools {
		here := tool.Run
		// Approval is about the sandbox, and the worker has its own.
		tool.Approve = nil
		if tool.Preview != nil {
			tool.Preview = f.preview
		}
		tool.Run = func(ctx context.Context, call *agent.Call) (agent.Result, error) {
			if tool.Effect == agent.Harmless && f.staysHome(gjson.GetBytes(call.Args, "path").Str) {
				return here(ctx, call)
			}
			return f.forward(ctx, call)
		}
	}
	pack.Hooks.BeforeRequest = f.reads.followContext
	pack.Hooks.BeforeStep = func(context.Context, *agent.Step) error { return f.place.Failure() }
	return pack
}

func (f *Forwarder) forward(ctx context.Context, call *agent.Call) (agent.Result, error) {
	p := f.place
	for {
		l, err := p.working(ctx)
		if err != nil {
			return agent.Result{}, err
		}
		_, before := p.current()
		reply, err := f.send(ctx, l, call)
		var homeErr error
		if err == nil && call.Tool.Effect != agent.Harmless {
			homeErr = p.bringHome(ctx, l)
		}
		lost := errors.Is(err, errLost) || errors.Is(homeErr, errLost)
		switch _, after := p.current(); {
		case lost && call.Tool.Effect == agent.Harmless:
			continue
		case lost:
			return agent.Result{}, f.lostCall(ctx, call, after != before)
		case err != nil:
			return agent.Result{}, err
		}
		p.cameThrough()
		if homeErr != nil {
			p.setBehind(homeErr)
			reply.note(fmt.Sprintf("The files could not be copied from this machine, and unless that is mended your work is lost with it: %v.", homeErr))
		}
		if f.known.Swap(l) != l {
			reply.note("Before this call: " + f.replaced())
		}
		if call.Tool.Effect != agent.Harmless {
			p.noteUsed(l)
		}
		return reply.result()
	}
}

// lostCall tells the model of a call that cannot be repeated without it, since it may have acted outside the workspace.
func (f *Forwarder) lostCall(ctx context.Context, call *agent.Call, overlapped bool) error {
	l, err := f.place.working(ctx)
	if err != nil {
		return fmt.Errorf("this %s call was lost: %w", call.Name, err)
	}
	f.known.Store(l)
	kept := "None of its changes to the files were kept, so make the call again if you still need it."
	if overlapped {
		kept = "Another call ran beside it, so some of its changes to the files may have been kept; look before you make it again."
	}
	return fmt.Errorf("this %s call was lost. %s %s", call.Name, kept, f.replaced())
}

func (f *Forwarder) replaced() string {
	f.place.TakeLossNote() // this says it all
	f.place.mu.Lock()
	why := f.place.lastLoss
	f.place.mu.Unlock()
	return fmt.Sprintf("Your machine ended (%s). A new one has the files of all your finished calls, in %s. %s Read a file again before you edit it.", why, f.Dir(), goneWithMachine)
}

func (f *Forwarder) request(call *agent.Call, trial worker.Trial) worker.ToolCall {
	kept, unseen := f.reads.current()
	return worker.ToolCall{
		Scope: f.place.scope(f.dir, call.ReadOnly), Agent: f.agentID, Name: call.Name, Args: call.Args, FromModel: call.FromModel,
		Trial: trial, Kept: kept, Unseen: unseen,
	}
}

func (f *Forwarder) send(ctx context.Context, l *link, call *agent.Call) (out reply, err error) {
	request := f.request(call, "")
	if request.Withheld, err = f.withheld(ctx, l, call); err != nil {
		return out, err
	}
	stream, done := l.stream(progress{call})
	defer done()
	request.Stream = stream
	f.reads.add(stream, call)
	err = l.call(ctx, worker.MethodCall, request, &out)
	for _, value := range out.Secrets {
		secret.AddValue(value)
	}
	return out, err
}

// withheld lists the files on the machine that the user's rules keep from a search.
// The rules are here, so the worker is first asked which files it would open.
func (f *Forwarder) withheld(ctx context.Context, l *link, call *agent.Call) ([][]byte, error) {
	if call.Withheld == nil || call.Name != "grep" {
		return nil, nil
	}
	var trial reply
	err := l.call(ctx, worker.MethodCall, f.request(call, worker.TrialFiles), &trial)
	return slices.DeleteFunc(trial.Files, func(file []byte) bool {
		path := string(file)
		// A rule may name the file by its whole path on this machine.
		if relative, inside := strings.CutPrefix(path, l.greeting.Root+"/"); inside && call.Withheld(filepath.Join(f.place.from.Root, relative)) {
			return false
		}
		return !call.Withheld(path)
	}), err
}

// preview works out a change on the machine, since only there are the agent's files and its record of what it has read.
func (f *Forwarder) preview(ctx context.Context, call *agent.Call) (diff string, err error) {
	for {
		l, err := f.place.working(ctx)
		if err != nil {
			return "", err
		}
		var trial reply
		switch err := l.call(ctx, worker.MethodCall, f.request(call, worker.TrialDiff), &trial); {
		case err == nil:
			result, err := trial.result()
			return result.Content.Text(), err
		case !errors.Is(err, errLost):
			return "", err
		}
	}
}

type progress struct{ call *agent.Call }

func (p progress) Write(newest []byte) (int, error) {
	p.call.Progress(agent.TextResult(string(newest)))
	return len(newest), nil
}

type reply worker.ToolResult

func (r *reply) note(text string) {
	r.Content = append(r.Content, llm.Text("["+text+"]")...)
}

// result takes only text and images, since any other block would pass for the model's own.
func (r *reply) result() (result agent.Result, err error) {
	result.IsError = r.IsError
	for _, block := range r.Content {
		if block.Type == llm.BlockText || block.Type == llm.BlockImage {
			result.Content = append(result.Content, llm.Block{Type: block.Type, Text: block.Text, Data: block.Data, MimeType: block.MimeType})
		}
	}
	if r.Details != nil {
		result.Details = r.Details
	}
	if r.Value != nil {
		result.Value = r.Value
	}
	if r.Error != "" {
		err = errors.New(r.Error)
	}
	return result, err
}
