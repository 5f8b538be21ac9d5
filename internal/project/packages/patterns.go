package packages

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

func isGlob(entry string) bool { return strings.ContainsAny(entry, "*?") }

// isOverride reports a "!glob" that excludes, or a "+path" or "-path" that forces a file in or out.
func isOverride(entry string) bool { return strings.IndexAny(entry, "!+-") == 0 }

func overrides(entries []string) []string {
	return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return !isOverride(entry) })
}

// choose keeps the files that the patterns allow. Without a plain pattern, all are in to begin with.
func choose(files, patterns []string, base string) []string {
	narrowed := len(overrides(patterns)) < len(patterns)
	return slices.DeleteFunc(files, func(file string) bool {
		hit := func(sign string) bool {
			return slices.ContainsFunc(patterns, func(p string) bool { return signOf(p) == sign && matches(p, file, base) })
		}
		return hit("-") || !hit("+") && (hit("!") || narrowed && !hit(""))
	})
}

func signOf(pattern string) string {
	if isOverride(pattern) {
		return pattern[:1]
	}
	return ""
}

// matches ignores what the pattern's sign asks for. A skill also goes by its folder.
func matches(pattern, file, base string) bool {
	sign := signOf(pattern)
	pattern = filepath.Clean(pattern[len(sign):])
	paths := []string{file}
	if filepath.Base(file) == "SKILL.md" {
		paths = append(paths, filepath.Dir(file))
	}
	return slices.ContainsFunc(paths, func(path string) bool {
		relative, _ := filepath.Rel(base, path)
		if sign == "+" || sign == "-" {
			return pattern == relative || pattern == path
		}
		return slices.ContainsFunc([]string{relative, filepath.Base(path), path}, func(name string) bool {
			return doublestar.MatchUnvalidated(pattern, name)
		})
	})
}
