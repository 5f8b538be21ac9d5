package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// ErrNotFound means that the session has no job with that id.
var ErrNotFound = errors.New("no such job")

var errClosed = errors.New("the session is closed")

// Options configure a Table.
type Options struct {
	// Root holds a folder for each Session that has needed one. It is the
	// tables' own: old logs and records expire in all of its folders.
	Root, Session string
	// KillGrace separates SIGTERM from SIGKILL.
	KillGrace time.Duration
	// LogCap bounds each log on disk; zero means 64 MiB.
	LogCap int64
	// KeepFor is how long the files of ended jobs are kept; zero means a week.
	KeepFor time.Duration
	// Mark, if set, is given to every command, so that [Table.Remnants] finds its daemons. Tables may share one.
	Mark proc.Mark
}

// Listener hears of a table's jobs. Its functions are optional. Of the table's
// methods, they may call only List.
type Listener struct {
	// Ended is called for a job whose end no Wait or Kill is about to report,
	// just before List shows it. Matched is called with the first line that
	// matches a job's pattern. Either is repeated on a later Restore if it
	// fails, or if the program dies as it returns.
	Ended   func(Status) error
	Matched func(job Status, line string) error
	// Changed is called whenever List would differ.
	Changed func()
	// Warn gets the problems that no caller could be told of.
	Warn func(error)
}

// Table holds one session's jobs. It is safe for concurrent use.
type Table struct {
	opts     Options
	dir      string
	listener Listener
	expire   func()
	lifeline proc.Lifeline
	standby  standby
	// movable holds, for each command that may be sent to the background, what ends the wait for it.
	movable sync.Map

	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup

	mu   sync.Mutex
	jobs []*job
	last int // the highest number in use
}

type job struct {
	stem   string
	done   chan struct{}
	cancel context.CancelCauseFunc // of a task
	log    *logWriter              // of a task

	// telling makes "who reports this job's end" one decision. It guards the
	// fields below, and is taken before Table.mu.
	telling sync.Mutex
	waiters int
	cursor  int64
	// record is changed under both locks, so either serves to read it.
	record record
}

// NewTable returns an empty table. It touches no file until one is needed.
func NewTable(opts Options) *Table {
	opts.LogCap = max(cmp.Or(opts.LogCap, defaultLogCap), minLogCap)
	t := &Table{opts: opts, dir: filepath.Join(opts.Root, filepath.Base(opts.Session))}
	t.lifeline.Grace = opts.KillGrace
	t.life, t.end = context.WithCancelCause(context.Background())
	t.expire = sync.OnceFunc(func() { expire(opts.Root, t.dir, time.Now().Add(-cmp.Or(opts.KeepFor, 7*24*time.Hour))) })
	return t
}

// Restore sets the listener and takes up the session's earlier jobs: those
// still alive are running again, and their output counts as unread. Call it
// once, before any job is started.
func (t *Table) Restore(listener Listener) {
	t.listener = listener
	found := stems(t.dir)
	if len(found) > 0 {
		secret.KeepMasked(t.dir + "/")
	}
	slices.SortFunc(found, func(a, b string) int { return number(a) - number(b) })
	for _, stem := range found {
		t.last = max(t.last, number(stem))
		r, err := readRecord(stem)
		if err != nil {
			t.warn(fmt.Errorf("the job record %s is damaged and was skipped: %w", stem+recordSuffix, err))
			continue
		}
		j := &job{stem: stem, done: make(chan struct{}), record: r}
		t.mu.Lock()
		t.jobs = append(t.jobs, j)
		t.mu.Unlock()
		switch {
		case r.Kind == KindShell:
			if t.refresh(j) {
				t.workers.Go(func() { t.poll(j) })
			}
		case r.State == Running:
			r.State, r.Reason, r.Ended = Failed, "its session was ended before it, so its result is unknown", time.Now()
			fallthrough
		default:
			t.finish(j, r.Status, r.Result)
		}
	}
}

// Close ends the tasks and lets go of the shell jobs, which run on.
func (t *Table) Close() {
	t.mu.Lock()
	t.end(killReason("the session was closed"))
	t.mu.Unlock()
	t.workers.Wait()
	for _, j := range t.jobs { // none is admitted any more
		if r := t.recordOf(j); r.State == Running {
			maskLog(j.stem, r.Dir)
		}
	}
	t.standby.close()
	t.lifeline.Close()
}

// List returns the jobs, oldest first.
func (t *Table) List() []Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	list := make([]Status, len(t.jobs))
	for i, j := range t.jobs {
		list[i] = j.record.Status
	}
	return list
}

