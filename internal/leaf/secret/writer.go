package secret

import (
	"bytes"
	"io"
)

// minHeld is the shortest beginning of a secret that a Writer holds back.
// Shorter ones end ordinary prompts too often, and give little away.
const minHeld = 4

// Writer masks a stream, however it is cut into writes. It holds back an ending
// that may be the start of a secret until the next write shows whether it is.
type Writer struct {
	out     io.Writer
	pending Pending
	// refreshes is set for a command's output.
	refreshes bool
}

// Pending is the possible start of a secret at the end of a stream so far.
type Pending struct {
	Bytes []byte `json:"bytes"`
	// Sent is how many of them were written out already.
	Sent int `json:"sent"`
}

// NewWriter returns a Writer to out. Call Flush at the stream's end.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// NewCommandWriter is [NewWriter] for a command, which may change a watched file and then print its settings.
func NewCommandWriter(out io.Writer) *Writer { return &Writer{out: out, refreshes: true} }

// ResumeWriter returns a Writer that goes on where another was suspended.
func ResumeWriter(out io.Writer, pending Pending) *Writer { return &Writer{out: out, pending: pending} }

// Suspend takes what is held back, for [ResumeWriter].
func (w *Writer) Suspend() Pending {
	pending := w.pending
	w.pending = Pending{}
	return pending
}

func (w *Writer) Write(p []byte) (int, error) {
	if w.refreshes && bytes.IndexByte(p, '=') >= 0 {
		Refresh()
	}
	data := p
	if len(w.pending.Bytes) > 0 {
		w.pending.Bytes = append(w.pending.Bytes, p...) // kept, so that a flood does not allocate for each write
		data = w.pending.Bytes
	}
	return len(p), w.send(data, false)
}

// Flush writes what is held back.
func (w *Writer) Flush() error { return w.send(w.pending.Bytes, true) }

func (w *Writer) send(data []byte, last bool) (err error) {
	f, text, sent := current(), view(data), w.pending.Sent
	write := func(p []byte) {
		if len(p) > 0 && err == nil {
			_, err = w.out.Write(p)
		}
	}
	hold := len(text)
	if !last {
		hold = f.unfinished(text, 0)
	}
	var masked []byte
	for m, found := f.next(text, 0); found && m.start < hold; m, found = f.next(text, m.end) {
		if early := sent - m.start; early > 0 {
			m.start, m.offset = m.start+early, m.offset+early
		}
		masked = append(append(masked, text[sent:m.start]...), m.mask()...)
		sent = m.end
		if hold < m.end {
			hold = f.unfinished(text, m.end)
		}
	}
	upTo := max(hold, sent)
	if len(text)-hold < minHeld {
		upTo = len(text)
	}
	if masked == nil {
		write(data[sent:upTo])
	} else {
		write(append(masked, data[sent:upTo]...))
	}
	w.pending = Pending{append(w.pending.Bytes[:0], data[hold:]...), upTo - hold}
	return err
}
