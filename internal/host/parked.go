package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// A question that holds up a tool call is in the log while it waits. If the process ends
// first, the question is asked again when the session is next opened. The call itself is
// gone by then, so the model is told to repeat it, and the repeat gets the answer.

const (
	questionType = "pi-dsh/question"
	answeredType = "pi-dsh/question-answered"
)

// questionChange is the data of an entry: a question that is asked, or the id of one that has ended.
type questionChange struct {
	Asked *api.Question `json:"asked,omitempty"`
	Ended string        `json:"ended,omitempty"`
}

func isReply(e *session.Entry) bool { return e.Role == llm.RoleAssistant }

// openQuestions forgets them all at the model's next reply, since the conversation has moved on.
var openQuestions = &session.Fold[[]api.Question]{
	Wants:  func(e *session.Entry) bool { return e.CustomType == questionType || isReply(e) },
	Resets: isReply,
	Step: func(open []api.Question, e *session.Entry, line []byte) ([]api.Question, error) {
		if isReply(e) {
			return nil, nil
		}
		change, err := session.Field[questionChange](line, "data")
		open = slices.DeleteFunc(slices.Clone(open), func(q api.Question) bool { return q.ID == change.Ended })
		if change.Asked != nil && change.Asked.Call != nil {
			open = append(open, *change.Asked)
		}
		return open, err
	},
}

// worthKeeping leaves out the questions of children and programs, which do not outlive the process.
func worthKeeping(q api.Question) bool {
	return q.Call != nil && q.Call.ParentID == "" && q.From == "" && !q.Secret
}

func recordQuestion(s *roster.Session, change questionChange) {
	record, err := session.CustomRecord(questionType, change)
	if err == nil {
		_, err = s.Log().Append(record)
	}
	if err == nil && change.Asked != nil {
		err = s.Log().Sync()
	}
	if err != nil {
		s.Warn("a question could not be recorded: %v", err)
	}
}

// parked holds the answers to questions from before a restart, for the run that they start.
type parked struct {
	mu      sync.Mutex
	answers map[string]api.Answer
	// withdraw ends the asking, when a run has started without the answers.
	withdraw context.CancelFunc
}

// sameQuestionKey is equal only for questions that show the same about the same call.
func sameQuestionKey(q api.Question) string {
	args := gjson.GetBytes(q.Call.Args, `@pretty:{"sortKeys":true,"indent":""}`).Raw
	return fmt.Sprintf("%d %q", q.Kind, append([]string{q.Title, q.Detail, q.Command, q.Diff, q.Call.Name, args}, q.Options...))
}

// take gives each answer once.
func (p *parked) take(q api.Question) (api.Answer, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := sameQuestionKey(q)
	answer, found := p.answers[key]
	delete(p.answers, key)
	return answer, found
}

func (p *parked) keep(answers map[string]api.Answer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answers = answers
}

// setAsking ends any earlier asking.
func (p *parked) setAsking(withdraw context.CancelFunc) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.withdraw != nil {
		p.withdraw()
	}
	p.withdraw = withdraw
}

func (p *parked) hooks() agent.Hooks {
	return agent.Hooks{
		BeforeStep: func(context.Context, *agent.Step) error { p.setAsking(nil); return nil },
		AfterRun:   func(*agent.Run, agent.Outcome) { p.keep(nil) },
		Rewound:    func() { p.setAsking(nil) },
	}
}

// askAgain puts the questions that a session was left with.
func (h *Host) askAgain(s *roster.Session) {
	h.parked.setAsking(nil)
	h.parked.keep(nil)
	if !h.attended() || s.Model() == nil {
		return
	}
	open := openQuestions.Get(s.Log())
	if len(open) == 0 {
		return
	}
	ctx, leave, err := h.enter(s.Life())
	if err != nil {
		return
	}
	ctx, withdraw := context.WithCancel(ctx)
	h.parked.setAsking(withdraw)
	go func() {
		defer leave()
		if err := h.passAnswers(ctx, s, open); err != nil && ctx.Err() == nil && !errors.Is(err, agent.ErrNobodyToAsk) {
			s.Warn("%v", err)
		}
	}()
}

func (h *Host) passAnswers(ctx context.Context, s *roster.Session, open []api.Question) error {
	answers := map[string]api.Answer{}
	var calls []string
	for _, q := range open {
		answer, err := h.putToClients(ctx, q, ctx.Done())
		if err != nil {
			return err // it stays in the log for the next time
		}
		recordQuestion(s, questionChange{Ended: q.ID})
		if answer.OK || answer.Text != "" {
			answers[sameQuestionKey(q)] = answer
			calls = append(calls, q.Call.Name)
		}
	}
	if len(calls) == 0 {
		return nil
	}
	h.parked.keep(answers)
	told := "The session was stopped while your call to " + strings.Join(calls, " and ") + " waited for the user, who has now answered. Make the same call again, with the same arguments, to go on."
	_, err := s.Submit(ctx, agent.Input{Message: llm.NewCustom(answeredType, told, false)})
	return err
}
