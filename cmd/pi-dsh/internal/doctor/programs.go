package doctor

import (
	"context"
	"fmt"
	"os/exec"
	"time"
)

func (e *examination) checkPrograms(ctx context.Context) {
	for _, p := range []struct {
		name, use, install string
		missing            Status
	}{
		{"bash", "commands", "bash", Problem},
		{"git", "children's worktrees and packages from git", "git", Note},
		{"tmux", "terminals that outlive pi-dsh", "tmux", Note},
		{"node", "Pi extensions and run_code's node backend", "Node 22.19 or newer", Note},
		{"npm", "packages from npm", "npm, which comes with Node", Note},
		{"python3", "Python in run_code", "Python 3", Note},
		{"pwsh", "the PowerShell tools", "PowerShell 7", Note},
	} {
		path, err := exec.LookPath(p.name)
		if err != nil {
			err = exec.ErrNotFound
		} else if p.name == "node" {
			err = checkNode(ctx, path)
		}
		if err != nil {
			e.add(p.missing, p.name, "%v; for %s, install %s", err, p.use, p.install)
		} else {
			e.add(OK, p.name, "%s", path)
		}
	}
}

func checkNode(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	command := exec.CommandContext(ctx, path, "--version")
	command.WaitDelay = time.Second
	version, err := command.Output()
	var major, minor int
	if err == nil {
		_, err = fmt.Sscanf(string(version), "v%d.%d", &major, &minor)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s --version failed: %w", path, err)
	case major < 22 || major == 22 && minor < 19:
		return fmt.Errorf("%s is version %d.%d", path, major, minor)
	}
	return nil
}
