package terminals

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

const (
	idPrefix = "term-"
	// counterFile keeps a closed terminal's id from being given out again after a restart.
	counterFile = "last"
	maxLogBytes = 2 << 20
	keepFor     = 30 * 24 * time.Hour
)

// record is a terminal as <id>.json stores it.
type record struct {
	ID        string       `json:"id"`
	Label     string       `json:"label"`
	Dir       string       `json:"cwd"`
	Mode      sandbox.Mode `json:"sandboxMode"`
	Cols      int          `json:"cols"`
	Rows      int          `json:"rows"`
	CreatedAt int64        `json:"createdAt"`
	// Process is the first in the terminal; in tmux or a sandbox, Shell is below it.
	Process proc.ID `json:"process"`
	Shell   proc.ID `json:"shell,omitzero"`
	// Socket and Session locate a durable terminal in tmux.
	Socket   string `json:"tmuxSocket,omitempty"`
	Session  string `json:"tmuxSession,omitempty"`
	Exited   bool   `json:"exited,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
}

func numberOf(id string) int {
	number, _ := strconv.Atoi(strings.TrimPrefix(id, idPrefix)) // anything else is zero, which no terminal has
	return number
}

// store is the folder of one session's terminals. With no folder, nothing is kept.
type store string

func (s store) path(name string) string { return filepath.Join(string(s), name) }

// put replaces a file in one step.
func (s store) put(name string, data []byte) error {
	if s == "" {
		return nil
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	secret.KeepMasked(string(s) + "/")
	return renameio.WriteFile(s.path(name), data, 0o600, renameio.WithTempDir(string(s)))
}

func (s store) save(r *record) error {
	data, _ := json.Marshal(r) // a record always encodes
	return s.put(r.ID+".json", data)
}

func (s store) load(id string) (r record, err error) {
	data, err := os.ReadFile(s.path(id + ".json"))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err == nil {
		r.Mode, err = sandbox.ParseMode(string(r.Mode))
	}
	r.ID = id
	return r, err
}

// ids lists the stored terminals, in no useful order, and the last number given out.
func (s store) ids() (ids []string, last int) {
	if s == "" {
		return nil, 0
	}
	entries, _ := os.ReadDir(string(s)) // most sessions have no folder
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), ".json"); ok && numberOf(id) > 0 {
			ids, last = append(ids, id), max(last, numberOf(id))
		} else if entry.Name() == counterFile {
			data, _ := os.ReadFile(s.path(counterFile))
			last = max(last, numberOf(string(data)))
		}
	}
	return ids, last
}

func (s store) forget(id string) error {
	if s == "" {
		return nil
	}
	return errors.Join(os.RemoveAll(s.path(id+".log")), os.RemoveAll(s.path(id+".json")))
}

func (s store) transcript(id string) string {
	data, _ := os.ReadFile(s.path(id + ".log")) // a terminal that printed nothing has none
	return text.Inert(text.Tail(string(data), 4*restoredChars))
}

// expireOthers forgets the terminals of other sessions that ended long ago.
func (s store) expireOthers() {
	if s == "" {
		return
	}
	sessions, _ := os.ReadDir(filepath.Dir(string(s))) // tidying is never worth an error
	for _, session := range sessions {
		other := store(filepath.Join(filepath.Dir(string(s)), session.Name()))
		if info, err := session.Info(); err != nil || !info.IsDir() || other == s || time.Since(info.ModTime()) < keepFor {
			continue
		}
		ids, _ := other.ids()
		for _, id := range ids {
			if r, err := other.load(id); err == nil && !r.Process.Alive() {
				if r.Socket != "" {
					killTmux(r.Socket)
				}
				_ = other.forget(id)
			}
		}
	}
}

// logFile keeps the end of a transcript on disk. Its owner locks it.
type logFile struct {
	store  store
	id     string
	file   *os.File
	size   int
	offset int // in the transcript, of what is not written yet
	failed bool
}

// sync appends the finished lines, masked again because colours or a redraw may have split a secret.
// It reports only the first failure.
func (l *logFile) sync(t *transcript) error {
	if l.store == "" || l.failed || l.offset == t.end().offset {
		return nil
	}
	var err error
	if l.file == nil || l.size > maxLogBytes {
		l.close()
		all, _ := t.closedSince(0)
		if l.size, err = len(all), l.store.put(l.id+".log", []byte(secret.Mask(all))); err == nil {
			l.file, err = os.OpenFile(l.store.path(l.id+".log"), os.O_WRONLY|os.O_APPEND, fs.FileMode(0o600))
		}
	} else {
		lines, _ := t.closedSince(l.offset)
		_, err = l.file.WriteString(secret.Mask(lines))
		l.size += len(lines)
	}
	l.offset, l.failed = t.end().offset, err != nil
	return err
}

func (l *logFile) close() {
	if l.file != nil {
		_ = l.file.Close() // each write has been checked
		l.file = nil
	}
}
