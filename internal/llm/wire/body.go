package wire

import (
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/cores"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// keepFor is how many requests an unused turn outlives, so that a side request
// in between does not cost the conversation its cache.
const keepFor = 8

// cache holds the encoded form of what requests repeat. Its bytes are never changed, so requests share them.
type cache struct {
	mu       sync.Mutex
	requests int
	turns    map[turnKey]*encodedTurn

	toolsFor codec.Target
	specs    []llm.ToolSpec
	tools    []byte
	late     []lateTools
}

type turnKey struct {
	first  *llm.Message
	target codec.Target
	place  codec.Place
}

type encodedTurn struct {
	messages []*llm.Message
	items    []byte // each after a comma
	tokens   int
	// endsInResults is whether a tool result is the last thing sent.
	endsInResults bool
	// beginsWithReply and endsInReply say on which sides of it late tools may stand.
	beginsWithReply, endsInReply bool
	lastUsed                     int
}

// encoded is the tools and conversation of one request.
type encoded struct {
	tools  []byte
	parts  [][]byte // the first is kept free for the envelope
	tokens int
}

func (c *cache) encode(p codec.Protocol, target codec.Target, req *llm.Request) (*encoded, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.encodeTools(p, target, req.Tools); err != nil {
		return nil, err
	}
	if c.requests++; c.turns == nil {
		c.warm(p, target, req.Messages)
	}
	out, err := joinTurns(p, target, req.Messages, c.late, c.turn)
	if err != nil {
		return nil, err
	}
	out.tools, out.tokens = c.tools, out.tokens+(len(req.System)+len(c.tools))/llm.CharsPerToken
	if c.requests%keepFor == 0 {
		maps.DeleteFunc(c.turns, func(_ turnKey, t *encodedTurn) bool { return t.lastUsed <= c.requests-keepFor })
	}
	return out, nil
}

// warm starts the cache, and fills it on every core if a long session was resumed.
// The turns at the edges of a share may come out wrong, and then never match.
func (c *cache) warm(p codec.Protocol, target codec.Target, messages []*llm.Message) {
	const leastShare = 512
	c.turns = make(map[turnKey]*encodedTurn, countTurns(messages))
	if len(messages) <= leastShare {
		return
	}
	var storing sync.Mutex
	encodeAndStore := func(p codec.Protocol, key turnKey, messages []*llm.Message) (*encodedTurn, error) {
		made, err := encodeTurn(p, key, messages)
		if err == nil {
			storing.Lock()
			defer storing.Unlock()
			c.turns[key] = made
		}
		return made, err
	}
	cores.Share(messages, leastShare, func(share []*llm.Message) {
		_, _ = joinTurns(p, target, share, nil, encodeAndStore) // the whole conversation meets the same error
	})
}

func countTurns(messages []*llm.Message) (n int) {
	for ; len(messages) > 0; n++ {
		messages = messages[codec.TurnLength(messages):]
	}
	return n
}

// turnSource gives the encoded form of one turn.
type turnSource func(codec.Protocol, turnKey, []*llm.Message) (*encodedTurn, error)

func joinTurns(p codec.Protocol, target codec.Target, messages []*llm.Message, late []lateTools, turnOf turnSource) (*encoded, error) {
	out := &encoded{parts: make([][]byte, 1, countTurns(messages)+len(late)+2)}
	// Breakpoints go where this request ends and where the one before it ended,
	// because providers look back only a few blocks for a cached prefix.
	lastReply := len(messages) - 1
	for lastReply > 0 && messages[lastReply].Role != llm.RoleAssistant {
		lastReply--
	}
	var place codec.Place
	replies, afterReply := 0, true
	for start := 0; start < len(messages); {
		end := start + codec.TurnLength(messages[start:])
		place.Marked = end == len(messages) || end == lastReply
		turn, err := turnOf(p, turnKey{messages[start], target, place}, messages[start:end])
		if err != nil {
			return nil, err
		}
		for ; len(late) > 0 && late[0].afterReplies <= replies && turn.beginsWithReply && !afterReply; late = late[1:] {
			out.add(late[0])
		}
		if len(turn.items) > 0 {
			out.parts, out.tokens = append(out.parts, turn.items), out.tokens+turn.tokens
			place.AfterResults, afterReply = turn.endsInResults, turn.endsInReply
		}
		if messages[start].Role == llm.RoleAssistant {
			replies++
		}
		start = end
	}
	for _, tools := range late {
		out.add(tools)
	}
	return out, nil
}

func (c *cache) encodeTools(p codec.Protocol, target codec.Target, specs []llm.ToolSpec) error {
	if target == c.toolsFor && slices.EqualFunc(specs, c.specs, llm.ToolSpec.Equal) {
		return nil
	}
	upFront, late, err := splitLateTools(p, target, specs)
	if err != nil {
		return err
	}
	var tools []byte
	if len(upFront) > 0 {
		if tools, err = llm.Marshal(p.Tools(target, upFront)); err != nil {
			return err
		}
	}
	c.toolsFor, c.specs, c.tools, c.late = target, slices.Clone(specs), tools, late
	return nil
}

func (c *cache) turn(p codec.Protocol, key turnKey, messages []*llm.Message) (*encodedTurn, error) {
	if known := c.turns[key]; known != nil && slices.Equal(known.messages, messages) {
		known.lastUsed = c.requests
		return known, nil
	}
	made, err := encodeTurn(p, key, messages)
	if err == nil {
		made.lastUsed, c.turns[key] = c.requests, made
	}
	return made, err
}

func encodeTurn(p codec.Protocol, key turnKey, messages []*llm.Message) (*encodedTurn, error) {
	turn := codec.NewTurn(key.target, messages, key.place)
	made := &encodedTurn{messages: slices.Clone(messages), endsInResults: len(turn.Results) > 0 && len(codec.LooseImages(turn.Results)) == 0}
	made.beginsWithReply = len(turn.Reply) > 0
	made.endsInReply = made.beginsWithReply && len(turn.Results) == 0
	for _, m := range messages {
		made.tokens += m.UserContent().EstimateTokens()
	}
	if items := p.Turn(key.target, turn); len(items) > 0 {
		list, err := llm.Marshal(items)
		if err != nil {
			return nil, err
		}
		list[0] = ','
		made.items = list[:len(list)-1]
	}
	return made, nil
}

// body is a request's JSON, in pieces that are never joined unless a tap asks.
type body [][]byte

// toolNester is a protocol whose list of tools is not simply the field "tools".
type toolNester interface {
	// AroundTools returns the JSON before the list, from the field's name on, and after it.
	AroundTools() (before, after string)
}

// wrap puts the envelope around the tools and conversation.
func (e *encoded) wrap(p codec.Protocol, envelope codec.Envelope) (body, error) {
	head, err := llm.Marshal(envelope.Fields)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(envelope.Extra)) {
		if head, err = sjson.SetRawBytes(head, gjson.Escape(name), envelope.Extra[name]); err != nil {
			return nil, fmt.Errorf("cannot add the field %q to the request: %w", name, err)
		}
	}
	head = head[:len(head)-1]
	if e.tools != nil {
		before, after := `"tools":`, ""
		if nester, ok := p.(toolNester); ok {
			before, after = nester.AroundTools()
		}
		head = slices.Concat(head, []byte(","+before), e.tools, []byte(after))
	}
	head = append(head, `,"`+envelope.List+`":[`...)
	if envelope.Lead != nil {
		head = append(head, codec.Raw(envelope.Lead)...)
	} else if len(e.parts) > 1 {
		e.parts[1] = e.parts[1][len(","):]
	}
	e.parts[0] = head
	return append(e.parts, []byte("]}")), nil
}

func (b body) size() (n int64) {
	for _, part := range b {
		n += int64(len(part))
	}
	return n
}

// open reads from a copy of the list, since reading uses it up and a redirect reads again.
func (b body) open() (io.ReadCloser, error) {
	return io.NopCloser(new(net.Buffers(slices.Clone(b)))), nil
}
