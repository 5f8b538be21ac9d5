package ui

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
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
	retry *api.Retry
}

// task is work that the user has asked for and can stop, such as a command.
type task struct {
	label  string
	cancel context.CancelFunc
	// turn marks the events and questions that belong to it.
	turn string
	// output takes that of a shell command.
	output func(string)
	picking
	// dialog is the question that it has open, other than its list.
	dialog *question
}

func (m *model) working() bool {
	return m.status.Busy || slices.ContainsFunc(m.work.tasks, func(t *task) bool { return t.picker == nil && t.dialog == nil })
}

// perform runs a task off the loop. Then it reports the error, or runs what the task returned.
func (m *model) perform(label string, work func(ctx context.Context, turn string) (then func(), err error)) *task {
	ctx, cancel := context.WithCancel(m.Life())
	t := &task{label: label, cancel: cancel, turn: rand.Text()}
	m.work.tasks = append(m.work.tasks, t)
	m.Go(func(context.Context) func() {
		defer cancel()
		then, err := work(ctx, t.turn)
		return func() {
			m.work.tasks = slices.DeleteFunc(m.work.tasks, func(other *task) bool { return other == t })
			if t.picker != nil {
				m.Close(t.picker)
			}
			if m.report(err); then != nil && err == nil {
				then()
			}
			m.releaseInput()
		}
	})
	return t
}

// taskOf returns the task that a turn belongs to, or nil if it is another client's or over.
func (m *model) taskOf(turn string) *task {
	if at := slices.IndexFunc(m.work.tasks, func(t *task) bool { return t.turn == turn }); at >= 0 {
		return m.work.tasks[at]
	}
	return nil
}

// interrupt stops the newest task or else the run, and reports whether there was either.
func (m *model) interrupt() bool {
	switch {
	case len(m.work.tasks) > 0:
		m.work.tasks[len(m.work.tasks)-1].cancel()
	case m.status.Busy || !m.work.began.IsZero():
		m.withdrawQueue(api.Abort{TakeBack: true})
	default:
		return false
	}
	return true
}

func (m *model) observe(e api.Event) {
	m.transcript.Apply(e)
	w := &m.work
	switch e.Type {
	case api.RunStart:
		w.run = run{began: time.Now()}
	case api.StepStart, api.CompactionEnd:
		w.phase = ""
	case api.MessageUpdate:
		w.phase = map[api.DeltaType]string{api.ThinkingStart: "Thinking", api.ThinkingDelta: "Thinking"}[e.Delta.Type]
	case api.ToolStart:
		w.phase = "Running " + paint.Label(e.Call.Name)
	case api.CompactionStart:
		w.phase = "Compacting"
	case api.RetryStart:
		w.retry = e.Retry
	case api.RetryEnd:
		w.retry = nil
	case api.Settled:
		m.settled(e.Outcome)
	case api.StateChanged:
		m.setStatus(e.State)
	case api.QuestionAsked:
		m.showQuestion(e.Question)
	case api.QuestionEnded:
		m.withdraw(e.Question.ID)
	case api.QuitAsked:
		m.quit()
	case api.Remark, api.Copy, api.ShellOutput:
		m.observeTask(e)
	}
}

func (m *model) observeTask(e api.Event) {
	switch t := m.taskOf(e.Turn); {
	case t == nil:
	case e.Type == api.Remark:
		m.Say(e.Text)
	case e.Type == api.Copy:
		m.Copy(text.Inert(e.Text))
	case t.output != nil:
		t.output(e.Text)
	}
}

func (m *model) settled(outcome *api.Outcome) {
	ending := "Finished"
	switch outcome.Status {
	case api.Failed:
		ending = "Failed"
		m.transcript.Failed(outcome.Failure)
	case api.Aborted:
		m.transcript.Stopped()
	}
	// A short run counts too if the user has been away, as when a reminder began it.
	if took := time.Since(m.work.began); !m.work.began.IsZero() && max(took, time.Since(m.lastPress.at)) >= longRun && outcome.Status != api.Aborted {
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
	if len(w.tasks) > 0 && !m.status.Busy {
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
	lines := paint.Wrap(m.Theme.Warn.On(fmt.Sprintf("Retry %d of %d %s: %s", r.Attempt, r.MaxAttempts, when, paint.Label(r.Failure))), width-2)
	return paint.Indent(lines[:min(len(lines), 2)], m.Theme.Mark(api.Attention)+" ", "  ")
}
