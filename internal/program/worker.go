package program

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	// locateWait is how long a program that ran out of time has to say where it is.
	locateWait = 2 * time.Second
	// drainWait bounds reading from pipes that a process which got away still holds.
	drainWait   = time.Second
	stderrBytes = 4 << 10
)

// worker is a runner's process. It runs one program at a time.
type worker struct {
	cmd             *exec.Cmd
	process         *proc.Process
	grace           time.Duration
	input, lifeline *os.File
	outputs         []*os.File
	readers         sync.WaitGroup
	stderr          tail
	current         atomic.Pointer[execution] // what comes between programs is dropped
	stopOnce        sync.Once
	unwatch         func()
}

// pipes makes n pipes, or none.
func pipes(n int) (readers, writers []*os.File, err error) {
	for range n {
		r, w, err := os.Pipe()
		if err != nil {
			proc.CloseAll(append(readers, writers...)...)
			return nil, nil, err
		}
		readers, writers = append(readers, r), append(writers, w)
	}
	return readers, writers, nil
}

func startWorker(req Request) (*worker, *Failure) {
	marker := newMarker()
	cmd, failure := command(req, marker)
	if failure != nil {
		return nil, failure
	}
	readers, writers, err := pipes(4)
	if err != nil {
		return nil, failf(WorkerExit, "cannot start backend %s: %v", req.Backend, err)
	}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = writers[0], writers[1], readers[2:]
	defer proc.CloseAll(writers[0], writers[1], readers[2], readers[3])
	w := &worker{cmd: cmd, grace: req.Limits.Grace, outputs: readers[:2], input: writers[2], lifeline: writers[3]}
	if req.Backend == JS {
		w.unwatch = func() {}
		w.process, err = proc.Start(cmd)
	} else {
		// The runner ends only its own process group, which a subprocess may leave.
		w.process, w.unwatch, err = proc.StartTied(cmd, w.grace)
	}
	if err != nil {
		proc.CloseAll(readers[0], readers[1], w.input, w.lifeline)
		return nil, failf(WorkerExit, "cannot start backend %s: %v", req.Backend, err)
	}
	w.readers.Go(func() { demultiplex(readers[0], marker, w) })
	w.readers.Go(func() { _, _ = io.Copy(&w.stderr, readers[1]) })
	return w, nil
}

func (w *worker) printed(text []byte) {
	if e := w.current.Load(); e != nil {
		e.printed(text)
	}
}

func (w *worker) fits(start []byte) bool {
	e := w.current.Load()
	return e != nil && e.fits(start)
}

func (w *worker) said(m *message) {
	if e := w.current.Load(); e != nil {
		e.said(m)
	}
}

// send writes one line. A failed write means that the process has ended, which run sees.
func (w *worker) send(m any) error {
	line, err := llm.Marshal(m)
	if err == nil {
		_, _ = w.input.Write(append(line, '\n'))
	}
	return err
}

func (w *worker) sendReply(reply replyMessage) {
	if err := w.send(reply); err != nil {
		_ = w.send(replyMessage{Type: reply.Type, ID: reply.ID, Error: &replyError{Message: "the result is not JSON: " + err.Error()}})
	}
}

// run stops the worker afterwards, unless keep is set and it can run another program.
func (w *worker) run(ctx context.Context, req Request, c *compiled, keep bool) Outcome {
	ctx, cancel := withTimeout(ctx, req.Limits)
	defer cancel()
	e := startExecution(ctx, req, w.sendReply)
	w.current.Store(e)
	var sending sync.WaitGroup
	sending.Go(func() {
		data, bigInts, err := encodeField("data", req.Data)
		if err == nil {
			err = w.send(runMessage{Type: "run", Code: c.code, Prelude: req.Prelude, Data: data, BigInts: bigInts, Kept: keep})
		}
		if err != nil {
			e.end(failf(Protocol, "%v", err))
		}
	})

	outcome, sound := w.await(e, c)
	e.end(nil)
	// A reply to a call that was not awaited may be stuck in a full pipe.
	if !keep || !sound || !within(drainWait, e.served) {
		w.stop()
	}
	sending.Wait()
	w.current.Store(nil)
	outcome.Logs, outcome.Stderr = e.finish(), w.stderr.take()
	return outcome
}

// await waits for the program's end, and reports whether the process is still sound.
func (w *worker) await(e *execution, c *compiled) (Outcome, bool) {
	select {
	case last := <-e.done:
		return e.conclude(c, last), e.ctx.Err() == nil && !last.Broken
	case <-e.ctx.Done():
		failure := e.whyStopped()
		if failure.Kind != Abort && failure.Code == "" {
			failure.Line = w.locate(e, c)
		}
		return Outcome{Failure: failure}, false
	case <-w.process.Done():
		if last := w.lastWord(e); last != nil {
			return e.conclude(c, last), false
		}
		return Outcome{Failure: w.crash()}, false
	}
}

// locate asks the runner which line the program is at.
func (w *worker) locate(e *execution, c *compiled) int {
	proc.CloseAll(w.lifeline)
	var last *message
	select {
	case last = <-e.done:
	case <-w.process.Done():
		last = w.lastWord(e)
	case <-time.After(locateWait):
	}
	if last == nil || !last.Broken || last.Failure == nil {
		return 0
	}
	return c.explain(e.req, last.Failure).Line
}

// lastWord reads an exited process's output to the end, and returns its ending if it wrote one.
func (w *worker) lastWord(e *execution) *message {
	w.stop()
	select {
	case last := <-e.done:
		return last
	default:
		return nil
	}
}

func (w *worker) crash() *Failure {
	// A runner reports an exit that drops nothing as the program's end, so this one may have dropped work.
	if state := w.cmd.ProcessState; state != nil && state.Success() {
		return failf(WorkerExit, "the program exited with status 0; what it had awaited is done, but anything else was cut short, so let it return instead")
	}
	status := fmt.Sprintf("the process ended before the program did (%s)", w.cmd.ProcessState)
	if strings.Contains(w.stderr.String(), "out of memory") {
		status = "out of memory: " + status
	}
	return failf(WorkerExit, "%s", status)
}

func within(limit time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

func (w *worker) exited() bool {
	select {
	case <-w.process.Done():
		return true
	default:
		return false
	}
}

// stop ends the process and all that it started, and reads its output to the end.
func (w *worker) stop() {
	w.stopOnce.Do(func() {
		w.process.Stop(w.grace)
		w.unwatch()
		proc.CloseAll(w.input, w.lifeline)
		for _, output := range w.outputs {
			_ = output.SetReadDeadline(time.Now().Add(drainWait)) // pipes from os.Pipe take deadlines
		}
		w.readers.Wait()
		proc.CloseAll(w.outputs...)
	})
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	kept string
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = text.Tail(t.kept+string(p), stderrBytes)
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ToValidUTF8(strings.TrimSpace(t.kept), "\uFFFD")
}

func (t *tail) take() string {
	kept := t.String()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = ""
	return kept
}
