package checkpoints

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// Options connect a timeline to its session.
type Options struct {
	Workspace *checkpoint.Workspace
	// JobsRunning reports whether the session's commands may be changing files outside any call.
	JobsRunning func() bool
	// Isolated, if set, picks the children that work on a copy of the workspace.
	Isolated func(*agent.Agent) bool
	// StartsTurn picks the entries that an undo goes back past.
	StartsTurn func(*session.Entry) bool
}

// Timeline keeps a session's log and its workspace in step.
//
// What changes while the session works is the session's doing. What changes
// while it is idle is the user's, unless a job was running and then wakes it.
// A step's checkpoint is taken while the model writes its next reply, and is
// stored before that reply is.
type Timeline struct {
	Options
	agent *agent.Agent

	// due means that a checkpoint has been asked for and not begun.
	due     atomic.Bool
	workers sync.WaitGroup

	activityMu sync.Mutex // guards the three fields below; never held while waiting
	running    int        // calls under way that may change files
	inRun      bool
	activity   activity

	mu sync.Mutex // held while recording or restoring; guards the fields below
	// start is the tree from which changes are the session's. It is empty while they are not.
	start checkpoint.Tree
	// surroundings are taken with start.
	surroundings *checkpoint.Surroundings
	// jobsRan means that jobs were running at the last checkpoint.
	jobsRan bool
	// failed holds off further attempts until the next turn, since a workspace that is too large is slow to find so.
	failed bool
	warned bool
}

// activity is what has happened since the last checkpoint.
type activity struct {
	called, byCommand bool
	missed            []string
	work              Work
	// edited are the files that the root's own file tools have changed.
	edited []string
}

// New returns the timeline of a root agent.
func New(a *agent.Agent, opts Options) *Timeline { return &Timeline{Options: opts, agent: a} }

// Pack has the hooks that take the checkpoints, in the agent and all its descendants.
func (t *Timeline) Pack() *agent.Pack {
	return &agent.Pack{
		Name:      "checkpoints",
		Hooks:     agent.Hooks{BeforeStep: t.beforeStep, BeforeStore: t.beforeStore, AfterRun: t.afterRun},
		Inherited: agent.Hooks{AroundCall: t.aroundCall, AfterStep: t.afterStep},
		Start:     t.resume,
		Close:     t.close,
	}
}

