package mcpserver

import (
	"cmp"
	"context"
	"slices"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const (
	waitName = "wait_for_notices"
	// defaultWait is under the minute after which clients commonly give a call up.
	defaultWait = 50 * time.Second
	longestWait = 10 * time.Minute
)

type waitArgs struct {
	TimeoutMs int64 `json:"timeout_ms,omitempty" doc:"Default 50000"`
}

func (s *server) waitTool() *agent.Tool {
	const description = "Wait until a background job, subagent or workflow has news. Use it wherever another tool says that a notice or result will wake you: ending your turn will not."
	return agent.NewTool(waitName, description, agent.Harmless, s.wait).ForModelOnly()
}

func (s *server) wait(ctx context.Context, _ *agent.Call, in waitArgs) (string, error) {
	limit := time.After(cmp.Or(time.Duration(min(max(in.TimeoutMs, 0), longestWait.Milliseconds()))*time.Millisecond, defaultWait))
	stirred := make(chan struct{}, 1)
	listener := s.session.Subscribe(func(agent.Event) {
		select {
		case stirred <- struct{}{}:
		default:
		}
	})
	defer listener.Close()
	for {
		work := s.session.Work()
		switch {
		case slices.ContainsFunc(work, func(w agent.Work) bool { return w.Ready }):
			return "There is news.", nil
		case len(work) == 0:
			return "Nothing is running.", nil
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

// takeNotices gives each notice once, with whichever result goes out next.
func (s *server) takeNotices() (notices []sdk.Content) {
	taken, err := s.session.DropNotices(func(agent.Notice) bool { return true })
	if err != nil {
		s.session.Warn("cannot record the delivery of notices, so they may come again: %v", err)
	}
	for _, notice := range taken {
		notices = append(notices, &sdk.TextContent{Text: "Notice: " + notice.Content})
	}
	return notices
}
