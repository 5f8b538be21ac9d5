package files

import (
	"bytes"
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm/images"
)

const (
	maxLineChars = 500
	scanBytes    = 128 << 10
	// maxScanLine bounds a scanner's memory. A longer line is searched in pieces of this size.
	maxScanLine = 16 << 20
)

// fileHits is what grep shows of one file.
type fileHits struct {
	path    string
	lines   []shownLine
	size    int     // at most what they take in the result
	maxSize int     // of the whole result
	version version // the quick one, if there are lines
	// binary and otherEncoding mean that a match may have been missed for that reason.
	binary, otherEncoding bool
	err                   error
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
	return f.size <= f.maxSize
}

// scanner is one goroutine's working memory for a search.
type scanner struct {
	matcher
	buffer []byte
}

// scan finds a file's matches, one more than the limit at most. It reads the
// descriptor directly: os.File would double the system calls for a small file.
func (s *search) scan(ctx context.Context, sc *scanner, path string) fileHits {
	found := fileHits{path: path, maxSize: s.maxBytes}
	if ctx.Err() != nil {
		return found
	}
	fd, err := unix.Open(s.pathOf(path), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if found.err = err; err != nil {
		return found
	}
	defer unix.Close(fd)
	number, more := 1, true
	use := func(chunk []byte, first, last bool) bool {
		if bytes.IndexByte(chunk, 0) >= 0 {
			isImage := first && images.Type(chunk) != ""
			found.binary = !isImage && (!last || sc.matchesBinary(chunk))
			return false
		}
		found.otherEncoding = found.otherEncoding || s.beyondASCII && !utf8.Valid(chunk)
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
	}
	found.err = sc.eachDecodedChunk(descriptor(fd), use)
	if len(found.lines) > 0 {
		if info, err := os.Stat(s.pathOf(path)); err == nil {
			found.version = quickVersion(info)
		}
	}
	if s.context > 0 && len(found.lines) > 0 && found.err == nil {
		return s.withContext(found)
	}
	return found
}

// matchesBinary leaves out zero bytes, and so also finds ASCII in UTF-16 that has no mark.
func (sc *scanner) matchesBinary(data []byte) (matches bool) {
	sc.eachLine(slices.DeleteFunc(data, func(b byte) bool { return b == 0 }), func(int, []byte) bool {
		matches = true
		return false
	})
	return matches
}

// descriptor is an open file.
type descriptor int

func (d descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(d), p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return max(n, 0), err
}

// eachDecodedChunk is eachChunk for a file's text. Only UTF-16 and lines that end in CR pay for a decoder, and are read again through it.
func (sc *scanner) eachDecodedChunk(file descriptor, use func(chunk []byte, first, last bool) bool) error {
	plain := true
	err := sc.eachChunk(file, func(chunk []byte, first, last bool) bool {
		if first {
			stored := encodingOf(chunk)
			chunk = chunk[len(stored.mark):]
			plain = stored.utf16 == nil && (!endsLinesInCR(chunk) || bytes.IndexByte(chunk, 0) >= 0)
		}
		return plain && use(chunk, first, last)
	})
	if err != nil || plain {
		return err
	}
	if _, err := unix.Seek(int(file), 0, io.SeekStart); err != nil {
		return err
	}
	r, _ := decoded(file)
	return sc.eachChunk(byLines(r), use)
}

// eachChunk passes a file to use in runs of whole lines, until it returns false.
func (sc *scanner) eachChunk(file io.Reader, use func(chunk []byte, first, last bool) bool) error {
	data := slices.Grow(sc.buffer[:0], scanBytes)
	for first := true; ; {
		sc.buffer = data
		n, err := file.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		if err == io.EOF {
			use(data, first, true)
			return nil
		}
		if err != nil {
			return err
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
	found := hits
	found.lines, found.size = nil, 0
	file, _, err := openRegular(s.pathOf(hits.path), os.O_RDONLY)
	if found.err = err; err != nil {
		return found
	}
	defer file.Close()
	r, _ := decoded(file)
	r = byLines(r)
	pending := hits.lines
	for number, until := 1, 0; len(pending) > 0 || number <= until; number++ {
		line, partial, err := r.ReadLine()
		if err != nil {
			if err != io.EOF {
				found.err = err
			}
			break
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
