package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
)

// repository is the git repository that a workspace belongs to, read from its
// files as gitrepository-layout(5) describes them.
type repository struct {
	top     string   // the folder that holds .git
	folders []string // the git folder; for a linked worktree, then the common one
}

func findRepository(workspace string) repository {
	for top := workspace; ; top = filepath.Dir(top) {
		if dotGit := filepath.Join(top, ".git"); disk.NameTaken(dotGit) {
			return repository{top: top, folders: gitFolders(dotGit)}
		}
		if top == "/" {
			return repository{}
		}
	}
}

// gitFolders believes a .git file only if its target points back, so that a
// planted one cannot make some other folder writable.
func gitFolders(dotGit string) []string {
	top := filepath.Dir(dotGit)
	if disk.IsFolder(dotGit) {
		if folder := resolve(dotGit); folder == dotGit || disk.NameTaken(filepath.Join(folder, "HEAD")) {
			return []string{folder}
		}
		return nil
	}
	own, shared := disk.GitFolders(top)
	if own == dotGit {
		return nil
	}
	folder, common := resolve(own), resolve(shared)
	if common != folder {
		if back := disk.GitPointer(filepath.Join(folder, "gitdir")); resolveFrom(folder, back) == dotGit && filepath.Dir(folder) == filepath.Join(common, "worktrees") {
			return []string{folder, common}
		}
		return nil
	}
	for _, s := range readConfig(filepath.Join(folder, "config")) {
		if s.key == "core.worktree" && resolveFrom(folder, s.value) == top {
			return []string{folder} // a submodule
		}
	}
	return nil
}

func resolveFrom(base, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		base, path = os.Getenv("HOME"), rest
	}
	if !filepath.IsAbs(path) {
		path = base + "/" + path
	}
	return resolve(path)
}

// gitControls lists the files through which git can be made to run a command,
// in the workspace's repository and in those of its immediate subfolders.
func gitControls(own repository, workspace string) []area {
	var list []area
	var global []setting
	if home, err := os.UserHomeDir(); err == nil {
		list = append(list, area{filepath.Join(home, ".gitconfig"), fileArea}, area{filepath.Join(home, ".config/git"), folderArea})
		global = append(readConfig(filepath.Join(home, ".gitconfig")), readConfig(filepath.Join(home, ".config/git/config"))...)
	}
	repositories := []repository{own}
	entries, _ := os.ReadDir(workspace)
	for _, entry := range entries {
		if top := filepath.Join(workspace, entry.Name()); entry.IsDir() && disk.IsFolder(filepath.Join(top, ".git")) {
			repositories = append(repositories, findRepository(top))
		}
	}
	for _, r := range repositories {
		if dotGit := filepath.Join(r.top, ".git"); r.top != "" && !disk.IsFolder(dotGit) {
			list = append(list, area{dotGit, fileArea})
		}
		if len(r.folders) == 0 {
			continue
		}
		list = append(list, folderControls(r.folders[len(r.folders)-1], r.top)...)
		for _, s := range global {
			if s.key == "core.hookspath" {
				list = append(list, hooksFolder(r.top, s.value)...)
			}
		}
	}
	return list
}

// hooksFolder is what a core.hooksPath setting protects.
func hooksFolder(top, setting string) []area {
	if setting == "" {
		return nil
	}
	folder := resolveFrom(top, setting)
	if strings.HasSuffix(folder, "/.husky/_") {
		folder = filepath.Dir(folder) // husky's hooks only call those beside their folder
	}
	return []area{{folder, folderArea}}
}

func folderControls(folder, top string) []area {
	config := filepath.Join(folder, "config")
	list := []area{{filepath.Join(folder, "hooks"), folderArea}, {config, fileArea}, {filepath.Join(folder, "commondir"), absentArea}}
	worktreeConfig := false
	for _, s := range readConfig(config) {
		switch s.key {
		case "core.worktree":
			top = resolveFrom(folder, s.value)
			if dotGit := filepath.Join(top, ".git"); disk.NameTaken(dotGit) && !disk.IsFolder(dotGit) {
				list = append(list, area{dotGit, fileArea})
			}
		case "core.hookspath":
			list = append(list, hooksFolder(top, s.value)...)
		case "include.path", "includeif.path":
			list = append(list, area{resolveFrom(folder, s.value), fileArea})
		case "extensions.worktreeconfig":
			worktreeConfig = true
			list = append(list, area{filepath.Join(folder, "config.worktree"), fileArea})
		}
	}
	worktrees, _ := os.ReadDir(filepath.Join(folder, "worktrees"))
	for _, entry := range worktrees {
		worktree := filepath.Join(folder, "worktrees", entry.Name())
		for _, name := range []string{"commondir", "gitdir"} {
			// One that is missing may be about to come from git, outside the sandbox, and must not be set aside then.
			if pointer := filepath.Join(worktree, name); disk.NameTaken(pointer) {
				list = append(list, area{pointer, absentArea})
			}
		}
		if worktreeConfig {
			list = append(list, area{filepath.Join(worktree, "config.worktree"), fileArea})
		}
	}
	// A submodule's name may hold slashes, so its git folder lies at any depth.
	_ = filepath.WalkDir(filepath.Join(folder, "modules"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && disk.NameTaken(filepath.Join(path, "HEAD")) {
			list = append(list, folderControls(path, top)...)
			return fs.SkipDir
		}
		return nil
	})
	return list
}

// controlsGit recognises the hooks and configuration of any repository by name,
// even one that is nested in the workspace or does not exist yet.
func controlsGit(path string) bool {
	parts := strings.Split(strings.ToLower(path), "/")
	at := slices.Index(parts, ".git")
	return at >= 0 && (at == len(parts)-1 || slices.Contains([]string{"hooks", "config", "config.worktree", "commondir"}, parts[at+1]))
}

// setting is one line of a git configuration file. Its key is section.name in
// lower case, without any subsection.
type setting struct{ key, value string }

var configLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\s*(?:\[([\w-]+)(?:\.[\w.-]*|\s+"(?:[^"\\]|\\.)*")?\])?\s*(?:([\w-]+)\s*(?:=\s*("[^"]*"|[^#;]*))?)?\s*(?:[#;].*)?$`)
})

// readConfig does not run git, which would obey the very file that is in
// question. A line that it cannot read becomes a setting without a key.
func readConfig(file string) []setting {
	data, _ := os.ReadFile(file)
	var settings []setting
	section := ""
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\uFEFF")) {
		match := configLine().FindStringSubmatch(strings.TrimSpace(line))
		if match == nil {
			settings = append(settings, setting{value: line})
			continue
		}
		if match[1] != "" {
			section = match[1]
		}
		if match[2] != "" {
			settings = append(settings, setting{strings.ToLower(section + "." + match[2]), strings.Trim(match[3], "\" \t")})
		}
	}
	return settings
}
