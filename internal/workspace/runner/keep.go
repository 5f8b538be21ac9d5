package runner

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path"

	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/internal/workspace/worker"
)

// Keep copies into dir the work that no checkpoint holds, and names what is too large for that.
func (p *Place) Keep(ctx context.Context, dir string) (tooLarge []string, err error) {
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.turn.Release(1)
	l, _ := p.current()
	archive := &spool{dir: p.from.Store.Dir()}
	defer archive.close()
	stream, done := l.stream(archive)
	err = l.call(ctx, worker.MethodKeep, worker.Keep{Tree: p.theirs, Stream: stream}, &tooLarge)
	done()
	if err = errors.Join(err, archive.err); err != nil {
		return nil, err
	}
	return tooLarge, unpackKept(dir, io.NewSectionReader(archive.file, 0, archive.size))
}

// unpackKept treats the archive as outside data: it takes only plain files, within the bounds, and no repository's settings.
func unpackKept(dir string, archive io.Reader) error {
	entries, bytes := tar.NewReader(archive), int64(0)
	for range worker.MaxKeptFiles + 1 {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if header.Size > worker.MaxKeptBytes-bytes {
			break
		}
		bytes += header.Size
		if header.Typeflag != tar.TypeReg || (checkpoint.Change{Path: header.Name}).InRepository() {
			continue
		}
		if err := writeKept(dir, header, entries); err != nil {
			return err
		}
	}
	return errors.New("the runner sent more than is allowed")
}

func writeKept(dir string, header *tar.Header, from io.Reader) error {
	content, err := io.ReadAll(from)
	if err = errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(path.Dir(header.Name), 0o755); err != nil {
		return err
	}
	return root.WriteFile(header.Name, content, header.FileInfo().Mode().Perm()|0o600)
}
