package runner

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/workspace/worker"
)

const (
	// pingTimeout is how long a worker may be silent before it counts as lost.
	pingTimeout = 2 * time.Minute
	// leaveTimeout is how long a worker gets to stop its commands and remove its files.
	leaveTimeout = 20 * time.Second
)

// link is the connection to one worker. It is safe for concurrent use.
type link struct {
	machine    *machine
	greeting   worker.Greeting
	disposable bool

	shell         *proc.Process
	input, output *os.File
	stderr        tail
	conn          *jsonrpc.Conn
	pinger        sync.WaitGroup
	silent        atomic.Bool

	streams    sync.Map // of io.Writer, by name
	lastStream atomic.Int64

	// close ends the worker and gives the machine back.
	close func()
	// whyLost says what ended the connection. It must be called before close to hear the machine's own reason.
	whyLost func() string
}

// connect obtains a machine and starts a worker on it.
func (r *Runner) connect(ctx context.Context, childID string) (*link, error) {
	if r.opts.Offline {
		return nil, errors.New("sandboxNetwork is false, and a runner cannot keep commands off the network; use a worktree instead")
	}
	program, err := r.program()
	if err != nil {
		return nil, err
	}
	settings, err := r.settings(ctx)
	if err != nil {
		return nil, err
	}
	m, err := r.obtain(ctx, childID)
	if err != nil {
		return nil, err
	}
	l := &link{machine: m, disposable: settings.Disposable}
	l.close, l.whyLost = sync.OnceFunc(l.end), sync.OnceValue(l.findCause)
	if err = r.connecting.Acquire(ctx, 1); err == nil {
		limit := r.config.StartTimeout.Duration()
		limited, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%s gave no worker within %v (startTimeoutMs)", m.shell[0], limit))
		err = l.start(limited, program, childID, settings)
		cancel()
		r.connecting.Release(1)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	l.pinger.Go(l.keepPinging)
	return l, nil
}

func (l *link) startShell() (err error) {
	cmd := exec.Command(l.machine.shell[0], l.machine.shell[1:]...)
	// ssh can leave a shared connection behind that keeps the error output open.
	cmd.Env, cmd.Stderr, cmd.WaitDelay = l.machine.env, &l.stderr, time.Second
	var stdin, stdout *os.File
	defer func() { proc.CloseAll(stdin, stdout) }()
	if stdin, l.input, err = os.Pipe(); err != nil {
		return err
	}
	if l.output, stdout, err = os.Pipe(); err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout = stdin, stdout
	if l.shell, err = proc.Start(cmd); errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%q is not installed; a command is a list with each word apart", l.machine.shell[0])
	}
	return err
}

func (l *link) start(ctx context.Context, program *program, childID string, settings worker.Settings) error {
	if err := l.startShell(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { proc.CloseAll(l.input, l.output) })()
	replies := bufio.NewReader(l.output)
	err := program.start(l.input, replies, l.machine.prelude, childID)
	copied := err == nil
	if copied {
		from := struct {
			io.Reader
			io.Closer
		}{replies, l.output}
		l.conn = jsonrpc.New(context.Background(), from, l.input, jsonrpc.Options{Handler: l.receive, CancelMethod: worker.MethodCancel, OnJunk: func([]byte) {}})
		err = l.conn.Call(ctx, worker.MethodHello, settings, &l.greeting)
	}
	_, unfit := errors.AsType[unfitError](err)
	_, refused := errors.AsType[*jsonrpc.Error](err)
	switch {
	case ctx.Err() != nil:
		l.silent.Store(true)
		return errors.Join(context.Cause(ctx), l.complaint())
	case err == nil && l.greeting.Protocol != worker.Protocol:
		return errors.New("the worker is another version of pi-dsh; " + otherBuild)
	case err == nil || unfit || refused:
		return err
	}
	l.awaitExit()
	if fate := l.machine.fate(); fate != "" {
		return fmt.Errorf("%w: %s", errLost, fate)
	}
	if copied {
		return fmt.Errorf("the worker did not start there: %s\nIf this build cannot run on that system, %s", l.lastWords(), otherBuild)
	}
	return errors.New(l.lastWords())
}

