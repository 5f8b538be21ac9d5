package disk

import (
	"os"
	"path/filepath"
	"strings"
)

// GitFolders finds the git folder of the checkout at top, and the one that it shares with other
// worktrees, as gitrepository-layout(5) describes them. In a plain clone both are .git.
func GitFolders(top string) (own, common string) {
	own = filepath.Join(top, ".git")
	if target, linked := strings.CutPrefix(GitPointer(own), "gitdir: "); linked {
		own = from(top, target)
	}
	return own, from(own, GitPointer(filepath.Join(own, "commondir")))
}

// GitPointer returns the line that one of git's small files holds. It returns "" for anything else, since reading a pipe would block.
func GitPointer(path string) string {
	const maxBytes = 8 << 10
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return ""
	}
	data, _ := os.ReadFile(path) // one that cannot be read points nowhere
	return strings.TrimSpace(string(data))
}

func from(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}
