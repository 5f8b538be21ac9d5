package wire

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tmaxmax/go-sse"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// read takes the response's events until the reply is complete or has failed.
func (x *exchange) read(ctx context.Context, response *http.Response, watch *watchdog) *llm.Error {
	reply, source := x.reply, bufio.NewReader(watch.reader(response.Body))
	decode := x.protocol.Decoder(reply)
	var err error
	// The content type is often wrong, so the first byte tells a stream from a whole document.
	_, framed := x.protocol.(framer)
	switch first, _ := source.Peek(1); {
	case string(first) == "<":
		return &llm.Error{Kind: llm.Rejected, Message: "the server answered with a web page; check the provider's baseUrl, and any proxy"}
	case string(first) == "{" && !framed:
		var whole []byte
		if whole, err = io.ReadAll(io.LimitReader(source, codec.MaxReplyBytes+1)); len(whole) > codec.MaxReplyBytes {
			reply.FailAsTooLarge()
		} else if err == nil {
			x.take(sse.Event{Data: string(bytes.TrimSpace(whole))}, decode)
		}
	default:
		for event, readErr := range x.events(source) {
			if err = readErr; err != nil {
				break
			}
			if x.take(event, decode) {
				watch.progress()
			}
			if reply.Err != nil || reply.Closed {
				break
			}
		}
	}
	if errors.Is(err, bufio.ErrTooLong) {
		reply.FailAsTooLarge()
	}
	if reply.Closed && reply.Err == nil {
		watch.drain(source)
	}
	return x.verdict(ctx, err)
}

// framer is a protocol whose stream is not made of server-sent events.
type framer interface {
	Events(io.Reader) iter.Seq2[sse.Event, error]
}

func (x *exchange) events(source io.Reader) iter.Seq2[sse.Event, error] {
	if framed, ok := x.protocol.(framer); ok {
		return framed.Events(source)
	}
	// Some servers leave out the blank line after their last event.
	return sse.Read(io.MultiReader(source, strings.NewReader("\n\n")), &sse.ReadConfig{MaxEventSize: codec.MaxReplyBytes})
}

// take decodes one event, and reports whether it was more than a sign of life.
func (x *exchange) take(event sse.Event, decode func(gjson.Result)) bool {
	reply, data := x.reply, strings.TrimSpace(event.Data)
	switch {
	case data == "" || event.Type == "ping" || event.Type == "keepalive":
		return false
	case data == "[DONE]":
		reply.Closed = true
	case !gjson.Valid(data) && event.Type == "error":
		reply.Err = codec.Failure(0, data)
	case !gjson.Valid(data):
		reply.Fail(llm.Transient, "the stream held an event that is not JSON")
	default:
		if tap := x.req.Taps.Event; tap != nil {
			tap([]byte(data))
		}
		parsed := gjson.Parse(data)
		if event.Type == "error" || isError(parsed) {
			reply.FailWith(parsed)
		} else {
			decode(parsed)
		}
	}
	return true
}

// isError reports an event that tells of a failure. A gateway may well follow it with a normal end.
func isError(event gjson.Result) bool {
	for key, value := range event.ForEach {
		switch key.Str {
		case "error":
			if value.IsObject() || value.Str != "" {
				return true
			}
		case "type", "object": // vLLM and SGLang use the latter
			if value.Str == "error" {
				return true
			}
		case "base_resp": // MiniMax
			if value.Get("status_code").Int() != 0 {
				return true
			}
		}
	}
	return false
}

// verdict decides whether what arrived is a whole reply. Once the model has
// said that it finished, a broken connection costs only the token counts.
func (x *exchange) verdict(ctx context.Context, readErr error) *llm.Error {
	reply, model := x.reply, x.req.Model
	switch {
	case reply.Err != nil:
		return reply.Err
	case reply.Message.StopReason == llm.StopLength && reply.Usage.Output == 0 && model.ContextWindow > 0 && reply.Usage.Prompt() >= model.ContextWindow/100*99:
		return &llm.Error{Kind: llm.Overflow, Message: "the prompt fills the context window and leaves no room for a reply"}
	case reply.Whole(readErr != nil):
		return nil
	case readErr != nil || ctx.Err() != nil:
		return broken(ctx, "the reply broke off", readErr)
	case (model.API == config.APIOpenAICompletions || reply.UnknownLabel != "") && !codec.Or(model.Compat.SupportsFinishReason, true):
		return nil
	case reply.UnknownLabel != "" && !reply.Stopped():
		return &llm.Error{Kind: llm.Transient, Doubtful: true, Message: fmt.Sprintf(
			"the provider ended the reply with %q, which is not known as a normal end; if it is one, set compat.supportsFinishReason to false in models.json", reply.UnknownLabel)}
	case model.API == config.APIOpenAICompletions && reply.Closed:
		return &llm.Error{Kind: llm.Transient, Message: "the stream ended without a finish reason; if this server never sends one, set compat.supportsFinishReason to false in models.json"}
	}
	return &llm.Error{Kind: llm.Transient, Message: "the stream ended before the reply was complete"}
}

const (
	// keepAliveSpan is how many idle timeouts a server may fill with keep-alives alone.
	keepAliveSpan = 5
	drainTime     = 100 * time.Millisecond
)

// watchdog cancels a request whose server has gone silent. It belongs to the goroutine that reads.
type watchdog struct {
	idle      time.Duration
	cancel    context.CancelCauseFunc
	timer     *time.Timer // nil without a limit
	body      io.Reader
	lastEvent time.Time
}

func newWatchdog(idle time.Duration, cancel context.CancelCauseFunc) *watchdog {
	w := &watchdog{idle: idle, cancel: cancel, lastEvent: time.Now()}
	if idle > 0 {
		w.timer = time.AfterFunc(idle, func() { cancel(fmt.Errorf("stalled for %s (the limit is httpIdleTimeoutMs in settings.json)", idle)) })
	}
	return w
}

func (w *watchdog) reader(body io.Reader) io.Reader { w.body = body; return w }

// Read times only the wait for the server, not what the listener does in between.
func (w *watchdog) Read(p []byte) (int, error) {
	if w.timer != nil {
		w.timer.Reset(min(w.idle, keepAliveSpan*w.idle-time.Since(w.lastEvent)))
		defer w.timer.Stop()
	}
	return w.body.Read(p)
}

func (w *watchdog) progress() { w.lastEvent = time.Now() }

// drain reads to the end, so that the connection can be used again, unless the server lingers.
func (w *watchdog) drain(rest io.Reader) {
	defer time.AfterFunc(drainTime, func() { w.cancel(nil) }).Stop()
	_, _ = io.Copy(io.Discard, rest)
}

func (w *watchdog) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}
