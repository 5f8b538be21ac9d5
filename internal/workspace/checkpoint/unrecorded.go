package checkpoint

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
)

// Surroundings holds fingerprints of what no restore changes, so that an undo can name it.
type Surroundings struct {
	root string
	// histories are keyed by the path of each .git.
	histories map[string]string
	// linked are the files outside that the workspace's links lead to.
	linked map[string]string
	perm   fs.FileMode
}

// Surroundings takes them as they are now, for the repositories that the last checkpoint met.
func (w *Workspace) Surroundings() *Surroundings {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &Surroundings{root: w.root, histories: map[string]string{}, linked: map[string]string{}, perm: permOf(w.root)}
	for p, r := range w.records {
		if r.State.Kind == Link {
			target := disk.RealPath(filepath.Join(w.root, p))
			if _, inside := w.Relative(target); !inside {
				s.linked[target] = versionOf(target)
			}
		}
		if path.Base(p) == ".git" {
			s.histories[p] = historyOf(filepath.Join(w.root, p))
		}
	}
	return s
}

// Changes names what has changed since the last call. A repository that is gone counts
// only once another takes its place, since until then the checkpoints tell of it.
func (s *Surroundings) Changes() (names []string) {
	for p, before := range s.histories {
		if now := historyOf(filepath.Join(s.root, p)); now != "" && now != before {
			s.histories[p], names = now, append(names, p+" (its commits, branch or stash)")
		}
	}
	for file, before := range s.linked {
		if now := versionOf(file); now != before {
			s.linked[file], names = now, append(names, file+" (outside the workspace)")
		}
	}
	if now := permOf(s.root); now != s.perm {
		s.perm, names = now, append(names, "the workspace folder's permissions")
	}
	return names
}

func permOf(folder string) fs.FileMode {
	info, err := os.Stat(folder)
	if err != nil {
		return 0
	}
	return info.Mode()
}

// historyOf changes with a commit, a checkout, a reset or a stash, and starts no git. It is empty if there is no repository.
func historyOf(gitDir string) string {
	if pointer := readSmall(gitDir); pointer != "" {
		target := strings.TrimSpace(strings.TrimPrefix(pointer, "gitdir:"))
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(gitDir), target)
		}
		gitDir = target
	}
	history := readSmall(filepath.Join(gitDir, "HEAD"))
	for _, name := range []string{"logs/HEAD", "logs/refs/stash", "reftable/tables.list"} {
		history += versionOf(filepath.Join(gitDir, name))
	}
	return history
}

// versionOf changes when a regular file is written, and is empty for anything else.
func versionOf(file string) string {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return fmt.Sprintf(" %d@%d", info.Size(), info.ModTime().UnixNano())
}

// readSmall gives nothing for a folder, a pipe or a large file.
func readSmall(file string) string {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > 4096 {
		return ""
	}
	content, _ := os.ReadFile(file) // it may just have gone
	return string(content)
}

// inode tells the names of one file from those of another.
type inode struct{ device, number uint64 }

// inodeOf also counts the file's names. It gives none for anything but a regular file.
func inodeOf(info fs.FileInfo, err error) (_ inode, names uint64) {
	if err != nil || !info.Mode().IsRegular() {
		return inode{}, 0
	}
	stat := info.Sys().(*syscall.Stat_t)
	return inode{uint64(stat.Dev), stat.Ino}, uint64(stat.Nlink) //nolint:unconvert // their types differ by system
}

// LinkedElsewhere lists the files that changes would rewrite and that have hard links outside them. Those
// keep the present content, since a write through a link could spoil a file that the session never changed.
func (w *Workspace) LinkedElsewhere(changes []Change) (paths []string) {
	type links struct {
		all, changed uint64
		rewritten    string
	}
	files := map[inode]links{}
	for _, c := range changes {
		file, names := inodeOf(os.Lstat(filepath.Join(w.root, c.Path)))
		known := files[file]
		known.all, known.changed = names, known.changed+1
		if c.After.Kind == File {
			known.rewritten = c.Path
		}
		files[file] = known
	}
	for _, known := range files {
		if known.rewritten != "" && known.all > known.changed {
			paths = append(paths, known.rewritten)
		}
	}
	slices.Sort(paths)
	return paths
}
