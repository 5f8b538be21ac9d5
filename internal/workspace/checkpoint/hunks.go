package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Hunk is one changed stretch of a text file.
type Hunk struct {
	// Text is the hunk as a patch has it, from its @@ line on.
	Text string
	// The lines that it covers in each version, counted from zero.
	before, after lineRange
}

type lineRange struct{ start, end int }

var hunkHeader = regexp.MustCompile(`(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@`)

// Hunks splits the change that a span made to one file. A binary file has none.
func (s *Store) Hunks(ctx context.Context, span Span, path string) ([]Hunk, error) {
	patch, err := s.Patch(ctx, span.From, span.To, PatchOptions{Paths: []string{path}})
	if err != nil {
		return nil, err
	}
	var hunks []Hunk
	for _, at := range slices.Backward(hunkHeader.FindAllStringIndex(patch, -1)) {
		numbers := hunkHeader.FindStringSubmatch(patch[at[0]:at[1]])
		// A file that became a link has a second heading in the middle of its patch.
		text, _, _ := strings.Cut(patch[at[0]:], "\ndiff --git ")
		hunks = append(hunks, Hunk{Text: text, before: parseRange(numbers[1], numbers[2]), after: parseRange(numbers[3], numbers[4])})
		patch = patch[:at[0]]
	}
	slices.Reverse(hunks)
	return hunks, nil
}

// parseRange reads "first,count", where an empty range names the line before it.
func parseRange(first, count string) lineRange {
	start, _ := strconv.Atoi(first)
	length, err := strconv.Atoi(count)
	if err != nil {
		length = 1
	}
	if length > 0 {
		start--
	}
	return lineRange{start, start + length}
}

// Reverting returns the span that takes back one change of span: all of it or, if hunk is not nil, that part.
func (s *Store) Reverting(ctx context.Context, span Span, c Change, hunk *Hunk) (Span, error) {
	state := c.Before
	var content []byte
	if hunk != nil && c.Before.Kind == File && c.After.Kind == File {
		var lines [2][][]byte
		for i, version := range []State{c.Before, c.After} {
			whole, err := s.Content(ctx, version)
			if err != nil {
				return Span{}, err
			}
			lines[i] = slices.Collect(bytes.Lines(whole))
		}
		if hunk.before.end > len(lines[0]) || hunk.after.end > len(lines[1]) {
			return Span{}, fmt.Errorf("that hunk is not one of %s", c.Path)
		}
		content = bytes.Join(slices.Replace(lines[1], hunk.after.start, hunk.after.end, lines[0][hunk.before.start:hunk.before.end]...), nil)
		state = State{Kind: File, Perm: c.After.Perm, Content: blobID(content)}
	}
	reverted, err := s.write(ctx, span.To, func(w writer) error {
		w.remove(c.Path, c.After)
		w.add(c.Path, state, content)
		return nil
	})
	return Span{From: span.To, To: reverted}, err
}
