// Package mcpserver is the front end for other agents: it serves pi-dsh's tools
// over MCP, and never asks a model on its own account.
package mcpserver

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// heartbeat spaces the progress reports that keep a client from timing a long call out.
const heartbeat = 5 * time.Second

const instructions = "Todos, background jobs, interactive terminals, programs, subagents and workflows. " +
	"Nothing here can wake you: news of finished jobs and agents is added to your next result from these tools, and " + api.WaitTool + " waits for it."

// Streams are the server's standard streams. Only messages go to Stdout.
type Streams struct {
	Stdin  io.ReadCloser
	Stdout io.WriteCloser
	Stderr io.Writer
}

// Serve serves a session's tools to one client until it hangs up or ctx ends, and then closes the session.
func Serve(ctx context.Context, session api.Session, version string, streams Streams) (err error) {
	events, err := api.Follow(context.WithoutCancel(ctx), session, api.Watch{}, func(e api.Event) {
		if e.Type == api.Warning {
			fmt.Fprintln(streams.Stderr, "warning:", text.Inert(e.Text))
		}
	})
	if err != nil {
		return errors.Join(err, session.Close())
	}
	defer func() { err = errors.Join(err, session.Close(), events.Wait()) }()
	if _, err := session.Do(ctx, api.Start{}); err != nil {
		return err
	}
	listed, err := session.Do(ctx, api.ListTools{})
	if err != nil {
		return err
	}
	s := &server{session: session, life: ctx}
	served := sdk.NewServer(&sdk.Implementation{Name: "pi-dsh", Version: version},
		&sdk.ServerOptions{Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}})
	for _, t := range listed.Tools {
		served.AddTool(&sdk.Tool{Name: t.Name, Description: t.Description, InputSchema: t.Schema}, s.call)
	}
	return served.Run(ctx, &sdk.IOTransport{Reader: streams.Stdin, Writer: streams.Stdout})
}

type server struct {
	session api.Session
	life    context.Context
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
	reply, err := s.session.Do(ctx, api.CallTool{Name: request.Params.Name, Args: request.Params.Arguments})
	if err != nil {
		return nil, err
	}
	result := reply.Result
	answer := &sdk.CallToolResult{IsError: result.IsError, Content: []sdk.Content{&sdk.TextContent{Text: result.Content.Text()}}}
	for _, picture := range result.Content.Only(api.BlockImage) {
		if data, err := base64.StdEncoding.DecodeString(picture.Data); err == nil {
			answer.Content = append(answer.Content, &sdk.ImageContent{Data: data, MIMEType: picture.MimeType})
		}
	}
	for _, notice := range reply.Notices {
		answer.Content = append(answer.Content, &sdk.TextContent{Text: "Notice: " + notice})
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
