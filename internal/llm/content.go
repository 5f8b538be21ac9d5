package llm

import (
	"encoding/json"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The kinds of content block.
const (
	BlockText     = "text"
	BlockImage    = "image"
	BlockThinking = "thinking"
	BlockToolCall = "toolCall"
)

// Block is one piece of a message. Type says which fields apply.
type Block struct {
	Type string `json:"type"`

	Text          string `json:"text,omitempty"`
	TextSignature string `json:"textSignature,omitempty"`

	Data     string `json:"data,omitempty"` // base64
	MimeType string `json:"mimeType,omitempty"`

	Thinking          string `json:"thinking,omitempty"`
	ThinkingSignature string `json:"thinkingSignature,omitempty"`
	Redacted          bool   `json:"redacted,omitempty"`

	ID               string          `json:"id,omitempty"`
	Name             string          `json:"name,omitempty"`
	Arguments        json.RawMessage `json:"arguments,omitempty"` // always a valid JSON object
	ThoughtSignature string          `json:"thoughtSignature,omitempty"`
	Namespace        string          `json:"namespace,omitempty"`
	// BadArguments holds what the model sent when that was not a JSON object.
	// Arguments is then {}, so that the call can be replayed but is never run.
	BadArguments string `json:"-"`
}

// plainBlock is a Block without its methods.
type plainBlock Block

// MarshalJSON keeps the fields that Pi requires even when they are empty.
func (b Block) MarshalJSON() ([]byte, error) {
	out := struct {
		plainBlock
		Text     *string `json:"text,omitempty"`
		Thinking *string `json:"thinking,omitempty"`
	}{plainBlock: plainBlock(b)}
	switch b.Type {
	case BlockText:
		out.Text = &b.Text
	case BlockThinking:
		out.Thinking = &b.Thinking
	case BlockToolCall:
		if len(b.Arguments) == 0 {
			out.Arguments = json.RawMessage("{}")
		}
	}
	return Marshal(out)
}

// Content is the body of a message.
type Content []Block

// Text makes content of one text block.
func Text(text string) Content { return Content{{Type: BlockText, Text: text}} }

// UnmarshalJSONFrom also accepts a bare string, Pi's short form of one text block.
func (c *Content) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if in.PeekKind() == '"' {
		*c = Text("")
		return jsonv2.UnmarshalDecode(in, &(*c)[0].Text)
	}
	if in.PeekKind() != '[' {
		return jsonv2.UnmarshalDecode(in, (*[]Block)(c))
	}
	if _, err := in.ReadToken(); err != nil {
		return err
	}
	next := storedBlocks.Get().(*storedBlock)
	defer storedBlocks.Put(next)
	for *c = (Content{}); in.PeekKind() != ']'; {
		err := jsonv2.UnmarshalDecode(in, next)
		next.plainBlock.Text = string(next.Text)
		*c, *next = append(*c, Block(next.plainBlock)), storedBlock{}
		if err != nil {
			return err
		}
	}
	_, err := in.ReadToken()
	return err
}

// storedBlock is a Block as it is decoded. Text is most of a session, so it gets the cheaper decoding.
type storedBlock struct {
	plainBlock
	Text longString `json:"text"`
}

var storedBlocks = sync.Pool{New: func() any { return new(storedBlock) }}

// UnmarshalJSON gives encoding/json the same reading.
func (c *Content) UnmarshalJSON(data []byte) error { return Unmarshal(data, c) }

// Text joins the text blocks with newlines.
func (c Content) Text() string {
	if len(c) == 1 && c[0].Type == BlockText {
		return c[0].Text
	}
	var parts []string
	for i := range c {
		if c[i].Type == BlockText {
			parts = append(parts, c[i].Text)
		}
	}
	return strings.Join(parts, "\n")
}

// Only returns the blocks of one kind, in order.
func (c Content) Only(kind string) Content {
	var found Content
	for i := range c {
		if c[i].Type == kind {
			found = append(found, c[i])
		}
	}
	return found
}

// The rough prices in tokens that stand in until a provider reports usage.
const (
	CharsPerToken  = 4
	TokensPerImage = 1500
)

// EstimateTokens guesses what the content costs in a request.
func (c Content) EstimateTokens() int {
	chars, images := 0, 0
	for i := range c {
		b := &c[i]
		chars += len(b.Text) + len(b.Thinking) + len(b.Name) + len(b.Arguments)
		if b.Type == BlockImage {
			images++
		}
	}
	return (chars+CharsPerToken-1)/CharsPerToken + images*TokensPerImage
}
