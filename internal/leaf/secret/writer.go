package secret

import (
	"bytes"
	"io"
	"strings"
)

const (
	// minHeld is the shortest beginning of a secret that a Writer holds back.
	// Shorter ones end ordinary prompts too often, and give little away.
	minHeld = 4
	// maxSearches bounds the searches for one name, which a command may print on every line.
	maxSearches = 3
	// maxNames and maxValueBytes bound the memory and the time that output full of settings takes.
	maxNames, maxValueBytes = 1000, 500
)

// Writer masks a stream, however it is cut into writes. It holds back an ending
// that may be the start of a secret until the next write shows whether it is.
type Writer struct {
	out     io.Writer
	pending Pending
	// search is set for a command's output, and searches counts its calls by the name that caused them.
	search   func()
	searches map[string]int
}

// Pending is the possible start of a secret at the end of a stream so far.
type Pending struct {
	Bytes []byte `json:"bytes"`
	// Sent is how many of them were written out already.
	Sent int `json:"sent"`
}

// NewWriter returns a Writer to out. Call Flush at the stream's end.
func NewWriter(out io.Writer) *Writer { return &Writer{out: out} }

// NewCommandWriter is [NewWriter] for a command, which may write a file of settings and then print them.
// search looks for new files to [Watch], and is called before a setting such as API_TOKEN=... goes out unmasked.
func NewCommandWriter(out io.Writer, search func()) *Writer {
	return &Writer{out: out, search: search, searches: map[string]int{}}
}

// Resume has a new Writer go on where another was suspended.
func (w *Writer) Resume(pending Pending) { w.pending = pending }

// Suspend takes what is held back, for [Writer.Resume].
func (w *Writer) Suspend() Pending {
	pending := w.pending
	w.pending = Pending{}
	return pending
}

func (w *Writer) Write(p []byte) (int, error) {
	if w.search != nil && bytes.IndexByte(p, '=') >= 0 {
		Refresh()
		if w.showsUnknownSetting(view(p)) {
			w.search()
			MaskKept()
		}
	}
	data := p
	if len(w.pending.Bytes) > 0 {
		w.pending.Bytes = append(w.pending.Bytes, p...) // kept, so that a flood does not allocate for each write
		data = w.pending.Bytes
	}
	return len(p), w.send(data, false)
}

// showsUnknownSetting reports whether text gives a value that is not masked to a name in capitals that says it is secret.
func (w *Writer) showsUnknownSetting(text string) (shows bool) {
	for {
		before, after, found := strings.Cut(text, "=")
		if !found {
			return shows
		}
		text = after
		name := strings.TrimRight(nameAtEnd(strings.TrimSuffix(before, " ")), "0123456789_") // numbered names count as one
		if len(name) < len("KEY") {
			continue
		}
		count := w.searches[name]
		if count == maxSearches {
			continue
		}
		if len(w.searches) == maxNames {
			clear(w.searches)
		}
		// A line that is cut short may go on in the next write.
		value, _, whole := strings.Cut(after[:min(len(after), maxValueBytes)], "\n")
		_, masked := current().next(value, 0)
		if password, _ := urlPassword(value); !IsName(name) && password == "" {
			w.searches[strings.Clone(name)] = maxSearches
		} else if !masked && (!whole || len(value) >= minLength) {
			w.searches[strings.Clone(name)], shows = count+1, true
		}
	}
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
