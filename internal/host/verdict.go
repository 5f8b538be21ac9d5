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
	errAbandoned    = errors.New("an extension left the session while work that it waited for still ran; resume the session to go on")
	errLeftUnproved = api.NewError(api.CodeGoalUnmet, errors.New("an extension left the session before its goal's final check; resume the session to prove it"))
)

// facts are all that a verdict rests on.
type facts struct {
	// run is how the last run ended. One that gave no answer has failed.
	run agent.Outcome
	// unmetGoal says why the session's goal is not met; it is nil if it is, or if there is none.
	unmetGoal error
	promised  []string
}

func gatherFacts(s *roster.Session, run agent.Outcome) facts {
	return facts{run: run, promised: Promised(s), unmetGoal: whyUnmet(s, run)}
}

func whyUnmet(s *roster.Session, run agent.Outcome) error {
	if s.Goal != nil {
		return s.Goal.Unmet()
	}
	if run.Reply != nil {
		return goal.UnmetWithoutPack(s.Log())
	}
	return nil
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
	case known.unmetGoal != nil:
		return api.NewError(api.CodeGoalUnmet, known.unmetGoal)
	case len(known.promised) > 0:
		return api.NewError(api.CodeUnfinished, errors.New("the work is not finished; it waits for: "+strings.Join(known.promised, ", ")))
	}
	return nil
}

// conclude gives the outcome of a session whose last run ended as run.
func conclude(s *roster.Session, run agent.Outcome) *api.Outcome {
	return outcomeOf(run, verdict(gatherFacts(s, run)))
}

func isUnfinished(outcome *api.Outcome) bool {
	return api.CodeOf(outcome.Failure.Err()) == api.CodeUnfinished
}

// describeSettled adds to the end of a run what goes on, and the verdict as things stand.
func describeSettled(s *roster.Session, e *api.Event, run agent.Outcome) {
	e.Work, e.Verdict = workOf(s.Work()), conclude(s, run)
}

// judge waits until nothing that the session has promised is still running, runs
// a completed goal's check once more, and gives the verdict.
func judge(ctx context.Context, s *roster.Session) (*api.Outcome, error) {
	defer s.ExpectVerdict()()
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer context.AfterFunc(s.Life(), func() {
		if s.Abandoned() {
			giveUp()
		}
	})()
	for {
		run, err := s.WaitQuiet(waiting)
		if s.Abandoned() {
			return outcomeOf(agent.Outcome{Status: agent.Failed}, errAbandoned), nil
		}
		again := false
		if err == nil && run.Status == agent.Completed && s.Goal != nil {
			again, err = s.Goal.Confirm(ctx)
		}
		if err != nil && ctx.Err() == nil && s.HandedOff() {
			return outcomeOf(run, errLeftUnproved), nil
		}
		if err != nil {
			return nil, err
		}
		// A short run can come and go while WaitQuiet looks, and leave work behind.
		// Another caller's final check may also have sent the model back to work.
		if again || run.Status == agent.Completed && hasWork(s) {
			continue
		}
		if outcome := conclude(s, run); !isUnfinished(outcome) {
			return judgeSuccessor(ctx, s, outcome)
		}
	}
}

// judgeSuccessor follows the work into a session that has replaced s meanwhile, as at an extension's handoff.
func judgeSuccessor(ctx context.Context, s *roster.Session, own *api.Outcome) (*api.Outcome, error) {
	next := s.App.Session()
	if next == s || own.Failure != nil {
		return own, nil
	}
	outcome, err := judge(ctx, next)
	if err == nil {
		outcome.Reply = cmp.Or(outcome.Reply, own.Reply)
	}
	return outcome, err
}

func hasWork(s *roster.Session) bool {
	return s.Busy() || slices.ContainsFunc(s.Work(), func(w agent.Work) bool { return w.Awaited })
}

// confirmTurn puts a turn that has completed the goal through the final check.
func confirmTurn(ctx context.Context, t *turn) (*api.Outcome, error) {
	s := t.session
	if isUnfinished(t.outcome) { // work began just as the turn ended
		return judge(ctx, s)
	}
	if t.outcome.Failure == nil && s.HandedOff() { // either session may have a goal
		return judge(ctx, s)
	}
	if t.outcome.Failure != nil || t.outcome.Reply == nil || s.Goal == nil {
		return t.outcome, nil
	}
	// Another waiter's final check may have taken the completion back already.
	if !s.Goal.AwaitsConfirmation() && s.Goal.Unmet() == nil {
		return t.outcome, nil
	}
	return judge(ctx, s)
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

// awaitSettling is for a client that leaves at the end of a run, as many of Pi's do.
func (h *Host) awaitSettling(ctx context.Context, s *roster.Session) {
	if !h.feed.isSettling() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, routinePatience)
	defer cancel()
	_, _ = s.Wait(ctx) // the caller sees whether it is idle
}

// JudgeLeaving is the verdict for a client that leaves without waiting for the work.
func (h *Host) JudgeLeaving(ctx context.Context) error {
	s := h.session()
	h.awaitSettling(ctx, s)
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
	run, idle := s.LastOutcome()
	known := gatherFacts(s, run)
	if !idle {
		known.promised = append(known.promised, "the model's answer")
	}
	if !idle || known.unmetGoal != nil { // the goal's reason tells of the run that stopped it
		known.run = agent.Outcome{}
	}
	return verdict(known)
}
