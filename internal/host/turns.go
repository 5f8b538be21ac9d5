package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/tools/todo"
)

// keptTurns is how many ended turns can still be waited for.
const keptTurns = 256

// turn is one prompt, from when it is accepted until nothing that it started goes on.
type turn struct {
	id      string
	session *roster.Session
	receipt *agent.Receipt // nil without a message
	// runsBefore tells the turn's own runs from earlier ones.
	runsBefore int
	// unsent means that its message is on the list of unsent prompts, until the conversation or the inbox has it.
	unsent bool

	ended   chan struct{}
	outcome *api.Outcome    // set before ended is closed
	endedIn *roster.Session // likewise; after a handoff it is not session
}

type turns struct {
	mu    sync.Mutex
	byID  map[string]*turn
	ended []string // oldest first
}

func (all *turns) add(t *turn) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byID == nil {
		all.byID = map[string]*turn{}
	}
	all.byID[t.id] = t
}

func (all *turns) find(id string) (*turn, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if t := all.byID[id]; t != nil {
		return t, nil
	}
	return nil, usagef("there is no turn %q; only the last %d are kept", id, keptTurns)
}

func (all *turns) retire(t *turn) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.ended = append(all.ended, t.id); len(all.ended) > keptTurns {
		delete(all.byID, all.ended[0])
		all.ended = all.ended[1:]
	}
}

// turnKey is the context key under which a command's questions and remarks find its turn.
type turnKey struct{}

func turnOf(ctx context.Context) string {
	id, _ := ctx.Value(turnKey{}).(string)
	return id
}

func (h *Host) newTurn(s *roster.Session, id string) *turn {
	runs := h.feed.countRuns() // first, since it lets out the verdict on the work before
	if !hasWork(s) {
		s.ForgetUndone()
	}
	if h.attended() && !s.Busy() {
		s.App.ForgetLost()
	}
	return &turn{id: cmp.Or(id, rand.Text()), session: s, runsBefore: runs, ended: make(chan struct{})}
}

func (h *Host) prompt(ctx context.Context, s *roster.Session, r api.Prompt) (api.Reply, error) {
	var t *turn
	defer func() {
		// A command has had its turn by now, and a message that is refused would be refused again.
		if r.Unsent && (t == nil || !t.unsent) && ctx.Err() == nil {
			h.unsent.noteSent(h.session())
		}
	}()
	if _, err := h.turns.find(r.Turn); err == nil {
		return api.Reply{}, usagef("there is a turn %q already", r.Turn)
	}
	if strings.TrimSpace(r.Content.Text()) == "" && len(r.Content.Only(api.BlockImage)) == 0 {
		return api.Reply{}, usagef("the message is empty")
	}
	h.unsent.noteSentAgain(s, r.Content.Text())
	t = h.newTurn(s, r.Turn)
	name, args := api.SplitCommand(r.Content.Text())
	if c, found := h.findCommand(s, name, r.Builtin); found && c.run != nil && !r.NoCommand {
		return h.runCommand(ctx, t, c, args)
	}
	if err := h.refuseBuriedCommand(s, r.Typed); err != nil {
		return api.Reply{}, err
	}
	if err := s.EnsureModel(); err != nil {
		return api.Reply{}, err
	}
	reply := api.Reply{Turn: t.id, Disposition: api.Started}
	if busy := s.Busy(); busy && r.OnlyIfIdle {
		return api.Reply{}, agent.ErrBusy
	} else if busy || r.Hold {
		reply.Disposition = api.Waiting
	}
	var err error
	if t.receipt, err = s.Submit(ctx, agent.Input{Content: r.Content, FollowUp: r.FollowUp, Hold: r.Hold, Attached: r.Attached}); err != nil {
		return api.Reply{}, err
	}
	if t.receipt.Handled() {
		reply.Disposition = api.Handled
	} else if !r.NoCommand {
		h.warnOfSlip(s, name)
	}
	t.unsent = r.Unsent
	h.begin(t)
	return reply, nil
}

