package modeltest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// Script answers one request. Requests may arrive at the same time.
type Script func(*Request) Reply

// Replies gives each reply once, in order. A request past the last is a violation.
func Replies(replies ...Reply) Script {
	var used atomic.Int64
	return func(*Request) Reply {
		if n := int(used.Add(1)); n <= len(replies) {
			return replies[n-1]
		}
		return Reply{unscripted: true}
	}
}

// Always gives the same reply to every request.
func Always(reply Reply) Script { return func(*Request) Reply { return reply } }

// Summary is a reply that compaction accepts, with text in it.
func Summary(text string) Reply { return Say("## Done\n" + text + "\n## Next\nGo on.") }

// Reply is what the model does with one request, in any protocol.
type Reply struct {
	// Thinking is streamed first, signed as the protocol does, and must be replayed with Calls.
	Thinking string
	Text     string
	Calls    []ToolCall
	// Usage is by default a token for every four bytes sent and received. Only a
	// request to [Server.HostURL] is told of what the cache held.
	Usage *Usage
	// Finish is the label that ends the stream; by default the one that fits the content.
	Finish Finish

	// Status, when set, refuses the request with Error as the provider's message.
	Status int
	Error  string
	Header http.Header
	// Fault strikes after the content, in place of the stream's proper end.
	Fault Fault
	// Raw, when set, is sent as it is in place of the stream.
	Raw string

	// Hold delays the whole response until it is closed; HoldEnd, only what follows the content.
	Hold, HoldEnd <-chan struct{}
	// Chunk is the characters in each delta (by default, half of each block), and Pace the pause after each.
	Chunk int
	Pace  time.Duration

	unscripted bool
}

// ToolCall is a call that a reply makes or a request replays.
type ToolCall struct {
	ID        string // made up when empty
	Name      string
	Arguments string // sent as it is, so it need not be JSON
}

// Usage is the token counts of a reply. Input excludes cached tokens.
type Usage struct{ Input, Output, CacheRead, CacheWrite, Reasoning int }

func (u *Usage) prompt() int { return u.Input + u.CacheRead + u.CacheWrite }

// Finish is a reason for a reply to end, which each protocol words in its own way.
type Finish int

// The labels that a reply can end with.
const (
	FinishStop Finish = iota + 1
	FinishToolUse
	FinishLength
	FinishFiltered
)

// Fault is a way for a stream to go wrong.
type Fault int

// The faults of a stream that has begun.
const (
	FaultCut    Fault = iota + 1 // the connection drops
	FaultEOF                     // the response ends cleanly, but early
	FaultStall                   // nothing more comes
	FaultGarble                  // an event is not JSON
	FaultError                   // an error event carries Reply.Error
)

// Say replies with text.
func Say(text string) Reply { return Reply{Text: text} }

// Call replies with one tool call. A string is the arguments' own text; any other value is marshalled.
func Call(name string, args any) Reply { return Reply{}.Call(name, args) }

// Fail refuses the request with an HTTP error in the protocol's format.
func Fail(status int, message string) Reply { return Reply{Status: status, Error: message} }

// Call adds a tool call to the reply.
func (r Reply) Call(name string, args any) Reply {
	call := ToolCall{Name: name, Arguments: "{}"}
	switch args := args.(type) {
	case nil:
	case string:
		call.Arguments = args
	default:
		call.Arguments = fill("%s", args)
	}
	r.Calls = append(slices.Clip(r.Calls), call)
	return r
}

// Think adds signed reasoning.
func (r Reply) Think(text string) Reply { r.Thinking = text; return r }

// WithUsage sets the token counts.
func (r Reply) WithUsage(u Usage) Reply { r.Usage = &u; return r }

// Ending sets the finish label, whether or not it fits the content.
func (r Reply) Ending(f Finish) Reply { r.Finish = f; return r }

// RetryAfter adds that header to a failure, in seconds.
func (r Reply) RetryAfter(d time.Duration) Reply {
	r.Header = http.Header{"Retry-After": {fmt.Sprint(d.Seconds())}}
	return r
}

// Cut drops the connection after the content.
func (r Reply) Cut() Reply { r.Fault = FaultCut; return r }

// Stall sends the content and then nothing, until the client goes away.
func (r Reply) Stall() Reply { r.Fault = FaultStall; return r }

// Garble follows the content with an event that is not JSON.
func (r Reply) Garble() Reply { r.Fault = FaultGarble; return r }

// ThenError follows the content with an error event.
func (r Reply) ThenError(message string) Reply { r.Fault, r.Error = FaultError, message; return r }

// After sends nothing until release is closed.
func (r Reply) After(release <-chan struct{}) Reply { r.Hold = release; return r }

// EndAfter sends the content at once, and ends the reply when release is closed.
func (r Reply) EndAfter(release <-chan struct{}) Reply { r.HoldEnd = release; return r }

// Paced streams chunk characters at a time, with a pause after each.
func (r Reply) Paced(chunk int, pause time.Duration) Reply { r.Chunk, r.Pace = chunk, pause; return r }

// fill fills each %s of a template with a value as JSON.
func fill(template string, values ...any) string {
	var filled strings.Builder
	for _, v := range values {
		data, err := json.Marshal(v)
		if err != nil {
			panic(fmt.Sprintf("modeltest: %v", err))
		}
		before, after, _ := strings.Cut(template, "%s")
		filled.WriteString(before)
		filled.Write(data)
		template = after
	}
	return filled.String() + template
}

// fillRaw is [fill] for a value that goes inside another.
func fillRaw(template string, values ...any) json.RawMessage {
	return json.RawMessage(fill(template, values...))
}
