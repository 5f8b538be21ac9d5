package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// boundary raises an event whose handlers may propose entries, and reports whether they ask for another step.
func (b *Binding) boundary(ctx context.Context, event string, body any) bool {
	var proposal struct {
		Entries  []session.Record
		Continue bool
	}
	if !b.emit(ctx, event, body, &proposal) {
		return false
	}
	if len(proposal.Entries) > 0 {
		_, err := b.append(proposal.Entries...)
		return b.succeeded(ctx, event, err) && proposal.Continue
	}
	return proposal.Continue
}

// append stores all of an extension's entries or none, and gives the last one's id.
func (b *Binding) append(records ...session.Record) (string, error) {
	for i := range records {
		if err := b.complete(&records[i]); err != nil {
			return "", err
		}
	}
	entry, err := b.agent.Log().Append(records...)
	if err != nil {
		return "", err
	}
	return entry.ID, nil
}

// complete checks an entry and fills in what the format requires.
func (b *Binding) complete(r *session.Record) error {
	log := b.agent.Log()
	switch r.Type {
	case session.TypeCustom, session.TypeCustomMessage:
		if r.CustomType == "" {
			return errors.New("a custom entry needs a customType")
		}
		if r.Type == session.TypeCustomMessage {
			r.Content, r.Display = append(llm.Content{}, r.Content...), cmp.Or(r.Display, new(false))
		}
	case session.TypeLabel, session.TypeContextEdit:
		if log.Find(r.TargetID) == nil {
			return fmt.Errorf("the session has no entry %q", r.TargetID)
		}
	case session.TypeCompaction:
		if r.Summary == "" || r.FirstKeptEntryID != "" && log.Find(r.FirstKeptEntryID) == nil {
			return errors.New("a compaction needs a summary, and null or an entry of the session as firstKeptEntryId")
		}
		r.TokensBefore, r.FromHook = b.agent.ContextUsage().Tokens, true
	case session.TypeMessage:
		if r.Message == nil || r.Message.Role == "" {
			return errors.New("a message needs a role")
		}
	case session.TypeSessionInfo, session.TypeModelChange, session.TypeThinkingLevel:
	default:
		return fmt.Errorf("an extension cannot add an entry of type %q", r.Type)
	}
	return nil
}

func (b *Binding) leafID() *string { return idOf(b.agent.Log().Leaf()) }

func idOf(e *session.Entry) *string {
	if e == nil {
		return nil
	}
	return &e.ID
}

type sessionFacts struct {
	Header session.Header    `json:"header"`
	File   string            `json:"file,omitempty"`
	Dir    string            `json:"dir"`
	Name   string            `json:"name,omitempty"`
	LeafID *string           `json:"leafId"`
	Labels map[string]string `json:"labels"`
}

func (b *Binding) facts() sessionFacts {
	log := b.agent.Log()
	facts := sessionFacts{Header: log.Header(), File: log.Path(), Name: log.Name(), LeafID: b.leafID(), Labels: log.Labels()}
	if facts.File != "" {
		facts.Dir = filepath.Dir(facts.File)
	}
	return facts
}

type entryPage struct {
	Entries []json.RawMessage `json:"entries"`
	More    bool              `json:"more"`
	LeafID  *string           `json:"leafId"`
}

const pageBytes = 4 << 20

// entriesFrom reads the leaf first, so that the last page always holds it.
func (b *Binding) entriesFrom(start int) (entryPage, error) {
	page := entryPage{Entries: []json.RawMessage{}, LeafID: b.leafID()}
	entries := b.agent.Log().Entries()
	size := 0
	for _, entry := range entries[max(0, min(start, len(entries))):] {
		if page.More = size > pageBytes; page.More {
			break
		}
		raw, err := b.agent.Log().Raw(entry)
		if err != nil {
			return page, err
		}
		if !json.Valid(raw) {
			raw, _ = json.Marshal(session.Record{Type: "damaged", ID: entry.ID, ParentID: idOf(entry.Parent)})
		}
		page.Entries, size = append(page.Entries, raw), size+len(raw)
	}
	return page, nil
}
