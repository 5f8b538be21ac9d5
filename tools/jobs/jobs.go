// Package jobs is the pack that shows a session's jobs to the model and the user.
package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/internal/permit"
)

const (
	defaultWait = 30 * time.Second
	maxWait     = 600 * time.Second
	reasonChars = 200
)

type pack struct {
	agent    *agent.Agent
	table    *jobs.Table
	notices  agent.Notifier
	overruns *overruns
}

// Options say who is there when the model stops.
type Options struct {
	// Unattended reports whether the program then exits.
	Unattended func() bool
	// GivesVerdict reports whether a program is told how the work ended. A command that outlasted its timeout is then waited for.
	GivesVerdict func() bool
}

// Pack gives an agent the job tools, /jobs and notices. It restores the table
// when it starts and closes it when it closes.
func Pack(a *agent.Agent, table *jobs.Table, notices agent.Notifier, opts Options) *agent.Pack {
	p := pack{a, table, notices, &overruns{list: table.List, agent: a, notices: notices, wanted: opts.GivesVerdict}}
	var ranCommand atomic.Bool
	return &agent.Pack{
		Name: "jobs",
		Tools: []*agent.Tool{
			agent.NewTool("job_output", "Read a job's new output. Do not poll: a notice tells of its end.", agent.Harmless, p.output),
			agent.NewTool("job_list", "List the background jobs.", agent.Harmless, p.list),
			agent.NewTool("job_kill", "Stop a job and all it started.", agent.Harmless, p.kill),
		},
		Commands: []agent.Command{{
			Name: "jobs", Description: "List background jobs, show one's output, or kill one", Usage: "[show <id> | kill <id>]",
			Complete: p.complete, Run: p.command,
		}},
		Widgets: p.widgets,
		Work:    p.work,
		Hooks:   p.overruns.hooks(),
		Inherited: agent.Hooks{AfterCall: func(_ context.Context, call *agent.Call, _ *agent.Result) {
			if call.Tool != nil && call.Tool.Effect == agent.RunsCommands {
				ranCommand.Store(true)
			}
		}},
		Start: func(context.Context) error {
			table.Restore(jobs.Listener{
				Ended: p.ended, Matched: p.matched, Changed: a.Changed,
				Warn: func(err error) { a.Warn("%v", err) },
			})
			return nil
		},
		Close: func() error {
			p.overruns.stopAsking()
			if ranCommand.Load() && opts.Unattended() {
				p.nameDaemons()
			}
			table.Close()
			return nil
		},
	}
}

type outputArgs struct {
	ID        string  `json:"job_id"`
	Wait      bool    `json:"wait,omitempty" doc:"For its end"`
	TimeoutMs float64 `json:"timeout_ms,omitempty" doc:"Default 30000"`
}

type reading struct {
	jobs.Reading
	denial string
}

func (r reading) String() string {
	var lines []string
	if r.Missed > 0 {
		lines = append(lines, fmt.Sprintf("[%d earlier bytes were missed; see %s]", r.Missed, r.Log))
	}
	if r.Output != "" || r.Result == "" {
		lines = append(lines, cmp.Or(strings.TrimSuffix(r.Output, "\n"), "(no new output)"))
	}
	if more := cmp.Or(r.Result, r.denial); more != "" {
		lines = append(lines, more)
	}
	status := r.Status
	if status.ExitCode != nil && status.State == jobs.Completed {
		lines = append(lines, fmt.Sprintf("[exit code: %d]", *status.ExitCode))
	}
	status.ExitCode = nil
	return strings.Join(append(lines, "[status: "+status.Summary()+"]"), "\n")
}

func (r reading) Details() toolcall.Details {
	details := toolcall.Details{JobID: r.ID}
	if r.State == jobs.Completed {
		details.ExitCode = r.ExitCode
	}
	return details
}

