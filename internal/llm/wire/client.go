// Package wire streams replies from model providers over HTTP. It picks the
// protocol, and owns what they all need: the transport, the cache of encoded
// messages, the watch for stalls, and errors free of secrets.
package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/anthropic"
	"github.com/pi-dsh/pi-dsh/internal/llm/bedrock"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
	"github.com/pi-dsh/pi-dsh/internal/llm/completions"
	"github.com/pi-dsh/pi-dsh/internal/llm/google"
	"github.com/pi-dsh/pi-dsh/internal/llm/ollama"
	"github.com/pi-dsh/pi-dsh/internal/llm/responses"
)

// Options configure a [Client]. The zero value sends no key and waits for ever.
type Options struct {
	// Credentials is asked before every request, so a key may change.
	Credentials func(context.Context, *config.Model) (config.Credentials, error)
	// IdleTimeout is the longest silence from a server; zero sets no limit.
	IdleTimeout time.Duration
	// ThinkingBudgets replaces the token budgets of some levels.
	ThinkingBudgets map[config.ThinkingLevel]int
	// LongCache asks providers to keep a cached prefix for longer.
	LongCache bool
	// BlockImages sends a note in place of every image.
	BlockImages bool
	UserAgent   string
}

// Client is an [llm.Streamer] that is safe for concurrent use. It keeps the
// encoded form of one conversation, so each agent has its own; all share their connections.
type Client struct {
	opts  Options
	cache cache
	// refusedLateTools holds the routes of the models whose servers did.
	refusedLateTools sync.Map
}

// New makes a client.
func New(opts Options) *Client { return &Client{opts: opts} }

func protocolOf(api string, credentials config.Credentials) codec.Protocol {
	switch api {
	case config.APIOpenAICompletions:
		return completions.Protocol{}
	case config.APIAnthropicMessages:
		return anthropic.Protocol{}
	case config.APIOpenAIResponses, config.APIAzureResponses:
		if credentials.ChatGPTPlan {
			return chatGPTPlan{}
		}
		return responses.Protocol{}
	case config.APIGoogle, config.APIVertex:
		return google.Protocol{}
	case config.APIBedrockConverse:
		return bedrock.Protocol{}
	case config.APIOllama:
		return ollama.Protocol{}
	}
	return nil
}

// Stream implements [llm.Streamer].
func (c *Client) Stream(ctx context.Context, req *llm.Request, emit func(llm.Delta)) (*llm.Message, error) {
	x := &exchange{opts: &c.opts, req: req}
	x.reply = codec.NewReply(codec.Target{Model: req.Model, LongCache: c.opts.LongCache, BlockImages: c.opts.BlockImages, LateTools: c.takesLateTools(req)}, req.Messages, emit)
	x.reply.Message.ThinkingLevel = req.Model.ClampThinking(cmp.Or(req.Thinking, config.ThinkingOff))
	x.reply.Err = c.attemptEitherWay(ctx, x)
	message := x.reply.Finish()
	switch {
	case x.reply.Err == nil:
		return message, nil
	case ctx.Err() != nil:
		message.StopReason = llm.StopAborted
		return message, ctx.Err()
	}
	failure := x.publish(x.reply.Err)
	message.ErrorMessage = failure.Message
	return message, failure
}

// attempt sends the request, and once more if its credentials are refused and there are newer ones.
func (c *Client) attempt(ctx context.Context, x *exchange) *llm.Error {
	if c.opts.Credentials != nil {
		found, err := c.opts.Credentials(ctx, x.req.Model)
		if err != nil {
			return withoutCredentials(err)
		}
		x.use(found)
	}
	failure := c.send(ctx, x)
	// With a status, the refusal came before any of the reply.
	if failure == nil || failure.Kind != llm.Unauthorized || failure.Status == 0 || x.credentials.Renew == nil {
		return failure
	}
	renewed, err := x.credentials.Renew(ctx)
	switch {
	case err != nil:
		return withoutCredentials(err)
	case renewed.Same(x.credentials):
		return failure
	}
	x.use(renewed)
	return c.send(ctx, x)
}

// withoutCredentials keeps the kind of a failure that has one, so that an outage of a token service is waited out.
func withoutCredentials(err error) *llm.Error {
	failure := &llm.Error{Kind: llm.Unauthorized, Message: err.Error()}
	if known, ok := errors.AsType[*llm.Error](err); ok {
		failure.Kind, failure.RetryAfter = known.Kind, known.RetryAfter
	}
	return failure
}

func (c *Client) send(ctx context.Context, x *exchange) *llm.Error {
	req := x.req
	if x.protocol = protocolOf(req.Model.API, x.credentials); x.protocol == nil {
		return rejected(fmt.Errorf("the API %q is not supported; pi-dsh speaks %s", req.Model.API, strings.Join(config.APIs(), ", ")))
	}
	encoded, err := c.cache.encode(x.protocol, x.reply.Target, req)
	if err != nil {
		return rejected(err)
	}
	limit := outputLimit(req, encoded.tokens)
	envelope, err := x.protocol.Envelope(&codec.Request{
		Target: x.reply.Target, System: req.System, CacheKey: req.CacheKey, APIKey: strings.TrimSpace(x.credentials.APIKey),
		Level: x.reply.Message.ThinkingLevel, Budgets: c.opts.ThinkingBudgets, MaxTokens: limit,
		HasTools: len(req.Tools) > 0, NoToolCalls: req.NoToolCalls && len(req.Tools) > 0,
		HasToolHistory: slices.ContainsFunc(req.Messages, func(m *llm.Message) bool { return m.Role == llm.RoleToolResult }),
	})
	if err != nil {
		return rejected(err)
	}
	if req.Model.API == config.APIAzureResponses || req.Model.Provider == config.ProviderAzure {
		addressAzure(&envelope, x.credentials)
	}
	body, err := encoded.wrap(x.protocol, envelope)
	if err != nil {
		return rejected(err)
	}
	failure := x.run(ctx, envelope, body)
	if failure == nil && ranOutOfRoom(x.reply.Usage, limit, req.Model.ContextWindow) {
		x.reply.Stop(llm.StopLength, x.reply.Message.RawStopReason)
	}
	return failure
}

// ranOutOfRoom tells a cut-off reply by its counts, since some servers call every reply finished.
// A count above a limit is from a server that does not keep to it.
func ranOutOfRoom(usage llm.Usage, limit, window int) bool {
	return usage.Output > 0 && (usage.Output == limit || usage.Tokens() == window)
}

func rejected(err error) *llm.Error { return &llm.Error{Kind: llm.Rejected, Message: err.Error()} }

// outputLimit fits the reply into the context window, since many servers refuse
// a request whose prompt and limit together pass it. The prompt's size is only
// an estimate, so there is a wide margin until that would starve the reply.
func outputLimit(req *llm.Request, promptTokens int) int {
	const ample, least = 32768, 1024
	limit, window := cmp.Or(req.MaxTokens, req.Model.MaxTokens), req.Model.ContextWindow
	if req.Model.MaxTokens > 0 {
		limit = min(limit, req.Model.MaxTokens)
	}
	if window <= 0 {
		return limit
	}
	free := window - promptTokens - min(4096, window/16)
	return min(limit, max(free-promptTokens/5, min(free, ample), least))
}
