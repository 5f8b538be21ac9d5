package files

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const (
	bom = "\uFEFF"
	// notUTF8 is what the model is shown for bytes that are not UTF-8.
	notUTF8 = "\uFFFD"
)

type replacement struct {
	OldText string `json:"oldText"`
	NewText string `json:"newText"`
	All     bool   `json:"replaceAll,omitempty"`
}

// span is the bytes of the original that edit number `edit` replaces.
type span struct{ start, end, edit int }

// replaceIn makes all the replacements in body or none, and counts them. Each is located in
// the original, so none sees the work of another.
func replaceIn(body string, edits []replacement) (string, int, error) {
	if len(edits) == 0 {
		return "", 0, errors.New("edits is empty; give at least one {oldText, newText}")
	}
	// A lone CR ends lines only in a file that has no other ending.
	endsInCR := strings.Contains(body, "\r") && !strings.Contains(body, "\n")
	plain := func(s string) string {
		if s = unixEndings(s); endsInCR {
			s = strings.ReplaceAll(s, "\r", "\n")
		}
		return s
	}
	if endsInCR {
		body = strings.ReplaceAll(body, "\r", "\n")
	}
	doc := newDocument(body)
	var spans []span
	for i, edit := range edits {
		if edit.All {
			if every := doc.locateAll(plain(edit.OldText), i); len(every) > 0 {
				spans = append(spans, every...)
				continue
			}
		}
		found, err := doc.locate(plain(edit.OldText))
		if err != nil {
			return "", 0, fmt.Errorf("edits[%d].oldText %w", i, err)
		}
		spans = append(spans, span{found.start, found.end, i})
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })

	var out strings.Builder
	out.Grow(len(body))
	done := 0
	for i, s := range spans {
		if s.start < done {
			return "", 0, fmt.Errorf("edits[%d] and edits[%d] overlap; join them into one", spans[i-1].edit, s.edit)
		}
		out.WriteString(body[done:s.start])
		from := out.Len()
		doc.rewrite(&out, s, plain(edits[s.edit].OldText), plain(edits[s.edit].NewText))
		if old := body[s.start:s.end]; !utf8.ValidString(old) && strings.Count(out.String()[from:], notUTF8) > strings.Count(old, notUTF8) {
			return "", 0, fmt.Errorf("edits[%d] would overwrite bytes that are not UTF-8 with %s, which only stands for them; quote just the text beside them, or use iconv in bash", s.edit, notUTF8)
		}
		done = s.end
	}
	out.WriteString(body[done:])
	result := out.String()
	if result == body {
		return "", 0, errors.New("the edits change nothing (line endings are always kept; use write to convert them)")
	}
	if endsInCR {
		result = strings.ReplaceAll(result, "\n", "\r")
	}
	return result, len(spans), nil
}

