package agent

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/session"
)

// inboxType is the entry that records one change to the inbox.
const inboxType = "pi-dsh/inbox"

// The most that may wait at once.
const (
	maxInputs  = 1000
	maxNotices = 10000
)

// inbox holds everything that waits for the model, and who has the loop. One
// lock covers both, which makes "nothing is waiting, so go idle" a single step.
type inbox struct {
	mu sync.Mutex
	waiting
	// unrecorded are the ids of withdrawn inputs that the log could not be told of yet.
	unrecorded []string

	wakes  int  // how often a run has been asked for
	wanted bool // something arrived that deserves a run
	shut   bool // no run may start
	closed bool // nothing may be queued either

	busy    chan struct{} // closed when the agent goes idle; nil while it is
	cancel  context.CancelFunc
	outcome Outcome // of the last run
}

// waiting is what the log says is in the inbox, oldest first. It is read from
// the log once; after that each change is written to the log and then applied here.
type waiting struct {
	inputs  []*Input
	asides  []*Input // stored at the next step, without asking for a reply
	notices []Notice
	once    map[string]DeliveryState
	lastID  map[string]int // by prefix
}

// inboxChange is the data of an inbox entry. Delivery needs no entry: the
// delivered message names the ids, so no crash can come between the two.
type inboxChange struct {
	Drop   []string `json:"drop,omitempty"`
	Input  *Input   `json:"input,omitempty"`
	Aside  *Input   `json:"aside,omitempty"`
	Notice *Notice  `json:"notice,omitempty"`
}

// DeliveryState is how far a message with a Once key has got.
type DeliveryState int

// The states of a delivery.
const (
	Unsent DeliveryState = iota
	Waiting
	Delivered
	Dropped // withdrawn, replaced, or removed by the user
)

// DeliveryState tells what became of the input or notice with this Once key.
func (a *Agent) DeliveryState(once string) DeliveryState {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	return a.inbox.once[once]
}

func (w *waiting) apply(c inboxChange) {
	w.remove(c.Drop, Dropped)
	if c.Input != nil {
		w.inputs = append(w.inputs, c.Input)
		w.added(c.Input.ID, c.Input.Once)
	}
	if c.Aside != nil {
		w.asides = append(w.asides, c.Aside)
		w.added(c.Aside.ID, "")
	}
	if c.Notice != nil {
		w.notices = append(w.notices, *c.Notice)
		w.added(c.Notice.ID, c.Notice.Once)
	}
}

func (w *waiting) added(id, once string) {
	prefix := strings.TrimRight(id, "0123456789")
	if number, err := strconv.Atoi(id[len(prefix):]); err == nil {
		w.lastID[prefix] = max(w.lastID[prefix], number)
	}
	w.mark(once, Waiting)
}

// newID starts with "n" for a notice and "q" for any other queued message.
func (w *waiting) newID(prefix string) string {
	return prefix + strconv.Itoa(w.lastID[prefix]+1)
}

func (w *waiting) mark(once string, state DeliveryState) {
	if once != "" {
		w.once[once] = state
	}
}

func (w *waiting) remove(ids []string, state DeliveryState) {
	if len(ids) == 0 {
		return
	}
	chosen := make(map[string]bool, len(ids))
	for _, id := range ids {
		chosen[id] = true
	}
	leaves := func(id, once string) bool {
		if chosen[id] {
			w.mark(once, state)
		}
		return chosen[id]
	}
	w.inputs = slices.DeleteFunc(w.inputs, func(m *Input) bool { return leaves(m.ID, m.Once) })
	w.asides = slices.DeleteFunc(w.asides, func(m *Input) bool { return leaves(m.ID, "") })
	w.notices = slices.DeleteFunc(w.notices, func(n Notice) bool { return leaves(n.ID, n.Once) })
}

// record writes a change to the log. The caller holds the inbox's lock.
func (a *Agent) record(c inboxChange) error {
	record, err := session.CustomRecord(inboxType, c)
	if err == nil {
		_, err = a.Log().Append(record)
	}
	return err
}

// change writes a change to the log and, if that worked, applies it.
func (a *Agent) change(c inboxChange) error {
	if err := a.record(c); err != nil {
		return err
	}
	a.inbox.apply(c)
	return nil
}

func errInboxFull(limit int, what string) error {
	return fmt.Errorf("%d %s already wait for the model, which is the limit; let it catch up, or remove some", limit, what)
}
