package program

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"runtime"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// The protocol, which the goja, Node and Python runners all speak.
//
// Descriptor 3 carries the host's messages, one JSON value to a line. The host
// closes descriptor 4, by intent or by dying, to ask where the program is; the
// runner answers, and after the grace ends its own process group.
//
// A runner's messages share stdout with whatever the program prints. Each is cut
// into frames: a marker that is random for each process, a flag, a piece of JSON
// and a newline. A frame is one write within PIPE_BUF, so no other writer can
// split it, and everything outside frames is the logs, in true order.
const (
	inputFD    = 3
	lifelineFD = 4

	flagMore = '+' // the message goes on in the next frame
	flagLast = '.'
	flagSole = '!' // a whole message, which may interrupt another

	// settingsEnv carries a runner's settings, as JSON.
	settingsEnv = "PI_DSH_PROGRAM"
)

type settings struct {
	Marker      string `json:"marker"`
	ChunkBytes  int    `json:"chunkBytes"`
	GraceMs     int64  `json:"graceMs"`
	SyncMs      int64  `json:"syncMs"`
	MemoryBytes int    `json:"memoryBytes"`
	// Mark is the variable that a runner sets for what the program starts.
	Mark proc.Mark `json:"mark"`
}

// chunkBytes leaves room within PIPE_BUF for the rest of a frame.
func chunkBytes() int {
	if runtime.GOOS == "linux" {
		return 4096 - 64
	}
	return 512 - 64
}

type runMessage struct {
	Type    string          `json:"type"`
	Code    string          `json:"code"`
	Prelude string          `json:"prelude,omitempty"`
	Data    json.RawMessage `json:"data,omitempty"`
	BigInts []bigInt        `json:"bigInts,omitempty"`
	// Kept says that the process goes on after this program.
	Kept bool `json:"kept,omitempty"`
}

type replyMessage struct {
	Type    string          `json:"type"`
	ID      int             `json:"id"`
	Value   json.RawMessage `json:"value,omitempty"`
	BigInts []bigInt        `json:"bigInts,omitempty"`
	Error   *replyError     `json:"error,omitempty"`
}

type replyError struct {
	Message string `json:"message"`
	Code    string `json:"code,omitempty"`
}

// The types of a runner's messages.
const (
	typeCall = "call"
	typeNote = "note"
	// typeReturned says that the body has ended, and typeDone that all it started has too.
	typeReturned = "returned"
	typeDone     = "done"
)

// message is anything that a runner says. Type comes first on the wire.
type message struct {
	Type string `json:"type"`
	// Waiting is how many calls the runner has no answer to. The host's own
	// count depends on how fast it answers; this one only on the program.
	Waiting int `json:"waiting,omitempty"`

	ID   int             `json:"id,omitempty"`
	Name string          `json:"name,omitempty"`
	Args json.RawMessage `json:"args,omitempty"`
	Text string          `json:"text,omitempty"`

	Value   json.RawMessage `json:"value,omitempty"`
	Failure *report         `json:"failure,omitempty"`
	// Broken means that the process can run no further program.
	Broken bool `json:"broken,omitempty"`
}

type report struct {
	Failure
	Stack string `json:"stack,omitempty"`
}

// listener takes what a runner writes to stdout.
type listener interface {
	printed(text []byte)
	// fits reports whether a message that starts so may grow further.
	fits(start []byte) bool
	said(m *message)
}

// demultiplex sorts a runner's stdout into logs and messages, until it ends.
func demultiplex(stdout io.Reader, marker string, to listener) {
	scanner := bufio.NewScanner(stdout)
	scanner.Buffer(make([]byte, 64<<10), 1<<30)
	scanner.Split(splitFrames([]byte(marker)))
	var partial []byte
	refused := false
	for scanner.Scan() {
		frame, framed := bytes.CutPrefix(scanner.Bytes(), []byte(marker))
		if !framed || len(frame) == 0 {
			to.printed(frame)
			continue
		}
		flag, piece := frame[0], frame[1:]
		if flag == flagSole {
			deliver(piece, to)
			continue
		}
		if !refused {
			partial = append(partial, piece...)
			refused = !to.fits(partial)
		}
		if flag == flagLast {
			if !refused {
				deliver(partial, to)
			}
			partial, refused = nil, false
		}
	}
}

func deliver(encoded []byte, to listener) {
	var m message
	if err := json.Unmarshal(encoded, &m); err != nil {
		m = message{Type: typeDone, Broken: true, Failure: &report{Failure: *failf(Protocol, "the runner sent a message that cannot be read: %v", err)}}
	}
	to.said(&m)
}

// splitFrames yields frames, without their newline, and the text between them.
func splitFrames(marker []byte) bufio.SplitFunc {
	return func(data []byte, atEOF bool) (int, []byte, error) {
		text := bytes.Index(data, marker)
		if text == 0 {
			if end := bytes.IndexByte(data, '\n'); end >= 0 {
				return end + 1, data[:end], nil
			}
			return 0, nil, nil
		}
		if text < 0 {
			text = len(data)
			// The marker's first byte occurs nowhere else in it.
			if last := bytes.LastIndexByte(data, marker[0]); !atEOF && last >= 0 && bytes.HasPrefix(marker, data[last:]) {
				text = last
			}
		}
		if text == 0 {
			return 0, nil, nil
		}
		return text, data[:text], nil
	}
}
