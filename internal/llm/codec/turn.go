package codec

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// Turn is a user's message, or a reply with the results of its calls, holding
// only what one model can accept. Both User and Reply may be empty, and neither may be changed.
type Turn struct {
	User    llm.Content
	Reply   llm.Content
	Results []Result
	Place
}

// Place is what a turn's encoding needs to know of its neighbours.
type Place struct {
	// AfterResults is set when the turn before ends with tool results.
	AfterResults bool
	// Marked asks for a cache breakpoint at the end of the turn.
	Marked bool
}

// Result is a tool's result.
type Result struct {
	CallID, Name string
	Text         string // never blank
	Images       llm.Content
	IsError      bool
}

// TurnLength counts the messages of the turn that begins the list.
func TurnLength(messages []*llm.Message) int {
	n := 1
	for messages[0].Role == llm.RoleAssistant && n < len(messages) && messages[n].Role == llm.RoleToolResult {
		n++
	}
	return n
}

// NewTurn makes the messages of one turn fit for a model.
func NewTurn(t Target, messages []*llm.Message, place Place) Turn {
	turn, first := Turn{Place: place}, messages[0]
	if first.Role != llm.RoleAssistant {
		if first.Role != llm.RoleSystem {
			turn.User = readable(t, first.UserContent())
		}
		return turn
	}
	turn.Reply = replayable(t.Model, first)
	stored, sent := callsIn(first.Content), callsIn(turn.Reply)
	for _, m := range messages[1:] {
		at := slices.IndexFunc(stored, func(call *llm.Block) bool { return call.ID == m.ToolCallID })
		if at < 0 {
			continue
		}
		content := readable(t, m.Content)
		result := Result{CallID: sent[at].ID, Name: sent[at].Name, Text: content.Text(), Images: content.Only(llm.BlockImage), IsError: m.IsError}
		if result.Text == "" && len(result.Images) > 0 {
			result.Text = "[image attached]"
		}
		result.Text = cmp.Or(result.Text, "[no output]")
		turn.Results = append(turn.Results, result)
		stored, sent = slices.Delete(stored, at, at+1), slices.Delete(sent, at, at+1)
	}
	return turn
}

func callsIn(content llm.Content) (calls []*llm.Block) {
	for i := range content {
		if content[i].Type == llm.BlockToolCall {
			calls = append(calls, &content[i])
		}
	}
	return calls
}

// LooseImages returns the images of some results under captions, for a
// protocol that must send them after the results rather than inside.
func LooseImages(results []Result) llm.Content {
	var content llm.Content
	for _, r := range results {
		if len(r.Images) > 0 {
			content = slices.Concat(content, llm.Text(fmt.Sprintf("From the %s call %s:", r.Name, r.CallID)), r.Images)
		}
	}
	return content
}

// DataURL is an image as OpenAI's protocols take it.
func DataURL(image *llm.Block) string { return "data:" + image.MimeType + ";base64," + image.Data }

// Blank reports text that providers count as empty.
func Blank(text string) bool { return strings.TrimSpace(text) == "" }

// readable drops blank text, and puts a note in place of an image that would be refused.
func readable(t Target, content llm.Content) llm.Content {
	if len(content) == 1 && content[0].Type == llm.BlockText && !Blank(content[0].Text) {
		return slices.Clip(content)
	}
	var kept llm.Content
	for _, block := range content {
		switch {
		case block.Type == llm.BlockText && !Blank(block.Text):
			kept = append(kept, block)
		case block.Type != llm.BlockImage:
		case t.BlockImages:
			kept = append(kept, llm.Text("[image left out: the user's settings block images]")...)
		case !slices.Contains(t.Model.Input, "image"):
			kept = append(kept, llm.Text("[image left out: this model reads only text]")...)
		default:
			if block.MimeType = imageType(block.Data); block.MimeType == "" {
				block = llm.Text("[image left out: it is not a PNG, JPEG, GIF or WebP file]")[0]
			}
			kept = append(kept, block)
		}
	}
	return kept
}

// imageType goes by the bytes: one wrong label in the history would fail every later request.
func imageType(data string) string {
	head, _ := base64.StdEncoding.DecodeString(data[:min(len(data), 64)])
	if kind := http.DetectContentType(head); slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) {
		return kind
	}
	return ""
}

// replayable returns a reply as a model may see it again. Reasoning and
// signatures are valid only for the model that made them.
func replayable(model *config.Model, reply *llm.Message) llm.Content {
	own := reply.Provider == model.Provider && reply.API == model.API && reply.Model == model.ID
	var kept llm.Content
	speaks, unchanged := false, true
	for i, block := range reply.Content {
		if !own {
			block.TextSignature, block.ThoughtSignature, block.Namespace = "", "", ""
		}
		switch {
		case block.Type == llm.BlockToolCall:
			block.ID, block.Name, block.Arguments = replayID(model, reply, i, own), callName(block.Name), wellFormed(block.Arguments)
			speaks = true
		case block.Type == llm.BlockText && !Blank(block.Text):
			speaks = true
		case block.Type == llm.BlockText && block.TextSignature != "":
		case block.Type == llm.BlockThinking && own && (block.ThinkingSignature != "" || !Blank(block.Thinking)):
		default:
			continue
		}
		if unchanged = unchanged && len(kept) == i && sameReplay(&block, &reply.Content[i]); unchanged {
			kept = slices.Clip(reply.Content[:i+1]) // a long session has too many blocks to copy them all
		} else {
			kept = append(kept, block)
		}
	}
	if !speaks {
		return nil
	}
	return kept
}

// sameReplay compares the fields that [replayable] may change.
func sameReplay(a, b *llm.Block) bool {
	return a.TextSignature == b.TextSignature && a.ThoughtSignature == b.ThoughtSignature && a.Namespace == b.Namespace &&
		a.ID == b.ID && a.Name == b.Name && bytes.Equal(a.Arguments, b.Arguments)
}

const (
	alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	nameChars     = alphanumerics + "_-"
)

// replayID keeps a model's own call ids. Another model's are kept only if every
// provider accepts them and they are long enough not to be counters, which
// repeat; the rest get a digest that is the same in every request.
func replayID(model *config.Model, reply *llm.Message, at int, own bool) string {
	id := reply.Content[at].ID
	digest := func(length int) string {
		sum := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", reply.Timestamp, at, id))
		return base32.StdEncoding.EncodeToString(sum[:])[:length]
	}
	if (Target{Model: model}).IsMistral() {
		if len(id) == 9 && strings.Trim(id, alphanumerics) == "" {
			return id
		}
		return digest(9)
	}
	if own && id != "" || len(id) >= 16 && len(id) <= 40 && strings.Trim(id, nameChars) == "" {
		return id
	}
	return "call_" + digest(24)
}

// callName mends a name that the model made up, which would be refused on replay.
func callName(name string) string {
	name = strings.Map(func(r rune) rune {
		if strings.ContainsRune(nameChars, r) {
			return r
		}
		return '_'
	}, cmp.Or(name, unnamed))
	return name[:min(len(name), 64)]
}

// wellFormed returns arguments as an object without half surrogate pairs, which strict parsers refuse.
func wellFormed(arguments json.RawMessage) json.RawMessage {
	if !bytes.HasPrefix(bytes.TrimSpace(arguments), []byte("{")) || !json.Valid(arguments) {
		return json.RawMessage("{}")
	}
	if !bytes.Contains(arguments, []byte(`\ud`)) && !bytes.Contains(arguments, []byte(`\uD`)) {
		return arguments
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(arguments))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // valid, as checked above
	return Raw(value)
}
