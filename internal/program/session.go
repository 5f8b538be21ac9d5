package program

import (
	"context"
	"strings"

	"github.com/pi-dsh/pi-dsh/sandbox"
)

// Session runs JavaScript programs one after another in one process per
// backend, so that each sees the top-level declarations of those before.
type Session struct {
	turn chan struct{} // holding its one slot guards kept
	kept map[Backend]*keptWorker
}

type keptWorker struct {
	*worker
	mode sandbox.Mode
	// lines is how many lines earlier programs took. Each program is compiled
	// to lines of its own, so a stack trace tells it from their functions.
	lines int
}

// NewSession makes a session, which starts no process until it is used.
func NewSession() *Session {
	return &Session{turn: make(chan struct{}, 1), kept: map[Backend]*keptWorker{}}
}

// Run is like the package's [Run], but leaves a JS or Node process for the next
// program. A process is replaced when the sandbox mode differs from its own.
func (s *Session) Run(ctx context.Context, req Request) Outcome {
	if req.Backend != JS && req.Backend != Node {
		return Run(ctx, req)
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return Outcome{Failure: stopped(ctx)}
	}

	kept, lost := s.kept[req.Backend], false
	if kept != nil && (kept.mode != req.Mode || kept.exited()) {
		s.drop(req.Backend)
		kept, lost = nil, true
	}
	if kept == nil {
		kept = &keptWorker{mode: req.Mode}
	}
	compiled, failure := compile(req, kept.lines, true)
	if failure == nil && kept.worker == nil {
		kept.worker, failure = startWorker(req)
	}
	if failure != nil {
		return Outcome{Failure: failure, StateLost: lost}
	}
	s.kept[req.Backend] = kept
	kept.lines = strings.Count(compiled.code, "\n") + 1
	outcome := kept.run(ctx, req, compiled, true)
	if kept.exited() {
		s.drop(req.Backend)
		lost = true
	}
	outcome.StateLost = lost
	return outcome
}

// Close ends the kept processes, after any running program. The session can be used again.
func (s *Session) Close() {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	for backend := range s.kept {
		s.drop(backend)
	}
}

func (s *Session) drop(backend Backend) {
	s.kept[backend].stop()
	delete(s.kept, backend)
}
