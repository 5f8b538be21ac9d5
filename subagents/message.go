package subagents

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// maxMessageBytes bounds one message.
const maxMessageBytes = 256 << 10

// Receipt says that a message is stored for its receiver, not that it was read.
type Receipt struct {
	ID string
	// Resumed means that the message began a new activation.
	Resumed bool
}

// Send gives a message to an agent, resuming a settled child, and does not wait
// for a reply. from is a child's id, "" for the root, or [User], who may reach
// any child. Agents reach only those next to them, and the lead.
func (t *Tree) Send(ctx context.Context, from, to, message string, followUp bool) (Receipt, error) {
	switch {
	case strings.TrimSpace(message) == "":
		return Receipt{}, errors.New("the message is empty")
	case len(message) > maxMessageBytes:
		return Receipt{}, fmt.Errorf("a message may have %d KiB at most; put the text in a file and send its path", maxMessageBytes>>10)
	}
	target, sender, err := t.route(from, to)
	if err != nil {
		return Receipt{}, err
	}
	n, err := t.host.CountMessage()
	if err != nil {
		return Receipt{}, err
	}
	id := "m-" + strconv.Itoa(n)
	m := Message{Key: id, ID: id, From: sender, Text: message, FollowUp: followUp}
	receipt := Receipt{ID: id}
	if target == t.opts.RootID {
		err = t.host.Deliver(m)
	} else {
		receipt.Resumed, err = t.deliver(ctx, target, m)
	}
	if err != nil {
		return Receipt{}, err
	}
	t.Announce()
	return receipt, nil
}

// route returns the receiver's id, and what it calls the sender.
func (t *Tree) route(from, to string) (target, sender string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	self, isChild := t.records[from]
	if !isChild {
		self = &Record{ID: t.opts.RootID, Name: Lead}
	}
	if to == Parent && isChild {
		to = self.ParentID
	}
	if to == Lead || to == Parent || to == t.opts.RootID {
		if !isChild {
			return "", "", errors.New("you are the lead; give a child's id or a teammate's name")
		}
		return t.opts.RootID, self.Address(), nil
	}
	r, err := t.find(to)
	switch {
	case err != nil:
		return "", "", err
	case r.External():
		return "", "", fmt.Errorf("%w: %s is another product, which takes one task and no messages; start a new one", ErrNotResumable, to)
	case from == User:
		return r.ID, User, nil
	case r.ID == self.ID:
		return "", "", errors.New("that is your own address")
	case r.ParentID == self.ID && isChild:
		return r.ID, Parent, nil
	case r.ParentID == self.ID, r.ID == self.ParentID, r.Role == RoleTeammate && self.Role == RoleTeammate:
		return r.ID, self.Address(), nil
	}
	return "", "", fmt.Errorf("%s is out of reach: messages go to the lead, a parent, one's own children, and between teammates", to)
}

// deliver hands a message to a live child, or resumes a settled one with it.
func (t *Tree) deliver(ctx context.Context, id string, m Message) (resumed bool, err error) {
	for {
		t.mu.Lock()
		a, before := t.active[id], *t.records[id]
		// Only the agents above it were told of the stop, so no other can weigh it.
		if before.StoppedByUser && a == nil && m.From != User && m.From != Lead && m.From != Parent {
			t.mu.Unlock()
			return false, fmt.Errorf("%w: the user stopped %s; tell the lead instead", ErrNotResumable, before.Address())
		}
		if a == nil {
			a, r, err := t.reactivate(before)
			t.mu.Unlock()
			if err != nil {
				return false, err
			}
			return true, t.resume(ctx, a, r, before, m)
		}
		t.mu.Unlock()
		if taken, err := a.offer(ctx, m); taken || err != nil {
			return false, err
		}
		// It is just settling, so the message belongs to its next activation.
		if _, err := a.wait(ctx); err != nil {
			return false, err
		}
	}
}

func (a *activation) offer(ctx context.Context, m Message) (taken bool, err error) {
	select {
	case <-a.ready:
	case <-a.done:
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
	a.gate.Lock()
	defer a.gate.Unlock()
	if a.closing || a.ctx.Err() != nil {
		return false, nil
	}
	return true, a.deliver(m)
}

// reactivate needs the tree's lock. A child whose parent is no longer live
// works under, and reports to, its nearest live ancestor.
func (t *Tree) reactivate(r Record) (*activation, Record, error) {
	if err := r.resumable(); err != nil {
		return nil, r, fmt.Errorf("%w: %s %w; start a new agent", ErrNotResumable, r.Address(), err)
	}
	if t.altering[r.ID] {
		return nil, r, fmt.Errorf("%s is being merged; try again in a moment", r.Address())
	}
	// Catalogs that do not count activations have had one.
	r.Activation, r.ReportTo = max(r.Activation, 1), t.opts.RootID
	for above, known := t.records[r.ParentID]; known; above, known = t.records[above.ParentID] {
		if a := t.active[above.ID]; a != nil && a.launched() && a.ctx.Err() == nil {
			r.ReportTo = above.ID
			break
		}
	}
	if r.Runner != "" && r.Changes == nil && r.ReportTo != r.ParentID {
		return nil, r, fmt.Errorf("%w: %s worked in its parent's place on a runner, which has ended; start a new agent", ErrNotResumable, r.Address())
	}
	release, err := t.acquire(t.life, r, false)
	if err != nil {
		return nil, r, err
	}
	a, r, err := t.activate(r, r.ReportTo, release)
	if err != nil {
		release()
	}
	return a, r, err
}

// Resumable reports whether a message would start a settled child again.
func (r Record) Resumable() bool { return r.resumable() == nil }

func (r Record) resumable() error {
	if r.ResultData != nil || r.DataFile != "" {
		return errors.New("has given its structured result, which is final")
	}
	if !r.Continuable {
		return errors.New("has ended and cannot be continued")
	}
	if _, err := os.Stat(r.SessionFile); err != nil {
		return errors.New("has no session file to go on from")
	}
	return nil
}

// resume leaves the child as it was before if it cannot be started.
func (t *Tree) resume(ctx context.Context, a *activation, r, before Record, m Message) error {
	err := t.launch(ctx, a, &r, m)
	if err != nil {
		closeErr := t.closePlace(&r, a.place)
		before.Worktree, before.Changes = r.Worktree, r.Changes
		t.retire(a, loadReport(before), errors.Join(closeErr, t.host.Save(before)))
		return fmt.Errorf("%s could not be resumed: %w", r.Address(), err)
	}
	return nil
}
