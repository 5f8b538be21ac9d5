package inbox

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

const (
	outboxType    = "pi-dsh/outbox"
	defaultKind   = "pi-dsh/notice"
	batchKind     = "pi-dsh/notices"
	maxBatchChars = 24000
)

type notice struct {
	ID      string `json:"id"`
	Kind    string `json:"kind"`
	Content string `json:"content"`
	Gist    string `json:"gist,omitempty"`
	At      int64  `json:"at"`
	Key     string `json:"key,omitempty"`
	Once    string `json:"once,omitempty"`
	Urgent  bool   `json:"urgent,omitempty"`
}

// headline is the notice in one line, for a person.
func (n notice) headline() string {
	return text.Clip(text.OneLine(text.Head(cmp.Or(n.Gist, n.Content), 400)), 100)
}

// delivery is the details of a delivered message. The message is its own
// receipt, so no crash can come between delivering and recording that.
type delivery struct {
	Notices []string `json:"notices"`
	Gist    string   `json:"gist,omitempty"`
}

type outbox struct {
	waiting []notice
	lastID  int
	// delivered has a key for each Once ever queued. It is read only within Transact, so states share it.
	delivered map[string]bool
}

var outboxes = &session.Fold[outbox]{
	Scope: session.InSession,
	Wants: func(e *session.Entry) bool {
		return e.CustomType == outboxType || e.Type == session.TypeCustomMessage && e.CustomType != agent.ControlType && strings.HasPrefix(e.CustomType, "pi-dsh/")
	},
	Step: func(box outbox, e *session.Entry, line []byte) (outbox, error) {
		if e.CustomType != outboxType {
			ids, _ := session.Field[[]string](line, "details.notices") // other packs' messages have other details
			box.waiting = box.without(func(n notice) bool {
				taken := slices.Contains(ids, n.ID)
				if taken && n.Once != "" {
					box.delivered[n.Once] = true
				}
				return taken
			})
			return box, nil
		}
		waiting, err := session.Field[[]notice](line, "data")
		if box.waiting = waiting; box.delivered == nil {
			box.delivered = map[string]bool{}
		}
		for _, n := range waiting {
			number, _ := strconv.Atoi(strings.TrimPrefix(n.ID, "n"))
			box.lastID = max(box.lastID, number)
			if n.Once != "" {
				box.delivered[n.Once] = false
			}
		}
		return box, err
	},
}

func (box outbox) fate(once string) agent.Fate {
	switch delivered, queued := box.delivered[once]; {
	case !queued:
		return agent.Unsent
	case delivered:
		return agent.Delivered
	case slices.ContainsFunc(box.waiting, func(n notice) bool { return n.Once == once }):
		return agent.Waiting
	}
	return agent.Dropped
}

func (box outbox) without(drop func(notice) bool) []notice {
	return slices.DeleteFunc(append([]notice{}, box.waiting...), drop)
}

func snapshot(waiting []notice) ([]session.Record, error) {
	record, err := session.CustomRecord(outboxType, append([]notice{}, waiting...))
	return []session.Record{record}, err
}

// nextMessage takes the oldest notices that fit in one message, and always at least one.
func nextMessage(waiting []notice) (*llm.Message, error) {
	const framing = 16
	taken, size := 1, len(waiting[0].Content)+4*framing
	for ; taken < len(waiting); taken++ {
		if size += len(waiting[taken].Content) + framing; size > maxBatchChars {
			break
		}
	}
	var receipt delivery
	batch := fmt.Sprintf("%d notices, oldest first:", taken)
	for i, n := range waiting[:taken] {
		receipt.Notices = append(receipt.Notices, n.ID)
		batch += fmt.Sprintf("\n\n%d. %s", i+1, n.Content)
	}
	m := llm.NewCustom(batchKind, batch, true)
	if taken == 1 {
		m, receipt.Gist = llm.NewCustom(waiting[0].Kind, waiting[0].Content, true), waiting[0].Gist
	} else if slices.ContainsFunc(waiting[:taken], func(n notice) bool { return n.Gist != "" }) {
		receipt.Gist = fmt.Sprintf("%d notices", taken)
		for _, n := range waiting[:taken] {
			receipt.Gist += "\n" + n.headline()
		}
	}
	var err error
	m.Details, err = llm.Marshal(receipt)
	return m, err
}