// Wait returns a job's status once it has ended or ctx has. An end that it
// returns is not sent to the listener; a wait that expires silences nothing.
func (t *Table) Wait(ctx context.Context, id string) (Status, error) {
	j, err := t.find(id)
	if err != nil {
		return Status{}, err
	}
	leave := j.join()
	select {
	case <-j.done:
	case <-ctx.Done():
	case <-t.life.Done():
	}
	return leave(), nil
}

// Kill stops a job and returns once it has stopped, with whether it had still
// been running. Its end is not sent to the listener. For a finished shell job,
// it stops whatever that left running.
func (t *Table) Kill(ctx context.Context, id, reason string) (_ Status, wasRunning bool, err error) {
	j, err := t.find(id)
	if err != nil {
		return Status{}, false, err
	}
	leave := j.join()
	r := t.recordOf(j)
	reason = cmp.Or(reason, "cancelled")
	if r.Kind == KindShell {
		err = stopShell(j.stem, r, reason, t.opts.KillGrace)
		t.refresh(j)
		if r.Lingers && !r.hasProcesses(j.stem) {
			t.endLingering(j)
		}
	} else if j.cancel != nil {
		j.cancel(killReason(reason))
	}
	select {
	case <-j.done:
	case <-ctx.Done():
		err = ctx.Err()
	case <-t.life.Done():
	}
	return leave(), r.State == Running, err
}

// join makes the caller the one to report the job's end, until it leaves.
func (j *job) join() (leave func() Status) {
	j.telling.Lock()
	defer j.telling.Unlock()
	j.waiters++
	return func() Status {
		j.telling.Lock()
		defer j.telling.Unlock()
		j.waiters--
		return j.record.Status
	}
}

// finish records a job's end and has it reported, once.
func (t *Table) finish(j *job, status Status, result string) {
	j.telling.Lock()
	defer j.telling.Unlock()
	select {
	case <-j.done:
		return
	default:
	}
	r := j.record
	r.Status, r.Result, r.Reported = status, result, r.Reported || j.waiters > 0
	if !r.Reported && t.listener.Ended != nil && t.life.Err() == nil {
		t.save(j, r) // a notice must not point to a result that a crash could lose
		r.Reported = t.warn(t.listener.Ended(status))
	}
	t.update(j, r)
	close(j.done)
}

// update stores and shows a change. The caller holds j.telling.
func (t *Table) update(j *job, r record) {
	if r == j.record {
		return
	}
	t.save(j, r)
	t.mu.Lock()
	j.record = r
	t.mu.Unlock()
	t.changed()
}

func (t *Table) save(j *job, r record) {
	if err := writeJSON(j.stem+recordSuffix, r); err != nil {
		t.warn(fmt.Errorf("save job %s: %w", r.ID, err))
	}
}

// prepare makes the session's folder. That is also when old files are cleared out.
func (t *Table) prepare() error {
	t.expire()
	secret.KeepMasked(t.dir + "/")
	return os.MkdirAll(t.dir, 0o700)
}

// newJob gives out the next id.
func (t *Table) newJob(kind, label string) (*job, error) {
	if err := t.prepare(); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		t.last++
		id := fmt.Sprintf("%s-%d", kind, t.last)
		// A crash can leave a log that has no record yet.
		if _, err := os.Lstat(filepath.Join(t.dir, id+logSuffix)); err != nil {
			status := Status{ID: id, Kind: kind, Label: label, State: Running, Started: time.Now()}
			return &job{stem: filepath.Join(t.dir, id), done: make(chan struct{}), record: record{Status: status}}, nil
		}
	}
}

// admit stores and lists a new job, and starts the goroutine that sees it end.
func (t *Table) admit(j *job, watch func()) error {
	if err := writeJSON(j.stem+recordSuffix, j.record); err != nil {
		return err
	}
	defer t.changed()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.life.Err() != nil {
		return errClosed
	}
	t.jobs = append(t.jobs, j)
	t.workers.Go(watch)
	return nil
}

func (t *Table) find(id string) (*job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, j := range t.jobs {
		if j.record.ID == id {
			return j, nil
		}
	}
	return nil, fmt.Errorf("%w: %q", ErrNotFound, id)
}

func (t *Table) recordOf(j *job) record {
	t.mu.Lock()
	defer t.mu.Unlock()
	return j.record
}

func (t *Table) changed() {
	if t.listener.Changed != nil {
		t.listener.Changed()
	}
}

// warn passes on an error, if there is one, and reports whether all was well.
func (t *Table) warn(err error) (ok bool) {
	if err != nil && t.listener.Warn != nil {
		t.listener.Warn(err)
	}
	return err == nil
}
