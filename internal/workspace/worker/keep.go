package worker

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// The bounds on what is kept of a child's work beside its checkpoint, since most of that is a build's output.
const (
	MaxKeptBytes = 64 << 20
	MaxKeptFiles = 5000
)

// parcel is an ignored file or folder, a patch, or a repository's history. It goes home whole or not at all.
type parcel struct {
	name string
	// files has the path of each, by its name in the archive.
	files map[string]string
	bytes int64
}

func (p *parcel) add(name, file string, size int64) {
	p.files[name] = file
	p.bytes += size
}

// besideTree names the work that the checkpoint at home does not show.
func (s *server) besideTree(ctx context.Context, _ *jsonrpc.Conn, tree checkpoint.Tree) ([]string, error) {
	root := s.folder.workspace()
	names, err := s.files.WrittenInIgnored(ctx, root, tree, s.readyAt.Load())
	listing, listErr := s.files.Differences(ctx, checkpoint.Empty, tree)
	for _, c := range listing {
		if c.IsNestedRepository() {
			// A large one is among the folders as soon as git status has touched it.
			names = slices.DeleteFunc(names, func(name string) bool { return name == c.Path })
			if len(s.historyOf(ctx, c.Path).files) > 0 {
				names = append(names, c.Path)
			}
		}
	}
	return slices.Concat(names, s.namesSetAside(ctx), checkpoint.IndexOnly(ctx, root, s.firstCommit)), errors.Join(err, listErr)
}

// keep sends home the work that no checkpoint holds, smallest first, and names what is past the bounds.
func (s *server) keep(ctx context.Context, conn *jsonrpc.Conn, in Keep) (tooLarge []string, _ error) {
	listing, err := s.files.Differences(ctx, checkpoint.Empty, in.Tree)
	if err != nil {
		return nil, err
	}
	parcels, err := s.patches(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range listing {
		switch {
		case c.IsNestedRepository():
			parcels = append(parcels, s.historyOf(ctx, c.Path))
		case (c.After.Kind == checkpoint.Ignored || c.After.Kind == checkpoint.TooLarge) && !c.InRepository():
			parcels = append(parcels, s.writtenIn(ctx, c.Path)...)
		}
	}
	slices.SortStableFunc(parcels, func(a, b parcel) int { return cmp.Compare(a.bytes, b.bytes) })
	out := bufio.NewWriterSize(Sender{ctx, conn, in.Stream}, 256<<10)
	entries, files, bytes := tar.NewWriter(out), 0, int64(0)
	for _, p := range parcels {
		if files+len(p.files) > MaxKeptFiles || bytes+p.bytes > MaxKeptBytes {
			tooLarge = append(tooLarge, p.name)
			continue
		}
		files, bytes = files+len(p.files), bytes+p.bytes
		for name, file := range p.files {
			if err := s.addKept(entries, file, name); err != nil {
				return nil, err
			}
		}
	}
	return tooLarge, errors.Join(entries.Close(), out.Flush())
}

// writtenIn gathers the files and links at or below a path that have been written or moved since the setup, and the repositories there.
func (s *server) writtenIn(ctx context.Context, name string) (parcels []parcel) {
	p, root := parcel{name: name, files: map[string]string{}}, s.folder.workspace()
	_ = filepath.WalkDir(filepath.Join(root, name), func(file string, entry fs.DirEntry, err error) error {
		relative := strings.TrimPrefix(file, root+"/")
		switch {
		case len(p.files) > MaxKeptFiles:
			return fs.SkipAll
		case err != nil: // what cannot be read cannot be sent
		case entry.Name() == ".git":
			if parcels = append(parcels, s.historyOf(ctx, relative)); entry.IsDir() {
				return fs.SkipDir
			}
		case entry.Type().IsRegular() || entry.Type() == fs.ModeSymlink:
			if size, written := s.stat(file); written {
				p.add("files/"+relative, file, size)
			}
		}
		return nil
	})
	return append(parcels, p)
}

// stat also tells whether a file has been written or moved since the setup.
func (s *server) stat(file string) (size int64, written bool) {
	var info unix.Stat_t
	if unix.Lstat(file, &info) != nil {
		return 0, false
	}
	return info.Size, info.Ctim.Nano()/1e6 > s.readyAt.Load()
}

// addKept is [AddFile] for a folder too. A link into the workspace becomes a relative one, since that path ends with the machine.
func (s *server) addKept(entries *tar.Writer, file, name string) error {
	if target, err := os.Readlink(file); err == nil && strings.HasPrefix(target, s.folder.workspace()+"/") {
		relative, _ := filepath.Rel(filepath.Dir(file), target) // both are absolute
		return entries.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: relative})
	}
	if info, err := os.Lstat(file); err == nil && info.IsDir() {
		return entries.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeDir})
	}
	return AddFile(entries, file, name)
}

// AddFile adds a file or a link to an archive, and passes over anything else.
func AddFile(entries *tar.Writer, path, name string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if target, err := os.Readlink(path); err == nil {
		return entries.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target})
	}
	if !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := entries.WriteHeader(&tar.Header{Name: name, Mode: int64(info.Mode().Perm()), Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.CopyN(entries, file, info.Size())
	return err
}
