package host

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// NewToolServer makes a host for another agent, which calls the tools itself with [api.CallTool].
func NewToolServer(opts roster.Options) *Host {
	// A preset in pi-dsh.json is for conversations; some would leave nothing to serve.
	opts.Mode, opts.Preset = roster.ModePrint, "standard"
	// The client has MCP servers and extensions of its own. The rest drive or watch a
	// conversation, and this side sees only some of its calls.
	opts.WithoutPacks = append(opts.WithoutPacks, "mcp", "extensions", "plan", "rules", "goal", "team", "schedule", "title", "prompts", "repeat-guard", "environment", "instructions")
	if opts.Session.Dir == "" {
		// Among the user's own, it would be the session that -c continues.
		opts.Session.Dir = filepath.Join(config.StateDir(opts.AgentDir), "mcp-sessions")
	}
	h := New(opts)
	h.servesTools = true
	return h
}

// toolServer is a session that has no conversation of its own.
type toolServer struct{ *roster.Session }

func (s toolServer) pack() *agent.Pack {
	refuseRun := func(context.Context, *agent.Run) error {
		return errors.New("an MCP server has no conversation of its own")
	}
	return &agent.Pack{Name: "mcp-server", Tools: []*agent.Tool{s.waitTool()}, Hooks: agent.Hooks{Declare: s.declare, BeforeRun: refuseRun}}
}

// declare picks what is served. The other tools, which every client has its own kind of, stay within reach of programs.
func (s toolServer) declare(declared []*agent.Tool) []*agent.Tool {
	var served []*agent.Tool
	for _, p := range s.Packs() {
		if slices.Contains([]string{"shell", "jobs", "terminal", "todo", "subagent", "code", "workflow", "mcp-server"}, p.Name) {
			served = append(served, p.Tools...)
		}
	}
	// A fork would start from this side's conversation, which is empty.
	return slices.DeleteFunc(declared, func(t *agent.Tool) bool { return t.Name == "subagent_fork" || !slices.Contains(served, t) })
}

const (
	// defaultWait is under the minute after which clients commonly give a call up.
	defaultWait = 50 * time.Second
	longestWait = 10 * time.Minute
)

type waitArgs struct {
	TimeoutMs int64 `json:"timeout_ms,omitempty" doc:"Default 50000"`
}

func (s toolServer) waitTool() *agent.Tool {
	const description = "Wait until a background job, subagent or workflow has news. Use it wherever another tool says that a notice or result will wake you: ending your turn will not."
	return agent.NewTool(api.WaitTool, description, agent.Harmless, s.wait).ForModelOnly()
}

func (s toolServer) wait(ctx context.Context, _ *agent.Call, in waitArgs) (string, error) {
	limit := time.After(cmp.Or(time.Duration(min(max(in.TimeoutMs, 0), longestWait.Milliseconds()))*time.Millisecond, defaultWait))
	stirred := make(chan struct{}, 1)
	listener := s.Subscribe(func(agent.Event) {
		select {
		case stirred <- struct{}{}:
		default:
		}
	})
	defer listener.Close()
	for {
		work := s.Work()
		switch {
		case slices.ContainsFunc(work, func(w agent.Work) bool { return w.Ready }):
			return "There is news.", nil
		case len(work) == 0:
			said := "No job, subagent or workflow is running."
			if open := s.LeftOpen(); len(open) > 0 {
				said += " No notice will tell of what is still open:\n" + strings.Join(open, "\n")
			}
			return said, nil
		}
		select {
		case <-stirred:
		case <-limit:
			return "No news yet, with " + text.Count(len(work), "task") + " still running.", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func listTools(s *roster.Session) (reply api.Reply) {
	for _, t := range s.OfferedTools() {
		spec := t.Spec()
		reply.Tools = append(reply.Tools, api.Tool{Name: spec.Name, Description: spec.Description, Schema: spec.Parameters})
	}
	return reply
}

func (h *Host) callTool(ctx context.Context, s *roster.Session, r api.CallTool) (api.Reply, error) {
	if !h.servesTools {
		return api.Reply{}, usagef("in this session only the model calls tools")
	}
	result := s.CallAsModel(ctx, r.Name, r.Args)
	reply := api.Reply{Result: &api.Result{Content: result.Content, Details: result.DetailsJSON(), IsError: result.IsError}}
	// Nobody reads the answer to a cancelled call, so the notices wait for the next.
	if ctx.Err() != nil {
		return reply, nil
	}
	taken, err := s.DropNotices(func(agent.Notice) bool { return true })
	if err != nil {
		s.Warn("cannot record the delivery of notices, so they may come again: %v", err)
	}
	for _, notice := range taken {
		reply.Notices = append(reply.Notices, notice.Content)
	}
	return reply, nil
}
