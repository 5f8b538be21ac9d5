package checkpoint

import (
	"path"
	"slices"
	"strings"
)

// Role says how a file bears on a check. A change to such a file can make a check pass without the work being done.
type Role string

// The roles. Most files have none.
const (
	NoRole      Role = ""
	Test        Role = "test"
	CheckScript Role = "check script"
)

var (
	testFolders = []string{"test", "tests", "spec", "specs", "__tests__", "__snapshots__", "testdata", "fixtures", "e2e"}
	testNames   = []string{"test_*", "*_test.*", "*_tests.*", "*.test.*", "*_spec.*", "*.spec.*", "*Test.*", "*Tests.*", "test.*", "tests.*", "*.snap", "*.golden"}
	// runnerFiles decide what the usual build and test commands do.
	runnerFiles = []string{
		"Makefile", "makefile", "GNUmakefile", "*.mk", "justfile", "Justfile", "Taskfile.y*ml", "Rakefile", "package.json",
		"conftest.py", "pytest.ini", "tox.ini", "noxfile.py", "setup.cfg", "pyproject.toml",
		"jest.config.*", "vitest.config.*", "playwright.config.*", ".mocharc*", ".rspec", "phpunit.xml*",
		"Cargo.toml", "pom.xml", "build.gradle*", "CMakeLists.txt", ".golangci.y*ml",
	}
)

// CommandWords splits a command into the words that may name files.
func CommandWords(command string) []string {
	return strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\n;&|<>()'\"`=", r) })
}

// RoleOf judges a workspace-relative path by its name, and by whether the check command names it.
func RoleOf(file, check string) Role {
	named := slices.ContainsFunc(CommandWords(check), func(word string) bool {
		// The command may have changed folder first, or may give the whole path.
		word = path.Clean(word)
		return strings.HasSuffix("/"+file, "/"+word) || strings.HasSuffix(word, "/"+file)
	})
	inTestFolder := slices.ContainsFunc(strings.Split(path.Dir(file), "/"), func(name string) bool { return slices.Contains(testFolders, strings.ToLower(name)) })
	switch {
	case named || matchesAny(runnerFiles, path.Base(file)):
		return CheckScript
	case inTestFolder || matchesAny(testNames, path.Base(file)):
		return Test
	}
	return NoRole
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}
