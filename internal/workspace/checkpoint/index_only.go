package checkpoint

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// IndexOnly names what git's index in root has changed since a commit, and its files do not show,
// as after git rm --cached or git update-index --chmod. No checkpoint holds that.
func IndexOnly(ctx context.Context, root, commit string) (names []string) {
	if commit == "" {
		return nil
	}
	root = disk.RealPath(root)
	cmd := proc.Git(ctx, root, "--git-dir=.git", "diff-index", "--cached", "--raw", "-z", "--no-renames", commit, "--")
	cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL=") // a sandboxed child may have written the settings that say how to fetch
	listing, _ := cmd.Output()                       // without the repository there is no index
	const absent, plain, executable, submodule = "000000", "100644", "100755", "160000"
	var untracked, otherMode []string
	for fields := strings.Split(string(listing), "\x00"); len(fields) > 1; fields = fields[2:] {
		modes, name := strings.Fields(strings.TrimPrefix(fields[0], ":")), fields[1]
		file := filepath.Join(root, name)
		info, err := os.Lstat(file)
		// A folder may have been moved, and a link left in its place.
		if err != nil || len(modes) < 2 || disk.RealPath(filepath.Dir(file)) != filepath.Dir(file) {
			continue
		}
		before, after, mayRun := modes[0], modes[1], info.Mode()&0o100 != 0
		switch {
		case after == absent && info.IsDir() == (before == submodule):
			untracked = append(untracked, name)
		case before != executable && after == executable && !mayRun, before == executable && after == plain && mayRun:
			otherMode = append(otherMode, name)
		}
	}
	add := func(what string, files []string) {
		if len(files) > 0 {
			names = append(names, ".git/index ("+what+" "+text.Clip(strings.Join(files, ", "), 300)+")")
		}
	}
	add("no longer tracks", untracked)
	add("has a new mode for", otherMode)
	return names
}
