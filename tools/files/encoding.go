package files

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// textEncoding is how a file stores its text, as its byte order mark says.
// A file without one is taken as UTF-8; no other encoding is guessed.
type textEncoding struct {
	name, mark string
	utf16      encoding.Encoding
}

var markedEncodings = []textEncoding{
	{"UTF-8 BOM", bom, nil},
	{"UTF-16", "\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"UTF-16", "\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

func encodingOf(head []byte) textEncoding {
	for _, e := range markedEncodings {
		if bytes.HasPrefix(head, []byte(e.mark)) {
			return e
		}
	}
	return textEncoding{}
}

// decoded gives a file as UTF-8, without its mark.
func decoded(file io.Reader) (*bufio.Reader, textEncoding) {
	r := bufio.NewReaderSize(file, 1<<16)
	head, _ := r.Peek(len(bom)) // a failure comes again with the next read
	e := encodingOf(head)
	_, _ = r.Discard(len(e.mark)) // it has just been seen
	if e.utf16 != nil {
		r = bufio.NewReaderSize(e.utf16.NewDecoder().Reader(r), 1<<16)
	}
	return r, e
}

// decode returns a file's text. exact means that encoding it gives the same bytes again.
func decode(stored string) (body string, e textEncoding, exact bool) {
	e = encodingOf([]byte(stored[:min(len(stored), len(bom))]))
	body = stored[len(e.mark):]
	if e.utf16 == nil {
		return body, e, true
	}
	body, _ = e.utf16.NewDecoder().String(body) // it replaces what it cannot decode
	return body, e, e.encode(body) == stored
}

func (e textEncoding) encode(body string) string {
	if e.mark == "" {
		return body
	}
	body = strings.TrimPrefix(body, bom)
	if e.utf16 != nil {
		body, _ = e.utf16.NewEncoder().String(body) // UTF-16 holds every character
	}
	return e.mark + body
}

// patchPrefix is what a patch needs before the text if it is to apply to the file.
func (e textEncoding) patchPrefix() string {
	if e.mark == bom {
		return bom
	}
	return ""
}

// inOtherEncoding is true of text in Latin-1, Shift JIS and the like, and false of UTF-8 with a few stray bytes.
func inOtherEncoding(body string) bool {
	if utf8.ValidString(body) {
		return false
	}
	balance := 0
	for _, r := range body {
		if r == utf8.RuneError {
			balance++
		} else if r >= utf8.RuneSelf {
			balance--
		}
	}
	return balance > 0
}

var errOtherEncoding = errors.New("it is not UTF-8, and characters beyond ASCII would be written in the wrong encoding; convert it with iconv in bash, and back afterwards")

// checkFits refuses to add UTF-8 characters to a file in another encoding.
func checkFits(old, edited string) error {
	beyondASCII := func(s string) (n int) {
		for _, r := range s {
			if r >= utf8.RuneSelf && r != utf8.RuneError {
				n++
			}
		}
		return n
	}
	if inOtherEncoding(old) && beyondASCII(edited) > beyondASCII(old) {
		return errOtherEncoding
	}
	return nil
}

// keepLineEnds gives new content the line ends of the old. Content that differs
// in nothing else is a conversion, and stays as it is.
func keepLineEnds(old, content string) string {
	lineFeeds, pairs := strings.Count(old, "\n"), strings.Count(old, "\r\n")
	switch {
	case !strings.Contains(old, "\r") || anyEndings(old) == anyEndings(content):
		return content
	case lineFeeds == 0 && strings.HasSuffix(old, "\r"):
		return strings.ReplaceAll(unixEndings(content), "\n", "\r")
	case pairs > 0 && pairs == lineFeeds:
		return strings.ReplaceAll(unixEndings(content), "\n", "\r\n")
	case pairs == 0 || strings.Contains(content, "\r\n"):
		return content
	}
	var mixed strings.Builder
	doc := newDocument(old)
	doc.rewrite(&mixed, span{end: len(old)}, doc.exact, content)
	return mixed.String()
}

func anyEndings(s string) string { return strings.ReplaceAll(unixEndings(s), "\r", "\n") }