func (t *Timeline) beforeStep(ctx context.Context, step *agent.Step) error {
	if step.Run.Steps > 0 {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failed = false; t.jobsRan && !step.HasUserInput() {
		t.record(ctx)
	} else {
		t.handOver(ctx)
	}
	t.activityMu.Lock()
	defer t.activityMu.Unlock()
	t.inRun = true
	return nil
}

func (t *Timeline) beforeStore(ctx context.Context, m *llm.Message) error {
	if m.Role == llm.RoleAssistant || m.Role == llm.RoleUser {
		t.catchUp(ctx)
	}
	return nil
}

func (t *Timeline) aroundCall(ctx context.Context, call *agent.Call, next func(context.Context) agent.Result) agent.Result {
	if !call.MayChangeThings() || t.worksElsewhere(call.Agent) {
		return next(ctx)
	}
	outside := t.beforeChange(ctx, call)
	var result agent.Result
	defer func() {
		if outside != "" && !result.IsError {
			t.NoteOutside(outside)
		}
		t.activityMu.Lock()
		t.running--
		t.activity.called = true
		t.activity.byCommand = t.activity.byCommand || call.Tool.Effect != agent.ChangesFiles
		if call.Tool.Effect == agent.ChangesFiles && call.Tool.Path != nil && call.Agent == t.agent && call.Parent == nil && !result.IsError {
			path, _ := t.Workspace.Relative(call.Tool.Path(call))
			t.activity.edited = append(t.activity.edited, path)
		}
		t.activityMu.Unlock()
		if !call.FromModel && call.Parent == nil { // no step's end will follow
			t.recordSoon(ctx)
		}
	}()
	if err := ctx.Err(); err != nil {
		return agent.ErrorResult(err)
	}
	result = next(ctx)
	return result
}

// beforeChange makes sure that what a call may change is on record. It returns
// the file that the call will write, if no checkpoint can hold that.
func (t *Timeline) beforeChange(ctx context.Context, call *agent.Call) (outside string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.activityMu.Lock()
	userMayHaveWorked := !t.inRun && t.running == 0 && !t.activity.called
	t.running++
	t.activityMu.Unlock()
	if t.start == "" || userMayHaveWorked {
		t.begin(ctx)
	}
	name := gjson.GetBytes(call.Args, "path").Str
	if call.Tool.Effect != agent.ChangesFiles || name == "" {
		return ""
	}
	file := config.ResolvePath(name, call.Agent.Workspace())
	if call.Tool.Path != nil {
		file = call.Tool.Path(call) // the tool also takes other spellings, such as @name
	}
	path, inside := t.Workspace.Relative(file)
	switch _, worksHere := t.Workspace.Relative(call.Agent.Workspace()); {
	case !inside && worksHere:
		return file
	case inside && t.Workspace.Ignores(path):
		// Coming into view is no change to the file, so it falls between two checkpoints.
		t.record(ctx)
		t.Workspace.Include(path)
		t.begin(ctx)
	case inside:
		t.Workspace.Include(path)
	}
	return ""
}

func (t *Timeline) afterStep(ctx context.Context, step *agent.Step) error {
	t.activityMu.Lock()
	called := t.activity.called
	t.activityMu.Unlock()
	if called || step.Agent == t.agent && len(step.Results) > 0 && t.JobsRunning() {
		t.recordSoon(ctx)
	}
	return nil
}

func (t *Timeline) afterRun(*agent.Run, agent.Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.activityMu.Lock()
	called := t.activity.called
	t.inRun = false
	t.activityMu.Unlock()
	if called || t.jobsRan {
		t.record(context.Background())
	}
}

func (t *Timeline) recordSoon(ctx context.Context) {
	if !t.due.Swap(true) {
		t.workers.Go(func() { t.catchUp(ctx) })
	}
}

// catchUp returns once every checkpoint that was asked for is in the log.
func (t *Timeline) catchUp(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.due.Load() {
		t.record(ctx)
	}
}

// handOver ends the session's claim on what changes, unless one of its calls is still under way.
func (t *Timeline) handOver(ctx context.Context) (idle bool) {
	t.activityMu.Lock()
	called, running := t.activity.called, t.running > 0
	t.activityMu.Unlock()
	if called {
		t.record(ctx)
	}
	if !running {
		t.start, t.jobsRan = "", false
	}
	return !running
}

// begin records the workspace as the session finds it.
func (t *Timeline) begin(ctx context.Context) {
	if t.start = t.snapshot(ctx); t.start != "" && t.start != latest.Get(t.agent.Log()).Tree {
		t.store(Entry{Tree: t.start})
	}
	t.surroundings = t.Workspace.Surroundings()
}

// record stores what the session has changed since start.
func (t *Timeline) record(ctx context.Context) {
	// The step has happened, so it is recorded even if the run is being stopped.
	ctx = context.WithoutCancel(ctx)
	t.due.Store(false)
	t.activityMu.Lock()
	since := t.activity
	t.activity = activity{}
	t.activityMu.Unlock()
	if t.start == "" {
		return
	}
	jobsRan := t.jobsRan
	t.jobsRan = t.JobsRunning()
	from := t.start
	since.missed = append(since.missed, t.surroundings.Changes()...)
	if t.start = t.snapshot(ctx); t.start == "" || t.start == from && len(since.missed)+len(since.work) == 0 {
		return
	}
	entry := Entry{Tree: t.start, From: from, Missed: since.missed, Work: since.work}
	// An undo could not put such a file back where it was, so it must not remove it.
	if with, paths, err := t.Workspace.WithMovedIn(ctx, from, t.start); err != nil {
		t.agent.Warn("an undo may remove files that were moved into the workspace: %v", err)
	} else if len(paths) > 0 {
		entry.From = with
		entry.Missed = append(entry.Missed, names(paths)+" (moved from a place that is not recorded)")
	}
	changes, _ := t.Workspace.Changes(ctx, entry.From, t.start) // the list is only for show
	entry.ChangedFiles = listed(changes)
	entry.ByCommand = since.byCommand || jobsRan
	for i, file := range entry.Files {
		entry.Files[i].ByEdit = jobsRan && !since.byCommand && slices.Contains(since.edited, file.Path)
	}
	t.store(entry)
}

const mostListed = 20

func listed(changes []checkpoint.Change) toolcall.ChangedFiles {
	list := toolcall.ChangedFiles{MoreFiles: max(0, len(changes)-mostListed)}
	for _, c := range changes[:len(changes)-list.MoreFiles] {
		list.Files = append(list.Files, toolcall.ChangedFile{Path: c.Path, Change: c.Verb()})
	}
	return list
}

// snapshot returns no tree if it fails. The work goes on, and an undo names what was missed.
func (t *Timeline) snapshot(ctx context.Context) checkpoint.Tree {
	if t.failed {
		return ""
	}
	tree, err := t.Workspace.Snapshot(ctx)
	if err == nil || ctx.Err() != nil {
		return tree
	}
	t.failed = true
	t.store(Entry{Missed: []string{fmt.Sprintf("all files, because %v", err)}})
	if !t.warned && !checkpoint.IsLimit(err) {
		t.warned = true
		t.agent.Warn("changes to files are not being recorded, so /undo cannot take them back: %v", err)
	}
	return ""
}

func (t *Timeline) store(entry Entry) {
	if err := latest.Append(t.agent.Log(), entry); err != nil {
		t.agent.Warn("a checkpoint was not saved: %v", err)
	}
}

// resume finishes a restore that a kill cut short, and has a fork keep the trees that it inherited.
func (t *Timeline) resume(ctx context.Context) error {
	log := t.agent.Log()
	if log.Header().ParentSession != "" && latest.Get(log).Tree != "" {
		if err := t.Workspace.KeepOnce(ctx, func() []checkpoint.Tree { return Trees(log) }); err != nil {
			t.agent.Warn("the checkpoints of the session that this one was forked from cannot be used: %v", err)
		}
	}
	if latest.Get(log).Restoring == nil {
		t.noteKilledStep(ctx)
		return nil
	}
	if err := t.Finish(ctx); err != nil {
		t.agent.Warn("%v", err)
	} else {
		t.agent.Inform("Finished restoring files, which was cut short last time.")
	}
	return nil
}

// noteKilledStep names what differs from the last checkpoint, if the session ends in the middle of a step.
// That step's changes cannot be told from those that the user has made since, so no undo touches them.
func (t *Timeline) noteKilledStep(ctx context.Context) {
	log := t.agent.Log()
	last, known := log.Leaf(), latest.Get(log).Tree
	for last != nil && last.Role != llm.RoleAssistant && last.Role != llm.RoleToolResult && !t.StartsTurn(last) {
		last = last.Parent
	}
	if known == "" || last == nil || last.Role != llm.RoleAssistant {
		return
	}
	if reply, err := log.Message(last); err != nil || reply == nil || reply.StopReason != llm.StopToolUse {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.snapshot(ctx)
	changes, _ := t.Workspace.Changes(ctx, known, now) // none without both trees
	var paths []string
	for _, c := range changes {
		paths = append(paths, c.Path)
	}
	if len(paths) > 0 {
		t.store(Entry{Tree: now, Missed: []string{names(paths) + " (changed by a step that was killed, or since)"}})
	}
}

func (t *Timeline) close() error {
	t.workers.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.handOver(context.Background())
	t.Workspace.Close()
	return nil
}
