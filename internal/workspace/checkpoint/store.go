// Package checkpoint records a workspace as git trees in a private store, and
// compares, merges and restores them. It never uses the workspace's own
// repository, so it works without one and leaves the user's index and refs alone.
package checkpoint

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// Tree is the id of a git tree that records a workspace. See [State] for its layout.
type Tree string

// Empty records a workspace with nothing in it. Git knows this tree without storing it.
const Empty Tree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// ErrNoGit means that nothing can be recorded on this machine.
var ErrNoGit = errors.New("git is not installed")

// check refuses anything but an id, because trees are read from session files and passed to git.
func (t Tree) check() error {
	if len(t) != len(Empty) || strings.Trim(string(t), "0123456789abcdef") != "" {
		return fmt.Errorf("%q is not the id of a checkpoint", string(t))
	}
	return nil
}

// Store is one session's handle on the bare repository that all sessions share.
// Every tree that it writes stays until that session is released. It is safe for concurrent use.
type Store struct {
	dir   string
	owner string
	// ref is this handle's own, so that two processes never race to move one ref.
	ref string

	mu         sync.Mutex // held while writing
	lastCommit string
}

// Open returns a handle on the store under stateDir, for the session whose file
// is owner, or is empty if it has none. It touches nothing until it is used.
func Open(stateDir, owner string) *Store {
	if owner == "" {
		owner = fmt.Sprintf(unsavedOwner, os.Getpid())
	}
	return &Store{dir: Dir(stateDir), owner: owner, ref: ownerRefs(owner) + rand.Text()}
}

// Dir is where the store lies.
func Dir(stateDir string) string { return filepath.Join(stateDir, "checkpoints.git") }

func ownerRefs(owner string) string {
	return fmt.Sprintf("refs/sessions/%.10x/", sha256.Sum256([]byte(owner)))
}

// command prepares git to work on the store, with none of the user's configuration.
func (s *Store) command(ctx context.Context, args ...string) *exec.Cmd {
	options := []string{
		"--git-dir", s.dir, "--literal-pathspecs",
		"-c", "core.compression=1", "-c", "core.fsync=objects", "-c", "core.fsyncMethod=batch",
		"-c", "core.protectNTFS=false", "-c", "core.protectHFS=false", "-c", "core.ignoreCase=false", "-c", "core.quotePath=false",
	}
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	cmd.Dir = "/"
	cmd.Env = append(proc.ForGit(proc.Environ()), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=0", "GIT_ATTR_NOSYSTEM=1")
	// In its own group, so that Ctrl+C at the terminal does not cut off the checkpoint of the interrupted step.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stderr = &bytes.Buffer{}
	return cmd
}

// failure adds what git said to the error of a command.
func failure(cmd *exec.Cmd, err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		return ErrNoGit
	}
	if err == nil {
		return nil
	}
	said, _, _ := strings.Cut(cmd.Stderr.(*bytes.Buffer).String(), "\n")
	return fmt.Errorf("git failed on the checkpoint store: %s (%w)", said, err)
}

func (s *Store) git(ctx context.Context, args ...string) ([]byte, error) {
	cmd := s.command(ctx, args...)
	out, err := cmd.Output()
	return out, failure(cmd, err)
}
