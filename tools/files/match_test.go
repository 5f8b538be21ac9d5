package files

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/testing/mutants"
)

func TestApplyEdits(t *testing.T) {
	for _, tt := range []struct {
		name, content string
		edits         []replacement
		want          string
	}{
		{"each is located in the original", "a b", []replacement{{"b", "a", false}, {"a", "b", false}}, "b a"},
		{"neighbours do not overlap", "ab", []replacement{{"a", "1", false}, {"b", "2", false}}, "12"},
		{"dollars are text", "x", []replacement{{"x", "$1$&", false}}, "$1$&"},
		{"a line is deleted", "a\r\nb\r\nc", []replacement{{"b\n", "", false}}, "a\r\nc"},
		{"LF matches CRLF", "a\r\nb\r\n", []replacement{{"a\nb", "x\ny\nz", false}}, "x\r\ny\r\nz\r\n"},
		{"CRLF matches LF", "a\nb\n", []replacement{{"a\r\nb", "x\r\ny", false}}, "x\ny\n"},
		{"a match may start at an ending", "a\r\nb\r\n", []replacement{{"\nb", "", false}}, "a\r\n"},
		{"mixed endings stay", "a\r\nb\nc\r\nd\n", []replacement{{"a\nb\nc\nd\n", "a\nB\nC\nd\n", false}}, "a\r\nB\nC\r\nd\n"},
		{"an added last line follows the one before", "a\r\nb", []replacement{{"b", "b\nc", false}}, "a\r\nb\r\nc"},
		{"CR endings stay", "a\rb\r", []replacement{{"a\nb", "a\nx\nb", false}}, "a\rx\rb\r"},
		{"bytes that are not UTF-8 stay", "caf\xe9 “a”\n", []replacement{{`"a"`, "b", false}}, "caf\xe9 b\n"},
		{"exact beats loose", "“a” \"a\"", []replacement{{`"a"`, "b", false}}, "“a” b"},
		{"typography matches ASCII", "it’s\u00a0a—b … end  \n", []replacement{{"it's a-b ...", "x", false}}, "x end  \n"},
		{"ASCII matches typography", "say \"hi\"\n", []replacement{{"“hi”", "x", false}}, "say x\n"},
		{"decomposed matches composed", "cafe\u0301 ﬁn\n", []replacement{{"café fin", "x", false}}, "x\n"},
		{"loose context keeps its bytes", "“a”  \r\nb \n‘c’\t\n", []replacement{{"\"a\"\nb\n'c'\n", "\"a\"\nB\n'c'\n", false}}, "“a”  \r\nB\n‘c’\t\n"},
		{"surplus trailing blanks", "a\nb", []replacement{{"a \nb  ", "x", false}}, "x"},
		{"indentation at the end", "a \n  b\n", []replacement{{"a\n  ", "x\n\t", false}}, "x\n\tb\n"},
	} {
		if got, _, err := replaceIn(tt.content, tt.edits); got != tt.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", tt.name, got, err, tt.want)
		}
	}
}

func TestApplyEditsRefuses(t *testing.T) {
	for _, tt := range []struct {
		content string
		edits   []replacement
		want    string
	}{
		{"a", nil, "edits is empty"},
		{"a", []replacement{{"", "b", false}}, "edits[0].oldText is empty"},
		{"a", []replacement{{"a", "b", false}, {"z", "y", false}}, "edits[1].oldText is not in the file"},
		{"x\ny\nx\n", []replacement{{"x", "z", false}}, "more than once (lines 1, 3)"},
		{"aaa", []replacement{{"aa", "b", false}}, "more than once"},
		{"“a”\n„a“\n", []replacement{{`"a"`, "b", false}}, "more than once (lines 1, 2)"},
		{"abc", []replacement{{"bc", "1", false}, {"ab", "2", false}}, "edits[1] and edits[0] overlap"},
		{"a\r\n", []replacement{{"a\r\n", "a\n", false}}, "change nothing"},
		{"a == b\n", []replacement{{"a = ", "c = ", false}}, "not in the file"},
		{"ﬁn\n", []replacement{{"in", "x", false}}, "not in the file"},
		{"caf\xe9 old\n", []replacement{{"caf\uFFFD old", "caf\uFFFD new", false}}, "not UTF-8"},
		{"a\n", []replacement{{"  ", "x", false}}, "not in the file"},
		{"\nif x {\n\ty\n}\n", []replacement{{"if x {\n    y\n}", "", false}}, `differs at line 3, which is "\ty"`},
	} {
		if _, _, err := replaceIn(tt.content, tt.edits); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%+v in %q: got %v, want %q", tt.edits, tt.content, err, tt.want)
		}
	}
}

// However a file is dressed, changing one line of a quoted run changes that line alone.
func TestEditTouchesOnlyWhatChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for range 2000 {
		count := 1 + random.IntN(8)
		var stored, quoted, endings []string
		for i := range count {
			endings = append(endings, pick("\n", "\r\n"))
			stored = append(stored, fmt.Sprintf("<%d>%s%s日本%s%s", i, pick(`"`, "“", "„"), pick("-", "—", "−"), pick("", " ", "\t\u00a0"), endings[i]))
			quoted = append(quoted, fmt.Sprintf("<%d>\"-日本\n", i))
		}
		from := random.IntN(count)
		to := from + 1 + random.IntN(count-from)
		changed := from + random.IntN(to-from)
		mark, old := pick("", bom), strings.Join(quoted[from:to], "")
		content := mark + strings.Join(stored, "")
		quoted[changed] = pick("", "new\n", "one\ntwo\n")
		stored[changed] = strings.ReplaceAll(quoted[changed], "\n", endings[changed])
		edit := replacement{old, strings.Join(quoted[from:to], ""), false}
		if got, _, err := replaceIn(content, []replacement{edit}); got != mark+strings.Join(stored, "") || err != nil {
			t.Fatalf("%+v in %q: got %q, %v", edit, content, got, err)
		}
	}
}

func FuzzApplyEdits(f *testing.F) {
	f.Add("a\r\nb\n", "a\nb", "c\n")
	f.Add(bom+"“é” \nﬁ", "\"e\u0301\"\nfi ", "")
	f.Add("a\r\r\n\xff ", "\n\xff", "\r")
	for _, parts := range mutants.Of(500, "a = 1\r\n“b” \n\tﬁ\xe9 x\n", "1\n\"b\"\n\tfi", "2\n\"b\"\né") {
		f.Add(parts[0], parts[1], parts[2])
	}
	f.Fuzz(func(t *testing.T, content, old, updated string) {
		got, _, err := replaceIn(content, []replacement{{old, updated, false}})
		if err == nil && utf8.ValidString(content) && utf8.ValidString(old) && utf8.ValidString(updated) && !utf8.ValidString(got) {
			t.Errorf("a character was split: %q", got)
		}
		plain := !strings.ContainsAny(content+"."+old+"."+updated, "\r"+bom) && !strings.Contains(updated, "\uFFFD")
		if at := strings.Index(content, old); plain && old != "" && old != updated && at >= 0 && at == strings.LastIndex(content, old) {
			if want := strings.Replace(content, old, updated, 1); got != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		}
	})
}
