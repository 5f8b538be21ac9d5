package editor

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
)

func press(e *Editor, names string) {
	bound, _ := keys.Load("")
	for name := range strings.FieldsSeq(names) {
		key, _ := keys.Press(name)
		if len(name) == 1 {
			key.Text = name
		}
		e.Key(bound, key)
	}
}

func TestKeys(t *testing.T) {
	for _, tt := range []struct{ name, text, keys, want string }{
		{"a family is one character", "a👨‍👩‍👧e\u0301", "backspace backspace", "a|"},
		{"words stop at punctuation", "see foo.bar", "alt+b alt+b", "see foo|.bar"},
		{"cuts in a row are yanked together", "one two three", "ctrl+w ctrl+w home ctrl+y", "two three|one "},
		{"an earlier cut can be swapped in", "one two", "ctrl+w left ctrl+w ctrl+y alt+y", "two| "},
		{"cutting at a line's end joins lines", "a\nb", "up ctrl+k", "a|b"},
		{"undo goes a word at a time", "", "a b c ctrl+-", "|"},
		{"the column is kept in cells", "世界世界\n.\nabcd", "up up", "世界|世界\n.\nabcd"},
		{"wrapped rows are rows", "aaaa bbbb cccc dddd eeee", "up", "aaaa| bbbb cccc dddd eeee"},
		{"jump", "a-b-c", "home ctrl+] - ctrl+] -", "a-b|-c"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			var e Editor
			e.SetText(tt.text)
			e.View("", 22, 5)
			press(&e, tt.keys)
			if got := e.buffer[:e.caret] + "|" + e.buffer[e.caret:]; got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestAnAtomIsWholeOrGone(t *testing.T) {
	var e Editor
	long := strings.Repeat("line\n", 50)
	e.Paste(long)
	e.Attach("a.png", api.Block{Type: api.BlockImage})
	e.Insert("\x000\x00[pasted 50 lines]")
	if want := long + "[image a.png]0[pasted 50 lines]"; e.Text() != want {
		t.Errorf("typed text was taken for an atom: %q", e.Text())
	}
	e.Rewrite("now [image a.png]")
	if len(e.Images()) != 1 {
		t.Error("the image did not survive the external editor")
	}
	if press(&e, "backspace"); e.Text() != "now " || len(e.Images()) != 0 {
		t.Errorf("after a backspace: %q", e.Text())
	}
}

func TestAnyKeysLeaveAValidEditor(t *testing.T) {
	names := strings.Fields("left right up down home end alt+b alt+f backspace delete ctrl+w alt+d ctrl+u ctrl+k ctrl+y alt+y ctrl+- ctrl+] 0 1")
	texts := []string{"word ", "世界", "🎉", "e\u0301", "\u0301", "\u0600", "\n", "\t", strings.Repeat("x\n", 20)}
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		var e Editor
		width := rapid.IntRange(6, 30).Draw(t, "width")
		t.Repeat(map[string]func(*rapid.T){
			"key":   func(t *rapid.T) { press(&e, rapid.SampledFrom(names).Draw(t, "key")) },
			"paste": func(t *rapid.T) { e.Paste(rapid.SampledFrom(texts).Draw(t, "text")) },
			"": func(t *rapid.T) {
				lines, caret := e.View("", width, 4)
				if caret.X >= width || caret.Y >= len(lines) || strings.Count(e.buffer[:e.caret], atomMark)%2 != 0 {
					t.Fatalf("the caret is at %v, byte %d of %q", caret, e.caret, e.buffer)
				}
				if text := e.Text(); !utf8.ValidString(text) || strings.Contains(text, atomMark) {
					t.Fatalf("the text is %q", text)
				}
			},
		})
	})
}

func TestHistoryFile(t *testing.T) {
	prompts, err := ReadPrompts("testdata/history.jsonl")
	if want := []string{"fix the test", "two\nlines", "after damage"}; err != nil || !slices.Equal(prompts, want) {
		t.Errorf("read %q, %v", prompts, err)
	}
	path := filepath.Join(t.TempDir(), "new", "history.jsonl")
	long := strings.Repeat("x", maxSavedPrompt-1)
	for i := range 20 {
		if err := SavePrompt(path, long+string(rune('a'+i))); err != nil {
			t.Fatal(err)
		}
	}
	prompts, _ = ReadPrompts(path)
	if info, _ := os.Stat(path); info.Size() > maxHistoryBytes || prompts[len(prompts)-1] != long+"t" {
		t.Errorf("%d prompts in %d bytes", len(prompts), info.Size())
	}
}

func TestBrowsingHistoryLosesNoText(t *testing.T) {
	var e Editor
	var h History
	h.Load([]string{"older", "newer"})
	e.Insert("draft")
	h.Browse(&e, 1)
	e.Insert(", amended")
	for i, step := range []struct {
		older int
		want  string
	}{{1, "older"}, {-1, "newer, amended"}, {-1, "draft"}, {1, "newer, amended"}} {
		if h.Browse(&e, step.older); e.Text() != step.want {
			t.Errorf("step %d shows %q, want %q", i, e.Text(), step.want)
		}
	}
	h.Add(e.Take().Text())
	h.Browse(&e, 1)
	if h.Browse(&e, 1); e.Text() != "newer" {
		t.Errorf("after sending, the recalled prompt is %q", e.Text())
	}
}

func TestCompletingStopsAtAnAtom(t *testing.T) {
	var e Editor
	e.Attach("a.png", api.Block{Type: api.BlockImage})
	e.Insert("ab")
	if e.Complete(len(e.BeforeCaret()), " abc"); e.Text() != "[image a.png] abc" || len(e.Images()) != 1 {
		t.Errorf("completed to %q", e.Text())
	}
}
