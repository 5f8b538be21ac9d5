package files

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const (
	maxLineChars = 500
	scanBytes    = 128 << 10
	// maxScanLine bounds a scanner's memory. A longer line is searched in pieces of this size.
	maxScanLine = 16 << 20
)

// fileHits is what grep shows of one file.
type fileHits struct {
	path   string
	lines  []shownLine
	size   int // at most what they take in the result
	binary bool
	err    error
}

type shownLine struct {
	number       int
	text         string
	matches, cut bool
}

// add reports whether a result could hold more lines.
func (f *fileHits) add(number int, line []byte, matches bool) bool {
	whole := strings.ToValidUTF8(string(line[:min(len(line), (maxLineChars+1)*utf8.UTFMax)]), notUTF8)
	shown := text.Clip(whole, maxLineChars)
	f.lines = append(f.lines, shownLine{number, shown, matches, shown != whole})
	f.size += len(f.path) + len(shown)
	return f.size <= maxResultBytes
}

// scanner is one goroutine's working memory for a search.
type scanner struct {
	matcher
	buffer []byte
}

// scan finds a file's matches, one more than the limit at most. It reads the
// descriptor directly: os.File would double the system calls for a small file.
func (s *search) scan(ctx context.Context, sc *scanner, path string) fileHits {
	found := fileHits{path: path}
	if ctx.Err() != nil {
		return found
	}
	fd, err := unix.Open(s.pathOf(path), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if found.err = err; err != nil {
		return found
	}
	defer unix.Close(fd)
	number, more := 1, true
	found.err = sc.eachChunk(fd, func(chunk []byte, first, last bool) bool {
		if found.binary = bytes.IndexByte(chunk, 0) >= 0; found.binary {
			return false
		}
		if first {
			chunk = bytes.TrimPrefix(chunk, []byte(bom))
		}
		counted := 0
		sc.eachLine(chunk, func(offset int, line []byte) bool {
			number, counted = number+bytes.Count(chunk[counted:offset], []byte("\n")), offset
			if n := len(found.lines); n == 0 || found.lines[n-1].number != number {
				more = found.add(number, line, true) && n < s.limit
			}
			return more
		})
		if !last {
			number += bytes.Count(chunk[counted:], []byte("\n"))
		}
		return more && ctx.Err() == nil
	})
	if s.context > 0 && len(found.lines) > 0 && found.err == nil {
		return s.withContext(found)
	}
	return found
}

// eachChunk passes a file to use in runs of whole lines, until it returns false.
func (sc *scanner) eachChunk(fd int, use func(chunk []byte, first, last bool) bool) error {
	data := slices.Grow(sc.buffer[:0], scanBytes)
	for first := true; ; {
		sc.buffer = data
		n, err := unix.Read(fd, data[len(data):cap(data)])
		if err != nil {
			return err
		}
		if data = data[:len(data)+n]; n == 0 {
			use(data, first, true)
			return nil
		}
		if len(data) < cap(data) {
			continue
		}
		end := bytes.LastIndexByte(data, '\n') + 1
		if end == 0 && len(data) < maxScanLine && bytes.IndexByte(data, 0) < 0 {
			data = slices.Grow(data, len(data))
			continue
		} else if end == 0 {
			end = len(data)
		}
		if !use(data[:end], first, false) {
			return nil
		}
		data, first = data[:copy(data, data[end:])], false
	}
}

// withContext reads a file that matched once more, for the lines around its matches.
func (s *search) withContext(hits fileHits) fileHits {
	found := fileHits{path: hits.path, binary: hits.binary}
	file, _, err := openRegular(s.pathOf(hits.path), os.O_RDONLY)
	if found.err = err; err != nil {
		return found
	}
	defer file.Close()
	r, pending := bufio.NewReader(file), hits.lines
	for number, until := 1, 0; len(pending) > 0 || number <= until; number++ {
		line, partial, err := r.ReadLine()
		if err != nil {
			if err != io.EOF {
				found.err = err
			}
			break
		}
		if number == 1 {
			line = bytes.TrimPrefix(line, []byte(bom))
		}
		near := number <= until || number >= pending[0].number-s.context
		matches := len(pending) > 0 && pending[0].number == number
		if matches {
			pending, until = pending[1:], number+s.context
		}
		if near && !found.add(number, line, matches) {
			break
		}
		for partial {
			_, partial, _ = r.ReadLine() // an error ends the line, and comes again
		}
	}
	return found
}
