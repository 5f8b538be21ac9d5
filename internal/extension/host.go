// Package extension runs Pi's extensions, unmodified, in one Node child, and
// serves their API from an agent. The JavaScript side is in host/.
package extension

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/project/packages"
)

// Options are fixed for the life of a host.
type Options struct {
	config.ExtensionPolicy
	App App
	// Node is the program, and PiDir the package from which Pi's imports resolve.
	Node, PiDir         string
	Workspace, StateDir string
	// Mode is the kind of front end, by Pi's name.
	Mode string
	// Offline is passed on as PI_OFFLINE, which extensions and Pi's model library read.
	Offline bool
	// Flags are the command line's long flags that may be an extension's. A bare one is nil.
	Flags map[string]*string
	// AllowTool is the user's selection of tools, and NamedTools those that it asks for by name.
	AllowTool  func(*agent.Tool) bool
	NamedTools []string
}

// Host is one Node process and the extensions in it. It serves one session at a time.
type Host struct {
	opts      Options
	compiler  compiler
	node      *process
	registry  atomic.Pointer[registry]
	running   flights
	providers providerSet
	mcp       mcpServers
	launches  launchDir
	agents    ownAgents
	lastLoss  atomic.Pointer[error]

	life    context.Context
	endLife context.CancelFunc
	// patience ends with life, or at a signal.
	patience    context.Context
	endPatience context.CancelFunc
	tasks       sync.WaitGroup
	// users counts the sessions and commands that a retired host still serves.
	users   sync.WaitGroup
	closing sync.Once

	mu      sync.Mutex
	bound   *Binding
	sources []packages.Resource // those that loaded
	spent   bool                // their factories have served a session
	retired bool
	warned  map[string]bool
	// refusal is the first quarantine under onUnsupported "fail".
	refusal error
}

// hostSetup is host/setup.ts.
type hostSetup struct {
	PiDir     string         `json:"piDir"`
	CacheDir  string         `json:"cacheDir"`
	Mode      string         `json:"mode"`
	StrictUI  bool           `json:"strictUi"`
	TimeoutMs config.Millis  `json:"timeoutMs"`
	Flags     map[string]any `json:"flags"`
	Launcher  string         `json:"launcher"`
	Args      []string       `json:"args"`
}