func unixEndings(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

// document is a text and the two views in which oldText is sought. Each view
// has the same lines as the text, so a line number leads back to it.
type document struct {
	text  string
	exact string
	loose func() string
}

func newDocument(body string) document {
	exact := unixEndings(body)
	return document{body, exact, sync.OnceValue(func() string { return loosen(exact) })}
}

// locate finds the one place of old. Its errors complete the words "oldText …".
func (d document) locate(old string) (span, error) {
	if old == "" {
		return span{}, errors.New("is empty; to insert, quote a neighbouring line and repeat it in newText")
	}
	var found []span
	for _, at := range occurrences(d.exact, old) {
		start, _, column := d.lineAt(d.exact, at)
		end, _, endColumn := d.lineAt(d.exact, at+len(old))
		found = append(found, span{start: start + column, end: end + endColumn})
	}
	if len(found) == 0 {
		found = d.locateLoosely(old)
	}
	switch len(found) {
	case 0:
		return span{}, errors.New("is not in the file" + d.nearMiss(old))
	case 1:
		return found[0], nil
	}
	var lines []string
	for _, s := range found {
		lines = append(lines, strconv.Itoa(d.lineNumber(s.start)))
	}
	if len(lines) == enoughOccurrences {
		lines = append(lines, "…")
	}
	return span{}, fmt.Errorf("occurs more than once (lines %s); add the text around it until it is unique, or copy it exactly and set replaceAll", strings.Join(lines, ", "))
}

// locateAll finds each exact match of old, from left to right, in one pass over the text.
func (d document) locateAll(old string, edit int) (found []span) {
	inView, inText := 0, 0
	advance := func(length int) int {
		for range length {
			if strings.HasPrefix(d.text[inText:], "\r\n") {
				inText++
			}
			inText++
		}
		inView += length
		return inText
	}
	for old != "" {
		at := strings.Index(d.exact[inView:], old)
		if at < 0 {
			break
		}
		start := advance(at)
		found = append(found, span{start, advance(len(old)), edit})
	}
	return found
}

const enoughOccurrences = 5

// occurrences counts overlapping ones too: "aa" is ambiguous in "aaa".
func occurrences(view, needle string) (offsets []int) {
	for from := 0; len(offsets) < enoughOccurrences; {
		at := strings.Index(view[from:], needle)
		if at < 0 {
			break
		}
		offsets = append(offsets, from+at)
		from += at + 1
	}
	return offsets
}

// lineAt takes an offset in a view to its line in the text: where that starts,
// its content without the ending, and the column as the view counts it.
func (d document) lineAt(view string, offset int) (start int, line string, column int) {
	for range strings.Count(view[:offset], "\n") {
		start += strings.IndexByte(d.text[start:], '\n') + 1
	}
	line, _, ended := strings.Cut(d.text[start:], "\n")
	if ended {
		line = strings.TrimSuffix(line, "\r")
	}
	return start, line, offset - strings.LastIndexByte(view[:offset], '\n') - 1
}

func (d document) lineNumber(offset int) int { return strings.Count(d.text[:offset], "\n") + 1 }

// nearMiss points at where old starts to go wrong, which saves the model a read.
func (d document) nearMiss(old string) string {
	wanted := strings.Split(strings.TrimLeft(old, "\n"), "\n")
	first := strings.TrimSpace(wanted[0])
	if first != "" {
		if at := occurrences(d.exact, first); len(at) == 1 {
			start, _, _ := d.lineAt(d.exact, at[0])
			actual := strings.SplitN(d.text[start:], "\n", len(wanted)+1)
			for i := range min(len(wanted), len(actual)) {
				have, want := loosen(actual[i]), loosen(wanted[i])
				if have != want && (i > 0 || !strings.HasSuffix(have, want)) {
					return fmt.Sprintf("; it differs at line %d, which is %q", d.lineNumber(start)+i, text.Clip(strings.TrimSuffix(actual[i], "\r"), 200))
				}
			}
		}
	}
	return "; read that part again and copy it exactly, indentation included"
}

// rewrite writes what takes the place of s. Lines that old and updated share are
// only context, so they keep the file's bytes even if they matched loosely.
// Every other line takes the ending of the line that it replaces or follows.
func (d document) rewrite(out *strings.Builder, s span, old, updated string) {
	copied, oldDone := s.start, 0
	skipTo := func(oldOffset int) int { // moves through old and the text in step, by lines
		at := copied
		for range strings.Count(old[oldDone:oldOffset], "\n") {
			at += strings.IndexByte(d.text[at:], '\n') + 1
		}
		if oldOffset == len(old) {
			at = s.end
		}
		copied, oldDone = at, oldOffset
		return at
	}
	for _, change := range udiff.Lines(old, updated) {
		shared := copied
		at, end := skipTo(change.Start), skipTo(change.End)
		out.WriteString(d.text[shared:at])
		if !strings.Contains(change.New, "\n") {
			out.WriteString(change.New) // looking for an ending would cost a long line's length for each match in it
			continue
		}
		ending, next := d.endingAt(at)
		for line := range strings.Lines(change.New) {
			content, ended := strings.CutSuffix(line, "\n")
			if out.WriteString(content); ended {
				out.WriteString(ending)
			}
			if next < end {
				ending, next = d.endingAt(next)
			}
		}
	}
	out.WriteString(d.text[copied:s.end])
}

// endingAt returns the ending of the line at offset, or of the line before if it
// has none, and the offset of the next line.
func (d document) endingAt(offset int) (ending string, next int) {
	at := strings.IndexByte(d.text[offset:], '\n')
	if at >= 0 {
		at += offset
		next = at + 1
	} else {
		at, next = strings.LastIndexByte(d.text, '\n'), len(d.text)
	}
	if at > 0 && d.text[at-1] == '\r' {
		return "\r\n", next
	}
	return "\n", next
}
