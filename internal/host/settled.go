package host

import (
	"context"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// settler holds back the [api.Settled] of a run that ended well, since a client takes it for the verdict,
// until extensions have had their say: they may start another run, or hand the work to another session.
// The feed's lock guards it.
type settler struct {
	session *roster.Session
	// lastRun is the newest run that did anything in session, as far as the feed has heard.
	lastRun agent.Outcome
	// held is the event that waits, and heldRun its run, which may be an earlier session's.
	held    *api.Event
	heldRun agent.Outcome
	// sent is made at the end of a run, and closed when its Settled has gone out.
	sent chan struct{}
}

func (s *settler) begin() {
	if s.sent == nil {
		s.sent = make(chan struct{})
	}
}

// describeSettled adds to the end of a run what goes on, and the verdict as things stand.
func (f *feed) describeSettled(s *roster.Session, e *api.Event, run agent.Outcome) {
	e.Work, e.Verdict = workOf(s.Work()), conclude(s, run, f.unsent)
}

// settle sends or holds the Settled of run. It needs the lock.
func (f *feed) settle(e api.Event, run agent.Outcome) {
	f.settler.held, f.settler.heldRun = &e, run
	if run != (agent.Outcome{}) {
		f.settler.lastRun = run
	}
	s := f.settler.session
	if s == nil || !s.HasExtensions() || run.Status != agent.Completed {
		f.sendSettled()
	}
}

// sendSettled sends the held event, if there is one, as it is. It needs the lock.
func (f *feed) sendSettled() {
	if f.settler.held != nil {
		f.send(*f.settler.held)
	}
	if f.settler.sent != nil {
		close(f.settler.sent)
	}
	f.settler.held, f.settler.sent = nil, nil
}

// sendSettledAsFollowed sends the held event because another run has begun, which will give the verdict. It needs the lock.
func (f *feed) sendSettledAsFollowed() {
	if f.settler.held == nil {
		return
	}
	e := *f.settler.held
	e.Followed = true
	if e.Verdict.Failure == nil {
		e.Verdict = outcomeOf(f.settler.heldRun, verdict(facts{promised: []string{"the next run"}}))
	}
	f.settler.held = &e
	f.sendSettled()
}

// sendSettledIfFinal sends the held event, with the verdict as it is now, once nothing more can follow its run.
func (f *feed) sendSettledIfFinal() {
	f.mu.Lock()
	then := f.settler
	f.mu.Unlock()
	// In this order, since an extension starts a run or leaves the session before its routine work ends.
	if then.held == nil || then.session.HasRoutineWork() || then.session.Life().Err() != nil {
		return
	}
	if run, idle := then.session.LastOutcome(); !idle || run.Reply != then.lastRun.Reply || run.Status != then.lastRun.Status {
		return // the feed has yet to hear of another run
	}
	e := *then.held
	f.describeSettled(then.session, &e, then.heldRun)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.settler.held == then.held {
		f.settler.held = &e
		f.sendSettled()
	}
}

// turnSettlerTo keeps the held event for the next session to decide, if that has taken the work over. It needs the lock.
func (f *feed) turnSettlerTo(next *roster.Session) {
	if old := f.settler.session; old == nil || !old.HandedOff() {
		f.sendSettled()
	}
	f.settler.session, f.settler.lastRun = next, agent.Outcome{}
}

// awaitSettled returns once a run that has ended has settled too, or when ctx ends.
func (f *feed) awaitSettled(ctx context.Context) {
	f.flush()
	f.mu.Lock()
	sent := f.settler.sent
	f.mu.Unlock()
	if sent != nil {
		select {
		case <-sent:
		case <-ctx.Done():
		}
	}
}
