package config

import (
	"errors"
	"os"
	"path/filepath"
)

// Trust is what is known about loading a project's own settings and resources.
type Trust int

// The states of trust. Without a person to ask, Undecided counts as Untrusted.
const (
	Undecided Trust = iota
	Trusted
	Untrusted
)

// ProjectTrust decides as Pi does when no flag speaks: a project with nothing
// to protect is trusted, then comes the saved decision of the nearest folder,
// then the user's defaultProjectTrust.
func ProjectTrust(agentDir, cwd string) (Trust, error) {
	if len(ProtectedResources(cwd)) == 0 {
		return Trusted, nil
	}
	if saved, err := SavedTrust(agentDir, cwd); err != nil || saved != Undecided {
		return saved, err
	}
	settings, _ := LoadSettings(agentDir, cwd, false) // the session's own load shows the warnings
	switch settings.DefaultProjectTrust {
	case "always":
		return Trusted, nil
	case "never":
		return Untrusted, nil
	}
	return Undecided, nil
}

// ProtectedResources lists what the project in cwd has that loads only once it is trusted.
func ProtectedResources(cwd string) []string {
	var found []string
	keep := func(path string) {
		if _, err := os.Stat(path); err == nil {
			found = append(found, path)
		}
	}
	for _, name := range []string{"settings.json", "mcp.json", "extensions", "skills", "prompts", "themes", "SYSTEM.md", "APPEND_SYSTEM.md"} {
		keep(filepath.Join(ProjectDir(cwd), name))
	}
	if rules, _ := ProjectPermissions(cwd); len(rules.Allow) > 0 { // a damaged file stops the session anyway
		found = append(found, ProjectPermissionsPath(cwd))
	}
	home, _ := os.UserHomeDir()
	home = canonical(home)
	for _, dir := range Ancestors(canonical(cwd)) {
		if dir != home {
			keep(filepath.Join(dir, ".agents", "skills"))
		}
	}
	return found
}

// SavedTrust returns the decision in trust.json for cwd or the nearest folder above it.
func SavedTrust(agentDir, cwd string) (Trust, error) {
	d := decoder{file: filepath.Join(agentDir, "trust.json")}
	data, err := ReadJSON(d.file)
	if err != nil {
		return Undecided, err
	}
	var decisions map[string]bool
	if d.decode(data, &decisions); len(d.problems) > 0 {
		return Undecided, errors.New(d.problems[0])
	}
	for _, dir := range Ancestors(canonical(cwd)) {
		if trusted, decided := decisions[dir]; trusted {
			return Trusted, nil
		} else if decided {
			return Untrusted, nil
		}
	}
	return Undecided, nil
}

// SaveTrust stores the decision for dir and the folders below it. Undecided forgets it.
func SaveTrust(agentDir, dir string, trust Trust) error {
	var decision any
	if trust != Undecided {
		decision = trust == Trusted
	}
	return UpdateJSON(filepath.Join(agentDir, "trust.json"), func(object []byte) ([]byte, error) {
		return setKey(object, canonical(dir), decision)
	})
}

// Ancestors lists dir and each folder above it, nearest first.
func Ancestors(dir string) []string {
	dirs := []string{dir}
	for parent := filepath.Dir(dir); parent != dir; dir, parent = parent, filepath.Dir(parent) {
		dirs = append(dirs, parent)
	}
	return dirs
}
