package runner

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pi-dsh/pi-dsh/internal/leaf/walk"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/internal/workspace/worker"
)

// send fills a worker's workspace, and returns the worker's name for tree.
func (p *Place) send(ctx context.Context, l *link, tree checkpoint.Tree) (theirs checkpoint.Tree, err error) {
	upload := func(stream string, write func(io.Writer) error) error {
		out := bufio.NewWriterSize(worker.Sender{Ctx: ctx, Conn: l.conn, Stream: stream}, 256<<10)
		if err := write(out); err != nil {
			return err
		}
		return out.Flush()
	}
	err = upload(worker.PackStream, func(out io.Writer) (err error) {
		theirs, err = p.from.Store.Pack(ctx, tree, out)
		return err
	})
	start := theirs
	if err == nil && p.origin != tree {
		err = upload(worker.StartStream, func(out io.Writer) (err error) {
			start, err = p.from.Store.Pack(ctx, p.origin, out)
			return err
		})
	}
	if err == nil {
		err = upload(worker.FilesStream, func(out io.Writer) error { return archive(out, p.from.Root, p.from.Unrecorded) })
	}
	if err != nil {
		return "", l.lossOr(ctx, err)
	}
	return theirs, l.call(ctx, worker.MethodFill, worker.Fill{Tree: theirs, Start: start, Excludes: walk.PersonalRules(ctx, p.from.Root)}, nil)
}

func archive(out io.Writer, root string, names []string) error {
	entries := tar.NewWriter(out)
	for _, name := range names {
		if err := worker.AddFile(entries, filepath.Join(root, name), name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot send %s: %w", checkpoint.Printable(name), err)
		}
	}
	return entries.Close()
}

// bringHome takes a checkpoint on the worker, and makes the same changes to the one here.
func (p *Place) bringHome(ctx context.Context, l *link) error {
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.turn.Release(1)
	// The store has one writer at a time, and must not wait for the network.
	export := &spool{dir: p.from.Store.Dir()}
	defer export.close()
	stream, done := l.stream(export)
	var theirs checkpoint.Tree
	err := l.call(ctx, worker.MethodChanges, worker.Changes{Since: p.theirs, Stream: stream}, &theirs)
	done()
	if err = errors.Join(err, export.err); err != nil {
		return err
	}
	if export.file != nil {
		_, base := p.current()
		tree, err := p.from.Store.Import(ctx, base, export.file)
		if err != nil {
			return err
		}
		p.mu.Lock()
		p.tree = tree
		p.mu.Unlock()
		p.from.Reached(tree)
	}
	p.theirs = theirs
	p.setBehind(nil)
	return nil
}

// spool saves a stream in a file without a name, which it makes on the first write.
type spool struct {
	dir  string
	file *os.File
	size int64
	err  error
}

func (s *spool) Write(p []byte) (int, error) {
	// The names take room too.
	if s.size += int64(len(p)); s.size > 2*checkpoint.MaxWorkspaceBytes {
		s.err = checkpoint.ErrTooLarge
	}
	if s.err == nil && s.file == nil {
		if s.file, s.err = os.CreateTemp(s.dir, "import-"); s.err == nil {
			s.err = os.Remove(s.file.Name())
		}
	}
	if s.err == nil {
		_, s.err = s.file.Write(p)
	}
	return len(p), s.err
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
	}
}
