package runner

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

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

// unpackKept treats the archive as outside data: it takes only files, folders and links, within the bounds, and no repository's settings.
func unpackKept(dir string, archive io.Reader) error {
	entries, bytes := tar.NewReader(archive), int64(0)
	// The links are made last, so that nothing is written through one.
	var links []*tar.Header
	for range worker.MaxKeptFiles + 1 {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return linkKept(dir, links)
		} else if err != nil {
			return err
		}
		if header.Size > worker.MaxKeptBytes-bytes {
			break
		}
		bytes += header.Size
		if (checkpoint.Change{Path: header.Name}).InRepository() {
			continue
		}
		if err := writeKept(dir, header, entries); err != nil {
			return err
		}
		// One at the top could take the place of a later run's folder.
		if header.Typeflag == tar.TypeSymlink && path.Clean(header.Name) == header.Name && strings.HasPrefix(header.Name, "files/") {
			links = append(links, header)
		}
	}
	return errors.New("the runner sent more than is allowed")
}

// writeKept makes only the folder that a link goes in.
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
	if header.Typeflag == tar.TypeDir {
		return root.MkdirAll(header.Name, 0o755)
	}
	if err := root.MkdirAll(path.Dir(header.Name), 0o755); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	return root.WriteFile(header.Name, content, header.FileInfo().Mode().Perm()|0o600)
}

// linkKept finds each link's folder made already, so no link can be on the way to another.
func linkKept(dir string, links []*tar.Header) error {
	for _, link := range links {
		if err := os.Symlink(link.Linkname, filepath.Join(dir, link.Name)); err != nil {
			return err
		}
	}
	return nil
}
