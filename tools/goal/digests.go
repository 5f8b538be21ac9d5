package goal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/walk"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// These bound the search for tests and check scripts that no checkpoint holds.
const (
	maxWalkedPaths   = 50_000
	maxDigests       = 1000
	maxDigestedBytes = 4 << 20
	maxScriptBytes   = 64 << 10
	// maxScriptDepth is how far scripts that run other scripts are followed.
	maxScriptDepth = 3
)

var (
	// generatedFolders hold other people's tests, or copies that a build makes of the project's.
	generatedFolders = []string{"node_modules", "vendor", "venv", "site-packages", "target", "build", "dist", "out", "obj", "coverage", "htmlcov", "__pycache__"}
	// helperFolders hold a project's own tooling, and not its product.
	helperFolders = []string{"scripts", "script", "ci", ".ci", ".github"}
	// sourceSuffixes tell a test from the logs and reports that running it leaves beside it.
	sourceSuffixes = append([]string{
		".go", ".rs", ".c", ".cc", ".cpp", ".h", ".cs", ".java", ".kt", ".scala", ".swift", ".dart", ".ex", ".exs",
		".lua", ".jsx", ".tsx", ".mts", ".bats", ".sql", ".feature", ".snap", ".golden",
	}, scriptSuffixes...)
)

// digester collects digests, by path from the workspace or else by absolute path.
type digester struct {
	root, check string
	digests     map[string]string
	helpers     []string
	followed    []string
	walked      int
}

func (d *digester) name(path string) string {
	if relative, err := filepath.Rel(d.root, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

func (d *digester) outside(path string) bool { return filepath.IsAbs(d.name(path)) }

func (d *digester) hasRoom() bool { return d.walked < maxWalkedPaths && len(d.digests) < maxDigests }

func (d *digester) add(path string) {
	if digest := digestOf(path); digest != "" {
		d.digests[d.name(path)] = digest
	}
}

// addNamed covers what the check names, and what its scripts run from outside the workspace.
func (d *digester) addNamed() {
	d.follow(d.check, "", 0)
	// The usual build tools read these without being told.
	for _, name := range []string{"Makefile", "justfile", "package.json"} {
		d.followFile(filepath.Join(d.root, name), 1)
	}
}

// follow looks at each word of the script in file, or of the check, which has no file. A word may start
// from the script's folder, from the workspace, or from a folder that the script named before, as cd does.
func (d *digester) follow(script, file string, depth int) {
	bases := []string{d.root}
	if file != "" {
		bases = slices.Compact(append(bases, filepath.Dir(file)))
	}
	for _, word := range checkpoint.CommandWords(os.ExpandEnv(script)) {
		if isRunnerFile(file) {
			word = strings.TrimPrefix(word, "@") // make's mark of a quiet command
		}
		var paths []string
		for _, base := range bases {
			paths = append(paths, config.ResolvePath(word, base))
			if depth > 0 && filepath.IsAbs(word) { // the end of "$(dirname "$0")/lib.sh"
				paths = append(paths, filepath.Join(base, word))
			}
		}
		if depth == 0 {
			if program, err := exec.LookPath(word); err == nil && filepath.IsAbs(program) && scriptText(program) != "" {
				paths = append(paths, program)
			}
		}
		for _, path := range paths {
			info, err := os.Stat(path)
			switch {
			case err != nil, !d.hasRoom():
			case !info.IsDir():
				if depth == 0 || d.outside(path) && scriptText(path) != "" {
					d.add(path)
				} else if d.isHelper(path, file) && !slices.Contains(d.helpers, d.name(path)) {
					d.helpers = append(d.helpers, d.name(path))
				}
				d.followFile(path, depth+1)
			case depth == 0 && !slices.Contains(bases, path):
				bases = append(bases, path)
				// A folder above the workspace, or one as wide as /tmp, holds much that is none of the check's.
				if d.outside(path) && !strings.HasPrefix(d.root, path+"/") && filepath.Dir(path) != "/" {
					d.addUnrecorded(path)
				}
			}
		}
	}
}

// isHelper tells a script that does the checking from the code under test, which namedBy may run too.
func (d *digester) isHelper(path, namedBy string) bool {
	inHelperFolder := slices.ContainsFunc(strings.Split(filepath.Dir(d.name(path)), "/"), func(name string) bool { return slices.Contains(helperFolders, name) })
	isShellScript := slices.Contains([]string{".sh", ".bash"}, filepath.Ext(path))
	return (inHelperFolder || isShellScript && isRunnerFile(namedBy)) && scriptText(path) != ""
}

func (d *digester) followFile(path string, depth int) {
	if depth <= maxScriptDepth && !slices.Contains(d.followed, path) {
		d.followed = append(d.followed, path)
		d.follow(scriptText(path), path, depth)
	}
}

// scriptText returns the start of a script or of a build tool's file, and nothing for any other.
func scriptText(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, maxScriptBytes)) // a part serves too
	if bytes.HasPrefix(head, []byte("#!")) || slices.Contains(scriptSuffixes, filepath.Ext(path)) || isRunnerFile(path) {
		return string(head)
	}
	return ""
}

func isRunnerFile(path string) bool {
	return checkpoint.RoleOf(filepath.Base(path), "") == checkpoint.CheckScript
}

// addByRole covers the workspace's tests and check scripts that git ignores and, with all, the others too.
func (d *digester) addByRole(ctx context.Context, all bool) {
	add := func(name string) {
		if all && (checkpoint.RoleOf(name, d.check) != checkpoint.NoRole || slices.Contains(d.helpers, name)) {
			d.add(filepath.Join(d.root, name))
		}
	}
	// Those at the top go first, so that the limits never cost the Makefile.
	top, _ := os.ReadDir(d.root) // what cannot be read has no digest
	for _, entry := range top {
		add(entry.Name())
	}
	d.walked = 0
	skipped, _ := walk.Tree(ctx, d.root, d.root, func(entry walk.Entry) bool {
		add(entry.Path)
		d.walked++
		return d.hasRoom()
	})
	d.walked = 0
	for _, entry := range skipped.Ignored {
		d.addUnrecorded(filepath.Join(d.root, entry.Path))
	}
}

// addUnrecorded covers the tests and check scripts at or under a path that no checkpoint holds.
func (d *digester) addUnrecorded(top string) {
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		d.walked++
		switch {
		case !d.hasRoom():
			return fs.SkipAll
		case err != nil: // what cannot be read has no digest
		case entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || slices.Contains(generatedFolders, entry.Name())):
			return fs.SkipDir
		case isRunnerFile(path), slices.Contains(d.helpers, d.name(path)), slices.Contains(sourceSuffixes, filepath.Ext(path)) && checkpoint.RoleOf(d.name(path), "") == checkpoint.Test:
			d.add(path)
		}
		return nil
	})
}

// digestOf is empty unless path is a regular file that can be read.
func digestOf(path string) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum := sha256.New()
	fmt.Fprintln(sum, info.Size())
	if _, err := io.Copy(sum, io.LimitReader(file, maxDigestedBytes)); err != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}
