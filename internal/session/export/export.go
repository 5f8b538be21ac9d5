// Package export writes a session's current branch as one HTML page or as JSONL.
package export

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// DefaultName is the file to write when the user names none.
func DefaultName(log *session.Log) string {
	return "pi-dsh-session-" + filepath.Base(log.ID()) + ".html"
}

// IsJSONL reports whether [File] writes a session file, and not a page, at path.
func IsJSONL(path string) bool { return strings.EqualFold(filepath.Ext(path), ".jsonl") }

// File writes JSONL if the path ends in .jsonl, and otherwise HTML. It replaces
// only a page that it wrote itself, so a slip cannot cost a session or a source file.
func File(log *session.Log, path string) error {
	LearnSecrets(log)
	switch {
	case IsJSONL(path):
		return NewFile(log, path, JSONL)
	case isOurPage(path):
		return save(log, path, HTML, os.O_TRUNC)
	}
	return NewFile(log, path, HTML)
}

// LearnSecrets finds the keys that a session may hold from before they were known, so that an export masks them.
func LearnSecrets(log *session.Log) {
	dotenv.Search(log.Header().Cwd)
	log.Replay(func(*session.Entry) bool { return true }, func(_ *session.Entry, line []byte) error {
		dotenv.LearnIssued(string(line))
		return nil
	})
}

// NewFile writes a file in any format, and never replaces one.
func NewFile(log *session.Log, path string, write func(io.Writer, *session.Log) error) error {
	return save(log, path, write, os.O_EXCL)
}

func save(log *session.Log, path string, write func(io.Writer, *session.Log) error, flag int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s exists; remove it or choose another name", path)
	}
	if err != nil {
		return fmt.Errorf("cannot export: %w", err)
	}
	out := bufio.NewWriter(file)
	if err := errors.Join(write(out, log), out.Flush(), file.Close()); err != nil {
		return errors.Join(fmt.Errorf("cannot export: %w", err), os.Remove(path))
	}
	return nil
}

func isOurPage(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	data, err := os.ReadFile(path)
	return err == nil && bytes.Contains(data[:min(len(data), 512)], []byte(`<meta name="generator" content="pi-dsh">`))
}

// JSONL writes a session file that pi-dsh and Pi can open.
func JSONL(w io.Writer, log *session.Log) error {
	if err := json.NewEncoder(w).Encode(log.Header()); err != nil {
		return err
	}
	for _, e := range log.Branch() {
		line, err := log.Raw(e)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "%s\n", bytes.TrimSpace(line)); err != nil {
			return err
		}
	}
	return nil
}
