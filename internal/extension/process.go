package extension

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

const (
	// pingLimit is how long Node's event loop may take to answer before it counts as blocked.
	pingLimit = 3 * time.Second
	// exitLimit is how long Node gets to exit by itself.
	exitLimit = time.Second
)

// process is one Node child. It times its own handlers; this side notices when
// it dies, or blocks so that its timers cannot fire.
type process struct {
	child *proc.Process
	untie func()
	// conn carries calls both ways. On blocking, Node waits for each answer, so
	// a handler there must never wait for Node.
	conn, blocking *jsonrpc.Conn
	warn           func(format string, args ...any)
	// down is called when Node has died or is found blocked.
	down  func()
	tasks sync.WaitGroup

	entered   atomic.Pointer[string] // the extension whose code ran last
	blocked   atomic.Bool
	suspended atomic.Bool // a program has the terminal, so blocking is expected
	stopping  atomic.Bool
	dead      chan struct{}
	death     error // handed over by closing dead
}

// start runs cmd with the four pipes that host/wire.ts expects, before any files that it already has.
func (p *process) start(cmd *exec.Cmd, handler jsonrpc.Handler) error {
	var ours, theirs []*os.File
	defer func() { proc.CloseAll(theirs...) }()
	for i := range 4 {
		read, write, err := os.Pipe()
		if err != nil {
			proc.CloseAll(ours...)
			return err
		}
		if i%2 == 0 {
			read, write = write, read
		}
		ours, theirs = append(ours, read), append(theirs, write)
	}
	cmd.ExtraFiles = append(theirs[:4:4], cmd.ExtraFiles...)
	cmd.SysProcAttr = boundToParent()
	started := make(chan error)
	p.tasks.Go(func() {
		// The parent, to the kernel, is the thread that started the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		child, untie, err := proc.StartTied(cmd, exitLimit)
		p.child, p.untie = child, untie
		if started <- err; err == nil {
			<-child.Done()
		}
	})
	if err := <-started; err != nil {
		proc.CloseAll(ours...)
		return err
	}
	p.dead = make(chan struct{})
	options := jsonrpc.Options{Handler: handler, CancelMethod: "cancel", MaxFrame: maxFrame}
	p.conn = jsonrpc.New(context.Background(), ours[1], ours[0], options)
	p.blocking = jsonrpc.New(context.Background(), ours[3], ours[2], options)
	p.tasks.Go(func() {
		status := cmp.Or(p.child.Wait(), errors.New("exit status 0"))
		// Its last words name the culprit.
		select {
		case <-p.conn.Done():
		case <-time.After(exitLimit):
		}
		p.death = fmt.Errorf("the extension host stopped (%w) while running %s; /reload restarts it", status, p.culprit())
		if !p.stopping.Load() {
			p.warn("%v", p.death)
			p.down()
		}
		close(p.dead)
	})
	return nil
}

// maxFrame allows a context full of images. host/wire.ts keeps to it too.
const maxFrame = 256 << 20

func (p *process) culprit() string {
	if name := p.entered.Load(); name != nil {
		return *name
	}
	return "no extension"
}

// errDown is wrapped by the errors of a process that is dead or blocked. The user has been told.
var errDown = errors.New("extensions are not running")

func (p *process) trouble() error {
	select {
	case <-p.dead:
		return fmt.Errorf("%w: %w", errDown, p.death)
	default:
	}
	if p.blocked.Load() {
		return fmt.Errorf("%w: %s blocks the extension host; /reload restarts it", errDown, p.culprit())
	}
	return nil
}

// call waits for as long as ctx lasts, as tools and commands need.
func (p *process) call(ctx context.Context, method string, params, result any) error {
	if err := p.trouble(); err != nil {
		return err
	}
	err := p.conn.Call(ctx, method, params, result)
	if errors.Is(err, jsonrpc.ErrClosed) {
		select {
		case <-p.dead:
			return p.trouble()
		case <-time.After(2 * exitLimit):
		}
	}
	return err
}

// ask is call, but gives up once the limit has passed and Node no longer answers at all.
func (p *process) ask(ctx context.Context, limit time.Duration, method string, params, result any) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(limit, func() {
		defer cancel()
		p.watch(ctx)
	})
	defer watchdog.Stop()
	err := p.call(ctx, method, params, result)
	if err != nil {
		return cmp.Or(p.trouble(), err)
	}
	return nil
}

// watch pings until ctx ends or Node is found blocked.
func (p *process) watch(ctx context.Context) {
	for ctx.Err() == nil {
		round, cancel := context.WithTimeout(ctx, pingLimit)
		err := p.conn.Call(round, "ping", nil, nil)
		<-round.Done()
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && !p.suspended.Load() {
			p.markBlocked()
			return
		}
	}
}

// markBlocked makes every call fail at once until Node answers again.
func (p *process) markBlocked() {
	if p.blocked.Swap(true) {
		return
	}
	p.warn("%v", p.trouble())
	p.down()
	p.tasks.Go(func() {
		if p.conn.Call(context.Background(), "ping", nil, nil) == nil {
			p.blocked.Store(false)
			p.warn("the extension host answers again")
			p.tell("repaint", nil)
		}
	})
}

// tell drops the message if Node is not reading.
func (p *process) tell(method string, params any) {
	if p.trouble() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), pingLimit)
	defer cancel()
	_ = p.conn.Notify(ctx, method, params) // its death is reported where it is noticed
}

// kill ends Node as a crash would, and returns once calls fail.
func (p *process) kill() {
	p.child.Stop(0)
	<-p.dead
}

// stop ends Node and what it has left running.
func (p *process) stop() {
	p.stopping.Store(true)
	p.conn.Close()
	p.blocking.Close()
	if !p.blocked.Load() {
		select {
		case <-p.child.Done():
		case <-time.After(exitLimit):
		}
	}
	p.child.Stop(exitLimit / 4)
	p.untie()
	p.tasks.Wait()
}
