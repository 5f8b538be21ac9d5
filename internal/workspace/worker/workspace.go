package worker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

func (s *server) fill(ctx context.Context, _ *jsonrpc.Conn, in Fill) (_ any, err error) {
	if s.uploadErr != nil {
		return nil, s.uploadErr
	}
	root, store := s.folder.workspace(), checkpoint.Open(s.folder.state(), "")
	unpack := func(pack io.Reader) error { return store.Unpack(ctx, pack) }
	if err = s.consume(PackStream, unpack); err == nil && in.Start != in.Tree {
		err = s.consume(StartStream, unpack)
	}
	if err == nil {
		err = store.Restore(ctx, root, checkpoint.Empty, in.Start)
	}
	if err != nil {
		return nil, err
	}
	// The child's work stays uncommitted, as it was on the machine that this one replaces.
	startRepository(ctx, root, in.Excludes)
	s.start, s.firstCommit = in.Start, strings.TrimSpace(string(askGit(ctx, root, "rev-parse", "--verify", "--quiet", "HEAD")))
	if err := store.Restore(ctx, root, in.Start, in.Tree); err != nil {
		return nil, err
	}
	if err := s.consume(FilesStream, func(archive io.Reader) error { return extract(root, archive) }); err != nil {
		return nil, err
	}
	s.readyAt.Store(time.Now().UnixMilli())
	s.files, err = store.Copy(ctx, root, in.Tree)
	return nil, err
}

func (s *server) consume(stream string, use func(io.Reader) error) error {
	file, err := os.Open(s.uploaded(stream))
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close(), os.Remove(file.Name()))
}

// startRepository commits the files, so that git status and git diff show the child its
// own work. Checkpoints do not depend on it, so a failure does not stop the child.
func startRepository(ctx context.Context, root string, excludes []byte) {
	const script = `git init -q --template= && mkdir .git/info && cat > .git/info/exclude &&
		git config user.name pi-dsh && git config user.email pi-dsh@localhost &&
		git config commit.gpgSign false && git config gc.auto 0 && git add -A -f && git commit -q --no-verify --allow-empty -m "The files as they were sent"`
	cmd := exec.CommandContext(ctx, "bash", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stdin = root, proc.ForGit(proc.Environ()), bytes.NewReader(excludes)
	_ = cmd.Run()
}

// askGit never fetches, since a sandboxed child may have written the settings that say how.
func askGit(ctx context.Context, root string, args ...string) []byte {
	cmd := proc.Git(ctx, root, append([]string{"--git-dir=.git"}, args...)...)
	cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL=")
	out, _ := cmd.Output() // without the repository or the revision there is nothing to tell
	return out
}

// extract adds the files of an archive. One that the checkpoint holds too is newer there, and stays.
func extract(dir string, archive io.Reader) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = root.MkdirAll(path.Dir(header.Name), 0o755)
		}
		if err == nil {
			err = create(root, header, entries)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

func create(root *os.Root, header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeSymlink {
		return root.Symlink(header.Linkname, header.Name)
	}
	file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, header.FileInfo().Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func (s *server) snapshot(ctx context.Context) (checkpoint.Tree, error) {
	s.changing.RLock()
	defer s.changing.RUnlock()
	return s.files.Snapshot(ctx)
}

func (s *server) changes(ctx context.Context, conn *jsonrpc.Conn, in Changes) (checkpoint.Tree, error) {
	now, err := s.snapshot(ctx)
	if err != nil {
		return "", err
	}
	return now, s.files.Export(ctx, checkpoint.Span{From: in.Since, To: now}, Sender{ctx, conn, in.Stream})
}

// reset makes the recorded files as tree has them, and reports whether any differed.
func (s *server) reset(ctx context.Context, tree checkpoint.Tree) (differed bool, err error) {
	now, err := s.files.Snapshot(ctx)
	if err != nil {
		return false, err
	}
	changes, err := s.files.Changes(ctx, now, tree)
	if err != nil || now == tree {
		return false, err
	}
	return len(changes) > 0, s.files.Restore(ctx, s.folder.workspace(), now, tree)
}
