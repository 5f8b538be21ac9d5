// Package complete suggests paths for the editor.
package complete

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sahilm/fuzzy"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/walk"
)

const (
	maxSuggestions = 50
	// A listing stops at either limit. Folders beyond it can still be completed a step at a time.
	maxIndexed  = 200_000
	maxIndexing = 2 * time.Second
)

// Index is one listing of a workspace, made on first use and without what git ignores.
type Index struct {
	Workspace string

	once  sync.Once
	paths []string
}

// Match returns the paths that resemble a query, best first. Folders end in a slash.
func (x *Index) Match(ctx context.Context, query string) []string {
	if query == "" || strings.HasSuffix(query, "/") || strings.ContainsAny(query[:1], "/~") || strings.HasPrefix(query, "./") || strings.HasPrefix(query, "../") {
		return Paths(x.Workspace, query)
	}
	x.once.Do(func() { x.list(ctx) })
	matches := fuzzy.FindNoSort(query, x.paths)
	lower := strings.ToLower(query)
	for i, m := range matches {
		// Letters in a row count for more than any scattering of them, and most in the file's own name.
		if candidate := strings.ToLower(m.Str); strings.HasPrefix(path.Base(candidate), lower) || strings.HasPrefix(candidate, lower) {
			matches[i].Score = 2e6 - len(candidate)
		} else if strings.Contains(candidate, lower) {
			matches[i].Score = 1e6 - len(candidate)
		}
	}
	slices.SortStableFunc(matches, func(a, b fuzzy.Match) int { return cmp.Compare(b.Score, a.Score) })
	var best []string
	for _, m := range matches[:min(len(matches), maxSuggestions)] {
		best = append(best, m.Str)
	}
	if best == nil {
		return Paths(x.Workspace, query)
	}
	return best
}

func (x *Index) list(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maxIndexing)
	defer cancel()
	// What could not be read is only not suggested.
	_, _ = walk.Tree(ctx, x.Workspace, x.Workspace, func(e walk.Entry) bool {
		if e.Type.IsDir() {
			e.Path += "/"
		}
		x.paths = append(x.paths, e.Path)
		return len(x.paths) < maxIndexed
	})
}

// Paths continues a path, as a shell does.
func Paths(workspace, typed string) (paths []string) {
	folder, start := path.Split(typed)
	entries, _ := os.ReadDir(config.ResolvePath(folder, workspace)) // a folder that is not there has no suggestions
	for _, e := range entries {
		name := e.Name()
		if !strings.HasPrefix(strings.ToLower(name), strings.ToLower(start)) || start == "" && name[0] == '.' {
			continue
		}
		if e.IsDir() {
			name += "/"
		}
		if paths = append(paths, folder+name); len(paths) == maxSuggestions {
			break
		}
	}
	return paths
}
