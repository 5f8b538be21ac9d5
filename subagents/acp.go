package subagents

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

const (
	acpVersion = 1
	// handshakeTime fails a program that does not speak the protocol, and would never answer.
	handshakeTime = 2 * time.Minute
)

// acpParams has the fields of every request that a run makes.
type acpParams struct {
	ProtocolVersion    int        `json:"protocolVersion,omitempty"`
	ClientCapabilities *struct{}  `json:"clientCapabilities,omitempty"`
	Cwd                string     `json:"cwd,omitempty"`
	MCPServers         []struct{} `json:"mcpServers,omitzero"`
	SessionID          string     `json:"sessionId,omitempty"`
	ConfigID           string     `json:"configId,omitempty"`
	Value              string     `json:"value,omitempty"`
	Prompt             []acpText  `json:"prompt,omitempty"`
}

type acpText struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type acpPermission struct {
	Outcome struct {
		Outcome  string `json:"outcome"`
		OptionID string `json:"optionId,omitempty"`
	} `json:"outcome"`
}

// acpRun is one conversation with an ACP agent.
type acpRun struct {
	*product
	process *process
	conn    *jsonrpc.Conn
	// said is the text of its latest message, since its last tool call. Both are guarded by the product's lock.
	said      strings.Builder
	messageID string
}

func (p *product) runACP(ctx context.Context, task string) (string, error) {
	if permission := p.entry.Permission; permission != "" && permission != "allow" && permission != "reject" {
		return "", p.refuse("permission=" + permission)
	}
	program, err := exec.LookPath(p.entry.Command)
	if err != nil {
		return "", p.fail("process", categoryUnavailable)
	}
	// The agent has no sandbox of its own.
	policy := p.box.Policy(p.mode)
	state, err := p.acpState(policy.Workspace)
	if err != nil {
		return "", err
	}
	if p.mode == sandbox.ReadOnly && len(state) > 0 {
		// Its own state is then all that it can write. An empty folder stands in as
		// the workspace, since the repository around a workspace is writable too.
		empty, err := os.MkdirTemp("", "pi-dsh-acp-")
		if err != nil {
			return "", p.fail("process", categoryNoSandbox)
		}
		defer os.RemoveAll(empty)
		policy.Protected = append(policy.Protected, policy.Workspace)
		policy.Mode, policy.Workspace, policy.Writable = sandbox.WorkspaceWrite, empty, nil
	}
	policy.Writable = append(policy.Writable, state...)
	argv, err := p.box.Wrap(policy, append([]string{program}, p.entry.Args...))
	if err != nil {
		return "", p.fail("process", categoryNoSandbox)
	}
	return p.converse(ctx, argv, task)
}

// converse starts the agent, gives it its task in a new session, and ends it.
func (p *product) converse(ctx context.Context, argv []string, task string) (_ string, err error) {
	run := &acpRun{product: p}
	// It outlives ctx for long enough to be told of the cancellation.
	life := context.WithoutCancel(ctx)
	if run.process, err = p.launch(life, argv); err != nil {
		return "", err
	}
	defer run.process.end()
	run.conn = jsonrpc.New(life, run.process.stdout, run.process.stdin, jsonrpc.Options{Handler: run.serve, MaxFrame: maxEventBytes, OnJunk: func([]byte) {}})
	defer run.conn.Close()
	id, err := run.openSession(ctx)
	if err != nil {
		return "", err
	}
	return run.prompt(ctx, id, task)
}

// acpState returns the paths where the agent keeps its state, and makes those that are missing.
func (p *product) acpState(workspace string) ([]string, error) {
	var state []string
	for _, path := range p.entry.WritablePaths {
		path = config.ResolvePath(path, workspace)
		if _, err := os.Stat(path); err != nil && os.MkdirAll(path, 0o700) != nil {
			return nil, p.refuse("writablePaths")
		}
		state = append(state, path)
	}
	return state, nil
}

func (r *acpRun) call(ctx context.Context, stage, method string, params acpParams) (gjson.Result, error) {
	var result json.RawMessage
	err := r.conn.Call(ctx, method, params, &result)
	if err == nil {
		return gjson.ParseBytes(result), nil
	}
	f := r.fail(stage, categoryProtocol)
	if _, refused := errors.AsType[*jsonrpc.Error](err); refused {
		f.category = categoryProductError
	} else if ctx.Err() == nil {
		select {
		case <-r.process.exited:
			f.category, f.exit = categoryProcess, r.process.exit()
		case <-time.After(r.entry.Grace.Duration()):
		}
	}
	return gjson.Result{}, f
}

