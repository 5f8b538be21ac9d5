package sandbox

import (
	"fmt"
	"slices"
	"sync"
)

// Sandbox holds one agent's standing mode and workspace. It is safe for
// concurrent use.
type Sandbox struct {
	policy Policy
	tree   *standing
	env    []string
}

// standing is what an agent shares with all its descendants.
type standing struct {
	runner func() (runner, error)

	mu   sync.Mutex
	mode Mode
}

// New returns a sandbox whose standing mode is policy.Mode, or FullAccess if
// that is empty. runnerCommand, if given, replaces bubblewrap and takes the
// same arguments. Nothing is probed until a command must be confined.
func New(policy Policy, runnerCommand []string) *Sandbox {
	tree := &standing{mode: policy.Mode}
	if tree.mode == "" {
		tree.mode = FullAccess
	}
	tree.runner = sync.OnceValues(func() (runner, error) { return findRunner(runnerCommand) })
	return &Sandbox{policy: policy, tree: tree}
}

// Child returns a sandbox that follows s's mode but writes to another
// workspace, such as a linked worktree. That folder becomes writable, so it
// must never be one that the model chose.
func (s *Sandbox) Child(workspace string) *Sandbox {
	child := *s
	child.policy.Workspace = workspace
	return &child
}

// WithEnv returns a sandbox whose commands also get some variables, given as NAME=value.
func (s *Sandbox) WithEnv(pairs ...string) *Sandbox {
	child := *s
	child.env = pairs
	return &child
}

// Mode returns the standing mode.
func (s *Sandbox) Mode() Mode {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	return s.tree.mode
}

// SetMode changes the standing mode of the whole tree of agents. Commands that
// already run keep the mode they started with.
func (s *Sandbox) SetMode(mode Mode) {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	s.tree.mode = mode
}

// Policy returns the agent's policy under the given mode. The caller may append
// to its lists.
func (s *Sandbox) Policy(mode Mode) Policy {
	policy := s.policy.clone()
	policy.Mode = mode
	return policy
}

// Runner names what confines commands here, probing on first use. Its error
// wraps ErrUnavailable.
func (s *Sandbox) Runner() (string, error) {
	r, err := s.tree.runner()
	return r.name(), err
}

// Wrap returns the command line that runs argv under policy; under FullAccess
// with the network and no fence, that is argv itself. Start it in any folder, on pipes, on a PTY or in tmux;
// extra descriptors are passed on. The folder it starts in is never made
// writable. What the command leaves running ends with it.
func (s *Sandbox) Wrap(policy Policy, argv []string) ([]string, error) {
	if len(s.env) > 0 {
		argv = slices.Concat([]string{"/usr/bin/env"}, s.env, argv)
	}
	if policy.Mode == FullAccess && len(policy.Fenced) == 0 && !policy.Offline {
		return argv, nil
	}
	r, err := s.tree.runner()
	if err != nil && policy.Offline {
		return nil, fmt.Errorf("sandboxNetwork is false and cannot be enforced here, so nothing ran: %w", err)
	}
	if err != nil && policy.Mode == FullAccess {
		return argv, nil // nothing here can fence a command; see [Sandbox.Runner]
	}
	if err != nil {
		return nil, err
	}
	return r.wrap(policy, argv)
}
