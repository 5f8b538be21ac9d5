package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/images"
)

const (
	maxReadLines      = 2000
	maxReadImageBytes = 10 << 20
	sniffBytes        = 8 << 10
)

type readArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" doc:"First line, from 1."`
	Limit  int    `json:"limit,omitempty" doc:"Most lines."`
}

func (w *workspace) read(ctx context.Context, _ *agent.Call, in readArgs) (agent.Result, error) {
	return w.observe(ctx, in.Path, func(r *bufio.Reader, size int64) (agent.Result, error) {
		head, _ := r.Peek(sniffBytes) // a failure comes again with the next read
		binary := bytes.IndexByte(head, 0) >= 0
		switch {
		case in.Offset < 0 || in.Limit < 0:
			return agent.Result{}, errors.New("offset and limit cannot be negative; for the end of a file use tail in bash")
		case images.Type(head) != "" && binary: // not a note that starts with "GIF89a"
			return readImage(r, in.Path, size, images.MaxBytes)
		case binary:
			return agent.TextResult(fmt.Sprintf("[%s holds %d bytes of binary data or UTF-16 text. Inspect it in bash, with file, xxd or iconv.]", in.Path, size)), nil
		}
		p, err := readPage(r, max(in.Offset, 1), min(cmp.Or(in.Limit, maxReadLines), maxReadLines), size <= maxLoadedBytes)
		return p.result(), err
	})
}

type readImageArgs struct {
	Path string `json:"file_path"`
}

func (w *workspace) readImage(ctx context.Context, _ *agent.Call, in readImageArgs) (agent.Result, error) {
	opened := false
	result, err := w.observe(ctx, in.Path, func(r *bufio.Reader, size int64) (agent.Result, error) {
		opened = true
		if head, _ := r.Peek(images.SniffBytes); images.Type(head) == "" || images.Type(head) == images.BMP {
			return agent.Result{}, errors.New("its content is not a PNG, JPEG, WebP or GIF image; try read")
		}
		return readImage(r, in.Path, size, maxReadImageBytes)
	})
	if err != nil && !opened && ctx.Err() == nil && !errors.Is(err, errNotFound) {
		err = fmt.Errorf("%w: %w", errNotFound, err)
	}
	return result, err
}

func readImage(r io.Reader, name string, size, limit int64) (agent.Result, error) {
	if size > limit {
		return agent.Result{}, fmt.Errorf("the image is over %d MiB; scale it down first", limit>>20)
	}
	data, err := io.ReadAll(io.LimitReader(r, limit))
	if err != nil {
		return agent.Result{}, err
	}
	image, err := images.Prepare(data)
	if err != nil {
		return agent.Result{}, err
	}
	return agent.Result{Content: append(llm.Text(fmt.Sprintf("%s: %s, %d bytes", name, image.Describe(), size)), image.Block)}, nil
}

// observe lets show read a file, and records the version that it was shown.
func (w *workspace) observe(ctx context.Context, name string, show func(r *bufio.Reader, size int64) (agent.Result, error)) (result agent.Result, err error) {
	path, err := resolve(lookalike(w.absolute(name)))
	if err != nil {
		return result, failure("read", name, err)
	}
	unlock, err := w.locks.lock(ctx, path)
	if err != nil {
		return result, err
	}
	defer unlock()
	w.seen.Delete(path)
	file, info, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return result, failure("read", name, err)
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // which ends a long read

	seen := versionOfLarge(info)
	if info.Size() > maxLoadedBytes {
		result, err = show(bufio.NewReaderSize(file, 1<<16), info.Size())
	} else {
		// The limit is for files that understate their size, as those in /proc do.
		hash := sha256.New()
		content := io.TeeReader(io.LimitReader(file, maxLoadedBytes), hash)
		if result, err = show(bufio.NewReaderSize(content, 1<<16), info.Size()); err == nil {
			_, err = io.Copy(io.Discard, content)
		}
		seen = version(hash.Sum(nil))
	}
	if err != nil {
		return agent.Result{}, failure("read", name, cmp.Or(ctx.Err(), err))
	}
	w.seen.Store(path, seen)
	return result, nil
}

// page is a run of whole lines.
type page struct {
	text         []byte
	first, lines int
	total        int    // zero if the file is too large to count
	stoppedBy    string // "lines" or "bytes"; empty at the end of the file
}

func readPage(r *bufio.Reader, first, limit int, count bool) (page, error) {
	p := page{first: first}
	number, whole := 0, 0 // lines begun; bytes of text that are whole lines
	for atStart := true; p.stoppedBy == "" || count; {
		part, err := r.ReadSlice('\n')
		if err != nil && err != io.EOF && err != bufio.ErrBufferFull { //nolint:errorlint // bufio returns these as they are
			return p, err
		}
		if len(part) == 0 {
			break
		}
		if atStart {
			number++
		}
		atStart = part[len(part)-1] == '\n'
		switch {
		case number < first || p.stoppedBy != "":
		case p.lines == limit:
			p.stoppedBy = "lines"
		case len(p.text)+len(bytes.TrimSuffix(part, []byte("\n"))) > maxResultBytes:
			p.text, p.stoppedBy = p.text[:whole], "bytes"
		default:
			if p.text = append(p.text, part...); atStart || err != nil {
				p.lines, whole = p.lines+1, len(p.text)
			}
		}
	}
	if count {
		p.total = number
	}
	if first > max(number, 1) {
		return p, fmt.Errorf("offset %d is past the end; the file has %s", first, text.Count(number, "line"))
	}
	return p, nil
}

// truncation tells front ends, in Pi's fields, that a limit of the tool cut the text.
type truncation struct {
	Truncated             bool   `json:"truncated"`
	TruncatedBy           string `json:"truncatedBy"`
	TotalLines            int    `json:"totalLines,omitempty"`
	OutputLines           int    `json:"outputLines"`
	FirstLineExceedsLimit bool   `json:"firstLineExceedsLimit,omitempty"`
	MaxLines              int    `json:"maxLines,omitempty"`
	MaxBytes              int    `json:"maxBytes"`
}

func (p page) result() agent.Result {
	shown := strings.ToValidUTF8(string(p.text), notUTF8)
	next, of := p.first+p.lines, ""
	if p.total > 0 {
		of = fmt.Sprintf(" of %d", p.total)
	}
	switch {
	case p.stoppedBy == "" && p.lines == 0:
		return agent.Result{Content: llm.Text("[The file is empty.]"), Value: ""}
	case p.stoppedBy == "":
		return agent.TextResult(shown)
	case p.lines == 0:
		shown = fmt.Sprintf("[Line %d%s is over 50 KiB. See part of it in bash, with sed -n '%[1]dp' FILE | head -c 40000, or go on with offset=%[3]d.]", p.first, of, next+1)
	default:
		shown += fmt.Sprintf("\n[Lines %d-%d%s. Go on with offset=%d.]", p.first, next-1, of, next)
	}
	result := agent.TextResult(shown)
	if p.stoppedBy == "bytes" || p.lines == maxReadLines {
		result.Details = cutDetails{Truncation: &truncation{true, p.stoppedBy, p.total, p.lines, p.lines == 0, maxReadLines, maxResultBytes}}
	}
	return result
}