func (l *link) complaint() error {
	if said := l.stderr.String(); said != "" {
		return errors.New(said)
	}
	return nil
}

// awaitExit gives a shell whose output has ended a moment to finish saying why.
func (l *link) awaitExit() {
	select {
	case <-l.shell.Done():
	case <-time.After(2 * time.Second):
	}
}

func (l *link) lastWords() string {
	return cmp.Or(l.stderr.String(), l.machine.shell[0]+" ended without giving a reason")
}

func (l *link) findCause() string {
	if l.silent.Load() {
		return cmp.Or(l.machine.fate(), fmt.Sprintf("it did not answer for %v", pingTimeout))
	}
	l.awaitExit()
	return text.Clip(text.OneLine(cmp.Or(l.machine.fate(), l.lastWords())), 400)
}

func (l *link) where() string {
	return cmp.Or(l.machine.name, text.Clip(text.OneLine(l.greeting.Host), 64))
}

func (l *link) keepPinging() {
	for {
		select {
		case <-l.conn.Done():
			return
		case <-time.After(worker.PingEvery):
			l.ping()
		}
	}
}

// ping reports whether the worker is still there, and ends the connection if it is not.
func (l *link) ping() bool {
	ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
	defer cancel()
	err := l.conn.Call(ctx, worker.MethodPing, nil, nil)
	if err != nil {
		l.silent.CompareAndSwap(false, ctx.Err() != nil)
		l.conn.Close()
	}
	return err == nil
}

func (l *link) ended() bool {
	select {
	case <-l.conn.Done():
		return true
	default:
		return false
	}
}

func (l *link) call(ctx context.Context, method string, params, result any) error {
	return l.lossOr(ctx, l.conn.Call(ctx, method, params, result))
}

// lossOr gives errLost in place of err if the worker has gone. One that is being stopped may still answer, with any error.
func (l *link) lossOr(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil && !l.ping() {
		return fmt.Errorf("%w: %s", errLost, l.whyLost())
	}
	return err
}

// stream names a stream whose chunks go to out, until done is called.
func (l *link) stream(out io.Writer) (name string, done func()) {
	name = strconv.FormatInt(l.lastStream.Add(1), 10)
	gate := &gatedWriter{out: out}
	l.streams.Store(name, gate)
	return name, func() {
		l.streams.Delete(name)
		gate.shut()
	}
}

// gatedWriter keeps a late chunk of a cancelled call from a writer that its owner has taken back.
type gatedWriter struct {
	mu  sync.Mutex
	out io.Writer
}

func (g *gatedWriter) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.out.Write(p)
}

func (g *gatedWriter) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.out = io.Discard
}

// receive takes chunks, and nothing else: a worker can ask nothing of this machine.
func (l *link) receive(_ context.Context, req *jsonrpc.Request) (any, error) {
	var chunk worker.Chunk
	if req.Method != worker.MethodData || req.Bind(&chunk) != nil {
		return nil, req.NotFound()
	}
	if out, open := l.streams.Load(chunk.Stream); open {
		return out.(io.Writer).Write(chunk.Data)
	}
	return nil, nil
}

func (l *link) run(ctx context.Context, command worker.Command, out io.Writer) (exitCode int, err error) {
	stream, done := l.stream(out)
	defer done()
	command.Stream = stream
	err = l.call(ctx, worker.MethodRun, command, &exitCode)
	return exitCode, err
}

func (l *link) end() {
	if l.conn != nil {
		l.conn.Close()
		l.pinger.Wait()
	}
	proc.CloseAll(l.input, l.output)
	if l.shell != nil {
		if l.conn != nil && !l.silent.Load() {
			select {
			case <-l.shell.Done():
			case <-time.After(leaveTimeout):
			}
		}
		l.shell.Stop(2 * time.Second)
	}
	l.machine.release()
}
