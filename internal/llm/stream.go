package llm

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"

	"github.com/pi-dsh/pi-dsh/config"
)

// Streamer makes one attempt at a reply. Retries belong to its caller.
type Streamer interface {
	// Stream calls emit, on the caller's goroutine, as the reply arrives. On
	// failure it returns what had arrived, if anything, beside an [*Error] or
	// the context's error.
	Stream(ctx context.Context, req *Request, emit func(Delta)) (*Message, error)
}

// Request is everything that a model is shown.
type Request struct {
	Model    *config.Model
	Thinking config.ThinkingLevel
	System   string
	Tools    []ToolSpec
	// Messages has no failed reply, and each tool call's result follows its reply directly.
	Messages []*Message
	// MaxTokens limits the reply; zero leaves that to the model's own limit.
	MaxTokens int
	// NoToolCalls keeps Tools declared, and so the cached prefix, but forbids calling them.
	NoToolCalls bool
	// CacheKey groups requests that share a prefix.
	CacheKey string
	Taps     Taps
}

// Taps let an extension watch and rewrite the HTTP exchange. Each may be nil.
type Taps struct {
	Headers  func(http.Header) error
	Payload  func(body []byte) ([]byte, error)
	Response func(status int, header http.Header)
	Event    func(data []byte)
}

// ToolSpec declares a tool to the model.
type ToolSpec struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	// AfterReplies, if above zero, says that the tool was loaded after that many of the request's
	// replies. Where a provider can, it is declared at that place, which keeps the cached prefix.
	AfterReplies int `json:"-"`
}

// Equal reports whether two specs declare the same.
func (t ToolSpec) Equal(other ToolSpec) bool {
	return t.Name == other.Name && t.Description == other.Description && bytes.Equal(t.Parameters, other.Parameters) && t.AfterReplies == other.AfterReplies
}

// DeltaType names a change to a reply in progress, as Pi's JSON stream does.
type DeltaType string

// Each block has one start, any number of deltas, and one end.
const (
	TextStart     DeltaType = "text_start"
	TextDelta     DeltaType = "text_delta"
	TextEnd       DeltaType = "text_end"
	ThinkingStart DeltaType = "thinking_start"
	ThinkingDelta DeltaType = "thinking_delta"
	ThinkingEnd   DeltaType = "thinking_end"
	ToolCallStart DeltaType = "toolcall_start"
	ToolCallDelta DeltaType = "toolcall_delta"
	ToolCallEnd   DeltaType = "toolcall_end"
)

// Delta is one change to the block at Index of a reply in progress.
type Delta struct {
	Type  DeltaType
	Index int
	Text  string // what a delta adds
	// Block is a copy of the finished block at an end, and holds the call's ID
	// and Name at ToolCallStart.
	Block *Block
	Usage Usage // so far
}
