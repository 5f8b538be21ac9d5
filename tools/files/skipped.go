package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/walk"
)

// skipped is what a search passed over though it could hold a match, by paths from the search's root.
type skipped struct {
	walk.Skipped
	binary, otherEncoding, links, withheld []string
}

// addLink records a link if it leads to something that the search does not reach anyway.
func (s *skipped) addLink(root, path string, wantsFile func(string) bool) {
	target, err := filepath.EvalSymlinks(filepath.Join(root, path))
	if err != nil {
		return
	}
	realRoot, _ := filepath.EvalSymlinks(root) // the link was just followed through it
	if inside, err := filepath.Rel(realRoot, target); err == nil && filepath.IsLocal(inside) {
		return
	}
	if info, err := os.Stat(target); err == nil && (info.IsDir() || info.Mode().IsRegular() && wantsFile(path)) {
		s.links = append(s.links, path)
	}
}

// noteSkipped keeps a result from being taken as proof about places that were not searched.
// What git ignores is seldom wanted, so it is named only when nothing else was found.
func (l *listing) noteSkipped(s skipped, wanted func(string) bool) {
	var ignored []string
	for _, e := range s.Ignored {
		if l.lines == 0 && (e.Type.IsDir() || wanted(e.Path)) {
			ignored = append(ignored, e.Path)
		}
	}
	l.notePaths("Could not be read", s.Unreadable)
	l.notePaths("Not searched, because of the user's permission rules", s.withheld)
	l.notePaths("Binary files that may match (use grep -a in bash)", s.binary)
	l.notePaths("Not UTF-8, so only their ASCII could match", s.otherEncoding)
	l.notePaths("Links, searched only if given as path", s.links)
	l.notePaths("Ignored by git, searched only if given as path", ignored)
}

func (l *listing) notePaths(why string, paths []string) {
	const mostNamed = 3
	if len(paths) == 0 {
		return
	}
	// The shallowest first, as node_modules says more than a cache deep in the tree.
	slices.SortStableFunc(paths, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	var names []string
	for _, path := range paths[:min(len(paths), mostNamed)] {
		names = append(names, displayName(l.usablePath(path)))
	}
	if more := len(paths) - len(names); more > 0 {
		l.note("%s: %s and %d more.", why, strings.Join(names, ", "), more)
	} else {
		l.note("%s: %s.", why, strings.Join(names, ", "))
	}
	l.skipped = append(l.skipped, l.notes[len(l.notes)-1])
}
