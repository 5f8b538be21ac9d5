package ui

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

const (
	spinInterval = 100 * time.Millisecond
	// longRun is how long a run must last for its end to be announced.
	longRun = 10 * time.Second
)

// activity is what is going on now. Only while something is does a timer run.
type activity struct {
	run
	tasks   []*task
	since   time.Time
	ticking bool
}

type run struct {
	began time.Time
	phase string
	retry *agent.Retry
}

// task is work that the user has asked for and can stop, such as a command.
type task struct {
	label  string
	cancel context.CancelFunc
}

func (m *model) working() bool { return m.status.busy || len(m.work.tasks) > 0 }

// perform runs a task off the loop. Then it reports the error, or runs what the task returned.
func (m *model) perform(label string, work func(context.Context) (then func(), err error)) {
	ctx, cancel := context.WithCancel(m.Life())
	t := &task{label: label, cancel: cancel}
	m.work.tasks = append(m.work.tasks, t)
	m.Go(func(context.Context) func() {
		defer cancel()
		then, err := work(ctx)
		return func() {
			m.work.tasks = slices.DeleteFunc(m.work.tasks, func(other *task) bool { return other == t })
			if m.report(err); then != nil && err == nil {
				then()
			}
		}
	})
}

// interrupt stops the newest task or else the run, and reports whether there was either.
func (m *model) interrupt() bool {
	switch {
	case len(m.work.tasks) > 0:
		m.work.tasks[len(m.work.tasks)-1].cancel()
	case m.session != nil && m.session.Busy():
		m.takeBack()
		m.session.Abort()
	default:
		return false
	}
	return true
}

func (m *model) observe(e agent.Event) {
	w := &m.work
	switch e.Type {
	case agent.RunStart:
		w.run = run{began: time.Now()}
	case agent.StepStart, agent.CompactionEnd:
		w.phase = ""
	case agent.MessageUpdate:
		w.phase = map[llm.DeltaType]string{llm.ThinkingStart: "Thinking", llm.ThinkingDelta: "Thinking"}[e.Delta.Type]
	case agent.ToolStart:
		w.phase = "Running " + paint.Label(e.Call.Name)
	case agent.CompactionStart:
		w.phase = "Compacting"
	case agent.RetryStart:
		w.retry = e.Retry
	case agent.RetryEnd:
		w.retry = nil
	case agent.Rewound:
		m.showBranch()
	case agent.Settled:
		m.settled(e.Outcome)
	}
}

func (m *model) settled(outcome *agent.Outcome) {
	ending := "Finished"
	switch outcome.Status {
	case agent.Failed:
		ending = "Failed"
		m.transcript.Failed(outcome.Err)
	case agent.Aborted:
		m.transcript.Stopped()
	}
	// A short run counts too if the user has been away, as when a reminder began it.
	if took := time.Since(m.work.began); !m.work.began.IsZero() && max(took, time.Since(m.lastPress.at)) >= longRun && outcome.Status != agent.Aborted {
		m.alert(ending + " after " + paint.Seconds(took))
	}
	m.work.run = run{}
}

func (m *model) animate() {
	w := &m.work
	if !m.working() {
		w.since = time.Time{}
		return
	}
	if w.since.IsZero() {
		w.since = time.Now()
	}
	// Nothing spins under a question, which may wait for hours.
	if !w.ticking && len(m.asking.queue) == 0 {
		w.ticking = true
		m.After(spinInterval, func() { w.ticking = false })
	}
}

// activityLabel goes in the editor's top edge.
func (m *model) activityLabel() string {
	t, w, scene := m.Theme, &m.work, &m.foreign.scene
	if !m.working() || scene.WorkingHidden {
		return ""
	}
	elapsed := time.Since(w.since)
	frames := []string{"⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"}
	if scene.WorkingFrames != nil {
		frames = scene.WorkingFrames
	}
	spinner := ""
	if len(frames) > 0 {
		spinner = t.Accent.On(frames[int(elapsed/spinInterval)%len(frames)])
	}
	label := cmp.Or(paint.Label(scene.WorkingMessage), w.phase, "Working")
	if len(w.tasks) > 0 && !m.status.busy {
		label = w.tasks[len(w.tasks)-1].label
	}
	return paint.Join(" ", spinner, label, t.Muted.On(paint.Seconds(elapsed)))
}

func (m *model) retryLines(width int) []string {
	r := m.work.retry
	if r == nil {
		return nil
	}
	when := "now"
	if wait := time.Until(r.Until); wait > 0 {
		when = "in " + paint.Seconds(wait+time.Second-1)
	}
	lines := paint.Wrap(m.Theme.Warn.On(fmt.Sprintf("Retry %d of %d %s: %s", r.Attempt, r.MaxAttempts, when, paint.Label(fmt.Sprint(r.Err)))), width-2)
	return paint.Indent(lines[:min(len(lines), 2)], m.Theme.Mark(agent.Attention)+" ", "  ")
}
