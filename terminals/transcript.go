package terminals

import (
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	keptChars     = 256 << 10
	restoredChars = 64 << 10
	// maxOpenLine is how long a line may grow and still be overwritten.
	maxOpenLine = 16 << 10
)

// transcript is a terminal's output as plain text. The last line stays open to
// carriage returns and erasures, so a progress bar or an edited command leaves
// only its final form. Full-screen programs leave nothing. Its owner locks it.
type transcript struct {
	io.Writer // takes raw output

	closed  []rune // the end of all finished lines
	dropped int    // characters that went before closed
	line    []rune
	column  int
	cols    int // where lines wrap; zero if they do not

	fullScreen bool
	// held, if set, marks where the output starts that readers may not see yet.
	held *place
	// onCommand hears operating system commands, such as a shell's marks.
	onCommand func(data string)
}

// place is how far a reader has got.
type place struct {
	offset int    // of the line that was open
	seen   string // what that line held
}

type parserWriter struct{ *ansi.Parser }

func (p parserWriter) Write(data []byte) (int, error) {
	for _, b := range data {
		p.Advance(b)
	}
	return len(data), nil
}

func newTranscript(cols int, onCommand func(data string)) *transcript {
	t := &transcript{cols: cols, onCommand: onCommand}
	parser := ansi.NewParser()
	parser.SetDataSize(256)
	parser.SetHandler(ansi.Handler{
		Print: t.print, Execute: t.control, HandleCsi: t.sequence,
		HandleOsc: func(_ int, data []byte) { t.onCommand(string(data)) },
		HandleEsc: func(cmd ansi.Cmd) { t.fullScreen = t.fullScreen && cmd != 'c' },
	})
	t.Writer = transform.NewWriter(parserWriter{parser}, unicode.UTF8.NewDecoder())
	return t
}

func (t *transcript) print(r rune) {
	if t.fullScreen || r >= 0x7f && r < 0xa0 {
		return
	}
	for len(t.line) <= t.column {
		t.line = append(t.line, ' ')
	}
	t.line[t.column] = r
	if t.column++; t.column >= maxOpenLine {
		t.closeLine()
	}
}

func (t *transcript) control(b byte) {
	switch {
	case t.fullScreen:
	case b == '\n':
		t.line = append(t.line, '\n')
		t.closeLine()
	case b == '\r':
		t.column = t.rowStart()
	case b == '\b':
		t.column = max(t.column-1, 0)
	case b == '\t':
		t.print('\t')
	}
}

// rowStart is where in the open line the cursor's row on the screen starts.
func (t *transcript) rowStart() int {
	start, cells := 0, 0
	if t.cols == 0 || 2*t.column <= t.cols {
		return 0
	}
	for i, r := range t.line[:min(t.column, len(t.line))] {
		width := 1
		if r > 0x7f {
			width = ansi.StringWidthWc(string(r))
		}
		if cells += width; cells > t.cols {
			start, cells = i, width
		}
	}
	return start
}

func (t *transcript) sequence(cmd ansi.Cmd, params ansi.Params) {
	n, _, _ := params.Param(0, 0)
	if cmd.Prefix() == '?' && (cmd.Final() == 'h' || cmd.Final() == 'l') && (n == 47 || n == 1047 || n == 1049) {
		t.fullScreen = cmd.Final() == 'h'
	}
	if t.fullScreen {
		return
	}
	count, at := min(max(n, 1), maxSize), min(t.column, len(t.line))
	switch cmd {
	case 'C':
		t.column = min(t.column+count, maxOpenLine)
	case 'D':
		t.column = max(t.column-count, 0)
	case 'G':
		t.column = t.rowStart() + count - 1
	case 'K':
		if n != 0 {
			at = t.rowStart()
		}
		t.line = t.line[:at]
	case 'P':
		t.line = slices.Delete(t.line, at, min(at+count, len(t.line)))
	case '@':
		t.line = slices.Insert(t.line, at, slices.Repeat([]rune{' '}, min(count, max(maxOpenLine-len(t.line), 0)))...)
	case 'A', 'B', 'E', 'F', 'H', 'd', 'f': // the cursor leaves the line
		if len(t.line) > 0 {
			t.control('\n')
		}
	}
}

func (t *transcript) closeLine() {
	t.closed = append(t.closed, t.line...)
	t.line, t.column = t.line[:0], 0
	if excess := len(t.closed) - keptChars; excess > keptChars/2 {
		t.closed, t.dropped = slices.Delete(t.closed, 0, excess), t.dropped+excess
	}
}

// restore starts the transcript with the end of an earlier one.
func (t *transcript) restore(text string) {
	runes := []rune(text)
	runes = runes[max(len(runes)-restoredChars, 0):]
	open := len(runes)
	for open > 0 && runes[open-1] != '\n' {
		open--
	}
	t.closed, t.line = runes[:open:open], runes[open:]
	t.column = len(t.line)
}

// end is the place of a reader who has seen everything.
func (t *transcript) end() place {
	if t.held != nil {
		return *t.held
	}
	return place{t.dropped + len(t.closed), string(t.line)}
}

// closedSince returns the finished lines from an offset on, and how many characters of them are gone.
func (t *transcript) closedSince(offset int) (text string, missed int) {
	end := t.end().offset
	start := min(max(offset, t.dropped, end-keptChars), end)
	if start < end {
		text = string(t.closed[start-t.dropped : end-t.dropped])
	}
	return text, start - offset
}

// since returns what a reader at p has not seen. A line that was rewritten comes again whole.
func (t *transcript) since(p place) Output {
	text, missed := t.closedSince(p.offset)
	text, continued := strings.CutPrefix(text+t.end().seen, p.seen)
	return Output{Text: text, Missed: missed, rewritten: !continued}
}

// hold hides further output until release.
func (t *transcript) hold() {
	end := t.end()
	t.held = &end
}

// release shows the held output, once each of its lines has been through edit.
func (t *transcript) release(edit func(line string) string) {
	if t.held == nil {
		return
	}
	start := max(t.held.offset-t.dropped, 0)
	text := string(t.closed[start:])
	t.closed, t.held = t.closed[:start], nil
	for line := range strings.Lines(text) {
		t.closed = append(t.closed, []rune(edit(strings.TrimSuffix(line, "\n"))+"\n")...)
	}
	t.line = []rune(edit(string(t.line)))
	t.column = len(t.line)
}

// Output is text that a terminal or a shell printed, without control sequences.
type Output struct {
	Text string
	// Missed counts the characters before Text that are no longer kept.
	Missed int

	rewritten bool // Text starts with a new form of a line that the reader has seen
}
