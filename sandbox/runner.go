package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// ErrUnavailable means that nothing on this machine can confine a command.
var ErrUnavailable = errors.New("sandbox-unavailable")

const probeTimeout = 30 * time.Second

// runner is a command that takes bubblewrap's arguments or, if empty, Landlock.
type runner struct {
	Command []string `json:"command,omitempty"`
	Custom  bool     `json:"custom,omitempty"`
}

func (r runner) name() string {
	switch {
	case r.Custom:
		return r.Command[0]
	case len(r.Command) > 0:
		return "bubblewrap"
	}
	return "Landlock"
}

func findRunner(custom []string) (runner, error) {
	if len(custom) > 0 {
		r, err := probe(runner{Command: custom, Custom: true})
		if err != nil {
			return r, fmt.Errorf("%w: sandboxRunnerCommand %s does not work (%w); correct or remove it in pi-dsh.json", ErrUnavailable, custom[0], err)
		}
		return r, nil
	}
	if runtime.GOOS != "linux" {
		return runner{}, fmt.Errorf("%w: bubblewrap and Landlock need Linux; set sandboxRunnerCommand, or use the mode %s", ErrUnavailable, FullAccess)
	}
	r, bubblewrapErr := probe(runner{Command: []string{"bwrap"}})
	if bubblewrapErr == nil {
		return r, nil
	}
	r, landlockErr := probe(runner{})
	if landlockErr == nil {
		return r, nil
	}
	remedy := "Let bwrap create user namespaces (on Ubuntu 24.04, load an AppArmor profile for it such as bwrap-userns-restrict)"
	if errors.Is(bubblewrapErr, exec.ErrNotFound) {
		remedy = "Install the bubblewrap package"
	}
	return r, fmt.Errorf("%w: bubblewrap: %w; Landlock: %w. %s", ErrUnavailable, bubblewrapErr, landlockErr, remedy)
}

// probe runs a command exactly as a real one would be run.
func probe(r runner) (runner, error) {
	if len(r.Command) > 0 {
		path, err := exec.LookPath(r.Command[0])
		if err != nil {
			return r, err
		}
		r.Command = append([]string{path}, r.Command[1:]...)
	}
	const proof = "confined"
	argv, err := r.wrap(Policy{Mode: ReadOnly, Workspace: "/usr"}, []string{"/bin/sh", "-c", "echo " + proof})
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", &stdout, &stderr
	process, err := proc.Start(cmd)
	if err == nil {
		err = process.Wait()
	}
	switch complaint := strings.TrimSpace(stderr.String()); {
	case err != nil && complaint != "":
		return r, errors.New(strings.TrimPrefix(complaint, launcherPrefix))
	case err == nil && !strings.Contains(stdout.String(), proof):
		return r, errors.New("it did not run the command it was given")
	}
	return r, err
}

func (r runner) wrap(policy Policy, argv []string) ([]string, error) {
	if len(argv) == 0 {
		return nil, errors.New("no command to confine")
	}
	if err := policy.check(); err != nil {
		return nil, err
	}
	spec, err := json.Marshal(launch{Runner: r, Policy: policy})
	if err != nil {
		return nil, err
	}
	return launcherRole.Argv(append([]string{string(spec)}, argv...)...)
}
