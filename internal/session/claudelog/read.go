package claudelog

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// errNoConversation is a file with none of Claude Code's messages.
var errNoConversation = errors.New("it holds no conversation in Claude Code's format")

// Conversation is the branch that Claude Code would resume, without thinking and without its own reminders.
type Conversation struct {
	ID, Title string
	Messages  []*llm.Message
	// Damage names what had to be left out.
	Damage []string
}

// tree is a record's main conversation, with all its branches.
type tree struct {
	byUUID map[string]*line
	// before gives each line's forerunner in the file, to bridge a parent that is lost.
	before map[*line]*line
	newest *line
	leaf   *line
	// results are kept by call, since those of parallel calls hang off the branch.
	results map[string]block
	kept    []segment
}

// Read reads a record. A damaged line costs only itself.
func Read(r io.Reader) (*Conversation, error) {
	var c Conversation
	t := tree{byUUID: map[string]*line{}, before: map[*line]*line{}, results: map[string]block{}}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, session.MaxEntryBytes)
	for n := 1; lines.Scan(); n++ {
		data := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(data) == 0 {
			continue
		}
		l, err := readLine(data)
		if err != nil {
			c.Damage = append(c.Damage, fmt.Sprintf("line %d is damaged and was left out", n))
			continue
		}
		c.ID, c.Title = cmp.Or(l.SessionID, c.ID), cmp.Or(l.CustomTitle, c.Title)
		t.add(l)
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	if c.Messages = t.messages(); len(c.Messages) == 0 {
		return nil, errNoConversation
	}
	return &c, nil
}

func readLine(data []byte) (*line, error) {
	// Other kinds of line give "message" other shapes, so it is decoded apart.
	var outer struct {
		line
		Message json.RawMessage `json:"message"`
	}
	if err := json.Unmarshal(data, &outer); err != nil {
		return nil, err
	}
	l := outer.line
	if l.Type == "user" || l.Type == "assistant" {
		return &l, json.Unmarshal(outer.Message, &l.Message)
	}
	// What the user typed during a run is kept as an attachment.
	if queued := gjson.GetBytes(data, "attachment"); queued.Get("type").Str == "queued_command" && queued.Get("prompt").Exists() {
		l.Type, l.Message = "user", &message{}
		return &l, json.Unmarshal([]byte(queued.Get("prompt").Raw), &l.Message.Content)
	}
	return &l, nil
}

func (t *tree) add(l *line) {
	if l.IsSidechain || l.UUID == "" && l.Message == nil {
		return
	}
	t.byUUID[l.UUID], t.before[l], t.newest = l, t.newest, l
	if kept := l.CompactMetadata.Kept; kept.Head != "" {
		t.kept = append(t.kept, kept)
	}
	if l.Message == nil {
		return
	}
	t.leaf = l
	for _, b := range l.Message.Content {
		if b.Type == "tool_result" {
			t.results[b.ToolUseID] = b
		}
	}
}

// splice moves what a compaction kept to its place after the summary.
func (t *tree) splice(kept segment) {
	head, tail := t.byUUID[kept.Head], t.byUUID[kept.Tail]
	if head == nil || tail == nil || t.byUUID[kept.Anchor] == nil {
		return
	}
	for _, l := range t.byUUID {
		if l.ParentUUID != nil && *l.ParentUUID == kept.Anchor {
			l.ParentUUID = &tail.UUID
		}
	}
	if head.ParentUUID = &kept.Anchor; t.leaf == t.byUUID[kept.Anchor] {
		t.leaf = tail
	}
}

// branch ends at the newest message. After a compaction it starts at the summary.
func (t *tree) branch() []*line {
	for _, kept := range t.kept {
		t.splice(kept)
	}
	var branch []*line
	seen := map[*line]bool{}
	for l := t.leaf; l != nil && !seen[l]; {
		seen[l], branch = true, append(branch, l)
		switch {
		case l.UUID != "" && l.ParentUUID == nil:
			l = nil
		case l.ParentUUID != nil && t.byUUID[*l.ParentUUID] != nil:
			l = t.byUUID[*l.ParentUUID]
		default:
			l = t.before[l]
		}
	}
	slices.Reverse(branch)
	return branch
}

func (t *tree) messages() []*llm.Message {
	// Each block of a reply has a line of its own, and those of parallel calls may be off the branch too.
	parts := map[string][]*line{}
	for l := t.newest; l != nil; l = t.before[l] {
		if l.Type == "assistant" && l.Message != nil && l.Message.ID != "" {
			parts[l.Message.ID] = append(parts[l.Message.ID], l)
		}
	}
	var messages []*llm.Message
	done := map[*line]bool{}
	for _, l := range t.branch() {
		switch {
		case l.Message == nil || l.IsMeta || l.IsAPIError || done[l]:
		case l.Type == "assistant":
			reply := []*line{l}
			if l.Message.ID != "" {
				reply = parts[l.Message.ID]
			}
			var all content
			for _, part := range slices.Backward(reply) {
				done[part], all = true, append(all, part.Message.Content...)
			}
			messages = append(messages, t.reply(l, all)...)
		default:
			if said := l.Message.Content.plain(); len(said) > 0 {
				messages = append(messages, &llm.Message{Role: llm.RoleUser, Content: said, Timestamp: l.time()})
			}
		}
	}
	return messages
}

// reply returns a reply followed by the results of its calls.
func (t *tree) reply(first *line, all content) []*llm.Message {
	m := &llm.Message{
		Role: llm.RoleAssistant, API: config.APIAnthropicMessages, Provider: "anthropic", Model: first.Message.Model,
		Content: all.plain(), StopReason: llm.StopDone, Timestamp: first.time(),
	}
	messages := []*llm.Message{m}
	for _, call := range all {
		if call.Type != "tool_use" {
			continue
		}
		if !gjson.ParseBytes(call.Input).IsObject() {
			call.Input = json.RawMessage("{}")
		}
		m.Content, m.StopReason = append(m.Content, llm.Block{Type: llm.BlockToolCall, ID: call.ID, Name: call.Name, Arguments: call.Input}), llm.StopToolUse
		if result, found := t.results[call.ID]; found {
			messages = append(messages, &llm.Message{
				Role: llm.RoleToolResult, ToolCallID: call.ID, ToolName: call.Name, Content: result.Content.plain(), IsError: result.IsError, Timestamp: m.Timestamp,
			})
		}
	}
	if len(m.Content) == 0 {
		return nil
	}
	return messages
}

// plain keeps the text and the images.
func (c content) plain() llm.Content {
	var kept llm.Content
	for _, b := range c {
		switch {
		case b.Type == llm.BlockText && strings.TrimSpace(b.Text) != "":
			kept = append(kept, llm.Block{Type: llm.BlockText, Text: b.Text})
		case b.Type == llm.BlockImage && b.Source.Data != "":
			kept = append(kept, llm.Block{Type: llm.BlockImage, Data: b.Source.Data, MimeType: b.Source.MediaType})
		}
	}
	return kept
}

func (l *line) time() int64 {
	at, err := time.Parse(time.RFC3339, l.Timestamp)
	if err != nil {
		at = time.Now()
	}
	return at.UnixMilli()
}
