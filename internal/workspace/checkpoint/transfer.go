package checkpoint

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Pack writes a checkpoint for [Store.Unpack] on another machine, and returns its id
// there. Repositories are left out, because their config may hold credentials.
func (s *Store) Pack(ctx context.Context, tree Tree, to io.Writer) (Tree, error) {
	listing, err := s.Differences(ctx, Empty, tree)
	if err != nil {
		return "", err
	}
	nested := slices.DeleteFunc(listing, func(c Change) bool { return repositoryOf(c.Path) == "" || c.Path == ".git" })
	if len(nested) > 0 || tree == Empty {
		tree, err = s.write(ctx, tree, func(w writer) error {
			for _, c := range nested {
				w.remove(c.Path, c.After)
			}
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	cmd := s.command(ctx, "pack-objects", "--quiet", "--revs", "--stdout", "--window=0")
	cmd.Stdin, cmd.Stdout = strings.NewReader(string(tree)+"\n"), to
	return tree, failure(cmd, cmd.Run())
}

// Unpack stores what [Store.Pack] wrote. It checks nothing, so what comes from a runner goes through [Store.Import].
func (s *Store) Unpack(ctx context.Context, from io.Reader) error {
	lock, err := s.lock(ctx, syscall.LOCK_SH)
	if err != nil {
		return err
	}
	defer lock.unlock()
	cmd := lock.command(ctx, "index-pack", "--stdin")
	cmd.Stdin = from
	return failure(cmd, cmd.Run())
}

// exported is one line of an export. Size bytes of content follow it.
type exported struct {
	// Path is bytes because a name need not be UTF-8.
	Path          []byte
	Before, After State
	Size          int
}

// Export writes the changes of a span, with their content, for [Store.Import].
func (s *Store) Export(ctx context.Context, span Span, to io.Writer) error {
	changes, err := s.Differences(ctx, span.From, span.To)
	if err != nil || len(changes) == 0 {
		return err
	}
	read, done, err := s.openBlobs(ctx)
	if err != nil {
		return err
	}
	defer done()
	out := bufio.NewWriterSize(to, 256<<10)
	for _, c := range changes {
		if repositoryOf(c.Path) != "" {
			continue
		}
		var content []byte
		if c.After.hasBlob() {
			if content, err = read(c.After.Content); err != nil {
				return fmt.Errorf("cannot send %s: %w", c.Path, err)
			}
		}
		if err := json.NewEncoder(out).Encode(exported{[]byte(c.Path), c.Before, c.After, len(content)}); err != nil {
			return err
		}
		_, _ = out.Write(content) // Flush reports a failure
	}
	return out.Flush()
}

// Import makes the changes of an export to base, and returns the new checkpoint. The
// export is outside data: no git object is taken from it, and a path that leaves the
// workspace or enters a repository refuses all of it.
func (s *Store) Import(ctx context.Context, base Tree, export io.ReadSeeker) (Tree, error) {
	return s.write(ctx, base, func(w writer) error {
		err := readExport(export, func(c Change, _ []byte) {
			// A note goes by its exact name, and base may hold either form of the state.
			w.remove(c.Path, c.Before)
			w.remove(c.Path, withoutPrivilege(c.Before))
			if c.Before.Kind == Link {
				w.remove(c.Path, State{Kind: Special})
			}
		})
		if err != nil {
			return err
		}
		return readExport(export, func(c Change, content []byte) { w.add(c.Path, c.After, content) })
	})
}

func readExport(export io.ReadSeeker, visit func(c Change, content []byte)) error {
	if _, err := export.Seek(0, io.SeekStart); err != nil {
		return err
	}
	in := bufio.NewReaderSize(export, 64<<10)
	// Every path of one full workspace may go, and those of another come.
	for range 2*MaxPaths + 1 {
		line, err := in.ReadSlice('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 {
			return nil
		}
		var e exported
		if err == nil {
			err = json.Unmarshal(line, &e)
		}
		if err == nil {
			err = e.check()
		}
		if err != nil {
			return fmt.Errorf("the changes were refused: %w", err)
		}
		content := make([]byte, e.Size)
		if _, err := io.ReadFull(in, content); err != nil {
			return fmt.Errorf("the changes were cut short: %w", err)
		}
		visit(Change{string(e.Path), e.Before, trustworthy(e.After, content)}, content)
	}
	return ErrTooLarge
}

func (e exported) check() error {
	p := string(e.Path)
	kinds := []Kind{Absent, File, Link, Folder, Ignored, TooLarge, Unreadable, Special}
	switch {
	case !filepath.IsLocal(p) || path.Clean(p) != p || p == "." || strings.ContainsRune(p, 0):
		return fmt.Errorf("%q is not a path in the workspace", p)
	case repositoryOf(p) != "":
		return fmt.Errorf("%q is in a repository's own folder", p)
	case e.Size < 0 || e.Size > MaxFileBytes:
		return fmt.Errorf("%q is said to have %d bytes", p, e.Size)
	}
	for _, state := range []State{e.Before, e.After} {
		if !slices.Contains(kinds, state.Kind) || strings.Trim(state.Content, "0123456789abcdef@-") != "" {
			return fmt.Errorf("%q is in no known state", p)
		}
	}
	return nil
}

// trustworthy names content by its own hash, and drops what could do harm on this machine.
func trustworthy(s State, content []byte) State {
	switch {
	// Where letter case does not count, a folder of the link's name would be written into the repository.
	case s.Kind == Link && repositoryOf(string(content)) != "":
		return State{Kind: Special}
	case s.Kind == Link:
		return State{Kind: Link, Content: blobID(content)}
	case s.Kind == File:
		s.Content = blobID(content)
	case s.Kind == Folder:
		s.Content = ""
	}
	return withoutPrivilege(s)
}

// withoutPrivilege drops setuid and its like from a file.
func withoutPrivilege(s State) State {
	if s.Kind == File {
		s.Perm &= fs.ModePerm
	}
	return s
}
