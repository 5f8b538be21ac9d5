package packages

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
)

// Resource is one file, with where it came from in the shape of Pi's SourceInfo.
type Resource struct {
	Path    string `json:"path"`
	Source  string `json:"source"`
	Scope   Scope  `json:"scope"`
	Origin  string `json:"origin"` // "package" or "top-level"
	BaseDir string `json:"baseDir"`
}

// Found is what there is to load, in order. All but Extensions are only those of packages.
type Found struct {
	Extensions, Skills, Prompts, Themes []Resource
	// Missing tells of extensions, and packages that may hold some, that are configured but not there.
	Missing []string
	// Warnings tell of what else was left out.
	Warnings []string
}

// finder collects resources. The first word on a file holds, be it on or off.
type finder struct {
	*Manager
	found   Found
	decided map[string]bool
}

// Find lists the explicit sources' resources, then the extensions of the project
// and the user, then those of their packages. It installs packages that are
// missing. Without discover, only explicit sources give extensions.
func (m *Manager) Find(ctx context.Context, explicit []string, discover bool) (Found, error) {
	f := &finder{Manager: m, decided: map[string]bool{}}
	for _, spec := range explicit {
		if strings.HasPrefix(spec, "builtin:") {
			continue // Pi's bundled extensions are packs here
		}
		err := f.addPackage(ctx, Package{Source: spec, Scope: Temporary})
		if err == nil && f.found.Missing != nil {
			err = errors.New(f.found.Missing[0])
		}
		if err != nil {
			return Found{}, fmt.Errorf("--extension %s: %w", WithoutCredentials(spec), err)
		}
	}
	asked := len(f.found.Extensions)
	for _, scope := range m.visible() {
		if damage := m.lists(scope).Damage; damage != nil {
			f.found.Missing = append(f.found.Missing, fmt.Sprintf("the list of extensions cannot be read: %v", damage))
		}
		f.addLoose(scope, m.lists(scope).Extensions)
	}
	configured, problems := m.List()
	f.found.Missing = append(f.found.Missing, problems...)
	for _, p := range m.effective(configured) {
		err := f.addPackage(ctx, p)
		if err == nil {
			continue
		}
		problem := fmt.Sprintf("the package %s was left out: %v", WithoutCredentials(p.Source), err)
		if wanted := p.filter.of(extensions); wanted != nil && len(wanted) == 0 {
			f.found.Warnings = append(f.found.Warnings, problem)
		} else {
			f.found.Missing = append(f.found.Missing, problem)
		}
	}
	if !discover {
		f.found.Extensions = f.found.Extensions[:asked]
		f.found.Warnings, f.found.Missing = append(f.found.Warnings, f.found.Missing...), nil
	}
	return f.found, ctx.Err()
}

// effective drops the user's entry for a package that the project names too,
// unless the project's only adjusts it.
func (m *Manager) effective(configured []Package) []Package {
	var kept []Package
	for _, p := range configured {
		i := slices.IndexFunc(kept, func(earlier Package) bool { return m.samePackage(earlier, p) })
		switch {
		case i < 0:
			kept = append(kept, p)
		case kept[i].adjusts() && p.Scope == User:
			kept[i].base = &p
			kept = append(kept, p)
		}
	}
	return kept
}

func (f *finder) add(k kind, files, on []string, from Resource) {
	list := map[kind]*[]Resource{extensions: &f.found.Extensions, skills: &f.found.Skills, prompts: &f.found.Prompts, themes: &f.found.Themes}[k]
	for _, file := range files {
		target, err := filepath.EvalSymlinks(file)
		if err != nil {
			target = file
		}
		if f.decided[target] {
			continue
		}
		f.decided[target], from.Path = true, file
		switch {
		case !slices.Contains(on, file):
		case k == extensions && filepath.Base(file) == manifestName:
			_, damage := config.ReadJSON(file)
			f.found.Missing = append(f.found.Missing, fmt.Sprintf("a package's extensions are unknown: %v", damage))
		case err == nil:
			*list = append(*list, from)
		case k == extensions:
			f.found.Missing = append(f.found.Missing, fmt.Sprintf("the extension %s cannot be found: %v", file, err))
		}
	}
}

// addLoose adds the extensions that a scope's settings name, and those in its folder.
func (f *finder) addLoose(scope Scope, entries []string) {
	base := f.base(scope)
	var named, patterns []string
	for _, entry := range entries {
		if isOverride(entry) || isGlob(entry) {
			patterns = append(patterns, entry)
		} else if path := resolve(entry, base); disk.Exists(path) {
			named = append(named, filesAt(path, extensions)...)
		} else if !strings.HasPrefix(entry, "builtin:") {
			f.found.Missing = append(f.found.Missing, fmt.Sprintf("%s names the extension %s, which does not exist", f.settingsPath(scope), path))
		}
	}
	from := Resource{Source: "local", Scope: scope, Origin: "top-level", BaseDir: base}
	f.add(extensions, named, choose(slices.Clone(named), patterns, base), from)
	from.Source = "auto"
	present := filesAt(filepath.Join(base, string(extensions)), extensions)
	f.add(extensions, present, choose(slices.Clone(present), overrides(entries), base), from)
}

func (f *finder) addPackage(ctx context.Context, p Package) error {
	installed := p
	if p.base != nil {
		installed = *p.base
	}
	root, err := f.ensure(ctx, installed)
	if err != nil {
		return err
	}
	from := Resource{Source: WithoutCredentials(p.Source), Scope: p.Scope, Origin: "package", BaseDir: root}
	if !disk.IsFolder(root) {
		from.BaseDir = filepath.Dir(root)
	}
	s, _ := parseSource(installed.Source, f.base(installed.Scope)) // ensure has parsed it
	local, total := s.kind == localSource, 0
	for _, k := range []kind{extensions, skills, prompts, themes} {
		files, patterns := offered(root, k, local), p.filter.of(k)
		total += len(files)
		var on []string
		switch {
		case p.adjusts():
			files, on = adjust(files, patterns, root)
		case patterns == nil || len(patterns) > 0:
			on = choose(slices.Clone(files), patterns, root)
		}
		f.add(k, files, on, from)
	}
	switch {
	case total > 0:
	case p.Scope == Temporary:
		return errors.New("there is no extension, skill or prompt in it")
	case !local:
		f.found.Warnings = append(f.found.Warnings, fmt.Sprintf(`the package %s names no extension, skill, prompt or theme, so Pi loads nothing from it either; to load one of its files, add the path under %s to "extensions" in settings.json`, from.Source, root))
	}
	return nil
}

// adjust decides only the files that a pattern names; the last one to do so wins.
func adjust(files, patterns []string, root string) (named, on []string) {
	for _, file := range files {
		for _, pattern := range slices.Backward(patterns) {
			if !matches(pattern, file, root) {
				continue
			}
			if named = append(named, file); signOf(pattern) == "" || signOf(pattern) == "+" {
				on = append(on, file)
			}
			break
		}
	}
	return named, on
}
