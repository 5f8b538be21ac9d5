package program

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/pi-dsh/pi-dsh/internal/testing/mutants"
)

const fuzzMarker = "\x1eMARK"

// overheard keeps all that a runner's output was sorted into.
type overheard struct {
	logs     []byte
	messages []*message
}

func (o *overheard) printed(text []byte) { o.logs = append(o.logs, text...) }
func (o *overheard) fits([]byte) bool    { return true }
func (o *overheard) said(m *message)     { o.messages = append(o.messages, m) }

func overhear(stdout io.Reader) *overheard {
	var o overheard
	demultiplex(stdout, fuzzMarker, &o)
	return &o
}

// However a pipe cuts the output, it is sorted alike; and a message survives whatever is printed between its frames.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("a line\n"), "note", uint8(3))
	f.Add([]byte("\x1eMAR"), "世界\n", uint8(0))
	f.Add([]byte(fuzzMarker+`!{"type":"done"}`+"\n"+fuzzMarker+"+{\n"+fuzzMarker+".\n"+fuzzMarker+"\n"+fuzzMarker), "", uint8(200))
	for i, parts := range mutants.Of(300, "a line\n"+fuzzMarker+`+{"type":`+"\n"+fuzzMarker+`."done"}`+"\n", "\x1eMAR text\n", "a \"note\" 世界") {
		f.Add([]byte(parts[i%2]), parts[2], uint8(i))
	}
	f.Fuzz(func(t *testing.T, printed []byte, note string, chunk uint8) {
		whole, trickled := overhear(bytes.NewReader(printed)), overhear(iotest.OneByteReader(bytes.NewReader(printed)))
		if !bytes.Equal(whole.logs, trickled.logs) || len(whole.messages) != len(trickled.messages) {
			t.Fatalf("whole: %+v; a byte at a time: %+v", whole, trickled)
		}
		if bytes.Contains(printed, []byte(fuzzMarker)) {
			return // a real marker is random, so no program prints it
		}
		note = strings.ToValidUTF8(note, "?")
		encoded, err := json.Marshal(message{Type: typeNote, Text: note})
		if err != nil {
			t.Fatal(err)
		}
		var stdout, logs []byte
		for piece := range slices.Chunk(encoded, int(chunk)+1) {
			stdout, logs = slices.Concat(stdout, printed, []byte(fuzzMarker), []byte{flagMore}, piece, []byte("\n")), append(logs, printed...)
		}
		got := overhear(iotest.HalfReader(bytes.NewReader(append(stdout, fuzzMarker+string(flagLast)+"\n"...))))
		if !bytes.Equal(got.logs, logs) || len(got.messages) != 1 || got.messages[0].Text != note {
			t.Fatalf("%q was sorted into %+v", stdout, got)
		}
	})
}
