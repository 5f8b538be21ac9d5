package session

import (
	"fmt"
	"slices"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/leaf/cores"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// decoder reuses its memory, so each record is valid only until the next.
type decoder struct {
	store *store
	// readAhead is how many bytes to read at once, so that entries which follow each other share one read.
	readAhead int64
	held      []byte
	heldAt    int64 // in the file
	record    Record
}

func (d *decoder) line(e *Entry) (_ []byte, err error) {
	if e.offset < d.heldAt || e.offset+int64(e.size) > d.heldAt+int64(len(d.held)) {
		d.heldAt = e.offset
		if d.held, err = d.store.readOn(e, d.readAhead, d.held); err != nil {
			return nil, err
		}
	}
	return d.held[e.offset-d.heldAt:][:e.size], nil
}

func (d *decoder) decode(e *Entry) (*Record, error) {
	line, err := d.line(e)
	if err != nil {
		return nil, err
	}
	d.record = Record{}
	// An entry may have been stored before its secret was known, or by another program.
	if err := llm.Unmarshal(secret.MaskJSON(line), &d.record); err != nil {
		return nil, fmt.Errorf("entry %s is damaged: %w", e.ID, err)
	}
	return &d.record, nil
}

// decodeItems gives each item its message, on every core, and drops those that have none.
func (l *Log) decodeItems(items []Item) []Item {
	const leastShare = 256
	var reporting sync.Mutex
	cores.Share(items, leastShare, func(share []Item) {
		d := decoder{store: &l.store, readAhead: 64 << 10}
		for i := range share {
			if r, err := d.decode(share[i].Entry); err == nil {
				share[i].Message = r.asMessage()
			} else {
				reporting.Lock()
				l.reportUnusable(share[i].Entry, err)
				reporting.Unlock()
			}
		}
	})
	return slices.DeleteFunc(items, func(item Item) bool { return item.Message == nil })
}

func (l *Log) usableRecord(e *Entry) *Record {
	r, err := l.record(e)
	if err != nil {
		l.reportUnusable(e, err)
	}
	return r
}

func (l *Log) reportUnusable(e *Entry, err error) {
	l.report(damagedPart{Entry: e.ID}, "%v; the model will not see it", err)
}
