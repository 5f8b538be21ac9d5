package proc

import (
	"os"
	"slices"
	"strings"
)

// Environ returns this process's environment without its secrets, followed by
// extra, whose NAME=value pairs take precedence.
func Environ(extra ...string) []string { return append(Scrub(os.Environ()), extra...) }

// Scrub returns env without the variables whose names hold KEY, SECRET, TOKEN
// or PASSWORD, in any letter case.
func Scrub(env []string) []string {
	return slices.DeleteFunc(append([]string{}, env...), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name = strings.ToUpper(name)
		// These name git settings, and git refuses to start if one is missing.
		if strings.HasPrefix(name, "GIT_CONFIG_KEY_") {
			return false
		}
		return strings.Contains(name, "KEY") || strings.Contains(name, "SECRET") ||
			strings.Contains(name, "TOKEN") || strings.Contains(name, "PASSWORD")
	})
}

// ForGit returns env as git needs it to work unattended on the folder that it is run in.
// A program started from a git hook inherits variables that name another repository.
func ForGit(env []string) []string {
	return slices.DeleteFunc(append(slices.Clone(env), "GIT_TERMINAL_PROMPT=0"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE" || name == "GIT_COMMON_DIR"
	})
}
