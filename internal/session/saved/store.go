// Package saved finds, lists, searches and imports saved sessions.
package saved

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Store is where saved sessions are looked for. It needs no open session.
type Store struct {
	AgentDir, Workspace string
	// Override is --session-dir.
	Override string
	// Trust is what the flags say of the workspace.
	Trust config.Trust
}

// Dir is the workspace's own session folder. It must be known before the session
// opens, so a project's sessionDir counts only if it is trusted without a question.
func (s Store) Dir() string {
	dir := cmp.Or(s.Override, os.Getenv("PI_CODING_AGENT_SESSION_DIR"))
	if dir == "" {
		trust := s.Trust
		if trust == config.Undecided {
			trust, _ = config.ProjectTrust(s.AgentDir, s.Workspace) // a damaged trust.json trusts nothing
		}
		settings, _ := config.LoadSettings(s.AgentDir, s.Workspace, trust == config.Trusted) // the session's own load shows the warnings
		dir = settings.SessionDir
	}
	if dir == "" {
		return session.DefaultDir(s.AgentDir, s.Workspace)
	}
	return config.ResolvePath(dir, s.Workspace)
}

// Everywhere lists the sessions of all folders, last changed first.
func (s Store) Everywhere() []session.File {
	dirs := session.Dirs(s.AgentDir)
	if own := s.Dir(); !slices.Contains(dirs, own) {
		dirs = append(dirs, own)
	}
	return session.List(dirs...)
}

// Owns tells whether a session is the workspace's, since several workspaces can share one session folder.
func (s Store) Owns(header session.Header) bool {
	resolved, _ := filepath.EvalSymlinks(header.Cwd)
	return header.Cwd == "" || header.Cwd == s.Workspace || resolved == s.Workspace
}

// Here lists the workspace's sessions, last changed first.
func (s Store) Here() []session.File {
	return slices.DeleteFunc(session.List(s.Dir()), func(f session.File) bool {
		header, err := f.Header()
		return err != nil || !s.Owns(header)
	})
}

func (s Store) files(allFolders bool) []session.File {
	if allFolders {
		return s.Everywhere()
	}
	return s.Here()
}

// Summaries describes the workspace's sessions, or those of all folders, last changed first.
func (s Store) Summaries(allFolders bool) []session.Summary {
	summaries, _ := s.Page(allFolders, 0, math.MaxInt)
	return summaries
}

func isPath(reference string) bool {
	return strings.Contains(reference, "/") || strings.HasSuffix(reference, ".jsonl")
}

// Find returns the file that reference means: a path, an id or the start of one.
// The workspace's own sessions come first; elsewhere says that none of them matched.
func (s Store) Find(reference string) (path string, elsewhere bool, err error) {
	// Every id starts with nothing, so a script's unset variable would pick a session.
	if reference == "" {
		return "", false, api.UsageError{Err: errors.New("the session's id is empty; `pi-dsh sessions list --all` shows the ids")}
	}
	if isPath(reference) {
		return config.ResolvePath(reference, s.Workspace), false, nil
	}
	matches, _ := session.Match(s.Here(), reference)
	if elsewhere = len(matches) == 0; elsewhere {
		matches, _ = session.Match(s.Everywhere(), reference)
	}
	switch len(matches) {
	case 0:
		return "", false, api.UsageError{Err: fmt.Errorf("no session's id starts with %q; `pi-dsh sessions list --all` shows them", reference)}
	case 1:
		return matches[0].Path, elsewhere, nil
	}
	var names strings.Builder
	for _, f := range matches[:min(len(matches), 10)] {
		names.WriteString("\n  " + f.Path)
	}
	return "", false, api.UsageError{Err: fmt.Errorf("%d sessions have an id that starts with %q; give more of it:%s", len(matches), reference, &names)}
}

// Read opens the session that reference means, for reading only.
func (s Store) Read(reference string) (*session.Log, error) {
	path, _, err := s.Find(reference)
	if err != nil {
		return nil, err
	}
	log, err := session.ReadAnyVersion(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, api.UsageError{Err: fmt.Errorf("there is no session file %s", path)}
	}
	return log, err
}

// NewLog starts a session of the workspace under an id that is known to be free.
func (s Store) NewLog(id string, inMemory bool) *session.Log {
	if inMemory {
		return session.New(session.Options{Cwd: s.Workspace, ID: id})
	}
	return session.New(session.Options{Cwd: s.Workspace, ID: id, Dir: s.Dir()})
}

// Exact returns the session with just this id, from any folder, the workspace's own first.
func (s Store) Exact(id string) (session.File, bool) {
	for _, list := range []func() []session.File{s.Here, s.Everywhere} {
		if matches, exact := session.Match(list(), id); exact {
			return matches[0], true
		}
	}
	return session.File{}, false
}

// Page is a part of [Store.Summaries], which reads through only the files in it.
func (s Store) Page(allFolders bool, start, size int) (summaries []session.Summary, more bool) {
	files := s.files(allFolders)
	files = files[min(start, len(files)):]
	for _, f := range files[:min(size, len(files))] {
		if summary, err := f.Summarise(); err == nil {
			summaries = append(summaries, summary)
		}
	}
	return summaries, len(files) > size
}
