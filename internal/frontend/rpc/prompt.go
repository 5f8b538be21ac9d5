package rpc

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/frontend/pijson"
)

// extensionDelay is how long an extension's code may hold up what comes after it: the
// client's next command, or a run's first event. It may be waiting for either.
const extensionDelay = 2 * time.Second

// acceptance lets a prompt's response go out ahead of its run's events, as clients
// expect: they start to wait for agent_settled when they get the response.
type acceptance struct {
	decided chan struct{}
	respond func() // set before decided is closed
}

func disposition(d api.Disposition) any { return field("disposition", d) }

// message reads the client's message, and finds the slash command that it names, if any.
func (s *server) message(ctx context.Context, c *call) (api.Content, *api.Command, error) {
	content := api.Text(c.Message)
	for i, attached := range c.Images {
		loaded, err := s.session.Do(ctx, api.LoadImage{Data: attached.Data})
		if err != nil {
			return nil, nil, err
		}
		if len(loaded.Draft) == 0 {
			return nil, nil, fmt.Errorf("image %d is not a PNG, JPEG, GIF or WebP picture in base64", i+1)
		}
		content = append(content, loaded.Draft...)
	}
	name, _ := api.SplitCommand(c.Message)
	if name == "" {
		return content, nil, nil
	}
	now, err := s.session.Do(ctx, api.GetState{})
	if err != nil {
		return nil, nil, err
	}
	if named, found := now.State.Command(name); found && named.Source != api.FromTemplate {
		return content, &named, nil
	}
	return content, nil, nil
}

func (s *server) prompt(ctx context.Context, c *call) (any, error) {
	content, named, err := s.message(ctx, c)
	switch behavior := c.StreamingBehavior; {
	case err != nil:
		return nil, err
	case behavior != "" && behavior != "steer" && behavior != "followUp":
		return nil, fmt.Errorf(`"streamingBehavior" is "steer" or "followUp", not %q`, behavior)
	case named != nil:
		return s.runCommand(ctx, c, named, content)
	}
	accepting := &acceptance{decided: make(chan struct{}), respond: func() {}}
	defer close(accepting.decided)
	s.locked(func() { s.accepting = accepting })
	reply, err := s.session.Do(ctx, api.Prompt{Content: content, FollowUp: c.StreamingBehavior == "followUp", OnlyIfIdle: c.StreamingBehavior == ""})
	if api.CodeOf(err) == api.CodeBusy {
		return nil, refusal("Agent is already processing. Specify streamingBehavior ('steer' or 'followUp') to queue the message.")
	}
	accepting.respond = func() { s.respond(c, disposition(reply.Disposition), err) }
	return disposition(reply.Disposition), err
}

// respondBeforeRun is called by the follower when a run starts.
func (s *server) respondBeforeRun() {
	var accepting *acceptance
	s.locked(func() { accepting, s.accepting = s.accepting, nil })
	if accepting == nil {
		return
	}
	select {
	case <-accepting.decided:
		accepting.respond()
	case <-time.After(extensionDelay):
	}
}

func (s *server) runCommand(ctx context.Context, c *call, named *api.Command, content api.Content) (any, error) {
	defer time.AfterFunc(extensionDelay, c.makeWay).Stop()
	reply, err := s.session.Do(ctx, api.Prompt{Content: content})
	_ = s.events.CatchUp(ctx) // only for the order of lines
	if err != nil && named.Source == api.FromExtension && ctx.Err() == nil {
		s.write(extensionError{"extension_error", "command:" + named.Name, "command", thrown(err).Error()})
	} else if err != nil {
		return nil, err
	}
	s.notify(reply.Text)
	s.notify(reply.Note)
	if draft := reply.Draft.Text(); draft != "" {
		s.show(api.Event{Type: api.ExtensionCalled, UICall: &api.UICall{Method: "set_editor_text", Text: &draft}})
	}
	return disposition(api.Handled), nil
}

// thrown is an extension's own error, without what was added on its way here.
func thrown(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// enqueue never starts a run: an idle agent keeps the message for the next prompt's.
func (s *server) enqueue(ctx context.Context, c *call) (any, error) {
	content, named, err := s.message(ctx, c)
	if err != nil {
		return nil, err
	}
	if named != nil {
		return nil, refusal(fmt.Sprintf(`Extension command "/%s" cannot be queued. Use prompt() or execute the command when not streaming.`, named.Name))
	}
	reply, err := s.session.Do(ctx, api.Prompt{Content: content, FollowUp: c.Type == "follow_up", Hold: true})
	return disposition(reply.Disposition), err
}

func (s *server) abort(ctx context.Context, _ *call) (any, error) {
	return s.do(ctx, api.Abort{UntilIdle: true})
}

func (s *server) abortRetry(ctx context.Context, _ *call) (any, error) {
	err := s.events.CatchUp(ctx)
	var waiting bool
	s.locked(func() { waiting = s.waitingBeforeRetries })
	if err != nil || !waiting {
		return nil, err
	}
	return s.do(ctx, api.Abort{})
}

func (s *server) clearQueue(ctx context.Context, _ *call) (any, error) {
	reply, err := s.session.Do(ctx, api.TakeBack{})
	return pijson.QueueOf(reply.Queue), err
}

// shell is a bash command that runs.
type shell struct {
	id     json.RawMessage
	cancel context.CancelFunc
}

type shellUpdate struct {
	Type  string          `json:"type"`
	ID    json.RawMessage `json:"id,omitempty"`
	Delta string          `json:"delta"`
}

type shellResult struct {
	Output         string `json:"output"`
	ExitCode       *int   `json:"exitCode,omitempty"`
	Cancelled      bool   `json:"cancelled"`
	Truncated      bool   `json:"truncated"`
	FullOutputPath string `json:"fullOutputPath,omitempty"`
}

func (s *server) bash(ctx context.Context, c *call) (any, error) {
	if strings.TrimSpace(c.Command) == "" {
		return nil, missing("command")
	}
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	turn := rand.Text()
	s.locked(func() { s.shells[turn] = &shell{c.ID, cancel} })
	defer s.locked(func() { delete(s.shells, turn) })
	c.makeWay()
	reply, err := s.session.Do(running, api.RunShell{Turn: turn, Command: c.Command, Exclude: c.ExcludeFromContext, Stream: true})
	_ = s.events.CatchUp(ctx) // the last output still needs the command's id
	if err != nil {
		return nil, err
	}
	ran := reply.Message.Execution
	return shellResult{ran.Output, ran.ExitCode, ran.Cancelled, ran.Truncated, ran.FullOutputPath}, nil
}

func (s *server) abortBash(context.Context, *call) (any, error) {
	s.locked(func() {
		for _, running := range s.shells {
			running.cancel()
		}
	})
	return nil, nil
}
