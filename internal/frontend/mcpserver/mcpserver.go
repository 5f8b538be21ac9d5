// Package mcpserver is the front end for other agents: it serves pi-dsh's tools
// over MCP, and never asks a model on its own account.
package mcpserver

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// heartbeat spaces the progress reports that keep a client from timing a long call out.
const heartbeat = 5 * time.Second

const instructions = "Todos, background jobs, interactive terminals, programs, subagents and workflows. " +
	"Nothing here can wake you: news of finished jobs and agents is added to your next result from these tools, and " + waitName + " waits for it."

// Streams are the server's standard streams. Only messages go to Stdout.
type Streams struct {
	Stdin  io.ReadCloser
	Stdout io.WriteCloser
	Stderr io.Writer
}

// Serve serves one client until it hangs up or ctx ends.
func Serve(ctx context.Context, opts roster.Options, streams Streams) (err error) {
	// A preset in pi-dsh.json is for conversations; some would leave nothing to serve.
	opts.Mode, opts.Preset = roster.ModePrint, "standard"
	// The client has MCP servers and extensions of its own. The rest drive or watch a
	// conversation, and this side sees only some of its calls.
	opts.WithoutPacks = append(opts.WithoutPacks, "mcp", "extensions", "plan", "rules", "goal", "team", "schedule", "title", "prompts", "repeat-guard")
	if opts.Session.Dir == "" {
		// Among the user's own, it would be the session that -c continues.
		opts.Session.Dir = filepath.Join(config.StateDir(opts.AgentDir), "mcp-sessions")
	}
	opened, err := roster.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opened.Close()) }()
	s := &server{session: opened.Session(), life: ctx}
	s.session.Install(s.pack())
	s.session.Attend(func(e agent.Event) {
		if e.Type == agent.Warning {
			fmt.Fprintln(streams.Stderr, "warning:", text.Inert(e.Text))
		}
	})
	if err := opened.Start(ctx, roster.FrontEnd{}); err != nil {
		return err
	}
	served := sdk.NewServer(&sdk.Implementation{Name: "pi-dsh", Version: opts.Version},
		&sdk.ServerOptions{Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}})
	for _, t := range s.session.DeclaredTools() {
		served.AddTool(&sdk.Tool{Name: t.Name, Description: t.Spec().Description, InputSchema: t.Schema}, s.call)
	}
	return served.Run(ctx, &sdk.IOTransport{Reader: streams.Stdin, Writer: streams.Stdout})
}

type server struct {
	session *roster.Session
	life    context.Context
}

func (s *server) pack() *agent.Pack {
	refuseRun := func(context.Context, *agent.Run) error {
		return errors.New("an MCP server has no conversation of its own")
	}
	return &agent.Pack{Name: "mcp-server", Tools: []*agent.Tool{s.waitTool()}, Hooks: agent.Hooks{Declare: s.declare, BeforeRun: refuseRun}}
}

// declare picks what is served. The other tools, which every client has its own kind of, stay within reach of programs.
func (s *server) declare(declared []*agent.Tool) []*agent.Tool {
	var served []*agent.Tool
	for _, p := range s.session.Packs() {
		if slices.Contains([]string{"shell", "jobs", "terminal", "todo", "subagent", "code", "workflow", "mcp-server"}, p.Name) {
			served = append(served, p.Tools...)
		}
	}
	// A fork would start from this side's conversation, which is empty.
	return slices.DeleteFunc(declared, func(t *agent.Tool) bool { return t.Name == "subagent_fork" || !slices.Contains(served, t) })
}

func (s *server) call(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	var beating sync.WaitGroup
	defer beating.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	if token := request.Params.GetProgressToken(); token != nil {
		beating.Go(func() { beat(ctx, request.Session, token) })
	}
	if string(request.Params.Arguments) == "null" {
		request.Params.Arguments = nil
	}
	result := s.session.CallAsModel(ctx, request.Params.Name, request.Params.Arguments)
	answer := &sdk.CallToolResult{IsError: result.IsError, Content: []sdk.Content{&sdk.TextContent{Text: result.Content.Text()}}}
	for _, picture := range result.Content.Only(llm.BlockImage) {
		if data, err := base64.StdEncoding.DecodeString(picture.Data); err == nil {
			answer.Content = append(answer.Content, &sdk.ImageContent{Data: data, MIMEType: picture.MimeType})
		}
	}
	// Nobody reads the answer to a cancelled call, so the notices wait for the next.
	if ctx.Err() == nil {
		answer.Content = append(answer.Content, s.takeNotices()...)
	}
	return answer, nil
}

func beat(ctx context.Context, client *sdk.ServerSession, token any) {
	for beats := 1.0; ; beats++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeat):
			_ = client.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: beats}) // a client that has gone ends ctx
		}
	}
}
