package runner

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
)

// kubectlTimeout bounds each request to the cluster.
const kubectlTimeout = time.Minute

// cluster gets machines from Kubernetes, a Job for each, through the user's kubectl.
type cluster struct {
	config config.Runner
	warn   func(string)
	// placed counts the runner's pods that have a node, and so will free one.
	placed     atomic.Int64
	toldOfWait sync.Once

	specMu sync.Mutex
	spec   json.RawMessage // nil until it is made
}

func (c *cluster) argv(args ...string) []string {
	argv := []string{"kubectl"}
	if c.config.Context != "" {
		argv = append(argv, "--context="+c.config.Context)
	}
	if c.config.Namespace != "" {
		argv = append(argv, "--namespace="+c.config.Namespace)
	}
	return append(argv, args...)
}

// kubectl sends input and decodes the output into result; either may be nil. Its error is what kubectl said.
func (c *cluster) kubectl(ctx context.Context, input, result any, args ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, kubectlTimeout, fmt.Errorf("kubectl %s got no answer within %v", args[0], kubectlTimeout))
	defer cancel()
	argv := c.argv(args...)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var said tail
	// In its own session, so that neither Ctrl+C cuts off a deletion nor a sign-in plugin draws on the screen.
	cmd.Stderr, cmd.WaitDelay, cmd.SysProcAttr = &said, time.Second, &syscall.SysProcAttr{Setsid: true}
	if input != nil {
		data, err := json.Marshal(input)
		if err != nil {
			return err
		}
		cmd.Stdin = bytes.NewReader(data)
	}
	out, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("kubectl is not installed")
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return errors.New(cmp.Or(withoutLogLines(said.String()), "kubectl: "+err.Error()))
	case result == nil:
		return nil
	}
	return json.Unmarshal(out, result)
}

// withoutLogLines drops what kubectl logs for each of its retries, ahead of the message for people.
func withoutLogLines(said string) string {
	if _, after, found := strings.Cut(said[max(strings.LastIndex(said, ".go:"), 0):], "\n"); found && strings.Contains(said, ".go:") {
		return after
	}
	return said
}

// errRoomFreed asks for a new Job, because the controller is slow to retry one that has waited long.
var errRoomFreed = errors.New("there may be room now")

func (c *cluster) obtain(ctx context.Context, childID string) (*machine, error) {
	spec, err := c.podSpec(ctx)
	if err != nil {
		return nil, err
	}
	for {
		j := &job{cluster: c, name: "pi-dsh-" + strings.ToLower(rand.Text()[:12])}
		// Not cancelled, because the Job could then appear after its deletion.
		err := c.kubectl(context.WithoutCancel(ctx), c.manifest(j.name, childID, spec), nil, "create", "--filename=-")
		if err != nil {
			return nil, err
		}
		pod, err := j.awaitPod(ctx)
		if err == nil {
			return &machine{
				shell: c.argv("exec", "--stdin", pod, "--container="+containerName, "--", "bash"), env: os.Environ(),
				name: pod, prelude: podPrelude, fate: j.fate, release: j.delete,
			}, nil
		}
		j.delete()
		if !errors.Is(err, errRoomFreed) {
			return nil, err
		}
	}
}
