// Package debuglog is the process's debug log, and the record of its panics.
// Until [Open] is called, logging costs one atomic load.
package debuglog

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// Variable names the file of the debug log.
const Variable = "PI_DSH_LOG"

var logger atomic.Pointer[slog.Logger]

// Open starts the log, as JSON lines at the end of a file that stays open until the process ends.
func Open(path string) error {
	file, err := openPrivate(path)
	if err != nil {
		return err
	}
	handler := slog.NewJSONHandler(masked{file}, &slog.HandlerOptions{Level: slog.LevelDebug})
	logger.Store(slog.New(handler).With("pid", os.Getpid()))
	return nil
}

// openPrivate opens a file for appending, and leaves it readable by its owner alone.
func openPrivate(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		err = file.Chmod(0o600)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// masked relies on slog writing each record in one call.
type masked struct{ out io.Writer }

func (m masked) Write(record []byte) (int, error) {
	_, err := m.out.Write(secret.MaskJSON(record))
	return len(record), err
}

// Enabled reports whether there is a log, for callers whose arguments take work to make.
func Enabled() bool { return logger.Load() != nil }

// Log writes a record with slog's pairs of keys and values. Secrets are masked.
func Log(message string, pairs ...any) {
	if l := logger.Load(); l != nil {
		l.Debug(message, pairs...)
	}
}

// maxLine splits a line that never ends.
const maxLine = 16 << 10

// Lines logs a program's output, one record a line.
type Lines struct {
	mu      sync.Mutex
	masking *secret.Writer // comes first, because a secret may span lines
	split   splitter
}

// NewLines returns a writer whose records have the given message and pairs. Flush it at the end.
func NewLines(message string, pairs ...any) *Lines {
	l := &Lines{split: splitter{log: func(line []byte) { Log(message, append([]any{"line", string(line)}, pairs...)...) }}}
	l.masking = secret.NewWriter(&l.split)
	return l
}

func (l *Lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.masking.Write(p)
}

// Flush logs a last line that has no line break.
func (l *Lines) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.masking.Flush() // a splitter never fails
	l.split.endLine()
}

type splitter struct {
	log  func(line []byte)
	line []byte
}

func (s *splitter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(piece, []byte("\n"))
		s.line = append(s.line, text...)
		if ended || len(s.line) >= maxLine {
			s.endLine()
		}
	}
	return len(p), nil
}

func (s *splitter) endLine() {
	if len(s.line) > 0 {
		s.log(s.line)
	}
	s.line = s.line[:0]
}
