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
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/agent"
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
	Offset int    `json:"offset,omitempty" doc:"First line, from 1"`
	Limit  int    `json:"limit,omitempty" doc:"Lines"`
}

func (w *workspace) read(ctx context.Context, call *agent.Call, in readArgs) (agent.Result, error) {
	return w.observe(ctx, call, in.Path, func(file io.Reader, size int64) (agent.Result, lineRange, error) {
		r := bufio.NewReaderSize(file, 1<<16)
		head, _ := r.Peek(sniffBytes) // a failure comes again with the next read
		switch {
		case in.Offset < 0 || in.Limit < 0:
			return agent.Result{}, lineRange{}, errors.New("offset and limit cannot be negative; for the end of a file use tail in bash")
		case images.Type(head) != "" && bytes.IndexByte(head, 0) >= 0: // not a note that starts with "GIF89a"
			result, err := readImage(r, in.Path, size, images.MaxBytes)
			return result, lineRange{}, err
		case call.Parent != nil:
			return giveText(r, size, in)
		}
		return showText(r, size, in)
	})
}

func isBinary(r *bufio.Reader) bool {
	head, _ := r.Peek(sniffBytes) // a failure comes again with the next read
	return bytes.IndexByte(head, 0) >= 0
}

// showText gives the model a page, and says in words what it leaves out.
func showText(file io.Reader, size int64, in readArgs) (agent.Result, lineRange, error) {
	r, _ := decoded(file)
	if isBinary(r) {
		return agent.TextResult(fmt.Sprintf("[%s holds %d bytes of binary data. Inspect it in bash, with file, xxd or iconv.]", in.Path, size)), lineRange{}, nil
	}
	p, err := readPage(byLines(r), max(in.Offset, 1), min(cmp.Or(in.Limit, maxReadLines), maxReadLines), maxResultBytes, size <= maxLoadedBytes)
	return p.result(), p.shown(), err
}

// giveText gives a program exactly the lines that it asked for, or fails. A
// program would take a footer or a stand-in character for the file's own text.
func giveText(file io.Reader, size int64, in readArgs) (agent.Result, lineRange, error) {
	tooLarge := fmt.Errorf("it is over %d MiB; read it in parts, with offset and limit", maxLoadedBytes>>20)
	r, stored := decoded(file)
	switch {
	case isBinary(r):
		return agent.Result{}, lineRange{}, errors.New("it holds binary data, not text")
	case size > maxLoadedBytes && in.Offset <= 1 && in.Limit == 0:
		return agent.Result{}, lineRange{}, tooLarge
	}
	p, err := readPage(r, max(in.Offset, 1), cmp.Or(in.Limit, endOfFile), maxLoadedBytes, false)
	switch {
	case err != nil:
	case p.stoppedBy == "bytes":
		err = tooLarge
	case !utf8.Valid(p.text) || stored.utf16 != nil && bytes.Contains(p.text, []byte(notUTF8)):
		err = errors.New("some of it is neither UTF-8 nor UTF-16, so its text cannot be given exactly; use grep and edit, which keep such bytes, or convert it with iconv")
	}
	return agent.TextResult(string(p.text)), p.shown(), err
}

type readImageArgs struct {
	Path string `json:"file_path"`
}

func (w *workspace) readImage(ctx context.Context, call *agent.Call, in readImageArgs) (agent.Result, error) {
	opened := false
	result, err := w.observe(ctx, call, in.Path, func(file io.Reader, size int64) (agent.Result, lineRange, error) {
		opened = true
		r := bufio.NewReader(file)
		if head, _ := r.Peek(images.SniffBytes); images.Type(head) == "" || images.Type(head) == images.BMP {
			return agent.Result{}, lineRange{}, errors.New("its content is not a PNG, JPEG, WebP or GIF image; try read")
		}
		result, err := readImage(r, in.Path, size, maxReadImageBytes)
		return result, lineRange{}, err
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

// observe lets show read a file, and records the version and the lines that it showed.
func (w *workspace) observe(ctx context.Context, call *agent.Call, name string, show func(file io.Reader, size int64) (agent.Result, lineRange, error)) (result agent.Result, err error) {
	path, err := resolve(lookalike(w.absolute(name)))
	if err != nil {
		return result, failure("read", name, err)
	}
	unlock, err := w.locks.lock(ctx, path)
	if err != nil {
		return result, err
	}
	defer unlock()
	before, _ := w.sightingOf(path)
	w.seen.Delete(path)
	file, info, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return result, failure("read", name, err)
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // which ends a long read

	seen, shown := sighting{version: quickVersion(info)}, lineRange{}
	if info.Size() > maxLoadedBytes {
		result, _, err = show(file, info.Size())
	} else {
		// The limit is for files that understate their size, as those in /proc do.
		hash := sha256.New()
		content := io.TeeReader(io.LimitReader(file, maxLoadedBytes), hash)
		if result, shown, err = show(content, info.Size()); err == nil {
			_, err = io.Copy(io.Discard, content)
		}
		seen.version = version(hash.Sum(nil))
	}
	if err != nil {
		return agent.Result{}, failure("read", name, cmp.Or(ctx.Err(), err))
	}
	if seen.version == before.version {
		seen = before
	}
	seen.of(call).add(shown, call)
	w.seen.Store(path, seen)
	return result, nil
}
