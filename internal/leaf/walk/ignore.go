package walk

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
)

const maxIgnoreFileBytes = 16 << 20

// ignoreFile holds one folder's rules, which overrule those of its parent. Nil ignores nothing.
type ignoreFile struct {
	dir    string // ends in a slash
	rules  []rule
	parent *ignoreFile
}

type rule struct {
	glob           string
	prefix, suffix string // plain text at the glob's ends, which rules out most paths cheaply
	anchored       bool   // matched against the path from dir, not just the base name
	foldersOnly    bool
	negated        bool
}

// repositoryRules starts afresh, since an outer repository has no say in an inner one.
func (w *walker) repositoryRules(dir string) *ignoreFile {
	_, common := disk.GitFolders(dir)
	return loadIgnoreFile(dir, filepath.Join(common, "info", "exclude"), loadIgnoreFile(dir, w.userIgnoreFile(), nil))
}

// PersonalRules joins the user's own ignore file and the info/exclude of the repository at top, which no copy of its files has.
// It is empty if there is no repository.
func PersonalRules(ctx context.Context, top string) (rules []byte) {
	if !disk.Exists(filepath.Join(top, ".git")) {
		return nil
	}
	_, common := disk.GitFolders(top)
	for _, path := range []string{findUserIgnoreFile(ctx, top), filepath.Join(common, "info", "exclude")} {
		rules = append(rules, readRules(top+"/", path)+"\n"...)
	}
	return rules
}

// findUserIgnoreFile asks git, whose configuration may be spread over many files.
func findUserIgnoreFile(ctx context.Context, dir string) string {
	ask := exec.CommandContext(ctx, "git", "config", "--path", "core.excludesFile")
	ask.Dir = dir
	if path, err := ask.Output(); err == nil {
		return strings.TrimSuffix(string(path), "\n")
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), os.Getenv("HOME")+"/.config"), "git", "ignore")
}

// readRules gives an ignore file's text. A relative path starts at dir.
func readRules(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + path
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxIgnoreFileBytes {
		return ""
	}
	data, _ := os.ReadFile(path) // as in git, one that cannot be read has no rules
	return strings.TrimPrefix(string(data), "\uFEFF")
}

// loadIgnoreFile reads rules for dir.
func loadIgnoreFile(dir, path string, parent *ignoreFile) *ignoreFile {
	text := readRules(dir, path)
	if text == "" {
		return parent
	}
	file := &ignoreFile{dir: dir, parent: parent}
	for line := range strings.Lines(text) {
		if r, ok := parseRule(strings.TrimRight(line, "\r\n")); ok {
			file.rules = append(file.rules, r)
		}
	}
	return file
}

func parseRule(line string) (r rule, ok bool) {
	glob := strings.TrimRight(line, " ")
	if strings.HasSuffix(glob, `\`) && glob != line {
		glob += " "
	}
	if glob == "" || glob[0] == '#' {
		return r, false
	}
	glob, r.negated = strings.CutPrefix(glob, "!")
	glob, r.foldersOnly = strings.CutSuffix(glob, "/")
	r.anchored = strings.Contains(glob, "/")
	glob = strings.TrimPrefix(glob, "/")
	// Unlike the glob library, git does not let "a/**" match "a", and has no braces.
	if strings.HasSuffix(glob, "/**") {
		glob += "/*"
	}
	for _, brace := range []string{"{", "}"} {
		glob = strings.ReplaceAll(strings.ReplaceAll(glob, `\`+brace, brace), brace, `\`+brace)
	}
	r.glob, r.prefix = glob, glob
	const special = `*?[]\/`
	if first := strings.IndexAny(glob, special); first >= 0 {
		r.prefix, r.suffix = glob[:first], glob[strings.LastIndexAny(glob, special)+1:]
	}
	return r, doublestar.ValidatePattern(glob)
}

func (f *ignoreFile) ignores(path, name string, isDir bool) bool {
	for ; f != nil; f = f.parent {
		for i := range slices.Backward(f.rules) {
			r, subject := &f.rules[i], name
			if r.anchored {
				subject = path[len(f.dir):]
			}
			if (isDir || !r.foldersOnly) && strings.HasPrefix(subject, r.prefix) && strings.HasSuffix(subject, r.suffix) &&
				doublestar.MatchUnvalidated(r.glob, subject) {
				return !r.negated
			}
		}
	}
	return false
}
