package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// Sandbox holds one agent's standing mode and workspace. It is safe for
// concurrent use.
type Sandbox struct {
	policy Policy
	tree   *standing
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
// that is argv itself. Start it in any folder, on pipes, on a PTY or in tmux;
// extra descriptors are passed on. The folder it starts in is never made
// writable. What the command leaves running ends with it.
func (s *Sandbox) Wrap(policy Policy, argv []string) ([]string, error) {
	if policy.Mode == FullAccess {
		return argv, nil
	}
	r, err := s.tree.runner()
	if err != nil {
		return nil, err
	}
	return r.wrap(policy, argv)
}

// Request describes one call that is about to run a command or program.
type Request struct {
	Permissions   string // the mode asked for; empty means the standing mode
	Justification string
	ReadOnly      bool // the call must not write, whatever the standing mode
}

// Approver asks a person a yes-or-no question, and shows them the command. A nil
// Approver means that there is nobody to ask.
type Approver func(ctx context.Context, title, detail string) (bool, error)

// Decide returns the mode for one call. An equal or narrower mode simply
// applies; a wider one needs a justification and approval. A ReadOnly request
// cannot be widened, but where no runner exists a person may let it run unconfined.
func (s *Sandbox) Decide(ctx context.Context, req Request, approve Approver) (Mode, error) {
	allowed := s.Mode()
	if req.ReadOnly {
		allowed = ReadOnly
	}
	mode := allowed
	if req.Permissions != "" {
		var err error
		if mode, err = ParseMode(req.Permissions); err != nil {
			return "", err
		}
	}
	switch {
	case req.ReadOnly && mode != ReadOnly:
		return "", errors.New("commands are read-only while planning or auditing, so nothing ran; leave out sandbox_permissions")
	case req.ReadOnly:
		_, unavailable := s.Runner()
		if unavailable == nil {
			return ReadOnly, nil
		}
		detail := "It should only read, but no sandbox is available to enforce that."
		if err := ask(ctx, approve, "Run this command unconfined?", detail); err != nil {
			return "", fmt.Errorf("this command must be read-only and cannot be confined; %w. %w", err, unavailable)
		}
		return FullAccess, nil
	case !mode.Wider(allowed):
		return mode, nil
	case strings.TrimSpace(req.Justification) == "":
		return "", fmt.Errorf("%s is wider than the standing mode %s, so nothing ran; add a justification for the user to approve", mode, allowed)
	}
	title := fmt.Sprintf("Allow %s for this one call?", mode)
	if err := ask(ctx, approve, title, "Reason given: "+req.Justification); err != nil {
		return "", fmt.Errorf("%s was not granted: %w. Work within %s, or tell the user what you need", mode, err, allowed)
	}
	return mode, nil
}

func ask(ctx context.Context, approve Approver, title, detail string) error {
	approved, err := false, errors.New("there is nobody to ask")
	if approve != nil {
		approved, err = approve(ctx, title, detail)
	}
	switch {
	case err != nil:
		return fmt.Errorf("nothing ran, as approval could not be had (%w)", err)
	case !approved:
		return errors.New("the user refused, so nothing ran")
	}
	return nil
}
