package jobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// pollEvery paces the watch on a job that an earlier program started.
const pollEvery = 250 * time.Millisecond

// Shell describes a command that is, or may become, a job.
type Shell struct {
	Command
	Label string
	// Sandbox names what confines Command, if anything does. The table only keeps it.
	Sandbox string
	// NotifyOn is a regular expression. Its first match in the job's output
	// goes to the listener.
	NotifyOn string
}

// Foreground says how to wait for a command.
type Foreground struct {
	// Movable lets [Table.MoveToBackground] end the wait, as the timeout would.
	Movable bool
	// Timeout is when the command becomes a job; zero means never.
	Timeout time.Duration
	// NoJob stops the command at the timeout instead. What it leaves running
	// after an exit is stopped when the table closes, if that still holds the output.
	NoJob bool
	// MaxOutput bounds the output that is returned; zero means 256 KiB. Anything longer is kept in a file.
	MaxOutput int
	// Progress, if set, is given the newest output a few times a second.
	Progress func(tail string)
	// Copy, if set, is given all output as it comes. The command waits for it.
	Copy io.Writer
}

// Outcome is how a foreground command went. Timeout and exit code are separate facts.
type Outcome struct {
	Output   string `json:"output"`
	ExitCode *int   `json:"exitCode,omitempty"`
	TimedOut bool   `json:"timedOut,omitempty"`
	// JobID names the job that the command, or what it left running, has become.
	JobID string `json:"jobId,omitempty"`
	// File holds the output, up to the cap, if Output is only its head and tail.
	File string `json:"file,omitempty"`
	// Cut says that Output is only its head and tail, even if no file could be made.
	Cut bool `json:"-"`
	// Moved says that the user cut the wait short.
	Moved bool `json:"-"`
}

// Start runs a command as a job.
func (t *Table) Start(shell Shell) (Status, error) {
	checked, err := t.check(shell)
	if err != nil {
		return Status{}, err
	}
	p, err := checked.start(t.opts.KillGrace)
	if err != nil {
		return Status{}, err
	}
	defer p.release()
	j, err := t.promote(shell, p, t.newCapture(shell.Dir, Foreground{}), startedAsJob)
	if err != nil {
		p.stop(io.Discard)
		return Status{}, fmt.Errorf("the command was not run, because it could not be made a job: %w", err)
	}
	p.begin()
	return t.recordOf(j).Status, nil
}

// Run runs a command in the foreground. When ctx ends, the command is stopped,
// and its output comes with ctx's error.
func (t *Table) Run(ctx context.Context, shell Shell, how Foreground) (Outcome, error) {
	began := time.Now()
	p, err := t.beginForeground(shell)
	if err != nil {
		return Outcome{}, err
	}
	patience, cancel := ctx, func() {}
	if how.Timeout > 0 {
		patience, cancel = context.WithTimeout(ctx, how.Timeout)
	}
	defer cancel()
	if how.Movable && !how.NoJob {
		var release func()
		patience, release = t.untilMoved(patience)
		defer release()
	}
	out := t.newCapture(shell.Dir, how)
	end := p.follow(patience, out.masked)
	out.mute()

	outcome := Outcome{TimedOut: end == stillRunning && ctx.Err() == nil}
	outcome.Moved = outcome.TimedOut && errors.Is(context.Cause(patience), errMoved)
	if end != stillRunning {
		outcome.ExitCode = new(p.exitCode())
	}
	switch {
	case end == exited:
	case ctx.Err() != nil || how.NoJob && end == stillRunning:
		p.stop(out.masked)
		err = ctx.Err()
	case how.NoJob:
		defer t.keepUntilClose(p)
		outcome.Output, outcome.File, outcome.Cut = out.finish()
		return outcome, nil
	default:
		out.began = began
		why := overran
		if end == exitedWithChildren {
			why = leftChildren
		}
		var j *job
		if j, err = t.promote(shell, p, out, why); err == nil {
			p.release()
			outcome.JobID = t.recordOf(j).ID
			outcome.Output, outcome.File, outcome.Cut = out.render(j.stem+logSuffix, "")
			return outcome, nil
		}
		p.stop(io.Discard)
		err = fmt.Errorf("the command was stopped, because it could not be made a job: %w", err)
	}
	p.release()
	outcome.Output, outcome.File, outcome.Cut = out.finish()
	return outcome, err
}

