// Package background lets a host outlive its terminal. It serves the host's socket, stores how
// runs end, tells the user when they are needed, and ends the host once it has no work and no client.
package background

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/host/socket"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// maxNotes bounds the warnings and remarks that are stored with an outcome.
const maxNotes = 50

// Service looks after one host, from before its start to its end.
type Service struct {
	host   *host.Host
	events *api.Follower
	// server is nil if there is no socket, for the reason in noSocket.
	server   *socket.Server
	noSocket error

	life      context.Context
	stop      context.CancelFunc
	stirred   chan struct{}
	notifying sync.WaitGroup
	// hostClosed is closed when the session is free, and done when all is over, with closeErr.
	hostClosed chan struct{}
	done       chan struct{}
	closeErr   error

	mu sync.Mutex // guards the fields below
	// released means that no terminal owns the host, so it ends when it is idle.
	released bool
	// task is the command line's work, until the supervisor takes it.
	task func(context.Context) error
	// unjudged is set from the start of a run until an outcome accounts for it.
	unjudged bool
	// runs counts those that have started, and runsBefore those of earlier sessions.
	runs, runsBefore int
	// rewound is set from a rewind until a run takes a step.
	rewound bool
	// saved means that somebody has been given the id, and may wait for an outcome.
	saved bool
	// unreported is the outcome that waiters and the user have yet to hear of.
	unreported *Outcome
	waiters    []chan struct{}
	questions  []question
	notes      []string
	// recalled is what [Service.Recall] said of an earlier run. It is no note of the next.
	recalled string
}

type question struct {
	id, title string
	notified  bool
}

// Serve takes charge of a host that has not started. Close the service in place of the host.
func Serve(h *host.Host, version string) (*Service, error) {
	s := &Service{host: h, stirred: make(chan struct{}, 1), hostClosed: make(chan struct{}), done: make(chan struct{})}
	s.life, s.stop = context.WithCancel(context.Background())
	s.server, s.noSocket = socket.Listen(socket.Options{Version: version, Session: s.Session(), Status: s.Status, Await: s.await, Stop: s.interrupt, ClientLeft: s.stir})
	var err error
	// Lossless, because a run whose start was missed would get no outcome.
	s.events, err = api.Follow(context.Background(), h, api.Watch{Lossless: true}, s.hear)
	go s.supervise()
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// session is nil until the host has started.
func (s *Service) session() *roster.Session {
	if app := s.host.App(); app != nil {
		return app.Session()
	}
	return nil
}

// Reachable says why nobody could attach to the session, if that is so.
func (s *Service) Reachable() error {
	switch now := s.session(); {
	case s.noSocket != nil:
		return s.noSocket
	case now == nil:
		return errors.New("the session has not started")
	case now.Log().Path() == "":
		return errors.New("the session is not saved (--no-session), so nothing could find it again")
	}
	return nil
}

// Save makes sure that other processes can find the session, and returns its id.
func (s *Service) Save() (id string, err error) {
	if err := s.Reachable(); err != nil {
		return "", err
	}
	s.mu.Lock()
	s.saved = true
	s.mu.Unlock()
	log := s.session().Log()
	return log.ID(), errors.Join(log.Persist(), s.server.Announce(log.Path()))
}

// PursuesGoal reports whether the session has a goal that goes on by itself.
func (s *Service) PursuesGoal() bool {
	now := s.session()
	return now != nil && now.Goal != nil && now.Goal.Active()
}

// FinishesGoal reports whether work that followed a goal's audit is still under way.
func (s *Service) FinishesGoal() bool {
	now := s.session()
	return now != nil && now.Goal != nil && now.Goal.AwaitsConfirmation() && s.Status().Working
}

// Watched reports whether somebody is attached from another terminal.
func (s *Service) Watched() bool { return s.server != nil && s.server.Clients().People > 0 }

// JudgeRuns gives every run from now on the verdict and the final check of print mode.
func (s *Service) JudgeRuns() {
	s.host.App().Detach()
	s.stir()
}

// Release lets the host go on by itself, and returns when it has ended. The end of ctx ends it
// early. task, if set, is its first work, and the error that it returns is that run's verdict.
func (s *Service) Release(ctx context.Context, task func(context.Context) error) error {
	if task == nil {
		s.host.App().DropSurface()
		s.JudgeRuns()
	}
	s.mu.Lock()
	s.released, s.task = true, task
	s.unjudged = s.unjudged || task != nil
	s.mu.Unlock()
	s.stir()
	defer context.AfterFunc(ctx, s.interrupt)()
	<-s.done
	return s.closeErr
}

// interrupt has the host end without waiting for a goal's check.
func (s *Service) interrupt() {
	s.host.Interrupt()
	s.stop()
}

// Close ends the host now.
func (s *Service) Close() error {
	s.stop()
	<-s.done
	return s.closeErr
}

// Status says what the session is doing.
func (s *Service) Status() (status socket.Status) {
	now := s.session()
	status.Working = now != nil && (now.Busy() || len(host.Promised(now)) > 0)
	s.mu.Lock()
	defer s.mu.Unlock()
	status.Working = status.Working || s.released && s.unjudged
	if len(s.questions) > 0 {
		status.Question = s.questions[0].title
	}
	return status
}

// Notes returns the warnings and remarks so far.
func (s *Service) Notes(ctx context.Context) []string {
	_ = s.events.CatchUp(ctx) // it fails only once the host has ended, when all have been heard
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.notes)
}

