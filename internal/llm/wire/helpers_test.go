package wire

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const (
	completionsAPI = config.APIOpenAICompletions
	anthropicAPI   = config.APIAnthropicMessages
	responsesAPI   = config.APIOpenAIResponses
	googleAPI      = config.APIGoogle

	pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

// chat is a conversation with the scripted model, which fails the test on a request that a provider would refuse.
type chat struct {
	llm.Request
	t      testing.TB
	server *modeltest.Server
	client *Client
	deltas []llm.Delta
}

func newChat(t testing.TB, api string, replies ...modeltest.Reply) *chat {
	server := modeltest.New(t, modeltest.Replies(replies...))
	return &chat{t: t, server: server, client: New(Options{Credentials: withKey(modeltest.APIKey)}), Request: llm.Request{
		Model: server.Model(api), Thinking: config.ThinkingMedium, System: "Be brief.", CacheKey: "session-1",
		Tools:    []llm.ToolSpec{{Name: "bash", Description: "Run.", Parameters: json.RawMessage(`{"type":"object","properties":{"command":{"type":"string"}}}`)}},
		Messages: []*llm.Message{llm.NewUser(llm.Text("hello"))},
	}}
}

func withKey(key string) func(context.Context, *config.Model) (config.Credentials, error) {
	return func(context.Context, *config.Model) (config.Credentials, error) {
		return config.Credentials{APIKey: key}, nil
	}
}

func eachAPI(t *testing.T, test func(t *testing.T, api string)) {
	t.Parallel()
	for _, api := range modeltest.APIs() {
		t.Run(api, func(t *testing.T) { t.Parallel(); test(t, api) })
	}
}

func (c *chat) try() (*llm.Message, error) {
	c.deltas = nil
	return c.client.Stream(c.t.Context(), &c.Request, func(d llm.Delta) { c.deltas = append(c.deltas, d) })
}

// step gets a reply, and keeps it as a resumed session would, with "ok" as the result of each call.
func (c *chat) step() *llm.Message {
	c.t.Helper()
	reply, err := c.try()
	if err != nil {
		c.t.Fatal(err)
	}
	stored, err := json.Marshal(reply)
	kept := new(llm.Message)
	if err = errors.Join(err, json.Unmarshal(stored, kept)); err != nil {
		c.t.Fatal(err)
	}
	c.Messages = append(c.Messages, kept)
	for _, call := range reply.ToolCalls() {
		c.Messages = append(c.Messages, &llm.Message{Role: llm.RoleToolResult, ToolCallID: call.ID, ToolName: call.Name, Content: llm.Text("ok")})
	}
	return reply
}

func (c *chat) say(text string) { c.Messages = append(c.Messages, llm.NewUser(llm.Text(text))) }

func (c *chat) failure(kind llm.ErrorKind, words string) llm.Error {
	c.t.Helper()
	reply, err := c.try()
	failure, ok := errors.AsType[*llm.Error](err)
	if !ok || failure.Kind != kind || !strings.Contains(failure.Message, words) || !reply.Failed() {
		c.t.Fatalf("got %#v, want kind %d with %q", err, kind, words)
	}
	return *failure
}

// sent checks the newest request's JSON at each path; "" means absent, and a path after "header " names a header.
func (c *chat) sent(pathsAndValues ...string) {
	c.t.Helper()
	last := c.server.Last()
	for i := 0; i < len(pathsAndValues); i += 2 {
		path, want := pathsAndValues[i], pathsAndValues[i+1]
		got := last.Get(path).Raw
		if name, ok := strings.CutPrefix(path, "header "); ok {
			got = last.Header.Get(name)
		}
		if got != want {
			c.t.Errorf("%s = %s, want %s\n%s", path, got, want, last.Body)
		}
	}
}

// events is a stream of these data lines.
func events(data ...string) modeltest.Reply {
	return modeltest.Reply{Raw: "data: " + strings.Join(data, "\n\ndata: ") + "\n\n"}
}

// outline words a reply's content in one line.
func outline(m *llm.Message) string {
	var words []string
	for _, b := range m.Content {
		words = append(words, b.Type+":"+b.Text+b.Thinking+b.Name+string(b.Arguments)+b.BadArguments)
	}
	return strings.Join(words, " ")
}
