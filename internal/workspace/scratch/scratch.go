// Package scratch runs a command on a checkpoint, in a copy that is then thrown away.
package scratch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// Runner runs commands on the checkpoints of one workspace.
type Runner struct {
	Store *checkpoint.Store
	// Workspace lends what no checkpoint holds, such as installed packages and .git.
	Workspace string
	// Dir is where the copies are made.
	Dir string
}

// CanStandIn reports whether a copy can be shown at the workspace's own path. Only then do
// absolute paths in installed packages, as of a Python environment, lead into the copy.
var CanStandIn = sync.OnceValue(func() bool {
	return exec.Command("bwrap", "--dev-bind", "/", "/", "true").Run() == nil
})

// Run copies tree, runs command in the copy, and returns its exit code.
func (r Runner) Run(ctx context.Context, tree checkpoint.Tree, command jobs.Command, out io.Writer) (exitCode int, err error) {
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return 0, err
	}
	parent, err := os.MkdirTemp(r.Dir, "copy-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, Remove(parent)) }()
	// Some tools name a project after its folder.
	command.Dir = filepath.Join(parent, filepath.Base(r.Workspace))
	if err := r.fill(ctx, command.Dir, tree); err != nil {
		return 0, err
	}
	if _, err := os.Stat(r.Workspace); err == nil && CanStandIn() {
		command.Argv = append([]string{"bwrap", "--dev-bind", "/", "/", "--bind", command.Dir, r.Workspace, "--chdir", r.Workspace, "--"}, command.Argv...)
	}
	return jobs.Run(ctx, command, out)
}

func (r Runner) fill(ctx context.Context, dir string, tree checkpoint.Tree) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	listing, err := r.Store.Differences(ctx, checkpoint.Empty, tree)
	if err == nil {
		err = r.Store.Restore(ctx, dir, checkpoint.Empty, tree)
	}
	if err != nil {
		return err
	}
	borrowed := map[string][]string{} // by the folder that they go into
	for _, c := range listing {
		source := filepath.Join(r.Workspace, c.Path)
		info, err := os.Lstat(source)
		// A .git that is only a pointer would let the command change the real repository.
		if !c.Recorded() && err == nil && c.After.Kind != checkpoint.Unreadable && (c.After.Kind != checkpoint.Special || info.IsDir()) && !strings.HasPrefix(dir, source+"/") {
			borrowed[filepath.Dir(c.Path)] = append(borrowed[filepath.Dir(c.Path)], source)
		}
	}
	for folder, sources := range borrowed {
		if err := copyInto(ctx, filepath.Join(dir, folder), sources); err != nil {
			return err
		}
	}
	return nil
}

func copyInto(ctx context.Context, folder string, sources []string) error {
	const mostArguments = 500
	for ; len(sources) > 0; sources = sources[min(len(sources), mostArguments):] {
		cmd := exec.CommandContext(ctx, "cp", "-RPp")
		if runtime.GOOS == "linux" {
			cmd.Args = append(cmd.Args, "--reflink=auto")
		}
		cmd.Args = append(append(cmd.Args, sources[:min(len(sources), mostArguments)]...), folder)
		if said, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("cannot copy the files that git ignores: %w: %.500s", err, said)
		}
	}
	return nil
}

// Remove deletes a folder, even if it holds read-only folders, as a Go module cache does.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what is still in the way
		}
		return nil
	})
	return os.RemoveAll(dir)
}