func (p pack) output(ctx context.Context, call *agent.Call, in outputArgs) (reading, error) {
	if in.Wait {
		wait := defaultWait
		if in.TimeoutMs > 0 {
			wait = time.Duration(min(in.TimeoutMs, float64(maxWait.Milliseconds())) * float64(time.Millisecond))
		}
		patience, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		status, err := p.table.Wait(patience, in.ID)
		if err == nil && status.State == jobs.Running {
			err = ctx.Err()
		}
		if err != nil {
			return reading{}, explain(err)
		}
	}
	r, err := p.table.Read(in.ID)
	if err != nil {
		return reading{}, explain(err)
	}
	if r.State != jobs.Running {
		p.withdraw(in.ID)
	}
	return reading{r, permit.DenialNote(call, cmp.Or(sandbox.Mode(r.Sandbox), sandbox.FullAccess), r.Output)}, nil
}

type listing []jobs.Status

func (l listing) String() string {
	lines := make([]string, len(l))
	for i, status := range l {
		lines[i] = status.String()
	}
	return cmp.Or(strings.Join(lines, "\n"), "No jobs.")
}

func (p pack) list(context.Context, *agent.Call, struct{}) (listing, error) {
	return p.table.List(), nil
}

type killArgs struct {
	ID     string `json:"job_id"`
	Reason string `json:"reason,omitempty"`
}

type killed struct {
	Outcome string `json:"outcome"`
	jobs.Status
}

func (k killed) String() string {
	return fmt.Sprintf("%s: %s [status: %s]", k.Outcome, k.ID, k.Summary())
}

func (p pack) kill(ctx context.Context, _ *agent.Call, in killArgs) (killed, error) {
	status, wasRunning, err := p.table.Kill(ctx, in.ID, text.Clip(text.OneLine(in.Reason), reasonChars))
	if err != nil {
		return killed{}, explain(err)
	}
	p.withdraw(in.ID)
	if wasRunning {
		return killed{"cancellation-requested", status}, nil
	}
	return killed{"already-finished", status}, nil
}

func explain(err error) error {
	if errors.Is(err, jobs.ErrNotFound) {
		return fmt.Errorf("%w; job_list shows the ids", err)
	}
	return err
}

func (p pack) work() []agent.Work {
	var work []agent.Work
	for _, job := range p.table.List() {
		if job.State == jobs.Running || job.Lingers {
			work = append(work, agent.Work{
				ID: job.ID, Label: job.Label, Reports: true,
				Awaited: job.Awaited || p.overruns.awaits(job), MayNeverEnd: !job.Awaited, Outlives: job.Kind == jobs.KindShell,
			})
		}
	}
	return work
}

// nameDaemons tells of what runs on outside any job, where pi-dsh jobs does not show it.
func (p pack) nameDaemons() {
	for _, r := range p.table.Remnants() {
		if r.JobID == "" {
			p.agent.Inform("Still running: %s. kill %d stops it.", r, r.PID)
		}
	}
}

func (p pack) ended(job jobs.Status) error {
	return p.notify(job, "end", "pi-dsh/job-complete", fmt.Sprintf("Background job %s. Read it with job_output.", job),
		fmt.Sprintf("Job %s: %s", job.Summary(), job.Label))
}

func (p pack) matched(job jobs.Status, line string) error {
	return p.notify(job, "match", "pi-dsh/notice", fmt.Sprintf("Background job %s (%s) printed a line that matches notify_on: %q", job.ID, job.Label, line),
		fmt.Sprintf("News from a job: %s\n%s", job.Label, line))
}

func (p pack) notify(job jobs.Status, event, kind, content, gist string) error {
	key := noticeKey(job.ID, event)
	return p.notices.Notify(agent.Notice{Kind: kind, Content: content, Gist: gist, Key: key, Once: fmt.Sprintf("%s:%d", key, job.Started.UnixMilli())})
}

// withdraw drops the waiting notice of an end that the model has just seen for itself.
func (p pack) withdraw(id string) {
	key := noticeKey(id, "end")
	if _, err := p.agent.DropNotices(func(n agent.Notice) bool { return n.Key == key }); err != nil {
		p.agent.Warn("%v", err)
	}
}

func noticeKey(id, event string) string { return "job:" + id + ":" + event }
