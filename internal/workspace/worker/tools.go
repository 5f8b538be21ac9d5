package worker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/files"
	"github.com/pi-dsh/pi-dsh/tools/shell"
)

// caller stands in for an agent at home. It has the same tools, and never runs a loop.
type caller struct {
	*agent.Agent
	jobs     *jobs.Table
	keepOnly func(calls map[string]bool)
	// reshaped is the last [Kept.Entry] that it has allowed for.
	reshaped string
}

// callerOf returns the stand-in for a call's agent, once it has forgotten the reads that the model has lost.
func (s *server) callerOf(conn *jsonrpc.Conn, in ToolCall) *agent.Agent {
	s.agentsMu.Lock()
	defer s.agentsMu.Unlock()
	c := s.agents[in.Agent]
	if c == nil {
		c = s.newCaller(conn, in.Agent, filepath.Join(s.folder.workspace(), in.Dir))
		s.agents[in.Agent] = c
	}
	if c.reshaped != in.Kept.Entry {
		c.reshaped = in.Kept.Entry
		c.keepOnly(in.Kept.Calls)
	}
	return c.Agent
}

func (s *server) newCaller(conn *jsonrpc.Conn, id, dir string) *caller {
	a := agent.New(agent.Options{Log: session.New(session.Options{Cwd: dir, ID: id}), Workspace: dir, StateDir: s.folder.state()})
	filesPack, keepOnly := files.NewRemote(dir, s.sandbox, &s.fileLocks)
	table := jobs.NewTable(jobs.Options{Root: s.folder.state(), Session: "output-" + id, KillGrace: s.settings.KillGrace, Mark: s.folder.mark().Within(id)})
	a.Install(filesPack, shell.ForegroundPack(shell.Options{Sandbox: s.sandbox, Jobs: table, MaxResult: s.settings.MaxResult}))
	a.Subscribe(func(e agent.Event) {
		if e.Type == agent.ToolUpdate {
			// The result follows, so lost progress does not matter.
			_ = conn.Notify(a.Life(), MethodData, Chunk{e.Call.ID, []byte(e.Result.Content.Text())})
		}
	})
	return &caller{Agent: a, jobs: table, keepOnly: keepOnly}
}

func (s *server) closeCallers() {
	s.agentsMu.Lock()
	defer s.agentsMu.Unlock()
	for _, c := range s.agents {
		c.jobs.Close()
	}
}

func (s *server) remnants(_ context.Context, _ *jsonrpc.Conn, owner string) ([]jobs.Remnant, error) {
	return jobs.Daemons(s.folder.mark().Within(owner)), nil
}

func (s *server) stopRemnants(_ context.Context, _ *jsonrpc.Conn, owner string) (any, error) {
	s.folder.mark().Within(owner).Stop(s.settings.KillGrace)
	return nil, nil
}

func (s *server) call(ctx context.Context, conn *jsonrpc.Conn, in ToolCall) (ToolResult, error) {
	a := s.callerOf(conn, in)
	tool := agent.FindTool(a.AllTools(), in.Name)
	if tool == nil {
		return ToolResult{}, fmt.Errorf("the runner has no tool named %q", in.Name)
	}
	if tool.Effect == agent.ChangesFiles {
		if err := noteReply(a.Log(), in); err != nil {
			return ToolResult{}, err
		}
	}
	var result agent.Result
	var wouldOpen [][]byte
	call := &agent.Call{ID: in.Stream, Name: in.Name, Args: in.Args, Tool: tool, Agent: a, FromModel: in.FromModel}
	if !in.FromModel {
		call.Parent = &agent.Call{ID: call.ID} // so that it gets whole results, as a program does
	}
	undone, err := s.confine(ctx, in.Mode, tool.Effect, func(mode sandbox.Mode) (err error) {
		call.ReadOnly = mode == sandbox.ReadOnly
		if !call.ReadOnly {
			s.sandbox.SetMode(mode) // the standing mode, which all callers share
		}
		switch {
		case in.Trial == TrialDiff:
			diff, err := tool.Preview(ctx, call)
			result = agent.TextResult(diff)
			return err
		case in.Trial == TrialFiles:
			call.Withheld = func(path string) bool {
				wouldOpen = append(wouldOpen, []byte(path))
				return true
			}
		case len(in.Withheld) > 0:
			call.Withheld = isOneOf(in.Withheld)
		}
		if tool.Approve != nil {
			if err := tool.Approve(ctx, call); err != nil {
				return err
			}
		}
		result, err = tool.Run(ctx, call)
		result.Ran = true
		return err
	})
	call.LearnStoredSecrets(result) // home cannot see the .env files that are made here
	result = result.Masked()
	if undone {
		result.Content = llm.Text(result.Content.Text() + "\n[You may only read, so its changes to the files were undone.]")
	}
	out := ToolResult{Content: result.Content, Details: result.DetailsJSON(), IsError: result.IsError, Files: wouldOpen, Secrets: secret.All()}
	if err != nil {
		out.Error = explain(err).Error()
	}
	if !in.FromModel && result.Value != nil {
		out.Value, err = llm.Marshal(result.Value)
		return out, err
	}
	return out, nil
}

// noteReply gives a stand-in's log the calls of the model's last reply, which is where the file tools look for them.
func noteReply(log *session.Log, in ToolCall) error {
	reply := &llm.Message{Role: llm.RoleAssistant}
	for _, stream := range append(in.Unseen, in.Stream) {
		reply.Content = append(reply.Content, llm.Block{Type: llm.BlockToolCall, ID: stream})
	}
	_, err := log.Append(session.MessageRecord(reply))
	return err
}

func isOneOf(paths [][]byte) func(path string) bool {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[string(path)] = true
	}
	return func(path string) bool { return set[path] }
}

func (s *server) run(ctx context.Context, conn *jsonrpc.Conn, in Command) (exitCode int, err error) {
	_, err = s.confine(ctx, in.Mode, agent.RunsCommands, func(mode sandbox.Mode) (err error) {
		command := jobs.Bash(in.Script, filepath.Join(s.folder.workspace(), in.Dir))
		command.Mark = s.folder.mark().Within(in.Owner)
		if command.Argv, err = s.sandbox.Wrap(s.sandbox.Policy(mode), command.Argv); err == nil {
			exitCode, err = jobs.Run(ctx, command, Sender{ctx, conn, in.Stream})
		}
		return err
	})
	return exitCode, explain(err)
}

// confine runs work in the mode that this machine must enforce. A disposable machine has
// no sandbox inside it, so there a read-only command runs freely and its changes are undone.
func (s *server) confine(ctx context.Context, mode sandbox.Mode, effect agent.Effect, work func(sandbox.Mode) error) (undone bool, err error) {
	guarded := func(mode sandbox.Mode) error { return debuglog.Guard(func() error { return work(mode) }) }
	if s.settings.Disposable && mode == sandbox.WorkspaceWrite {
		mode = sandbox.FullAccess
	}
	if !s.settings.Disposable || mode != sandbox.ReadOnly || effect != agent.RunsCommands {
		s.changing.RLock()
		defer s.changing.RUnlock()
		return false, guarded(mode)
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	before, err := s.files.Snapshot(ctx)
	if err != nil {
		return false, err
	}
	workErr := guarded(sandbox.FullAccess)
	undone, err = s.reset(context.WithoutCancel(ctx), before)
	return undone, errors.Join(workErr, err)
}

func explain(err error) error {
	if errors.Is(err, sandbox.ErrUnavailable) {
		return fmt.Errorf(`on the runner: %w. If that machine is a throwaway container, the user can set "disposable": true for the runner`, err)
	}
	return err
}
