package extension

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// The types of the audit entries. They are custom entries, which no model sees and Pi keeps.
const (
	typeQuarantine = "pi-adapter/quarantine"
	typeGateDeny   = "pi-adapter/gate-deny"
	typeRewrite    = "pi-dsh/extension-rewrite"
)

// TypeEndedByTool marks a run that a tool has ended well, which would otherwise look cut short after its last call.
const TypeEndedByTool = "pi-dsh/ended-by-tool"

type quarantine struct {
	Extension string `json:"extension"`
	Path      string `json:"path"`
	Seam      string `json:"seam"`
	CallSite  string `json:"callSite"`
	Reason    string `json:"reason"`
}

type gateDenial struct {
	Extension string `json:"extension"`
	ToolName  string `json:"toolName"`
	CallID    string `json:"callId"`
	Reason    string `json:"reason"`
}

func audit(log *session.Log, entryType string, data any) error {
	record, err := session.CustomRecord(entryType, data)
	if err == nil {
		_, err = log.Append(record)
	}
	return err
}

// What extensions rewrite. The first three are stored as rewritten, and the entry
// only says so. The others change requests, and hold until the next entry of their kind.
const (
	rewroteInput   = "input"
	rewroteResult  = "result"
	rewroteMessage = "message"

	rewroteSystem  = "system"
	rewroteHead    = "request-system"
	rewroteContext = "context"
	rewroteTools   = "tools"
	rewrotePayload = "payload"
	rewroteHeaders = "headers"
)

type rewrite struct {
	What string `json:"what"`
	// By names the extensions that handle the event.
	By []string `json:"by,omitempty"`

	Typed  string   `json:"typed,omitempty"`
	CallID string   `json:"callId,omitempty"`
	Role   llm.Role `json:"role,omitempty"`

	Splice *splice `json:"splice,omitempty"`
	// Fields holds the changes to the JSON text of the payload's fields.
	Fields map[string]*splice `json:"fields,omitempty"`
	// Edits turn the conversation into the one that was sent.
	Edits []edit `json:"edits,omitempty"`
	// Names are the tools that were declared, or the headers that were changed.
	Names []string       `json:"names,omitempty"`
	Tools []llm.ToolSpec `json:"tools,omitempty"` // those declared otherwise than registered
}

// splice replaces Removed bytes at an offset with Text.
type splice struct {
	At      int    `json:"at"`
	Removed int    `json:"removed"`
	Text    string `json:"text"`
}

// edit replaces Removed messages at an index with Messages.
type edit struct {
	At       int            `json:"at"`
	Removed  int            `json:"removed"`
	Messages []*llm.Message `json:"messages,omitempty"`
}

func spliceOf(before, after string) *splice {
	head, tail := 0, 0
	for head < min(len(before), len(after)) && before[head] == after[head] {
		head++
	}
	for head > 0 && head < len(after) && !utf8.RuneStart(after[head]) {
		head--
	}
	for head+tail < min(len(before), len(after)) && before[len(before)-1-tail] == after[len(after)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(after[len(after)-tail]) {
		tail--
	}
	return &splice{At: head, Removed: len(before) - head - tail, Text: after[head : len(after)-tail]}
}

// editsOf relies on the messages that stayed being the same pointers.
func editsOf(before, after []*llm.Message) []edit {
	if slices.Equal(before, after) {
		return nil
	}
	place := make(map[*llm.Message]int, len(before))
	for i, m := range before {
		place[m] = i
	}
	var edits []edit
	pending := edit{}
	closeAt := func(kept int) {
		if pending.Removed = kept - pending.At; pending.Removed > 0 || len(pending.Messages) > 0 {
			edits = append(edits, pending)
		}
		pending = edit{At: kept + 1}
	}
	for _, m := range after {
		if i, stayed := place[m]; stayed && i >= pending.At {
			closeAt(i)
		} else {
			pending.Messages = append(pending.Messages, m)
		}
	}
	closeAt(len(before))
	return edits
}

func (b *Binding) handlersOf(event string) string {
	return strings.Join(b.registry().Events[event], ", ")
}

func (b *Binding) record(r rewrite, event string) error {
	r.By = b.registry().Events[event]
	return audit(b.agent.Log(), typeRewrite, r)
}

// standing holds, for each kind of rewrite, the last entry on the branch.
var standing = session.NewFold(typeRewrite, session.OnBranch, func(old map[string]json.RawMessage, r rewrite) map[string]json.RawMessage {
	next := map[string]json.RawMessage{}
	maps.Copy(next, old)
	next[r.What] = r.effect()
	return next
})

// effect is nil for the entry that ends a rewrite.
func (r rewrite) effect() json.RawMessage {
	if r.Splice == nil && len(r.Fields) == 0 && r.Edits == nil && r.Names == nil && r.Tools == nil {
		return nil
	}
	r.By = nil
	encoded, _ := llm.Marshal(r) // its parts came from JSON
	return encoded
}

// recordStanding writes a rewrite of requests only when it begins, changes or ends.
func (b *Binding) recordStanding(r rewrite, event string) error {
	if bytes.Equal(standing.Get(b.agent.Log())[r.What], r.effect()) {
		return nil
	}
	return b.record(r, event)
}

// recordText takes an empty text to mean that nothing was changed.
func (b *Binding) recordText(what, event, before, after string) error {
	r := rewrite{What: what}
	if after != "" && after != before {
		r.Splice = spliceOf(before, after)
	}
	return b.recordStanding(r, event)
}
