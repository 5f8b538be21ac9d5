package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/walk"
)

// pathList is what programs get from find and ls. Folders end in a slash.
type pathList struct {
	Paths     []string `json:"paths"`
	Truncated bool     `json:"truncated"`
	Skipped   []string `json:"skipped,omitempty"`
}

// pathListing builds a pathList together with its text.
type pathListing struct {
	listing
	value pathList
	more  bool // a path was offered beyond the limit
}

// addPath reports whether there was room.
func (l *pathListing) addPath(path string, isFolder bool) bool {
	path = l.usablePath(path)
	if isFolder {
		path += "/"
	}
	l.more = l.lines == l.limit
	if l.value.Truncated = l.more || !l.add(displayName(path)); !l.value.Truncated {
		l.value.Paths = append(l.value.Paths, path)
	}
	return !l.value.Truncated
}

func newPathListing(call *agent.Call, limit, standard int) (*pathListing, error) {
	l := &pathListing{value: pathList{Paths: []string{}}}
	return l, l.setLimits(call, limit, standard)
}

type findArgs struct {
	Pattern string `json:"pattern"`
	Path    string `json:"path,omitempty"`
	Limit   int    `json:"limit,omitempty"`
}

func (w *workspace) find(ctx context.Context, call *agent.Call, in findArgs) (agent.Result, error) {
	root := w.absolute(in.Path)
	out, limitErr := newPathListing(call, in.Limit, 1000)
	glob, foldersOnly := strings.CutSuffix(in.Pattern, "/")
	matches, err := w.globIn(root, glob)
	if err := cmp.Or(limitErr, err); err != nil {
		return agent.Result{}, err
	}
	out.from = w.nameFor(root)
	var passed skipped
	passed.Skipped, err = walk.Tree(ctx, root, w.dir, func(e walk.Entry) bool {
		if e.Type&fs.ModeSymlink != 0 {
			passed.addLink(root, e.Path, func(string) bool { return false })
		}
		return foldersOnly && !e.Type.IsDir() || !matches(e.Path) || out.addPath(e.Path, e.Type.IsDir())
	})
	if err != nil {
		return agent.Result{}, failure("search", in.Path, err)
	}
	if out.more {
		out.details.ResultLimitReached = out.limit
		out.noteLimit(out.limit, "results")
	}
	out.noteSkipped(passed, matches)
	out.value.Skipped = out.skipped
	return out.result(out.value, "No files match.")
}

// globIn returns a test for paths relative to root. A glob with a slash may be
// written from root, from the workspace or from the top; a leading ! inverts it.
func (w *workspace) globIn(root, glob string) (func(path string) bool, error) {
	pattern, inverted := strings.CutPrefix(norm.NFC.String(cmp.Or(glob, "*")), "!")
	if !doublestar.ValidatePattern(pattern) {
		return nil, fmt.Errorf("the glob %q has an unclosed [ or {; escape it with a backslash", glob)
	}
	if !strings.Contains(pattern, "/") {
		return func(path string) bool {
			return doublestar.MatchUnvalidated(pattern, norm.NFC.String(filepath.Base(path))) != inverted
		}, nil
	}
	pattern = strings.TrimPrefix(pattern, "./")
	prefix, _ := filepath.Rel(w.dir, root) // both are absolute
	if filepath.IsAbs(pattern) {
		prefix = strings.TrimSuffix(root, "/")
	}
	return func(path string) bool {
		path = norm.NFC.String(path)
		matches := doublestar.MatchUnvalidated(strings.TrimPrefix(pattern, "/"), path) || prefix != "." && doublestar.MatchUnvalidated(pattern, norm.NFC.String(prefix)+"/"+path)
		return matches != inverted
	}, nil
}

type lsArgs struct {
	Path  string `json:"path,omitempty"`
	Limit int    `json:"limit,omitempty"`
}

func (w *workspace) ls(_ context.Context, call *agent.Call, in lsArgs) (agent.Result, error) {
	out, err := newPathListing(call, in.Limit, 500)
	if err != nil {
		return agent.Result{}, err
	}
	dir := w.absolute(in.Path)
	entries, err := os.ReadDir(dir)
	if err != nil {
		if info, statErr := os.Stat(dir); statErr == nil && !info.IsDir() {
			err = errors.New("it is not a folder; use read")
		}
		return agent.Result{}, failure("list", in.Path, err)
	}
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int {
		return strings.Compare(strings.ToLower(a.Name()), strings.ToLower(b.Name()))
	})
	for _, entry := range entries {
		isFolder := entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			info, err := os.Stat(filepath.Join(dir, entry.Name()))
			isFolder = err == nil && info.IsDir()
		}
		if !out.addPath(entry.Name(), isFolder) {
			break
		}
	}
	if out.more {
		out.details.EntryLimitReached = out.limit
		out.noteLimit(out.limit, "entries")
	}
	return out.result(out.value, "The folder is empty.")
}
