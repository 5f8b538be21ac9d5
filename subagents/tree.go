// Package subagents keeps a tree of delegated agents: its capacity and depth,
// its catalog, messages, worktrees and task board, and other vendors' agents.
// What a child actually does is up to a [Host].
package subagents

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"
)

// The addresses that are not a child's.
const (
	Lead   = "lead"
	Parent = "parent"
	User   = "user"
)

var errStoppedByUser = errors.New("the user stopped it")

// Tree is all the descendants of one root agent. It is safe for concurrent use.
type Tree struct {
	opts   Options
	host   Host
	slots  *semaphore.Weighted
	life   context.Context
	end    context.CancelCauseFunc
	places *Places
	// runnerSlots has the slots of each runner.
	runnerSlots map[string]*semaphore.Weighted

	mu sync.Mutex
	// records are replaced, never changed in place.
	records map[string]*Record
	// altering holds the children that are being merged or dropped.
	altering map[string]bool
	order    []string
	// active holds an activation until its notice is out, a little longer than its slot.
	active  map[string]*activation
	changes chan struct{}
}

// New makes an empty tree. Restore it if it has a past, and Close it.
func New(opts Options) *Tree {
	t := &Tree{
		opts: opts, host: opts.Host, slots: semaphore.NewWeighted(int64(opts.MaxActive)),
		places: opts.Places, runnerSlots: map[string]*semaphore.Weighted{}, altering: map[string]bool{},
		records: map[string]*Record{}, active: map[string]*activation{}, changes: make(chan struct{}),
	}
	if t.places == nil {
		t.places = plainPlaces(opts.WorktreeDir)
	}
	for name, runner := range opts.Runners {
		t.runnerSlots[name] = semaphore.NewWeighted(int64(runner.MaxParallel))
	}
	t.life, t.end = context.WithCancelCause(context.Background())
	return t
}

// Restore takes in a stored catalog, oldest record first, before any other use.
// Children found live are settled, and notices that a crash kept back are sent.
func (t *Tree) Restore(catalog []Record) error {
	for _, r := range catalog {
		t.put(r)
	}
	t.discardSpares()
	var errs []error
	live := t.matching(func(r *Record) bool { return r.Presence == Live })
	for _, r := range live {
		t.stopLeftover(r)
		var result Result
		if !r.External() {
			r.Progress, result = t.host.Recall(r)
		}
		r.Ending = Ending{Status: Failed, StopReason: HostExit, Unfinished: t.stopRemnants(r.ID)}
		for _, below := range live {
			if below.ReportTo == r.ID {
				r.Stopped = append(r.Stopped, below.ID)
			}
		}
		errs = append(errs, t.settle(&r, nil, result))
		t.put(r)
	}
	return errors.Join(append(errs, t.resend(t.opts.RootID, t.host.Deliver))...)
}

// resend repeats the last notices owed to an agent, which drops those it has had.
func (t *Tree) resend(to string, deliver func(Message) error) error {
	for _, r := range t.matching(func(r *Record) bool { return r.ReportTo == to && r.Presence == Settled }) {
		if err := deliver(noticeOf(loadReport(r))); err != nil {
			return err
		}
	}
	return nil
}

// Close stops every child, and returns once each is settled and reported.
func (t *Tree) Close() {
	t.end(ErrClosed)
	for _, a := range t.activations(func(*activation) bool { return true }) {
		<-a.done
	}
}

func (t *Tree) activations(keep func(*activation) bool) []*activation {
	t.mu.Lock()
	defer t.mu.Unlock()
	var kept []*activation
	for _, a := range t.active {
		if keep(a) {
			kept = append(kept, a)
		}
	}
	return kept
}

func (t *Tree) put(r Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.putLocked(r)
}

func (t *Tree) putLocked(r Record) {
	if _, known := t.records[r.ID]; !known {
		t.order = append(t.order, r.ID)
	}
	t.records[r.ID] = &r
}

// Changes returns a channel that is closed at the next start, settle, message or [Tree.Announce].
func (t *Tree) Changes() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changes
}

// Announce wakes those who wait for a change, as a write to the task board should.
func (t *Tree) Announce() {
	t.mu.Lock()
	close(t.changes)
	t.changes = make(chan struct{})
	t.mu.Unlock()
	t.host.Changed()
}

// List returns the whole catalog in pre-order, live children as they are now.
func (t *Tree) List() []Record {
	list, _ := t.Recent(math.MaxInt)
	return list
}

