package app

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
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
	list := s.here
	if allFolders {
		list = s.everywhere
	}
	var summaries []session.Summary
	for _, f := range list() {
		if summary, err := f.Summarise(); err == nil {
			summaries = append(summaries, summary)
		}
	}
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
		return "", false, UsageError{fmt.Errorf("no session's id starts with %q; pi-dsh -r lists them", reference)}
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

// firstLog opens the session that the options choose.
func (app *App) firstLog() (*session.Log, error) {
	choice, shelf := app.Options.Session, app.shelf(app.Options.Workspace)
	opts := app.logOptions(shelf.Workspace)
	opts.ID = choice.ID
	path, err := app.chosenFile(shelf)
	switch {
	case err != nil:
		return nil, err
	case choice.Fork != "" && path != "":
		return nil, UsageError{fmt.Errorf("a session with the id %q exists already; choose another for the fork", choice.ID)}
	case choice.Fork != "":
		return app.copyLog(shelf, choice.Fork, opts)
	case path == "":
		return session.New(opts), nil
	case choice.InMemory:
		return app.copyLog(shelf, path, opts)
	}
	log, err := openLog(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, session.ErrEmpty) {
		opts.Path = path
		return session.New(opts), nil
	}
	return log, err
}

// chosenFile returns the file that -c, --session or --session-id names, or "" for a new one.
func (app *App) chosenFile(shelf Shelf) (string, error) {
	switch choice := app.Options.Session; {
	case choice.Open != "":
		path, elsewhere, err := shelf.Find(choice.Open)
		if elsewhere {
			return "", UsageError{fmt.Errorf("session %s belongs to another folder; go on there with --session %s, or copy it here with --fork %[1]s", choice.Open, path)}
		}
		return path, err
	case choice.ID != "":
		if matches, exact := session.Match(shelf.here(), choice.ID); exact {
			return matches[0].Path, nil
		}
	case choice.Continue:
		for _, f := range session.List(shelf.dir()) {
			if header, err := f.Header(); err != nil {
				app.warn(err.Error() + "; it was passed over and left as it is")
			} else if shelf.owns(header) {
				return f.Path, nil
			}
		}
		app.warn("this folder has no session to continue, so a new one starts")
	}
	return "", nil
}

// copyLog forks a whole tree, as Pi's --fork does.
func (app *App) copyLog(shelf Shelf, reference string, opts session.Options) (*session.Log, error) {
	source, err := shelf.Read(reference)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	app.warn(source.TakeDamage()...)
	return source.ForkEntries(source.Entries(), opts)
}

// logOptions say where a new session of a workspace is saved.
func (app *App) logOptions(workspace string) session.Options {
	if app.Options.Session.InMemory {
		return session.Options{Cwd: workspace}
	}
	return session.Options{Cwd: workspace, Dir: app.shelf(workspace).dir()}
}

func openLog(path string) (*session.Log, error) { return session.OpenAnyVersion(path) }
