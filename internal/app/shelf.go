package app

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
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// Shelf is where saved sessions are looked for. It needs no open session.
type Shelf struct {
	AgentDir, Workspace string
	// Dir is --session-dir.
	Dir string
}

// Shelf returns the saved sessions as seen from the present session's folder.
func (app *App) Shelf() Shelf { return app.shelf(app.Session().Workspace()) }

func (app *App) shelf(workspace string) Shelf {
	shelf := Shelf{AgentDir: app.AgentDir, Workspace: workspace}
	if dir := app.Options.Session.Dir; dir != "" {
		shelf.Dir = config.ResolvePath(dir, app.Options.Workspace)
	}
	return shelf
}

// dir is the workspace's own session folder. As in Pi, a project's sessionDir
// counts without trust: it must be known before the session, and so the project, is.
func (s Shelf) dir() string {
	dir := cmp.Or(s.Dir, os.Getenv("PI_CODING_AGENT_SESSION_DIR"))
	if dir == "" {
		settings, _ := config.LoadSettings(s.AgentDir, s.Workspace, true) // the session's own load shows the warnings
		dir = settings.SessionDir
	}
	if dir == "" {
		return session.DefaultDir(s.AgentDir, s.Workspace)
	}
	return config.ResolvePath(dir, s.Workspace)
}

func (s Shelf) everywhere() []session.File {
	dirs := session.Dirs(s.AgentDir)
	if own := s.dir(); !slices.Contains(dirs, own) {
		dirs = append(dirs, own)
	}
	return session.List(dirs...)
}

// owns is needed because several workspaces can share one session folder.
func (s Shelf) owns(header session.Header) bool {
	resolved, _ := filepath.EvalSymlinks(header.Cwd)
	return header.Cwd == "" || header.Cwd == s.Workspace || resolved == s.Workspace
}

func (s Shelf) here() []session.File {
	return slices.DeleteFunc(session.List(s.dir()), func(f session.File) bool {
		header, err := f.Header()
		return err != nil || !s.owns(header)
	})
}

// Summaries describes the workspace's sessions, or those of all folders, last changed first.
func (s Shelf) Summaries(allFolders bool) []session.Summary {
	summaries, _ := s.Page(allFolders, 0, math.MaxInt)
	return summaries
}

func isPath(reference string) bool {
	return strings.Contains(reference, "/") || strings.HasSuffix(reference, ".jsonl")
}

// Find returns the file that reference means: a path, an id or the start of one.
// The workspace's own sessions come first; elsewhere says that none of them matched.
func (s Shelf) Find(reference string) (path string, elsewhere bool, err error) {
	if isPath(reference) {
		return config.ResolvePath(reference, s.Workspace), false, nil
	}
	matches, _ := session.Match(s.here(), reference)
	if elsewhere = len(matches) == 0; elsewhere {
		matches, _ = session.Match(s.everywhere(), reference)
	}
	switch len(matches) {
	case 0:
		return "", false, UsageError{fmt.Errorf("no session's id starts with %q; `pi-dsh sessions list --all` shows them", reference)}
	case 1:
		return matches[0].Path, elsewhere, nil
	}
	var names strings.Builder
	for _, f := range matches[:min(len(matches), 10)] {
		names.WriteString("\n  " + f.Path)
	}
	return "", false, UsageError{fmt.Errorf("%d sessions have an id that starts with %q; give more of it:%s", len(matches), reference, &names)}
}

// Read opens the session that reference means, for reading only.
func (s Shelf) Read(reference string) (*session.Log, error) {
	path, _, err := s.Find(reference)
	if err != nil {
		return nil, err
	}
	log, err := session.ReadAnyVersion(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, UsageError{fmt.Errorf("there is no session file %s", path)}
	}
	return log, err
}

// NewLog starts a session of the workspace under an id that is known to be free.
func (s Shelf) NewLog(id string, inMemory bool) *session.Log {
	if inMemory {
		return session.New(session.Options{Cwd: s.Workspace, ID: id})
	}
	return session.New(session.Options{Cwd: s.Workspace, ID: id, Dir: s.dir()})
}

// Exact returns the session with just this id, from any folder, the workspace's own first.
func (s Shelf) Exact(id string) (session.File, bool) {
	for _, list := range []func() []session.File{s.here, s.everywhere} {
		if matches, exact := session.Match(list(), id); exact {
			return matches[0], true
		}
	}
	return session.File{}, false
}

// Page is a part of [Shelf.Summaries], which reads through only the files in it.
func (s Shelf) Page(allFolders bool, start, size int) (summaries []session.Summary, more bool) {
	list := s.here
	if allFolders {
		list = s.everywhere
	}
	files := list()
	files = files[min(start, len(files)):]
	for _, f := range files[:min(size, len(files))] {
		if summary, err := f.Summarise(); err == nil {
			summaries = append(summaries, summary)
		}
	}
	return summaries, len(files) > size
}
