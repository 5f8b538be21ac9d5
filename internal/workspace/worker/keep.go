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
	"path"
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

// parcel is an ignored file or folder, or a patch. It goes home whole or not at all.
type parcel struct {
	name string
	// files has the path of each, by its name in the archive.
	files map[string]string
	bytes int64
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
		if (c.After.Kind == checkpoint.Ignored || c.After.Kind == checkpoint.TooLarge) && !c.InRepository() {
			parcels = append(parcels, s.writtenIn(c.Path))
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
			if err := AddFile(entries, file, name); err != nil {
				return nil, err
			}
		}
	}
	return tooLarge, errors.Join(entries.Close(), out.Flush())
}

// writtenIn gathers the files at or below a path that have been written or moved since the setup.
func (s *server) writtenIn(name string) parcel {
	p, root := parcel{name: name, files: map[string]string{}}, s.folder.workspace()
	_ = filepath.WalkDir(filepath.Join(root, name), func(file string, entry fs.DirEntry, err error) error {
		var info unix.Stat_t
		if err == nil && entry.Type().IsRegular() && unix.Lstat(file, &info) == nil && info.Ctim.Nano()/1e6 > s.readyAt.Load() {
			p.files["files"+strings.TrimPrefix(file, root)] = file
			p.bytes += info.Size
		}
		if len(p.files) > MaxKeptFiles {
			return fs.SkipAll
		}
		return nil // what cannot be read cannot be sent
	})
	return p
}

// patches has one for each stash and each branch that is not checked out. The repository
// shares no commit with the user's, so only a patch is of use at home.
func (s *server) patches(ctx context.Context) (parcels []parcel, _ error) {
	root := s.folder.workspace()
	diff := func(revisions ...string) []byte {
		return askGit(ctx, root, append([]string{"diff-tree", "-p", "--binary", "--root", "--no-commit-id"}, revisions...)...)
	}
	for _, ref := range refsSetAside(ctx, root) {
		list := []string{"rev-list", "--max-count=1", ref, "--"}
		if ref == stashRef {
			list[1] = "--walk-reflogs"
		}
		for commit := range strings.FieldsSeq(string(askGit(ctx, root, list...))) {
			var patch []byte
			if ref == stashRef {
				patch = append(diff(commit+"^", commit), diff(commit+"^3")...) // the third parent, if any, has the untracked files
			} else {
				base := strings.TrimSpace(string(askGit(ctx, root, "merge-base", "HEAD", commit)))
				patch = diff(cmp.Or(base, "HEAD"), commit)
			}
			if len(patch) == 0 {
				continue
			}
			name := path.Base(ref) + "-" + commit[:min(len(commit), 12)] + ".patch"
			if err := os.WriteFile(s.uploaded(name), patch, 0o600); err != nil {
				return nil, err
			}
			parcels = append(parcels, parcel{name: ref, files: map[string]string{"patches/" + name: s.uploaded(name)}, bytes: int64(len(patch))})
		}
	}
	return parcels, nil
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