func (t *Table) check(shell Shell) (launch, error) {
	if _, err := compilePattern(shell.NotifyOn); err != nil {
		return launch{}, err
	}
	if t.life.Err() != nil {
		return launch{}, errClosed
	}
	checked, err := shell.check()
	checked.mark = t.opts.Mark
	return checked, err
}

func (t *Table) beginForeground(shell Shell) (*process, error) {
	checked, err := t.check(shell)
	if err != nil {
		return nil, err
	}
	p := t.standby.run(checked, &t.lifeline)
	if p == nil {
		if p, err = checked.start(t.opts.KillGrace); err != nil {
			return nil, err
		}
		p.beginOn(&t.lifeline)
	}
	t.standby.prepare(checked, t.opts.KillGrace)
	return p, nil
}

// keepUntilClose keeps reading what an exited command left running.
func (t *Table) keepUntilClose(p *process) {
	t.workers.Go(func() {
		defer p.release()
		if copyUntil(io.Discard, p.output, nil, t.life.Done()) {
			p.stop(io.Discard)
		}
	})
}

// promotion is why a command becomes a job.
type promotion int

const (
	startedAsJob promotion = iota
	overran
	leftChildren
)

// promote hands a process, with the output captured so far, to a supervisor.
func (t *Table) promote(shell Shell, p *process, out *capture, why promotion) (*job, error) {
	j, err := t.newJob(KindShell, shell.Label)
	if err != nil {
		return nil, err
	}
	if j.cursor, err = out.handOver(j.stem); err != nil {
		return nil, err
	}
	masks := masking{secret.All(), out.masked.Suspend(), shell.Dir, dotenv.Files()}
	supervisor, news, err := supervision{j.stem, p.ID, t.opts.LogCap, shell.NotifyOn, why == leftChildren}.start(p, masks)
	if err != nil {
		return nil, err
	}
	j.record.Dir, j.record.Sandbox, j.record.Started = shell.Dir, shell.Sandbox, out.began
	j.record.Promised, j.record.Children = why == overran, why == leftChildren
	j.record.Process, j.record.Supervisor = p.ID, supervisor.ID
	err = t.admit(j, func() {
		defer proc.CloseAll(news)
		defer context.AfterFunc(t.life, func() { proc.CloseAll(news) })()
		for t.life.Err() == nil && t.refresh(j) {
			if _, err := news.Read(make([]byte, 8)); errors.Is(err, io.EOF) {
				<-supervisor.Done()
			} else if err != nil && !errors.Is(err, os.ErrClosed) {
				t.poll(j)
			}
		}
	})
	if err != nil {
		proc.CloseAll(news)
		p.Stop(p.grace)
		supervisor.Stop(defaultGrace)
	}
	return j, err
}

func (t *Table) poll(j *job) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for t.refresh(j) {
		select {
		case <-ticker.C:
		case <-t.life.Done():
			return
		}
	}
}

// refresh acts on what a shell job's supervisor has reported, and says whether
// the job still runs.
func (t *Table) refresh(j *job) (running bool) {
	before := t.recordOf(j)
	status, seen := observe(j.stem, before)
	if seen.Match != nil {
		j.telling.Lock()
		if r := j.record; !r.MatchReported && t.listener.Matched != nil && t.life.Err() == nil {
			dotenv.LearnPrinted(*seen.Match)
			r.MatchReported = t.warn(t.listener.Matched(status, secret.Mask(*seen.Match)))
			t.update(j, r)
		}
		j.telling.Unlock()
	}
	if status.State == Running {
		return true
	}
	if before.State == Running {
		maskLog(j.stem, before.Dir)
	}
	if before.State == Running && seen.LogError != "" {
		t.warn(fmt.Errorf("the log of %s is incomplete: %s", status.ID, seen.LogError))
	}
	if before.State == Running && status.State == Failed && before.hasProcesses(j.stem) {
		before.Process.Stop(t.opts.KillGrace) // nothing reads its output any more
	}
	status.Lingers = status.State == Completed && before.hasProcesses(j.stem) && before.Process.GroupOutlasts(lastWords)
	t.finish(j, status, "")
	if status.Lingers && !before.Lingers {
		t.watchLingering(j)
	}
	return false
}
