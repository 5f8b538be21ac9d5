package markdown

import (
	"bytes"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

// Stream draws text that only grows. Finished blocks are drawn once, so a long
// reply does not cost more with each word.
type Stream struct {
	theme *paint.Theme
	width int

	settled int // bytes of the source that lines stands for
	lines   []string
	chunks  map[string][]string // highlighted parts of the open code block
}

// codeChunk is how many lines of an unfinished code block are highlighted together.
const codeChunk = 30

// Render draws the text so far, which must be clean and begin with the text of the last call.
func (s *Stream) Render(theme *paint.Theme, source string, width int) []string {
	if theme != s.theme || width != s.width {
		*s = Stream{theme: theme, width: width, chunks: map[string][]string{}}
	}
	if len(source)-s.settled > maxSource {
		return extend(slices.Clip(s.lines), paint.Wrap(source[s.settled:], width), true)
	}
	r := renderer{theme: theme, source: []byte(source[s.settled:]), code: s.code, depth: 1}
	start := s.settled
	var open []string
	for node := range sharedParser().Parse(r.source).Children() {
		// What precedes a block is final once the block's first line is whole, and follows a blank one.
		at := bytes.LastIndexByte(r.source[:max(node.Pos(), 0)], '\n') + 1
		if bytes.HasSuffix(r.source[:at], []byte("\n\n")) && bytes.IndexByte(r.source[at:], '\n') >= 0 {
			s.lines, s.settled, open = extend(s.lines, open, true), start+at, nil
			clear(s.chunks)
		}
		open = extend(open, r.block(node, width), true)
	}
	return extend(slices.Clip(s.lines), open, true)
}

func (s *Stream) code(source, language string) []string {
	var lines []string
	all := strings.Split(source, "\n")
	for chunk := range slices.Chunk(all, codeChunk) {
		part := strings.Join(chunk, "\n")
		drawn, known := s.chunks[part]
		if !known {
			drawn = s.theme.Code(part, language)
		}
		if lines = append(lines, drawn...); len(lines) < len(all) {
			s.chunks[part] = drawn
		}
	}
	return lines
}
