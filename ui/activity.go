package ui

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

const (
	spinInterval = 100 * time.Millisecond
	// longRun is how long a run must last for its end to be announced.
	longRun = 10 * time.Second
	// From timedRun on, the transcript says how long a run took.
	timedRun = time.Minute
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
	// phase is what the model is doing, if that has a name, and calls are those under way, oldest first.
	phase phase
	calls []phase
	retry *api.Retry
}

// phase is a part of a run that has a clock of its own.
type phase struct {
	label     string
	since     time.Time
	callID    string
	isCommand bool
}

func (r *run) enter(label string) {
	if r.phase.label != label {
		r.phase = phase{label: label, since: time.Now()}
	}
}

func (r *run) runsCommand() bool {
	return slices.ContainsFunc(r.calls, func(call phase) bool { return call.isCommand })
}

// task is work that the user has asked for and can stop, such as a command.
type task struct {
	label  string
	began  time.Time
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
	t := &task{label: label, began: time.Now(), cancel: cancel, turn: rand.Text()}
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
			m.detachIfFree()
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
		w.enter("")
	case api.MessageUpdate:
		w.enter(map[api.DeltaType]string{api.ThinkingStart: "Thinking", api.ThinkingDelta: "Thinking"}[e.Delta.Type])
	case api.ToolStart:
		if e.Call.ParentID == "" {
			w.calls = append(w.calls, phase{"Running " + paint.Label(e.Call.Name), time.Now(), e.Call.ID, gjson.GetBytes(e.Call.Args, "command").Exists()})
		}
	case api.ToolEnd:
		w.calls = slices.DeleteFunc(w.calls, func(call phase) bool { return call.callID == e.Call.ID })
	case api.CompactionStart:
		w.enter("Compacting")
	case api.RetryStart:
		w.retry = e.Retry
	case api.RetryEnd:
		w.retry = nil
	case api.Settled:
		m.settled(e.Outcome, cmp.Or(e.Verdict, e.Outcome))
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

// endingOf is what a user who looks elsewhere is told. A run can end well with the work undone.
func endingOf(verdict *api.Outcome) string {
	switch api.CodeOf(verdict.Failure.Err()) {
	case "":
		return "Finished"
	case api.CodeGoalUnmet:
		return "Goal not met"
	case api.CodeUnsent:
		return "Finished, with earlier messages unsent"
	case api.CodeUnfinished:
		return "Waiting for other work"
	}
	return "Failed"
}

func (m *model) settled(outcome, verdict *api.Outcome) {
	switch outcome.Status {
	case api.Failed:
		m.transcript.Failed(outcome.Failure)
	case api.Aborted:
		m.transcript.Stopped()
	}
	// A short run counts too if the user has been away, as when a reminder began it.
	if took := time.Since(m.work.began); !m.work.began.IsZero() && max(took, time.Since(m.lastPress.at)) >= longRun && outcome.Status != api.Aborted {
		m.alert(endingOf(verdict) + " after " + paint.Seconds(took))
	}
	if took := time.Since(m.work.began); !m.work.began.IsZero() && took >= timedRun && outcome.Status == api.Completed {
		m.transcript.Note(api.Plain, "Worked for "+paint.Seconds(took))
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
	now := phase{label: "Working", since: w.since}
	switch {
	case len(w.tasks) > 0 && !m.status.Busy:
		newest := w.tasks[len(w.tasks)-1]
		now = phase{label: newest.label, since: newest.began}
	case scene.WorkingMessage != "":
		now.label = paint.Label(scene.WorkingMessage)
	case len(w.calls) > 0:
		now = w.calls[0]
	case w.phase.label != "":
		now = w.phase
	}
	return paint.Join(" ", spinner, now.label, t.Muted.On(paint.Seconds(time.Since(now.since))))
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
	notice := fmt.Sprintf("Retry %d of %d %s", r.Attempt, r.MaxAttempts, when)
	if !m.transcript.EndsWithFailure(r.Failure) {
		notice += ": " + paint.Label(r.Failure)
	}
	lines := paint.Wrap(m.Theme.Warn.On(notice), width-2)
	return paint.Indent(lines[:min(len(lines), 2)], m.Theme.Mark(api.Attention)+" ", "  ")
}