// Start starts Node, with no extension in it yet. The caller closes the host.
func Start(opts Options) (_ *Host, err error) {
	dir := filepath.Join(opts.StateDir, "extensions")
	h := &Host{opts: opts, compiler: compiler{&cache{dir: filepath.Join(dir, "cache")}}, warned: map[string]bool{}}
	defer func() {
		if err != nil {
			h.compiler.removeSpare()
		}
	}()
	h.providers.entries = map[string]registration{}
	h.registry.Store(&registry{})
	h.launches.path = filepath.Join(dir, "launches", rand.Text())
	script, err := h.compiler.hostScript("main")
	if err != nil {
		return nil, err
	}
	setup := hostSetup{PiDir: opts.PiDir, CacheDir: h.compiler.dir, Mode: opts.Mode, StrictUI: opts.StrictUI, TimeoutMs: opts.Timeout, Flags: map[string]any{}, Args: os.Args[1:]}
	if setup.Launcher, err = h.compiler.hostScript("launcher"); err != nil {
		return nil, err
	}
	for name, value := range opts.Flags {
		if setup.Flags[name] = true; value != nil {
			setup.Flags[name] = *value
		}
	}
	self, _ := proc.Self() // the launcher then looks on PATH

	cmd := exec.Command(opts.Node, "--experimental-import-meta-resolve", "--disable-warning=ExperimentalWarning", script) //nolint:noctx // Close ends it
	// Extensions get the whole environment, keys included, as they do in Pi.
	cmd.Dir, cmd.Env = opts.Workspace, append(os.Environ(), "PI_DSH_PROGRAM="+self, launchDirVariable+"="+h.launches.path)
	// Some extensions keep their files elsewhere once the variable is set, so the usual folder goes unnamed.
	if usual, _ := config.AgentDir("", opts.Workspace); usual != filepath.Dir(opts.StateDir) || os.Getenv(config.AgentDirVariable) != "" {
		cmd.Env = append(cmd.Env, config.AgentDirVariable+"="+filepath.Dir(opts.StateDir))
	}
	if opts.Offline {
		cmd.Env = append(cmd.Env, "PI_OFFLINE=1")
	}
	// What they print must reach neither a protocol on stdout nor a screen being drawn.
	if opts.Mode != "tui" {
		cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	} else {
		cmd.ExtraFiles = []*os.File{os.Stdin}
		if output, err := os.OpenFile(filepath.Join(dir, "output.log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600); err != nil {
			opts.App.Warn(fmt.Sprintf("what extensions print is dropped: %v", err))
		} else {
			defer output.Close()
			cmd.Stdout, cmd.Stderr = output, output
		}
	}
	h.life, h.endLife = context.WithCancel(context.Background())
	h.patience, h.endPatience = context.WithCancel(h.life)
	h.node = &process{warn: h.warn, down: h.clearScreen}
	if err := h.node.start(cmd, h.handler(setup)); err != nil {
		h.endLife()
		return nil, err
	}
	return h, nil
}

func (h *Host) timeout() time.Duration { return h.opts.Timeout.Duration() }

// Alive reports whether Node is there and answers.
func (h *Host) Alive() bool { return h.node.trouble() == nil }

// Failure is an extension that could not be loaded.
type Failure struct {
	packages.Resource
	Err error
}

func (f Failure) Error() string {
	return fmt.Sprintf("the extension %s was not loaded: %v", f.Path, f.Err)
}

// Load makes sources the host's extensions, in that order. Those that it has
// already are not run again. It stops early if one takes Node down with it.
func (h *Host) Load(ctx context.Context, sources []packages.Resource) (failures []Failure, err error) {
	// Loading is synchronous work, so Node may rightly not answer for a long while.
	const leastPatience = time.Minute
	limit := max(h.timeout(), leastPatience)
	if err := h.node.ask(ctx, limit, "ping", nil, nil); err != nil {
		return nil, fmt.Errorf("%s cannot run extensions, which need Node 22.19 or newer: %w", h.opts.Node, err)
	}
	var loaded []packages.Resource
	for _, source := range sources {
		if err := h.node.ask(ctx, limit, "load", source, nil); err == nil {
			loaded = append(loaded, source)
		} else if failures = append(failures, Failure{source, err}); ctx.Err() != nil || !h.Alive() {
			return failures, ctx.Err()
		}
	}
	h.mu.Lock()
	h.sources, h.spent = loaded, false
	h.mu.Unlock()
	return failures, h.node.ask(ctx, limit, "finishLoading", append([]packages.Resource{}, loaded...), nil)
}

// renew runs the factories again if they have served a session, as Pi does, and reports whether they had.
// A Node that cannot do so is ended: with some extensions missing it would approve calls in their name.
func (h *Host) renew() bool {
	h.mu.Lock()
	spent, sources := h.spent, h.sources
	h.mu.Unlock()
	if !spent {
		return false
	}
	var failures []Failure
	err := h.node.ask(h.life, h.timeout(), "unload", nil, nil) // it may have been blocked when the last session ended
	if err == nil {
		failures, err = h.Load(h.life, sources)
	}
	if err != nil || len(failures) > 0 {
		h.node.kill()
	}
	return true
}

// Flags lists the flags that extensions have registered.
func (h *Host) Flags() []Flag { return h.registry.Load().Flags }

// DecideTrust asks the extensions loaded so far whether to trust the workspace.
func (h *Host) DecideTrust(ctx context.Context) (trust config.Trust, remember bool) {
	var decision struct {
		Trusted  string
		Remember bool
	}
	if h.registry.Load().handles("project_trust") {
		if err := h.node.ask(ctx, h.timeout(), "emit", wireEvent{"project_trust", cwdBody{Cwd: h.opts.Workspace}}, &decision); err != nil {
			h.warn("project_trust: %v", err)
		}
	}
	return map[string]config.Trust{"yes": config.Trusted, "no": config.Untrusted}[decision.Trusted], decision.Remember
}

type cwdBody struct {
	Cwd    string `json:"cwd"`
	Reason string `json:"reason,omitempty"`
}

// keep holds off a retired host's end until the returned function is called.
func (h *Host) keep() func() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.retired {
		return func() {}
	}
	h.users.Add(1)
	return h.users.Done
}

