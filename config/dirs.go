package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// AgentDirVariable names the environment variable that moves the agent folder.
const AgentDirVariable = "PI_CODING_AGENT_DIR"

// AgentDir returns the folder that pi-dsh shares with Pi: chosen if it is not
// empty, else $PI_CODING_AGENT_DIR, else ~/.pi/agent. A relative path starts at cwd.
func AgentDir(chosen, cwd string) (string, error) {
	if dir := cmp.Or(chosen, os.Getenv(AgentDirVariable)); dir != "" {
		return ResolvePath(dir, cwd), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("cannot find the agent folder: %w; set %s", err, AgentDirVariable)
	}
	return filepath.Join(home, ".pi", "agent"), nil
}

// StateDir returns the folder for what only pi-dsh keeps: job logs, reminders, caches.
// It does not create it.
func StateDir(agentDir string) string { return filepath.Join(agentDir, "pi-dsh") }

// ProjectDir returns the folder of a project's own settings and resources.
func ProjectDir(cwd string) string { return filepath.Join(cwd, ".pi") }

// ResolvePath expands a leading ~ and starts a relative path at base.
func ResolvePath(path, base string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, path[1:])
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// canonical resolves symbolic links where the path exists.
func canonical(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Clean(path)
}
