package jobs

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// Task describes a job that runs inside this program, and ends with it.
type Task struct {
	// Kind starts the job's id, as in "workflow-3". It is not KindShell.
	Kind, Label string
	// Awaited tasks hold a headless run open.
	Awaited bool
	// Promised is that of its [Status].
	Promised bool
	// Caveat, if set, gives the reason in the status of a task that has completed.
	Caveat func() string
}

// killReason is the cause of a task's context when it is killed.
type killReason string

func (r killReason) Error() string { return string(r) }

// sharedWriter masks what several goroutines write to one log.
type sharedWriter struct {
	mu     sync.Mutex
	masked *secret.Writer
}

func (w *sharedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.masked.Write(p)
}

func (w *sharedWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.masked.Flush() // the log takes anything
}

// Go starts a task as a job. What run writes to out, from any goroutine, is the
// job's output; what it returns is its result. An error fails the job. run must
// return soon after its context ends, which is how the job is killed.
func (t *Table) Go(task Task, run func(ctx context.Context, out io.Writer) (result string, err error)) (Status, error) {
	j, err := t.newJob(task.Kind, task.Label)
	if err != nil {
		return Status{}, err
	}
	j.log = newLogWriter(j.stem, t.opts.LogCap)
	if err := j.log.create(); err != nil {
		return Status{}, err
	}
	j.log.live, j.record.Awaited, j.record.Promised = true, task.Awaited, task.Promised
	ctx, cancel := context.WithCancelCause(t.life)
	j.cancel = cancel
	started := j.record.Status
	err = t.admit(j, func() {
		defer cancel(nil)
		var result string
		out := &sharedWriter{masked: secret.NewWriter(j.log)}
		err := debuglog.Guard(func() (err error) {
			result, err = run(ctx, out)
			return err
		})
		out.flush()
		_, logErr := j.log.close()
		t.warn(logErr)
		status := started
		status.State, status.Ended = Completed, time.Now()
		if reason, killed := errors.AsType[killReason](context.Cause(ctx)); killed {
			status.State, status.Reason = Killed, string(reason)
		} else if err != nil {
			status.State, status.Reason = Failed, err.Error()
		} else if task.Caveat != nil {
			status.Reason = task.Caveat()
		}
		t.finish(j, status, result)
	})
	if err != nil {
		cancel(nil)
		j.log.suspend()
	}
	return started, err
}
