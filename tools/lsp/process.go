package lsp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// killGrace is short because a server holds nothing that it cannot work out again.
const killGrace = 500 * time.Millisecond

func start(server Server, box *sandbox.Sandbox, mode sandbox.Mode) (*client, error) {
	policy := box.Policy(mode)
	argv, err := commandLine(server, box, policy)
	if err != nil {
		return nil, err
	}
	c := &client{
		server: server, root: policy.Workspace, documents: map[string]*document{},
		reports: map[string]report{}, news: make(chan struct{}, 1),
	}
	theirInput, input, inErr := os.Pipe()
	output, theirOutput, outErr := os.Pipe()
	defer proc.CloseAll(theirInput, theirOutput)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = c.root, theirInput, theirOutput, &c.stderr
	if err = errors.Join(inErr, outErr); err == nil {
		c.process, c.untie, err = proc.StartTied(cmd, killGrace)
	}
	if err != nil {
		proc.CloseAll(input, output)
		return nil, err
	}
	c.conn = jsonrpc.NewWithHeaders(context.Background(), output, input, jsonrpc.Options{Handler: c.serve, OnJunk: func([]byte) {}})
	return c, nil
}

func commandLine(server Server, box *sandbox.Sandbox, policy sandbox.Policy) ([]string, error) {
	program, err := exec.LookPath(server.command[0])
	if err != nil {
		return nil, err
	}
	argv := slices.Concat([]string{program}, server.command[1:])
	if policy.Mode != sandbox.FullAccess && len(server.caches) > 0 {
		// Only inside the sandbox is its temporary folder known.
		script := ""
		for _, name := range server.caches {
			script += fmt.Sprintf(`export %[1]s="${TMPDIR:-/tmp}/%[1]s"; `, name)
		}
		argv = slices.Concat([]string{"/bin/sh", "-c", script + `exec "$@"`, server.name}, argv)
		policy.Readable = append(policy.Readable, program)
	}
	return box.Wrap(policy, argv)
}

func (c *client) ended() bool {
	select {
	case <-c.conn.Done():
		return true
	default:
		return false
	}
}

func (c *client) stop() {
	c.conn.Close()
	c.process.Stop(killGrace)
	c.untie()
}

// lastOutput keeps the end of what a server prints, to explain its failure.
type lastOutput struct {
	mu   sync.Mutex
	kept string
}

func (o *lastOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.kept = text.Tail(o.kept+string(p), 16<<10)
	return len(p), nil
}

// String masks before it cuts, since half a secret would not be recognised.
func (o *lastOutput) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return text.Tail(text.OneLine(text.Inert(secret.MaskPassing(o.kept))), 300)
}
