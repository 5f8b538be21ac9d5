package background

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// supervise is the only goroutine that judges runs and ends the host.
func (s *Service) supervise() {
	defer close(s.done)
	for s.life.Err() == nil {
		select {
		case <-s.stirred:
		case <-s.life.Done():
			continue
		}
		if s.judge(); s.life.Err() != nil || s.retire() {
			break
		}
		s.report()
	}
	s.closeErr = s.shutDown()
}

// wantsVerdict reports whether there is a run whose outcome somebody may ask for. It needs the lock.
func (s *Service) wantsVerdict() bool {
	return s.unjudged && (s.released || len(s.waiters) > 0 || s.host.App() != nil && s.host.App().Detached())
}

// judge waits for the work that is under way, if its outcome is wanted, and stores that.
func (s *Service) judge() {
	s.mu.Lock()
	task, wanted := s.task, s.wantsVerdict()
	s.task = nil
	s.mu.Unlock()
	if !wanted {
		return
	}
	var verdict error
	if task != nil {
		verdict = task(s.life)
	}
	taskFailure := verdict
	now, runs := s.moment()
	var leftOpen []string
	if verdict == nil {
		waited, err := s.host.Do(s.life, api.Wait{})
		if verdict = err; err == nil {
			verdict, leftOpen = waited.Outcome.Failure.Err(), waited.Outcome.LeftOpen
		}
	}
	// A success includes its receipt, and a failure at the close would come too late for the outcome.
	if verdict == nil && now != nil && now == s.session() && now.Goal != nil && !now.Busy() {
		verdict = now.Goal.WriteReceiptFile()
	}
	later, laterRuns := s.moment()
	if s.life.Err() != nil {
		return
	}
	if later != now || laterRuns != runs || now != nil && now.Busy() {
		if taskFailure != nil && later == now {
			s.failAfterRun(taskFailure)
		}
		s.stir() // the verdict may be older than the session or its last run
		return
	}
	s.mu.Lock()
	ran, saved := runs > s.runsBefore, s.saved
	for _, open := range leftOpen {
		s.addNote("Still open: " + text.OneLine(open))
	}
	s.mu.Unlock()
	// Neither a command alone nor a failed launch is a run, so an earlier outcome stands.
	if ran || saved && verdict != nil {
		s.conclude(now, verdict)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unjudged = s.runs != runs
}

// failAfterRun keeps a task's failure for the next verdict, so that a run which began meanwhile cannot hide it.
func (s *Service) failAfterRun(failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.task = func(ctx context.Context) error {
		_, _ = s.host.Do(ctx, api.Wait{}) // the earlier failure stands, however this run ends
		return failure
	}
}

// moment returns the session, and how many runs have started so far.
func (s *Service) moment() (_ *roster.Session, runs int) {
	now := s.session()
	_ = s.events.CatchUp(s.life) // it fails only once the host is ending
	s.mu.Lock()
	defer s.mu.Unlock()
	return now, s.runs
}

func (s *Service) conclude(now *roster.Session, verdict error) {
	s.mu.Lock()
	outcome := Outcome{Code: api.CodeOf(verdict), Notes: s.notes}
	if verdict != nil {
		outcome.Failure = verdict.Error()
	}
	s.notes = nil
	s.mu.Unlock()
	// A session that was left, or that never started, has no log to take it.
	if now == nil || now != s.session() {
		return
	}
	if err := outcome.store(now.Log()); err != nil {
		now.Warn("the run's outcome was not saved: %v", err)
		outcome.Code, outcome.Failure = api.CodeFailed, errors.Join(verdict, err).Error()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unreported = &outcome
}

// idle reports whether all work has been judged, and no question is open. It waits out
// a task such as a compaction, whose end would stir nobody.
func (s *Service) idle() bool {
	if now := s.session(); now != nil {
		run, _ := now.Wait(s.life) // if life ends, so does CatchUp
		// A command can start work without a run. After a failure nothing is waited for.
		if run.Status == agent.Completed && len(host.Promised(now)) > 0 {
			s.mu.Lock()
			s.unjudged = true
			s.mu.Unlock()
			s.stir()
		}
	}
	if s.events.CatchUp(s.life) != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.unjudged && len(s.questions) == 0
}

// retire reports whether a released host has no work and no client. It then admits none.
func (s *Service) retire() bool {
	s.mu.Lock()
	released := s.released
	s.mu.Unlock()
	if !released || s.server == nil {
		return released && s.idle()
	}
	// In this order, so that work from a client that has just left is not missed.
	seen := s.server.Clients()
	return seen.People+seen.Programs == 0 && s.idle() && s.server.RefuseUnlessChanged(seen)
}

// report tells of a run's end while the host stays on.
func (s *Service) report() {
	s.mu.Lock()
	waiters, outcome, released := slices.Clone(s.waiters), s.unreported, s.released
	s.unreported = nil
	s.mu.Unlock()
	if now := s.session(); outcome != nil && released && !s.Watched() {
		s.notifying.Go(func() { notifyOfEnd(now, *outcome) })
	}
	if len(waiters) == 0 || outcome == nil && !s.idle() {
		return
	}
	for _, ended := range waiters {
		close(ended)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters = slices.DeleteFunc(s.waiters, func(ended chan struct{}) bool { return slices.Contains(waiters, ended) })
}

// shutDown closes the host before it tells anybody, so that they find the session free and the receipt written.
func (s *Service) shutDown() error {
	s.stop()
	now, watched := s.session(), s.Watched()
	s.mu.Lock()
	cutShort := now != nil && s.wantsVerdict()
	s.mu.Unlock()
	if cutShort {
		// A pack closes after the run has stored its last message, and before the log closes.
		now.Install(&agent.Pack{Name: "outcome", Close: func() error { s.conclude(now, api.ErrInterrupted); return nil }})
	}
	err := s.host.Close()
	close(s.hostClosed)
	closeFailure := err
	if s.events != nil {
		err = errors.Join(err, s.events.Wait())
	}
	if s.server != nil {
		err = errors.Join(err, s.server.Close())
	}
	s.mu.Lock()
	outcome, released := s.unreported, s.released
	s.mu.Unlock()
	if outcome != nil && released && !watched {
		if outcome.Code == "" && closeFailure != nil { // as when the check fails after an extension's last change
			outcome.Code, outcome.Failure = api.CodeOf(closeFailure), closeFailure.Error()
		}
		notifyOfEnd(now, *outcome)
	}
	s.notifying.Wait()
	return err
}

// Recall tells somebody who comes back to the session how its detached run ended.
func (s *Service) Recall() {
	now := s.session()
	outcome, found := LastOutcome(now.Log())
	if !found {
		return
	}
	// Masked here as the event will be, so that note can tell it from others.
	account := secret.Mask(strings.Join(append(Account(now.Log(), outcome), outcome.summary()), "\n"))
	s.mu.Lock()
	s.recalled = account
	s.mu.Unlock()
	now.Inform("%s", account)
}
