package packages

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
)

// kind is a sort of resource, by the name of its folder and of its key in a manifest.
type kind string

const (
	extensions kind = "extensions"
	skills     kind = "skills"
	prompts    kind = "prompts"
	themes     kind = "themes"
)

// lists names resources of each kind. A nil list is absent, which differs from an empty one.
type lists struct {
	Extensions []string `json:"extensions"`
	Skills     []string `json:"skills"`
	Prompts    []string `json:"prompts"`
	Themes     []string `json:"themes"`
}

func (l lists) of(k kind) []string {
	switch k {
	case extensions:
		return l.Extensions
	case skills:
		return l.Skills
	case themes:
		return l.Themes
	default:
		return l.Prompts
	}
}

func (l lists) absent() bool {
	return l.Extensions == nil && l.Skills == nil && l.Prompts == nil && l.Themes == nil
}

// manifest is a package.json.
type manifest struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Main    string `json:"main"`
	Pi      lists  `json:"pi"`
}

const manifestName = "package.json"

// readManifest lists a damaged file as its package's one extension, which [finder.add] then
// reports as missing. An empty manifest would leave out a gate in silence.
func readManifest(dir string) manifest {
	data, err := config.ReadJSON(filepath.Join(dir, manifestName))
	if err != nil {
		return manifest{Pi: lists{Extensions: []string{manifestName}}}
	}
	var m manifest
	_ = json.Unmarshal(data, &m) // as in Pi, a field of another type is passed over
	return m
}

// offered lists the files of one kind that the package at root offers. As in Pi, only a local
// folder can be an extension itself; a fetched package must have a manifest or the usual folders.
func offered(root string, k kind, local bool) []string {
	if !disk.IsFolder(root) {
		if k == extensions {
			return []string{root}
		}
		return nil
	}
	if declared := readManifest(root).Pi; !declared.absent() {
		var files []string
		for _, entry := range declared.of(k) {
			if !isOverride(entry) {
				files = append(files, expand(root, entry, k)...)
			}
		}
		if files == nil && k == extensions {
			files = namedScripts(root, declared.Extensions)
		}
		return choose(files, overrides(declared.of(k)), root)
	}
	conventional := slices.ContainsFunc([]kind{extensions, skills, prompts, themes}, func(k kind) bool {
		return disk.IsFolder(filepath.Join(root, string(k)))
	})
	if !conventional && k == extensions && local {
		if main := filepath.Join(root, readManifest(root).Main); entryPoints(root) == nil && disk.Exists(main) && !disk.IsFolder(main) {
			return []string{main}
		}
		return filesAt(root, k)
	}
	return filesAt(filepath.Join(root, string(k)), k)
}

// namedScripts lists the scripts that a manifest names outright, even if they have yet to be built.
// A folder or a pattern promises none: many manifests name one that the package has no use for.
func namedScripts(root string, entries []string) (files []string) {
	for _, entry := range entries {
		if isScript(entry) && !isGlob(entry) && !isOverride(entry) {
			files = append(files, filepath.Join(root, entry))
		}
	}
	return files
}

func isScript(path string) bool {
	return slices.Contains([]string{".ts", ".js"}, filepath.Ext(path))
}

// isLostExtension reports whether path is a link to a script or a folder that is gone.
func isLostExtension(path string) bool {
	return disk.NameTaken(path) && !disk.Exists(path) && (isScript(path) || filepath.Ext(path) == "")
}

func expand(root, entry string, k kind) []string {
	if !isGlob(entry) {
		return filesAt(filepath.Join(root, entry), k)
	}
	// A bad pattern matches nothing.
	matches, _ := doublestar.Glob(os.DirFS(root), filepath.Clean(entry), doublestar.WithNoFollow())
	slices.Sort(matches)
	var files []string
	for _, match := range matches {
		if !strings.Contains("/"+match, "/.") {
			files = append(files, filesAt(filepath.Join(root, match), k)...)
		}
	}
	return files
}

// filesAt lists the resources that a file or folder stands for. An extension that
// should be there and is not is listed too, so that it is not left out in silence.
func filesAt(path string, k kind) []string {
	switch info, err := os.Stat(path); {
	case k == extensions && isLostExtension(path):
		return []string{path}
	case err != nil:
		return nil
	case !info.IsDir():
		return []string{path}
	case k == extensions:
		return extensionsIn(path)
	case k == themes:
		return slices.DeleteFunc(children(path), func(file string) bool { return filepath.Ext(file) != ".json" })
	}
	return markdownIn(path, k, 0)
}

func children(dir string) []string {
	entries, _ := os.ReadDir(dir) // a folder that cannot be read offers nothing
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name()[0] == '.' || e.Name() == "node_modules" })
	paths := make([]string, len(entries))
	for i, e := range entries {
		paths[i] = filepath.Join(dir, e.Name())
	}
	return paths
}

// extensionsIn looks one level deep.
func extensionsIn(dir string) []string {
	files := entryPoints(dir)
	if files != nil {
		return files
	}
	for _, path := range children(dir) {
		if disk.IsFolder(path) {
			files = append(files, entryPoints(path)...)
		} else if isScript(path) || isLostExtension(path) {
			files = append(files, path)
		}
	}
	return files
}

// entryPoints lists what a folder names as its extensions, in its manifest or as an index file.
func entryPoints(dir string) []string {
	var files []string
	declared := readManifest(dir).Pi.Extensions
	for _, entry := range declared {
		if path := filepath.Join(dir, entry); disk.IsFolder(path) {
			files = append(files, indexFile(path)...)
		} else if disk.Exists(path) {
			files = append(files, path)
		}
	}
	if files == nil {
		files = indexFile(dir)
	}
	if files == nil {
		files = namedScripts(dir, declared)
	}
	return files
}

func indexFile(dir string) []string {
	for _, name := range []string{"index.ts", "index.js"} {
		if path := filepath.Join(dir, name); disk.Exists(path) {
			return []string{path}
		}
	}
	return nil
}

// maxDepth ends a walk that symbolic links lead in circles.
const maxDepth = 16

// markdownIn finds prompts at any depth. A skill is a SKILL.md at any depth, or another file at the top.
func markdownIn(dir string, k kind, depth int) []string {
	if skill := filepath.Join(dir, "SKILL.md"); k == skills && disk.Exists(skill) {
		return []string{skill}
	}
	var files []string
	for _, path := range children(dir) {
		if disk.IsFolder(path) && depth < maxDepth {
			files = append(files, markdownIn(path, k, depth+1)...)
		} else if filepath.Ext(path) == ".md" && (k == prompts || depth == 0) {
			files = append(files, path)
		}
	}
	return files
}