func (r *acpRun) openSession(ctx context.Context) (id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	hello, err := r.call(ctx, "initialize", "initialize", acpParams{ProtocolVersion: acpVersion, ClientCapabilities: &struct{}{}})
	if err != nil {
		return "", err
	}
	if hello.Get("protocolVersion").Int() != acpVersion {
		return "", r.fail("initialize", categoryProtocol)
	}
	session, err := r.call(ctx, "new-session", "session/new", acpParams{Cwd: cmp.Or(r.entry.Cwd, r.record.Cwd), MCPServers: []struct{}{}})
	if err != nil {
		return "", err
	}
	if id = session.Get("sessionId").Str; id == "" {
		return "", r.fail("new-session", categoryProtocol)
	}
	if r.entry.Model != "" {
		option := cmp.Or(session.Get(`configOptions.#(category=="model").id`).Str, "model")
		if _, err := r.call(ctx, "new-session", "session/set_config_option", acpParams{SessionID: id, ConfigID: option, Value: r.entry.Model}); err != nil {
			return "", r.fail("new-session", "model="+r.entry.Model)
		}
	}
	return id, nil
}

func (r *acpRun) prompt(ctx context.Context, id, task string) (string, error) {
	result, err := r.call(ctx, "prompt", "session/prompt", acpParams{SessionID: id, Prompt: []acpText{{"text", task}}})
	if ctx.Err() != nil {
		// An agent on another machine is beyond the reach of signals.
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.entry.Grace.Duration())
		defer cancel()
		_ = r.conn.Notify(brief, "session/cancel", acpParams{SessionID: id}) // it is stopped either way
	}
	if err != nil {
		return "", err
	}
	var answer string
	r.note(func(progress *Progress) {
		answer, progress.Tokens = r.said.String(), int(result.Get("usage.totalTokens").Int())
	})
	switch result.Get("stopReason").Str {
	case "end_turn":
		if strings.TrimSpace(answer) == "" {
			return "", r.fail("prompt", categoryInvalidResult)
		}
		return answer, nil
	case "max_tokens", "max_turn_requests":
		return "", r.fail("prompt", categoryLimit)
	case "refusal":
		return "", r.fail("prompt", categoryRefusal)
	}
	return "", r.fail("prompt", categoryUnknown)
}

func (r *acpRun) serve(_ context.Context, req *jsonrpc.Request) (any, error) {
	params := gjson.ParseBytes(req.Params)
	switch req.Method {
	case "session/update":
		r.update(params.Get("update"))
		return nil, nil
	case "session/request_permission":
		r.note(func(*Progress) { r.said.Reset() }) // it may be all that tells of the call
		kind := "reject_once"
		if r.entry.Permission == "allow" && r.mode != sandbox.ReadOnly {
			kind = "allow_once"
		}
		var answer acpPermission
		answer.Outcome.Outcome = "cancelled"
		if option := params.Get(`options.#(kind=="` + kind + `").optionId`); option.Exists() {
			answer.Outcome.Outcome, answer.Outcome.OptionID = "selected", option.Str
		}
		return answer, nil
	}
	return nil, req.NotFound()
}

func (r *acpRun) update(update gjson.Result) {
	switch update.Get("sessionUpdate").Str {
	case "agent_message_chunk":
		r.note(func(progress *Progress) {
			if id := update.Get("messageId").Str; id != "" && id != r.messageID {
				r.messageID = id
				r.said.Reset() // the message before may be a reply that broke off and was retried
			}
			if r.said.Len() == 0 {
				progress.Turns++
			}
			if r.said.Len() < maxEventBytes {
				r.said.WriteString(update.Get("content.text").Str)
			}
			progress.LatestText = r.said.String()
		})
	case "tool_call":
		r.note(func(*Progress) { r.said.Reset() })
		r.noteCall(cmp.Or(update.Get("kind").Str, "tool"))
	case "usage_update":
		if update.Get("cost.currency").Str == "USD" {
			r.note(func(progress *Progress) { progress.Cost = update.Get("cost.amount").Float() })
		}
	}
}