func (h *Host) runCommand(ctx context.Context, t *turn, c command, args string) (api.Reply, error) {
	s := t.session
	wasBusy, unchecked, unmetGoal := s.Busy(), s.UncheckedGoal(), s.UnmetGoal(agent.Outcome{})
	earlierOpener, wakes, promised := h.opener.Load(), s.Wakes(), len(Promised(s))
	reply, err := c.call(context.WithValue(ctx, turnKey{}, t.id), args)
	t.session = h.session()
	// With nobody watching, leaving a session must not pass for meeting its goal, nor hide how the command's own run ended.
	if err == nil && t.session != s && !h.attended() {
		if t.session.UncheckedGoal() == nil { // a clone takes the check over
			unmetGoal = cmp.Or(unmetGoal, unchecked)
		}
		known := facts{unmetGoal: unmetGoal}
		if !wasBusy && isUnused(t.session) {
			known.run = h.feed.lastRunSince(t.runsBefore)
		}
		err = verdict(known)
	}
	if err == nil && !wasBusy && !hasWork(t.session) && h.feed.countRuns() == t.runsBefore {
		err = s.App.Lost()
	}
	if err != nil {
		return api.Reply{}, err
	}
	reply.Turn, reply.Disposition = t.id, api.Handled
	// A command is kept waiting only by work that it has started, or added to a run under way.
	started := (!wasBusy || t.session != s) && (t.session.Busy() || h.feed.countRuns() != t.runsBefore)
	if started || t.session == s && (s.Wakes() != wakes || len(Promised(s)) > promised) {
		if input := h.opener.Load(); input != earlierOpener { // the command has sent a message
			t.receipt = input
		}
		h.begin(t)
	} else {
		h.turns.add(t)
		h.end(t, &api.Outcome{Status: api.Completed})
	}
	return reply, nil
}

// isUnused reports whether no run has begun in s, and none is on its way.
func isUnused(s *roster.Session) bool {
	if hasWork(s) { // first, since work may start a run as it ends
		return false
	}
	run, idle := s.LastOutcome()
	return idle && run == agent.Outcome{}
}

func (h *Host) proceed(s *roster.Session) (api.Reply, error) {
	if err := s.EnsureModel(); err != nil {
		return api.Reply{}, err
	}
	t := h.newTurn(s, "")
	s.Wake()
	h.begin(t)
	return api.Reply{Turn: t.id}, nil
}

// begin follows a turn to its end. It is called within a request, so the host cannot have finished closing.
func (h *Host) begin(t *turn) {
	h.turns.add(t)
	h.working.Go(func() { h.end(t, h.follow(t)) })
}

// follow waits for the end of a turn's work.
func (h *Host) follow(t *turn) *api.Outcome {
	s := t.session
	var err error
	if t.receipt != nil {
		_, err = t.receipt.Stored(h.life)
	}
	// A run that fails before its first step withdraws its input, so that run may have the real reason.
	withdrawn := codeOf(err) == api.CodeWithdrawn
	if t.unsent && !withdrawn {
		h.unsent.noteSent(s)
	}
	var run agent.Outcome
	if err == nil {
		s, run, err = awaitQuiet(h.life, s)
	} else if withdrawn {
		run, _ = s.Wait(h.life)
	}
	t.endedIn = s
	cutShort := s.Life().Err() != nil || h.life.Err() != nil
	if h.feed.countRuns() == t.runsBefore && (!cutShort || run.Status != agent.Aborted) {
		run = agent.Outcome{} // it was an earlier turn's
	}
	switch {
	case err == nil, withdrawn && run.Status == agent.Failed:
		return conclude(s, run, &h.unsent)
	case withdrawn, cutShort:
		return &api.Outcome{Status: api.Aborted, Failure: failure(err)}
	}
	return &api.Outcome{Status: api.Failed, Failure: failure(err)}
}

func (h *Host) end(t *turn, outcome *api.Outcome) {
	t.outcome = outcome
	h.tell(api.Event{Type: api.TurnEnded, Turn: t.id, Outcome: outcome})
	close(t.ended)
	h.turns.retire(t)
}

func (h *Host) wait(ctx context.Context, s *roster.Session, r api.Wait) (api.Reply, error) {
	if r.Turn == "" {
		outcome, err := judge(ctx, s, &h.unsent)
		if err == nil {
			now := h.session()
			outcome.LeftOpen = append(todo.Open(now.Log()), now.LeftOpen()...)
		}
		return api.Reply{Outcome: outcome}, err
	}
	t, err := h.turns.find(r.Turn)
	switch {
	case err != nil, r.Stored && t.receipt == nil:
		return api.Reply{}, err
	case r.Stored:
		entry, err := t.receipt.Stored(ctx)
		return api.Reply{Entry: idOf(entry)}, err
	}
	select {
	case <-t.ended:
		outcome, err := h.confirmTurn(ctx, t)
		return api.Reply{Outcome: outcome}, err
	case <-ctx.Done():
		return api.Reply{}, ctx.Err()
	}
}

func abort(ctx context.Context, s *roster.Session, r api.Abort) (reply api.Reply, err error) {
	if r.TakeBack {
		reply.Queue = queueOf(s.TakeBack())
	}
	reply.Busy = s.Busy()
	s.Abort()
	if r.UntilIdle {
		_, err = s.Wait(ctx)
	}
	return reply, err
}

func (h *Host) takeBack(s *roster.Session, r api.TakeBack) (api.Reply, error) {
	if r.Turn == "" {
		return api.Reply{Queue: queueOf(s.TakeBack())}, nil
	}
	t, err := h.turns.find(r.Turn)
	if err == nil && t.receipt != nil {
		t.session.Withdraw(t.receipt)
	}
	return api.Reply{}, err
}