// Retire hands the catalog to successor, which may be nil, and returns a function
// that closes the host once its session has ended and its commands have returned.
func (h *Host) Retire(successor *Host) (finish func()) {
	h.mu.Lock()
	h.retired = true
	h.mu.Unlock()
	h.withdrawProviders()
	if successor != nil {
		successor.republishProviders()
	}
	return func() {
		h.users.Wait()
		h.Close()
	}
}

// Close ends Node and whatever it left running.
func (h *Host) Close() {
	h.closing.Do(func() {
		h.endLife()
		h.node.stop()
		h.tasks.Wait()
		_ = os.RemoveAll(h.launches.path) // what stays is small, and harmless
		h.compiler.removeSpare()
	})
}

func (h *Host) binding() *Binding {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.bound
}

func (h *Host) warn(format string, args ...any) {
	if b := h.binding(); b != nil {
		b.agent.Warn(format, args...)
	} else {
		h.opts.App.Warn(fmt.Sprintf(format, args...))
	}
}

func (h *Host) warnOnce(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	h.mu.Lock()
	repeated := h.warned[message]
	h.warned[message] = true
	h.mu.Unlock()
	if !repeated {
		h.warn("%s", message)
	}
}

type notification struct {
	Text, Level string
	Fault       *api.Fault
}

func (h *Host) notify(n notification) error {
	if b := h.binding(); b != nil && n.Level == "info" {
		b.agent.Inform("%s", n.Text)
	} else if b != nil && n.Fault != nil {
		n.Fault.Error = secret.Mask(n.Fault.Error)
		b.agent.Emit(agent.Event{Type: agent.Warning, Text: secret.Mask(n.Text), Fault: n.Fault})
	} else {
		h.warn("%s", n.Text)
	}
	return nil
}

// relay has only warnings to give while extensions load, before there is a session.
func (h *Host) relay(call *api.UICall) error {
	if b := h.binding(); b != nil {
		b.agent.Emit(agent.Event{Type: api.ExtensionCalled, UICall: call})
	} else if call.Message != nil {
		h.warn("%s", *call.Message)
	}
	return nil
}

func (h *Host) setRegistry(r *registry) error {
	h.registry.Store(cmp.Or(r, &registry{}))
	if b := h.binding(); b != nil {
		b.install()
	}
	return nil
}

func (h *Host) quarantine(q quarantine) error {
	h.warn("the extension %s is quarantined until /reload, and its gates deny every call: %s", q.Extension, q.Reason)
	h.mu.Lock()
	if h.opts.OnUnsupported == "fail" && h.refusal == nil {
		h.refusal = errors.New(q.Reason + `, and onUnsupported is "fail"`)
	}
	h.mu.Unlock()
	if b := h.binding(); b != nil {
		return audit(b.agent.Log(), typeQuarantine, q)
	}
	return nil
}

// takeRefusal returns, once, the error with which onUnsupported "fail" stops a start or a run.
func (h *Host) takeRefusal() (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	err, h.refusal = h.refusal, nil
	return err
}

// setMCPServers tells the MCP client and the extensions of the registered servers.
func (h *Host) setMCPServers(servers []json.RawMessage) error {
	if b := h.binding(); b != nil {
		servers = slices.Clone(servers)
		b.background(func() error {
			b.raise(b.ctx, "mcp_servers_change", struct {
				Servers []json.RawMessage `json:"servers"`
			}{servers}, nil)
			return nil
		})
	}
	return h.mcp.set(servers)
}
