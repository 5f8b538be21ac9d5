package terminals

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func transcriptOf(cols int, chunks ...string) *transcript {
	t := newTranscript(cols, func(string) {})
	for _, chunk := range chunks {
		_, _ = t.Write([]byte(chunk))
	}
	return t
}

func TestTranscriptIsPlainText(t *testing.T) {
	for _, tt := range []struct{ name, raw, want string }{
		{"colours and titles go", "\x1b[1;31mred\x1b[0m\x1b]0;title\a\x1b]52;c;aGk=\x1b\\\r\n", "red\n"},
		{"a progress bar leaves its last state", "10%\r55%\r100%\r\ndone", "100%\ndone"},
		{"erasing", "abcdef\b\b\b\x1b[Kx", "abcx"},
		{"a line editor's insertion", "ac\b\x1b[1@b\x1b[C!", "abc!"},
		{"a line editor's wrap", "0123456789 \rabc", "0123456789abc"},
		{"a wrap after wide characters", "日本語日本 \rabc", "日本語日本abc"},
		{"a full-screen program leaves nothing", "a\r\n\x1b[?1049h\x1b[Hvim\r\n\x1b[?1049lb", "a\nb"},
		{"invalid bytes swallow nothing", "a\x9d\xe6b\tc\x00", "a\uFFFD\uFFFDb\tc"},
	} {
		var singly []string
		for i := range len(tt.raw) {
			singly = append(singly, tt.raw[i:i+1])
		}
		for _, chunks := range [][]string{{tt.raw}, singly} {
			if got := transcriptOf(10, chunks...).since(place{}).Text; got != tt.want {
				t.Errorf("%s, in %d chunks: got %q, want %q", tt.name, len(chunks), got, tt.want)
			}
		}
	}
}

func TestReaderGetsOnlyWhatIsNew(t *testing.T) {
	text, at := transcriptOf(80), place{}
	for _, step := range [][2]string{{"$ ", "$ "}, {"make\r\n1%", "make\n1%"}, {"", ""}, {"\r2%", "2%"}, {" ok\r\n", " ok\n"}} {
		_, _ = text.Write([]byte(step[0]))
		if got := text.since(at).Text; got != step[1] {
			t.Errorf("after %q: got %q, want %q", step[0], got, step[1])
		}
		at = text.end()
	}
}

func TestTranscriptKeepsItsEndAndCountsTheRest(t *testing.T) {
	text := transcriptOf(80, strings.Repeat("é", 1_000_000), "\r\nend\r\n")
	got := text.since(place{})
	if kept := utf8.RuneCountInString(got.Text); kept != keptChars || got.Missed != 1_000_005-kept || !strings.HasSuffix(got.Text, "é\nend\n") || len(text.closed) > 2*keptChars {
		t.Errorf("kept %d of %d held, missed %d", kept, len(text.closed), got.Missed)
	}
}

func TestSkippingScrolledLinesShowsTheSameScreen(t *testing.T) {
	flood := []byte("\x1b[3;5Htop\x1b[31m")
	for i := range 100 {
		flood = fmt.Appendf(flood, "%d %s\r\n", i, strings.Repeat("x", i%30))
	}
	whole, byLine := newScreen(20, 5, func([]byte) {}), newScreen(20, 5, func([]byte) {})
	defer whole.stop()
	defer byLine.stop()
	whole.write(flood)
	for line := range bytes.Lines(flood) {
		byLine.write(line)
	}
	if head, tail := visiblePart(flood, 5); len(head)+len(tail) > len(flood)/4 || whole.repaint() != byLine.repaint() {
		t.Errorf("fed %d bytes and got\n%q, want\n%q", len(head)+len(tail), whole.repaint(), byLine.repaint())
	}
}

func FuzzOutput(f *testing.F) {
	f.Add("\x1b[6n\x1b[c\x1b]11;?\a日本\r\n\x1b[?1049h")
	f.Add("x\x1b[2000000000b\x1b[2000000000I\x1b[2000000000@\x1b[2000000000C\x1b[2000000000L")
	f.Add("\x1b[2;900r\x1b[?69h\x1b[3;900s\x1b[9S\x1bM\x1b[900P")
	f.Fuzz(func(t *testing.T, raw string) {
		display := newScreen(10, 4, func([]byte) {})
		defer func() { display.stop() }()
		display.write([]byte(raw))
		display.resize(3, 2)
		for _, text := range []string{transcriptOf(10, raw).since(place{}).Text, display.snapshot().Text} {
			if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
				t.Errorf("not plain text: %q", text)
			}
		}
	})
}

func TestEncodeKey(t *testing.T) {
	for name, want := range map[string]string{
		"Escape": "\x1b", "enter": "\r", "Ctrl-X": "\x18", "ctrl+c": "\x03", "C-d": "\x04", "Ctrl-Space": "\x00", "Ctrl-[": "\x1b",
		"Up": "\x1b[A", "ArrowLeft": "\x1b[D", "Ctrl-Right": "\x1b[1;5C", "Page-Down": "\x1b[6~", "F1": "\x1bOP", "F12": "\x1b[24~",
		"Shift-Tab": "\x1b[Z", "Alt-b": "\x1bb", "Alt--": "\x1b-", "G": "G", "-": "-", "é": "é",
		"": "", "Hyper-X": "", "Ctrl-é": "", "Ctrl-": "", "wq": "",
	} {
		if got, err := encodeKey(name, false); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", name, got, err, want)
		}
	}
	if got, _ := encodeKey("Up", true); got != "\x1bOA" {
		t.Errorf("Up in application mode is %q", got)
	}
}

func TestEchoIsMaskedWhileItArrives(t *testing.T) {
	const typed = "sleep 1; echo done; ls"
	for i := range len(typed) + 1 {
		if got := withoutEcho(typed[:i], []string{typed}); strings.Contains(got, "done") {
			t.Errorf("%q gave %q", typed[:i], got)
		}
	}
	if got := withoutEcho(typed+"\ndone\n", []string{typed}); !strings.HasSuffix(got, "\ndone\n") {
		t.Errorf("the real output is masked: %q", got)
	}
}

func TestTypedRuns(t *testing.T) {
	got := typedRuns([]byte("huntx\x7fer2\r\x1bOA\x1b[200~pasté\x1b[201~\ty"))
	if want := []string{"hunter2", "pasté", "y"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
