// Package runner gives children workspaces on other machines. A child's loop stays here,
// and a [Place] forwards its file and shell calls to a worker, brings each change home as a
// checkpoint, and replaces a machine that is lost.
package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/workspace/worker"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// maxConnecting stays below the ten logins at once at which sshd starts to drop some.
const maxConnecting = 8

// Options are what the runners of one session share.
type Options struct {
	// Mode gives the standing sandbox mode.
	Mode func() sandbox.Mode
	// Offline means that commands may not use the network, which no runner can promise.
	Offline bool
	// MaxResult bounds, in bytes, a command's output that the model reads.
	MaxResult int
	KillGrace time.Duration
	// Warn tells the user of what holds children up, or could not be cleaned up.
	Warn func(format string, args ...any)
}

// Runner is one entry of the user's config. It is safe for concurrent use.
type Runner struct {
	name       string
	config     config.Runner
	opts       Options
	obtain     func(ctx context.Context, childID string) (*machine, error)
	program    func() (*program, error)
	connecting *semaphore.Weighted

	envMu sync.Mutex
	env   map[string]string // nil until it is resolved
}

// machine is somewhere that a shell can be had.
type machine struct {
	// shell, run with env, starts a bash there that reads standard input.
	shell, env []string
	// name is empty if the worker's host name serves.
	name string
	// prelude runs first. It may set $base, the folder for the worker's files.
	prelude string
	// fate says what has ended the machine, or nothing if that is not known.
	fate func() string
	// release gives the machine back.
	release func()
}

// errLost means that a machine or the connection to it has ended, so that another is worth trying.
var errLost = errors.New("the machine was lost")

// New starts nothing and reads nothing.
func New(name string, c config.Runner, opts Options) *Runner {
	r := &Runner{name: name, config: c, opts: opts, connecting: semaphore.NewWeighted(maxConnecting)}
	r.program = sync.OnceValues(func() (*program, error) { return findProgram(c.Worker) })
	r.obtain = r.commandMachine
	if c.Type == config.KubernetesRunner {
		r.obtain = (&cluster{config: c, warn: r.warn}).obtain
	}
	return r
}

func (r *Runner) warn(message string) { r.opts.Warn("runner %s: %s", r.name, message) }

// commandMachine adds only the word bash, so it does not matter whether the command
// passes its arguments on as they are, as docker does, or through a shell, as ssh does.
func (r *Runner) commandMachine(context.Context, string) (*machine, error) {
	m := &machine{shell: slices.Concat([]string(r.config.Command), []string{"bash"}), env: proc.Environ(), fate: func() string { return "" }, release: func() {}}
	if underHome, found := strings.CutPrefix(r.config.Dir, "~/"); found {
		m.prelude = "base=~/" + quote(underHome)
	} else if r.config.Dir != "" {
		m.prelude = "base=" + quote(r.config.Dir)
	}
	return m, nil
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// settings resolves the variables once, since one may come from a command that asks for a fingerprint.
func (r *Runner) settings(ctx context.Context) (worker.Settings, error) {
	r.envMu.Lock()
	defer r.envMu.Unlock()
	if r.env == nil {
		env := maps.Clone(r.config.Env)
		for name, setting := range env {
			value, err := config.ResolveValue(ctx, setting)
			if err != nil {
				return worker.Settings{}, fmt.Errorf("its env.%s %w", name, err)
			}
			secret.AddSetting(name, value)
			env[name] = value
		}
		r.env = env
	}
	disposable := r.config.Disposable || r.config.Type == config.KubernetesRunner
	return worker.Settings{Env: r.env, Disposable: disposable, MaxResult: r.opts.MaxResult, KillGrace: r.opts.KillGrace}, nil
}

// Check starts a machine and a worker as a child would, runs a command there, and says where that was.
func (r *Runner) Check(ctx context.Context) (string, error) {
	l, err := r.connect(ctx, uuid.NewString())
	if err != nil {
		return "", err
	}
	defer l.close()
	mode := r.opts.Mode()
	if l.disposable {
		mode = sandbox.FullAccess
	}
	var output tail
	exitCode, err := l.run(ctx, worker.Command{Scope: worker.Scope{Mode: mode}, Script: "git --version"}, &output)
	if err == nil && exitCode != 0 {
		err = fmt.Errorf("git does not work there: %s", output.String())
	}
	return fmt.Sprintf("a worker ran on %s, with %s", l.where(), output.String()), err
}

// tail keeps the end of what a program said. It is safe for concurrent use.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const kept = 2000
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(len(t.data)-kept, 0):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(t.data), ""))
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
