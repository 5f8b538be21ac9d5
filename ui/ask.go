package ui

import (
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/dialog"
)

// A question gets the keyboard only after it has been up for reactionTime and
// no key has come for typingPause. Until then, text goes where it went before.
const (
	reactionTime = 250 * time.Millisecond
	typingPause  = 800 * time.Millisecond
)

// question is one of the host's, on the screen.
type question struct {
	id string
	*dialog.Question
}

// asking holds the questions that wait for the user. The first one is shown.
type asking struct {
	queue   []*question
	lastKey time.Time
	shownAt time.Time
	timer   *time.Timer
}

func (a *asking) current() *dialog.Question {
	if len(a.queue) == 0 {
		return nil
	}
	return a.queue[0].Question
}

func (m *model) showQuestion(asked *api.Question) {
	t := m.taskOf(asked.Turn)
	q := &question{asked.ID, dialog.NewQuestion(m.Screen, *asked, func(answer api.Answer) {
		m.withdraw(asked.ID)
		if t != nil {
			m.holdInput()
		}
		m.request(api.Respond{Question: asked.ID, Answer: answer}, nil)
	})}
	switch {
	case t != nil && asked.Picker != nil:
		m.fillPicker(t, asked)
	case t != nil:
		// The user has asked for it, so it takes the keyboard at once.
		t.dialog = q
		m.Open(q)
		m.releaseInput()
	case asked.Turn == "":
		q.Held = true
		if m.asking.queue = append(m.asking.queue, q); len(m.asking.queue) == 1 {
			m.present()
		}
		if asked.Call != nil || time.Since(m.asking.lastKey) > longRun && m.status.Busy {
			m.alert("Waiting for you: " + asked.Title)
		}
	}
}

// withdraw takes a question off the screen, if it is still there.
func (m *model) withdraw(id string) {
	for _, t := range m.work.tasks {
		if t.dialog != nil && t.dialog.id == id {
			m.Close(t.dialog)
			t.dialog = nil
		}
	}
	shown := m.asking.current()
	m.asking.queue = slices.DeleteFunc(m.asking.queue, func(q *question) bool { return q.id == id })
	if m.asking.current() != shown {
		m.present()
	}
}

// resetQuestions shows just those of a snapshot. One that is up already keeps what has been typed into it.
func (m *model) resetQuestions(open []api.Question) {
	shown := slices.Clone(m.asking.queue)
	for _, t := range m.work.tasks {
		if t.dialog != nil && m.IsOpen(t.dialog) {
			shown = append(shown, t.dialog)
		}
	}
	for _, q := range shown {
		if !slices.ContainsFunc(open, func(asked api.Question) bool { return asked.ID == q.id }) {
			m.withdraw(q.id)
		}
	}
	for _, asked := range open {
		if !slices.ContainsFunc(shown, func(q *question) bool { return q.id == asked.ID }) {
			m.showQuestion(&asked)
		}
	}
}

func (m *model) present() {
	m.asking.shownAt = time.Now()
	m.releaseWhenQuiet()
}

func (m *model) releaseWhenQuiet() {
	a := &m.asking
	if a.timer != nil {
		a.timer.Stop()
	}
	q := a.current()
	if q == nil || !q.Held {
		return
	}
	if wait := max(reactionTime-time.Since(a.shownAt), typingPause-time.Since(a.lastKey)); wait > 0 {
		a.timer = m.After(wait, m.releaseWhenQuiet)
		return
	}
	// With a message half written, the next Enter may well be meant for that.
	if q.Held = false; !m.editor.Empty() || m.Top() != nil {
		q.Unchoose()
	}
}

// questionTakes notes that a key has come. It returns the question that gets it,
// or else whether one is waiting for the typing to pause.
func (m *model) questionTakes(press tea.KeyPressMsg) (_ *dialog.Question, held bool) {
	q := m.asking.current()
	if q != nil && !q.Held {
		return q, false
	}
	// Keys that end something, or that reach for the question, are not typing.
	if press.Text != "" || press.Code == 0 || press.Code == tea.KeyBackspace || press.Code == tea.KeyEnter && q != nil {
		m.asking.lastKey = time.Now()
	} else if press.Code == tea.KeyEnter {
		m.asking.lastKey = time.Now().Add(-typingPause)
	}
	return nil, q != nil
}
