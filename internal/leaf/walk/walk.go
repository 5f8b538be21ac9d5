// Package walk lists a tree as git sees it: hidden files count, while .git and
// whatever git ignores do not.
package walk

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// Entry is a file, folder or link. Links are never followed.
type Entry struct {
	Path string // relative to the root of the walk
	Type fs.FileMode
}

// Skipped is what a walk did not visit or enter.
type Skipped struct {
	Unreadable []string // folders
	Ignored    []Entry
}

// lookAhead bounds the folders that wait to be read before their turn.
const lookAhead = 256

// Tree calls visit for everything below root, in name order, until it returns
// false. Folders are read in parallel, but visit runs on the caller's goroutine.
// Ignore files above root apply up to the top of its repository or, outside any
// repository, up to workspace.
func Tree(ctx context.Context, root, workspace string, visit func(Entry) bool) (_ Skipped, err error) {
	ctx, stop := context.WithCancel(ctx)
	w := walker{root: strings.TrimSuffix(root, "/") + "/", visit: visit, ahead: make(chan func() listing, lookAhead)}
	w.userIgnoreFile = sync.OnceValue(func() string { return findUserIgnoreFile(ctx, root) })
	var readers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		readers.Go(func() {
			for list := range w.ahead {
				if ctx.Err() == nil {
					list()
				}
			}
		})
	}
	top := w.list(w.root, w.inheritedRules(root, workspace))
	if err = top.err; err == nil {
		w.descend(ctx, top)
		err = ctx.Err()
	}
	stop()
	close(w.ahead)
	readers.Wait()
	return w.skipped, err
}

type walker struct {
	root    string // ends in a slash
	visit   func(Entry) bool
	ahead   chan func() listing
	skipped Skipped

	userIgnoreFile func() string
}

// listing is what is not ignored in one folder, and the rules for its children.
type listing struct {
	entries, ignored []Entry
	rules            *ignoreFile
	err              error
}

func (w *walker) descend(ctx context.Context, folder listing) bool {
	w.skipped.Ignored = append(w.skipped.Ignored, folder.ignored...)
	var children []func() listing
	for _, entry := range folder.entries {
		if entry.Type.IsDir() {
			list := sync.OnceValue(func() listing { return w.list(w.root+entry.Path+"/", folder.rules) })
			children = append(children, list)
			select {
			case w.ahead <- list:
			default:
			}
		}
	}
	for _, entry := range folder.entries {
		if ctx.Err() != nil || !w.visit(entry) {
			return false
		}
		if !entry.Type.IsDir() {
			continue
		}
		child := children[0]()
		children[0], children = nil, children[1:]
		if child.err != nil {
			w.skipped.Unreadable = append(w.skipped.Unreadable, entry.Path)
		}
		if !w.descend(ctx, child) {
			return false
		}
	}
	return true
}

// list reads dir, which ends in a slash.
func (w *walker) list(dir string, rules *ignoreFile) listing {
	folder, err := w.readFolder(dir, rules)
	entries := make([]Entry, 0, len(folder.Entries))
	var ignored []Entry
	for _, e := range folder.Entries {
		switch path := dir + e.Name(); {
		case e.Name() == ".git":
		case folder.Ignores(e):
			ignored = append(ignored, Entry{path[len(w.root):], e.Type()})
		default:
			entries = append(entries, Entry{path[len(w.root):], e.Type()})
		}
	}
	return listing{entries, ignored, folder.rules, err}
}

// inheritedRules loads the ignore files of the folders above root.
func (w *walker) inheritedRules(root, workspace string) *ignoreFile {
	var above []string
	var rules *ignoreFile
	for dir := root; ; {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			rules = w.repositoryRules(strings.TrimSuffix(dir, "/") + "/")
			break
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			above = above[:slices.Index(above, workspace)+1]
			break
		}
		dir, above = parent, append(above, parent)
	}
	for _, dir := range slices.Backward(above) {
		rules = loadIgnoreFile(strings.TrimSuffix(dir, "/")+"/", ".gitignore", rules)
	}
	return rules
}
