package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/tools/goal"
)

var (
	errAbandoned = errors.New("an extension left the session while work that it waited for still ran; resume the session to go on")
	errUnproved  = errors.New("the goal is not proved: its last check is still due; /goal resume goes on with it")
)

// facts are all that a verdict rests on.
type facts struct {
	// run is how the last run ended. One that gave no answer has failed.
	run agent.Outcome
	// unmetGoal says why the session's goal is not met; it is nil if it is, or if there is none.
	unmetGoal error
	promised  []string
	// undone is what was left behind in the sessions that handed the work to this one.
	undone roster.Undone
	// lost is a message or command of an extension that failed outside any run.
	lost error
	// unsent names the prompts that an earlier run left.
	unsent error
}

func gatherFacts(s *roster.Session, run agent.Outcome, prompts *unsent) facts {
	return facts{run: run, promised: Promised(s), unmetGoal: s.UnmetGoal(run), undone: s.Undone(), lost: s.App.Lost(), unsent: prompts.owed(s)}
}

// Promised names the work whose result the model has yet to see.
func Promised(s *roster.Session) (names []string) {
	for _, w := range s.Work() {
		if w.Promised() {
			names = append(names, text.Clip(text.OneLine(cmp.Or(w.Label, w.ID)), 80))
		}
	}
	return names
}

// verdict decides how work ended, for every front end. Nil means success.
func verdict(known facts) error {
	switch {
	case known.run.Status == agent.Aborted:
		return api.ErrInterrupted
	case known.run.Status == agent.Failed:
		return known.run.Err
	case known.lost != nil:
		return known.lost
	case known.undone.Goal != nil:
		return api.NewError(api.CodeGoalUnmet, known.undone.Goal)
	case known.undone.Work:
		return errAbandoned
	case known.unmetGoal != nil:
		return api.NewError(api.CodeGoalUnmet, known.unmetGoal)
	case len(known.promised) > 0:
		return api.NewError(api.CodeUnfinished, errors.New("the work is not finished; it waits for: "+strings.Join(known.promised, ", ")))
	}
	return known.unsent
}

// conclude gives the outcome of a session whose last run ended as run.
func conclude(s *roster.Session, run agent.Outcome, prompts *unsent) *api.Outcome {
	return outcomeOf(run, verdict(gatherFacts(s, run, prompts)))
}

func isUnfinished(outcome *api.Outcome) bool {
	return api.CodeOf(outcome.Failure.Err()) == api.CodeUnfinished
}

// awaitQuiet waits until the work in s is over, and follows it through handoffs. It returns the session
// in which the work ended, and how the last run did. Any other way of leaving a session aborts its work.
func awaitQuiet(ctx context.Context, s *roster.Session) (*roster.Session, agent.Outcome, error) {
	var reply *api.Message
	for {
		waiting, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(s.Life(), cancel)
		run, err := s.WaitQuiet(waiting)
		stop()
		cancel()
		switch {
		case s.HandedOff():
		case err != nil:
			return s, agent.Outcome{Status: agent.Aborted}, ctx.Err()
		default:
			run.Reply = cmp.Or(run.Reply, reply)
			return s, run, nil
		}
		run, _ = s.LastOutcome()
		reply = cmp.Or(run.Reply, reply)
		next, err := s.Successor(ctx)
		if err != nil {
			return s, agent.Outcome{}, err
		}
		s = next
	}
}

// judge waits until nothing that the session has promised is still running, runs
// a completed goal's check once more, and gives the verdict.
func judge(ctx context.Context, first *roster.Session, prompts *unsent) (*api.Outcome, error) {
	defer first.ExpectVerdict()()
	for {
		s, run, err := awaitQuiet(ctx, first)
		if err != nil {
			return nil, err
		}
		again := false
		if run.Status == agent.Completed && s.Goal != nil {
			again, err = s.Goal.Confirm(ctx)
		}
		if err != nil && !s.HandedOff() {
			return nil, err
		}
		// A short run can come and go while WaitQuiet looks, and leave work behind.
		// Another caller's final check may also have sent the model back to work.
		if again || run.Status == agent.Completed && hasWork(s) || s.HandedOff() {
			continue
		}
		if outcome := conclude(s, run, prompts); !isUnfinished(outcome) {
			return outcome, nil
		}
	}
}

