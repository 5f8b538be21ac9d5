package ui

import (
	"context"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/ui/internal/dialog"
)

// A question gets the keyboard only after it has been up for reactionTime and
// no key has come for typingPause. Until then, text goes where it went before.
const (
	reactionTime = 250 * time.Millisecond
	typingPause  = 800 * time.Millisecond
)

// asking holds the questions that wait for the user. The first one is shown.
type asking struct {
	queue   []*dialog.Question
	lastKey time.Time
	shownAt time.Time
	timer   *time.Timer
}

func (a *asking) current() *dialog.Question {
	if len(a.queue) == 0 {
		return nil
	}
	return a.queue[0]
}

// Ask implements [agent.Asker].
func (m *model) Ask(ctx context.Context, asked agent.Question) (agent.Answer, error) {
	answered := make(chan agent.Answer, 1)
	var q *dialog.Question
	m.Post(func() {
		q = dialog.NewQuestion(m.Screen, asked, func(answer agent.Answer) {
			answered <- answer
			m.withdraw(q)
		})
		q.Held = true
		if m.asking.queue = append(m.asking.queue, q); len(m.asking.queue) == 1 {
			m.present()
		}
		if asked.Call != nil || time.Since(m.asking.lastKey) > longRun && m.status.busy {
			m.alert("Waiting for you: " + asked.Title)
		}
	})
	select {
	case answer := <-answered:
		return answer, nil
	case <-ctx.Done():
		m.Post(func() { m.withdraw(q) })
		return agent.Answer{}, ctx.Err()
	case <-m.Life().Done():
		return agent.Answer{}, agent.ErrNobodyToAsk
	}
}

func (m *model) withdraw(q *dialog.Question) {
	shown := m.asking.current() == q
	if m.asking.queue = slices.DeleteFunc(m.asking.queue, func(other *dialog.Question) bool { return other == q }); shown {
		m.present()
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
