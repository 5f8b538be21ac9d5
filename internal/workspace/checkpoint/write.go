package checkpoint

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"syscall"
)

// writer streams one new tree to git fast-import, which takes bytes as they
// are: no filter, attribute or line-end rule applies.
type writer struct{ *bufio.Writer }

// write makes a tree from base and what edit does to it, and keeps it for the store's owner.
func (s *Store) write(ctx context.Context, base Tree, edit func(writer) error) (Tree, error) {
	if err := base.check(); err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	lock, err := s.lock(ctx, syscall.LOCK_SH)
	if err != nil {
		return "", err
	}
	defer lock.unlock()

	// Closing its input ends git cleanly, which a kill would not.
	cmd := lock.command(context.WithoutCancel(ctx), "fast-import", "--quiet", "--done", "--depth=0", "--date-format=now")
	var out bytes.Buffer
	cmd.Stdout = &out
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", failure(cmd, err)
	}
	editErr := s.streamCommit(stdin, base, edit)
	stdin.Close()
	if err := cmd.Wait(); err != nil && editErr == nil {
		return "", failure(cmd, err)
	}
	if editErr != nil {
		return "", editErr
	}
	var tree Tree
	if _, err := fmt.Fscanf(&out, "%s\n040000 tree %s", &s.lastCommit, &tree); err != nil {
		return "", fmt.Errorf("git did not name the new checkpoint: %w", err)
	}
	return tree, nil
}

// streamCommit leaves out the closing "done" if edit fails, so that git changes no ref.
func (s *Store) streamCommit(to io.Writer, base Tree, edit func(writer) error) error {
	w := writer{bufio.NewWriterSize(to, 64<<10)}
	fmt.Fprintf(w, "commit %s\nmark :1\ncommitter pi-dsh <> now\n", s.ref)
	w.data([]byte(s.owner))
	if s.lastCommit != "" {
		fmt.Fprintf(w, "from %s\n", s.lastCommit)
	}
	fmt.Fprintln(w, "deleteall")
	if base != Empty {
		w.graft("", base)
	}
	if err := edit(w); err != nil {
		return err
	}
	fmt.Fprint(w, "\nget-mark :1\nls :1 \"\"\ndone\n")
	_ = w.Flush() // if git has gone, its exit says why
	return nil
}

func (w writer) data(content []byte) {
	fmt.Fprintf(w, "data %d\n", len(content))
	_, _ = w.Write(content) // if git has gone, its exit says why
	fmt.Fprintln(w)
}

var quoting = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func quoted(name string) string { return `"` + quoting.Replace(name) + `"` }

func (w writer) graft(name string, tree Tree) { fmt.Fprintf(w, "M 040000 %s %s\n", tree, quoted(name)) }

// remove takes a path's entries out. All removals must come before the first
// add, because a file may have become a folder of the same name.
func (w writer) remove(path string, s State) {
	if s.hasBlob() {
		fmt.Fprintf(w, "D %s\n", quoted(blobName(path)))
	}
	if note := noteName(path, s); note != "" {
		fmt.Fprintf(w, "D %s\n", quoted(note))
	}
}

// add puts a path's entries in. content is nil if the store has the blob already.
func (w writer) add(path string, s State, content []byte) {
	if s.hasBlob() && content == nil {
		fmt.Fprintf(w, "M %s %s %s\n", s.gitMode(), s.Content, quoted(blobName(path)))
	} else if s.hasBlob() {
		fmt.Fprintf(w, "M %s inline %s\n", s.gitMode(), quoted(blobName(path)))
		w.data(content)
	}
	if note := noteName(path, s); note != "" {
		fmt.Fprintf(w, "M %s inline %s\n", plainMode, quoted(note))
		w.data(nil)
	}
}