func hasWork(s *roster.Session) bool {
	return s.Busy() || slices.ContainsFunc(s.Work(), func(w agent.Work) bool { return w.Awaited })
}

// confirmTurn puts a turn that has completed the goal through the final check.
func (h *Host) confirmTurn(ctx context.Context, t *turn) (*api.Outcome, error) {
	s := t.endedIn
	if isUnfinished(t.outcome) { // work began just as the turn ended
		return judge(ctx, s, &h.unsent)
	}
	// Unsent prompts do not excuse a goal from its check.
	if t.outcome.Failure != nil && t.outcome.Failure.Code != api.CodeUnsent || t.outcome.Reply == nil || s.Goal == nil {
		return t.outcome, nil
	}
	// Another waiter's final check may have taken the completion back already.
	if !s.Goal.AwaitsConfirmation() && s.Goal.Unmet() == nil {
		return t.outcome, nil
	}
	return judge(ctx, s, &h.unsent)
}

// routinePatience bounds a leaving client's wait for the work that follows every run.
const routinePatience = 5 * time.Second

func awaitRoutineWork(ctx context.Context, s *roster.Session) {
	if s.Busy() || len(Promised(s)) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, routinePatience)
	defer cancel()
	_, _ = s.WaitQuiet(ctx) // the caller sees what is left
}

// JudgeLeaving is the verdict for a client that leaves without waiting for the work.
func (h *Host) JudgeLeaving(ctx context.Context) error {
	// Many of Pi's clients leave at the end of a run, before it has settled.
	patience, cancel := context.WithTimeout(ctx, routinePatience)
	h.feed.awaitSettled(patience)
	cancel()
	s := h.session()
	if s.Goal != nil {
		s.Goal.Leave(h.feed.countRuns() > 0)
	}
	for s.Goal != nil && s.Goal.AwaitsConfirmation() {
		awaitRoutineWork(ctx, s)
		if hasWork(s) {
			return api.NewError(api.CodeGoalUnmet, errors.New("the goal is not proved: work was stopped before its final check"))
		}
		again, err := s.Goal.Confirm(ctx)
		if err != nil {
			return err
		}
		if !again {
			break
		}
	}
	if err := h.verdictSoFar(s, false).Outcome.Failure.Err(); err != nil {
		return err
	}
	// A message that came just too late for a run has started none.
	if slices.ContainsFunc(s.Queued(), func(input *agent.Input) bool { return input.Hold }) {
		return verdict(facts{promised: []string{"the answer to a queued message"}})
	}
	return nil
}

// verdictSoFar is the verdict if the session were closed now.
func (h *Host) verdictSoFar(s *roster.Session, withoutLastRun bool) api.Reply {
	run, idle := s.LastOutcome()
	if withoutLastRun {
		run = agent.Outcome{}
	}
	known := gatherFacts(s, run, &h.unsent)
	if !idle {
		known.promised = append(known.promised, "the model's answer")
	}
	unchecked := s.Goal != nil && s.Goal.AwaitsConfirmation() && goal.Unproved(s.Log())
	if unchecked && known.unmetGoal == nil {
		known.unmetGoal = errUnproved
	}
	if !idle || known.unmetGoal != nil { // the goal's reason tells of the run that stopped it
		known.run = agent.Outcome{}
	}
	// A detached host makes the final check by itself, after a run that ended well.
	checking := unchecked && s.App.Detached() && run.Status == agent.Completed
	// After a failure nothing is waited for.
	waiting := !idle || run.Status == agent.Completed && len(known.promised) > 0
	return api.Reply{Outcome: outcomeOf(known.run, verdict(known)), Busy: waiting || checking}
}
