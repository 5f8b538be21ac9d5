package subagents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const (
	externalPrefix = "ext-"
	maxLabelChars  = 200
	// maxTimeoutMs is about 24 days.
	maxTimeoutMs = math.MaxInt32
)

var teammateName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z][a-z0-9-]{0,31}$`) })

// Start starts a child in the background; ctx bounds only the start. Its parent
// gets one notice when it settles, unless the start fails.
func (t *Tree) Start(ctx context.Context, spec Spec) (Record, error) {
	a, err := t.start(ctx, spec, true)
	if err != nil {
		return Record{}, err
	}
	return t.Find(a.id)
}

// Run runs one child to its end, and sends no notice. If ctx ends, the child is
// interrupted. A child that fails gives a report that says so, not an error.
func (t *Tree) Run(ctx context.Context, spec Spec) (Report, error) {
	a, err := t.start(ctx, spec, false)
	if err != nil {
		return Report{}, err
	}
	defer context.AfterFunc(ctx, func() { a.cancel(nil) })()
	<-a.done
	return a.report, ctx.Err()
}

func (t *Tree) start(ctx context.Context, spec Spec, notify bool) (*activation, error) {
	r, err := t.describe(ctx, &spec)
	if err != nil {
		return nil, err
	}
	if notify {
		r.ReportTo = r.ParentID
	}
	r.Continuable = notify && !r.External()
	release, err := t.acquire(ctx, r, spec.Queue && r.Depth == 1)
	if err != nil {
		return nil, err
	}
	r.CreatedAt = now()
	t.mu.Lock()
	var a *activation
	if err = t.checkName(r); err == nil {
		a, r, err = t.activate(r, r.ParentID, release)
	}
	t.mu.Unlock()
	if err != nil {
		release()
		return nil, err
	}
	a.standard.review = spec.Review
	if err := t.launch(ctx, a, &r, Message{Key: "task", From: Parent, Text: spec.Task}); err != nil {
		// The caller hears of this, so no notice is owed. The record keeps a teammate's name taken.
		r.ReportTo, r.Continuable = "", false
		r.Ending = Ending{Status: Failed, Error: "it could not start: " + err.Error()}
		saveErr := t.settle(&r, a.place, Result{})
		t.retire(a, Report{Record: r}, saveErr)
		return nil, err
	}
	return a, nil
}

// labelOf names a child that was given no label by the start of its task.
func labelOf(task string) string { return text.Clip(text.OneLine(text.Head(task, 400)), 40) }

// describe checks a spec and turns it into a record, with no effect on the world.
func (t *Tree) describe(ctx context.Context, spec *Spec) (Record, error) {
	if err := spec.check(); err != nil {
		return Record{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	parent := Record{ID: t.opts.RootID}
	if spec.Parent != "" {
		var err error
		if parent, err = t.Find(spec.Parent); err != nil {
			return Record{}, err
		}
	}
	// The auditor is the program's own check and attempts are the user's, so no setting can turn them off.
	if parent.Depth >= t.opts.MaxDepth && spec.Role != RoleAuditor && spec.Role != RoleAttempt {
		return Record{}, fmt.Errorf("delegation may go %d deep (maxSubagentDepth); do this work yourself", t.opts.MaxDepth)
	}
	if err := t.CheckRunner(spec.Runner); err != nil {
		return Record{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if err := t.host.Resolve(spec); err != nil {
		return Record{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	r := Record{
		ID: uuid.NewString(), Provider: ProviderFresh, Owner: t.opts.RootID, ParentID: parent.ID, Depth: parent.Depth + 1,
		Label: text.Clip(cmp.Or(text.OneLine(spec.Label), spec.Name, labelOf(spec.Task)), maxLabelChars),
		Role:  cmp.Or(spec.Role, RoleChild), Name: spec.Name, Description: text.Clip(text.OneLine(spec.Description), maxLabelChars),
		Cwd: spec.Cwd, Workspace: parent.Workspace, Runner: cmp.Or(spec.Runner, parent.Runner), Model: spec.Model, Thinking: spec.Thinking, Preset: spec.Preset, Tools: spec.Tools, Check: strings.TrimSpace(spec.Check),
		ReadOnly: spec.ReadOnly || parent.ReadOnly, OutputSchema: spec.OutputSchema, RequireStructured: spec.RequireStructured,
		TimeoutMs: cmp.Or(int64(math.Ceil(spec.TimeoutMs)), t.opts.Timeout.Milliseconds()),
	}
	if spec.Fork {
		r.Provider = ProviderFork
	}
	if spec.External != "" {
		r.ID, r.Provider = externalPrefix+slug(spec.External)+"-"+r.ID, spec.External
	} else {
		r.SessionFile = t.fileOf(r, ".jsonl")
	}
	if spec.Isolated() {
		if err := t.places.Plan(ctx, &r, spec.Repository); err != nil {
			return Record{}, err
		}
	}
	return r, nil
}

// CheckRunner refuses a name that no runner has. The empty name means this machine.
func (t *Tree) CheckRunner(name string) error {
	if _, known := t.opts.Runners[name]; known || name == "" {
		return nil
	}
	names := strings.Join(slices.Sorted(maps.Keys(t.opts.Runners)), ", ")
	return fmt.Errorf("there is no runner %q; runners in pi-dsh.json has: %s", name, cmp.Or(names, "none"))
}

// Isolated reports whether the child is to have a place of its own.
func (c Choices) Isolated() bool { return c.Isolation != "" || c.Runner != "" }

func (s *Spec) check() error {
	switch {
	case strings.TrimSpace(s.Task) == "":
		return errors.New("the task is empty; say what the child should do")
	case s.TimeoutMs < 0 || s.TimeoutMs > maxTimeoutMs:
		return fmt.Errorf("the timeout must be from 1 to %d ms", maxTimeoutMs)
	case s.Isolation != "" && s.Isolation != "worktree":
		return fmt.Errorf(`isolation is %q, but the only kind is "worktree"`, s.Isolation)
	case s.Runner != "" && s.External != "":
		return errors.New("another vendor's agent has tools of its own, which cannot move to a runner; use isolation instead")
	case s.Fork && s.Preset != "":
		return errors.New("a fork keeps its parent's setup and takes no preset; start a fresh child instead")
	case s.Role != RoleTeammate:
		return nil
	case s.Parent != "":
		return errors.New("only the lead starts teammates")
	case !teammateName().MatchString(s.Name):
		return fmt.Errorf("the name %q must be a lower-case letter, then up to 31 such letters, digits or hyphens", s.Name)
	case s.Name == Lead || s.Name == Parent || s.Name == User:
		return fmt.Errorf("the name %q is reserved; choose another", s.Name)
	}
	return nil
}

func (t *Tree) checkName(r Record) error {
	if r.Role != RoleTeammate {
		return nil
	}
	members := 0
	for _, other := range t.records {
		if other.Name == r.Name {
			return fmt.Errorf("the name %q is taken, and names are never reused; message that teammate or choose another", r.Name)
		}
		if other.Role == RoleTeammate {
			members++
		}
	}
	if members >= t.opts.MaxMembers {
		return fmt.Errorf("%w: the team has had its %d members (maxTeamMembers); give the work to one of them", ErrMemberLimit, members)
	}
	return nil
}

// acquire takes a slot on the machine where a child's place is.
func (t *Tree) acquire(ctx context.Context, r Record, queue bool) (release func(), err error) {
	slots, size, setting := t.slots, t.opts.MaxActive, "maxActiveSubagents"
	if r.Role == RoleAuditor && r.Depth > 1 {
		return func() {}, nil // the child that it judges waits meanwhile, and lends its slot
	}
	if runner, known := t.opts.Runners[r.Runner]; known && r.Changes != nil {
		slots, size, setting = t.runnerSlots[r.Runner], runner.MaxParallel, "maxParallel of the runner "+r.Runner
	}
	if queue && size > 0 {
		// Closing the tree frees every slot, so this cannot outlast it.
		err = slots.Acquire(ctx, 1)
	} else if !slots.TryAcquire(1) {
		err = fmt.Errorf("%w: %d agents may be live at once (%s); try again when one has finished", ErrCapacity, size, setting)
	}
	return func() { slots.Release(1) }, err
}

// Capacity is how many children may be live at once, here and on all runners.
func (t *Tree) Capacity() int {
	total := t.opts.MaxActive
	for _, runner := range t.opts.Runners {
		total += runner.MaxParallel
	}
	return total
}

// openPlace gives an activation the place that its record has, if it has one.
func (t *Tree) openPlace(ctx context.Context, a *activation, r *Record) error {
	if r.Changes == nil && r.Worktree == nil {
		return nil
	}
	var runner *Runner
	if r.Runner != "" {
		named, known := t.opts.Runners[r.Runner]
		if !known {
			return fmt.Errorf("its runner %q is no longer in pi-dsh.json", r.Runner)
		}
		runner = &named
	}
	// A pod or a setup can take minutes, so stopping the child must end that too.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.ctx, cancel)()
	place, err := t.places.Open(ctx, r, runner, t.store)
	t.mu.Lock()
	defer t.mu.Unlock()
	a.place = place
	return err
}

// launch stores the record before any of its effects, then gets the worker
// going. After an error the caller must retire the activation.
func (t *Tree) launch(ctx context.Context, a *activation, r *Record, first Message) error {
	if err := t.host.Save(*r); err != nil {
		return err
	}
	if err := t.openPlace(ctx, a, r); err != nil {
		return err
	}
	if info, err := os.Stat(r.Cwd); err != nil || !info.IsDir() {
		return fmt.Errorf("its folder %s does not exist", r.Cwd)
	}
	worker, err := t.host.Open(ctx, *r, a.aboveID)
	if err != nil {
		return err
	}
	t.mu.Lock()
	a.worker = worker
	t.putLocked(*r)
	t.mu.Unlock()
	if r.Activation > 1 {
		err = t.resend(r.ID, worker.Deliver)
	}
	if err == nil {
		a.gate.Lock()
		err = a.deliver(first)
		a.gate.Unlock()
	}
	if err != nil {
		a.cancel(nil)
		_, _ = worker.Wait(a.ctx) // only to stop it
		t.outliveChildren(a)
		worker.Close()
		return err
	}
	close(a.ready)
	t.Announce()
	go t.supervise(a, *r)
	return nil
}

func (t *Tree) fileOf(r Record, suffix string) string {
	return filepath.Join(t.opts.Dir, r.ID+suffix)
}