func (s *Service) await(ctx context.Context) {
	ended := make(chan struct{})
	s.mu.Lock()
	s.waiters = append(s.waiters, ended)
	s.mu.Unlock()
	s.stir()
	select {
	case <-ended:
	case <-s.life.Done():
		<-s.hostClosed
	case <-ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		s.waiters = slices.DeleteFunc(s.waiters, func(other chan struct{}) bool { return other == ended })
	}
}

func (s *Service) hear(e api.Event) {
	if e.Type == api.SessionChanged && e.Snapshot.Header.ID != "" {
		s.announce(s.session())
	}
	if s.note(e) {
		s.stir()
	}
}

func (s *Service) announce(now *roster.Session) {
	if s.server == nil {
		return
	}
	if err := s.server.Announce(now.Log().Path()); err != nil {
		now.Warn("pi-dsh attach will not find this session: %v", err)
	}
}

// note reports whether the event may call for something to be done.
func (s *Service) note(e api.Event) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	ask := func(q api.Question) {
		if q.Turn == "" { // any other is a dialog that a client has opened for itself
			s.questions = append(s.questions, question{id: q.ID, title: q.Title})
		}
	}
	switch e.Type {
	case api.SessionChanged:
		s.questions, s.notes, s.runsBefore = nil, nil, s.runs
		for _, q := range e.Snapshot.Questions {
			ask(q)
		}
	case api.RunStart:
		s.unjudged = true
		s.runs++
	case api.Rewound:
		s.rewound = true
		return false
	case api.StepStart:
		s.rewound = false
		return false
	case api.QuestionAsked:
		ask(*e.Question)
	case api.QuestionEnded:
		s.questions = slices.DeleteFunc(s.questions, func(q question) bool { return q.id == e.Question.ID })
	case api.Warning:
		s.addNote("warning: " + e.Text)
	case api.Info:
		if e.Turn == "" && e.Text != s.recalled {
			s.addNote(e.Text)
		}
	case api.Settled:
	default:
		return false
	}
	return true
}

func (s *Service) addNote(note string) {
	s.notes = append(s.notes[max(len(s.notes)+1-maxNotes, 0):], note)
}

// stir has the supervisor look again. It tells the user of a question itself, since the supervisor may be waiting for that very run.
func (s *Service) stir() {
	select {
	case s.stirred <- struct{}{}:
	default:
	}
	now := s.session()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.released || now == nil || s.life.Err() != nil || s.Watched() {
		return
	}
	for i, q := range s.questions {
		if !q.notified {
			s.questions[i].notified = true
			s.notifying.Go(func() { notifyOfQuestion(now, q.title) })
		}
	}
}
