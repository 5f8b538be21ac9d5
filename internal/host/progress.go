package host

import (
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// progress keeps the events of what has begun and not ended, for a client that joins in the middle.
type progress struct{ told []unfinished }

type unfinished struct {
	api.Event
	// text gathers the deltas of one block, so that the reply so far is retold in a few events.
	text []byte
}

func (p *progress) apply(e api.Event) {
	switch e.Type {
	case api.RunStart, api.CompactionStart, api.ToolStart:
		p.told = append(p.told, unfinished{Event: e})
	case api.StepStart:
		p.forget(api.StepStart)
		p.told = append(p.told, unfinished{Event: e})
	case api.MessageStart:
		if e.Message.Role == api.RoleAssistant {
			p.forget(api.MessageStart, api.MessageUpdate)
			p.told = append(p.told, unfinished{Event: e})
		}
	case api.MessageUpdate:
		p.addDelta(e)
	case api.ToolUpdate, api.ToolEnd:
		// A result is stored only after those of the calls before it. A nested call's never is.
		nestedEnd := e.Type == api.ToolEnd && e.Call.ParentID != ""
		p.told = slices.DeleteFunc(p.told, func(old unfinished) bool {
			return old.Call != nil && old.Call.ID == e.Call.ID && (nestedEnd || old.Type == api.ToolUpdate)
		})
		if !nestedEnd {
			p.told = append(p.told, unfinished{Event: e})
		}
	case api.MessageEnd:
		p.forgetCall(e.Message)
	case api.RetryStart:
		if p.forget(api.RetryStart); !e.Retry.Side {
			p.forget(api.MessageStart, api.MessageUpdate)
		}
		p.told = append(p.told, unfinished{Event: e})
	case api.RetryEnd:
		p.forget(api.RetryStart)
	case api.CompactionEnd:
		p.forget(api.CompactionStart)
	case api.Settled:
		p.told = nil
	}
}

// forgetCall forgets the call whose result a stored message is, if it is one.
func (p *progress) forgetCall(stored *api.Message) {
	if stored != nil && stored.Role == api.RoleToolResult {
		p.told = slices.DeleteFunc(p.told, func(old unfinished) bool { return old.Call != nil && old.Call.ID == stored.ToolCallID })
	}
}

func (p *progress) addDelta(e api.Event) {
	if last := len(p.told) - 1; last >= 0 && p.told[last].Delta.Type == e.Delta.Type && p.told[last].Delta.Index == e.Delta.Index {
		p.told[last].text = append(p.told[last].text, e.Delta.Text...)
		return
	}
	p.told = append(p.told, unfinished{Event: e, text: []byte(e.Delta.Text)})
}

func (p *progress) forget(types ...api.EventType) {
	p.told = slices.DeleteFunc(p.told, func(old unfinished) bool { return slices.Contains(types, old.Type) })
}

func (p *progress) retell() (events []api.Event) {
	for _, old := range p.told {
		old.Delta.Text = string(old.text)
		events = append(events, old.Event)
	}
	return events
}