// Recent is [Tree.List] with only the last few of the settled children that are not teammates. It counts the rest.
func (t *Tree) Recent(settled int) (list []Record, older int) {
	t.mu.Lock()
	var ids []string
	kept := map[string]bool{}
	for _, id := range slices.Backward(t.order) {
		r := t.records[id]
		if r.Presence != Live {
			settled--
		}
		if r.Presence == Live || r.Name != "" || settled >= 0 {
			ids, kept[id] = append(ids, id), true
		}
	}
	children := map[string][]string{}
	for _, child := range slices.Backward(ids) {
		parent := t.records[child].ParentID
		if !kept[parent] {
			parent = t.opts.RootID
		}
		children[parent] = append(children[parent], child)
	}
	list, older = slices.Grow(list, len(ids)), len(t.order)-len(ids)
	var workers []Worker
	var visit func(string)
	visit = func(parent string) {
		for _, child := range children[parent] {
			list, workers = append(list, *t.records[child]), append(workers, t.workerOf(child))
			visit(child)
		}
	}
	visit(t.opts.RootID)
	t.mu.Unlock()
	for i, w := range workers {
		if w != nil {
			list[i].Progress = w.Progress()
		}
	}
	return list, older
}

func (t *Tree) workerOf(id string) Worker {
	if a := t.active[id]; a != nil && t.records[id].Presence == Live {
		return a.worker
	}
	return nil
}

// Outstanding lists the children that are live or whose notice is not out yet.
func (t *Tree) Outstanding() []Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	var list []Record
	for id := range t.active {
		list = append(list, *t.records[id])
	}
	slices.SortFunc(list, func(x, y Record) int { return int(x.CreatedAt - y.CreatedAt) })
	return list
}

// matching returns, oldest first, the stored records that keep picks.
func (t *Tree) matching(keep func(*Record) bool) (list []Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range t.order {
		if r := t.records[id]; keep(r) {
			list = append(list, *r)
		}
	}
	return list
}

// Find returns the child with an id, a teammate's name, or a label or start of an id that only it has.
func (t *Tree) Find(address string) (Record, error) {
	t.mu.Lock()
	r, err := t.find(address)
	w := t.workerOf(r.ID)
	t.mu.Unlock()
	if w != nil {
		r.Progress = w.Progress()
	}
	return r, err
}

func (t *Tree) find(address string) (Record, error) {
	if r, known := t.records[address]; known {
		return *r, nil
	}
	wanted := strings.ToLower(strings.TrimSpace(address))
	for _, answers := range []func(*Record) bool{
		func(r *Record) bool { return r.Name == wanted },
		func(r *Record) bool { return strings.ToLower(r.Label) == wanted },
		func(r *Record) bool { return strings.HasPrefix(r.ID, wanted) },
	} {
		var ids []string
		for _, id := range t.order {
			if wanted != "" && answers(t.records[id]) {
				ids = append(ids, id)
			}
		}
		if len(ids) == 1 {
			return *t.records[ids[0]], nil
		}
		if len(ids) > 1 {
			return Record{}, fmt.Errorf("%q could mean %d agents; use an id, such as %s", address, len(ids), strings.Join(ids[max(len(ids)-5, 0):], ", "))
		}
	}
	return Record{}, fmt.Errorf("there is no agent %q; list the agents to see their ids and names", address)
}

// Wait returns a child's report once it has settled; at once, if it already has.
func (t *Tree) Wait(ctx context.Context, address string) (Report, error) {
	t.mu.Lock()
	r, err := t.find(address)
	a := t.active[r.ID]
	t.mu.Unlock()
	if a == nil {
		return loadReport(t.AfterUndos(ctx, r)), err
	}
	return a.wait(ctx)
}

// Interrupt stops a live child and all below it, and waits for that. by is who
// asks: the root, as "", and the [User] may stop any child, and a child only its own.
func (t *Tree) Interrupt(ctx context.Context, by, address string) (Report, error) {
	t.mu.Lock()
	r, err := t.find(address)
	a := t.active[r.ID]
	t.mu.Unlock()
	switch {
	case err != nil:
		return Report{}, err
	case by != "" && by != User && r.ParentID != by:
		return Report{}, fmt.Errorf("%s is not your own child, so only the lead can interrupt it", address)
	case r.Presence != Live:
		return Report{}, fmt.Errorf("%s is not live; it ended as %s", address, r.State())
	}
	var cause error
	if by == User {
		cause = errStoppedByUser
	}
	a.cancel(cause)
	return a.wait(ctx)
}
