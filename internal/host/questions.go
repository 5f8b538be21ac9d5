package host

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
)

// pendingQuestion waits for the first answer from any client.
type pendingQuestion struct {
	api.Question
	answered chan api.Respond // holds the one answer
}

// asker is the host as the agent's way to a person.
type asker struct{ h *Host }

func (a asker) Ask(ctx context.Context, q api.Question) (api.Answer, error) { return a.h.ask(ctx, q) }

func (h *Host) ask(ctx context.Context, q api.Question) (api.Answer, error) {
	if !h.attended() {
		return api.Answer{}, agent.ErrNobodyToAsk
	}
	q.ID, q.Call = rand.Text(), callOf(q.Call)
	if q.Picker != nil {
		q.Turn = turnOf(ctx)
	}
	if q.Call == nil {
		return h.putToClients(ctx, q, h.life.Done())
	}
	s := h.session()
	if worthKeeping(q) {
		if answer, found := h.parked.take(q); found {
			return answer, nil
		}
		recordQuestion(s, questionChange{Asked: &q})
		defer func() {
			if s.Life().Err() == nil {
				recordQuestion(s, questionChange{Ended: q.ID})
			}
		}()
	}
	// It ends with the run and no sooner, or the run would go on as if it had been refused.
	return h.putToClients(ctx, q, s.Life().Done())
}

// putToClients shows a question to every client, also to those that come later, until one answers or all are gone.
func (h *Host) putToClients(ctx context.Context, q api.Question, gone <-chan struct{}) (api.Answer, error) {
	pending := &pendingQuestion{Question: q, answered: make(chan api.Respond, 1)}
	h.feed.flush()
	h.feed.addQuestion(pending)
	defer h.feed.takeQuestion(q.ID)
	select {
	case r := <-pending.answered:
		if !r.Unable {
			return r.Answer, nil
		}
	case <-ctx.Done():
		return api.Answer{}, ctx.Err()
	case <-gone:
	}
	return api.Answer{}, agent.ErrNobodyToAsk
}

func (h *Host) respond(r api.Respond) (api.Reply, error) {
	q := h.feed.findQuestion(r.Question)
	if q != nil && q.Kind == api.Select && r.Answer.OK && !slices.Contains(q.Options, r.Answer.Text) {
		return api.Reply{}, usagef("%q is not one of the question's options", r.Answer.Text)
	}
	if q == nil || !h.feed.takeQuestion(q.ID) {
		return api.Reply{Late: true}, nil
	}
	q.answered <- r
	return api.Reply{}, nil
}

func (f *feed) addQuestion(q *pendingQuestion) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.questions = append(f.questions, q)
	f.send(api.Event{Type: api.QuestionAsked, Question: &q.Question})
}

func (f *feed) findQuestion(id string) *pendingQuestion {
	f.mu.Lock()
	defer f.mu.Unlock()
	if at := f.questionAt(id); at >= 0 {
		return f.questions[at]
	}
	return nil
}

// takeQuestion ends a question, and reports whether it was still open.
func (f *feed) takeQuestion(id string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	at := f.questionAt(id)
	if at < 0 {
		return false
	}
	q := f.questions[at]
	f.questions = slices.Delete(f.questions, at, at+1)
	f.send(api.Event{Type: api.QuestionEnded, Question: &api.Question{ID: q.ID, Turn: q.Turn}})
	return true
}

func (f *feed) questionAt(id string) int {
	return slices.IndexFunc(f.questions, func(q *pendingQuestion) bool { return q.ID == id })
}
