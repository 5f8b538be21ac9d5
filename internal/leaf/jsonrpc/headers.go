package jsonrpc

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/textproto"
	"strconv"
)

// NewWithHeaders is [New] for a peer that puts a Content-Length header before each message, as language servers do.
func NewWithHeaders(ctx context.Context, r io.ReadCloser, w io.WriteCloser, options Options) *Conn {
	return New(ctx, &headerReader{Closer: r, source: bufio.NewReader(r)}, headerWriter{w}, options)
}

// headerReader gives each message as one line.
type headerReader struct {
	io.Closer
	source *bufio.Reader
	line   bytes.Reader
}

func (r *headerReader) Read(p []byte) (int, error) {
	if r.line.Len() == 0 {
		body, err := r.next()
		if err != nil {
			return 0, err
		}
		// In JSON, a raw newline can only be white space.
		r.line.Reset(append(bytes.ReplaceAll(body, []byte("\n"), []byte(" ")), '\n'))
	}
	return r.line.Read(p)
}

func (r *headerReader) next() ([]byte, error) {
	header, err := textproto.NewReader(r.source).ReadMIMEHeader()
	if err != nil {
		return nil, err
	}
	size, err := strconv.ParseUint(header.Get("Content-Length"), 10, 63)
	if err != nil {
		return nil, fmt.Errorf("a message has no valid Content-Length: %w", err)
	}
	if size > defaultMaxFrame {
		return nil, fmt.Errorf("%w: the limit is %d bytes", ErrFrameTooLarge, defaultMaxFrame)
	}
	body := make([]byte, size)
	_, err = io.ReadFull(r.source, body)
	return body, err
}

// headerWriter relies on a Conn writing one whole message at a time.
type headerWriter struct{ io.WriteCloser }

func (w headerWriter) Write(message []byte) (int, error) {
	if _, err := fmt.Fprintf(w.WriteCloser, "Content-Length: %d\r\n\r\n%s", len(message), message); err != nil {
		return 0, err
	}
	return len(message), nil
}
