package acp

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// The states of version 2.
const (
	stateRunning = "running"
	stateBlocked = "requires_action"
	stateIdle    = "idle"
)

// feed turns a session's events into updates. What it holds is what the client
// has been told, which may lag behind the agent.
type feed struct {
	host *hosted

	mu sync.Mutex // guards the fields below, and keeps updates in order
	// published is set once the client knows the session. Until then events wait in held.
	published bool
	held      []api.Event

	// workspace is where the tools' paths resolve, which under --worktree is not the client's folder.
	workspace string
	// last is the newest entry that holds a message.
	last string
	// reply is the id of the newest reply; draft holds it while it streams.
	reply string
	draft *draft
	// calls are those that have not ended, by the model's id.
	calls map[string]toolCall
	shown snapshot
	// questions has a way to withdraw each open one. blocking counts those that are not a child's.
	questions map[string]context.CancelFunc
	blocking  int

	inRun bool
	// working is set from "running" until "idle", which will report ending.
	working bool
	ending  api.Outcome
	// followed is set if the run under way answers for the one before it too.
	followed bool
	// owed is set while the stop reason waits for the run that promised work will wake.
	owed bool
}

func (f *feed) send(update any) {
	// A write that fails ends the server.
	_ = f.host.conn.Notify(f.host.life, "session/update", notification{f.host.opening.ID, update})
}

func (f *feed) hear(e api.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e.Type == api.Settled || e.Type == api.StateChanged || e.Type == api.Closed {
		f.host.noteStop(e.Type != api.StateChanged)
	}
	starting := f.host.starting.Load()
	switch {
	case e.Type == api.QuestionAsked && starting && !canWaitForStart(*e.Question):
		// The client cannot answer about a session that it is still waiting for.
		_, _ = f.host.do(api.Respond{Question: e.Question.ID, Unable: true}) // it fails only once the session has closed
	case e.Type == api.SessionChanged && starting:
		f.turnTo(e.Snapshot)
	case e.Type == api.Closed:
		f.held = nil
		for _, withdraw := range f.questions {
			withdraw()
		}
	case f.published:
		f.tell(e)
	case e.Type != api.StateChanged: // publish tells the state as it is by then
		f.held = append(f.held, e)
	}
}

// publish lets live updates flow, starting with how things stand.
func (f *feed) publish() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.announce()
	for _, e := range f.held {
		f.tell(e)
	}
	f.published, f.held = true, nil
}

func (f *feed) turnTo(now *api.Snapshot) {
	f.last, f.calls = f.lastMessage(now.Leaf), map[string]toolCall{}
}

func (f *feed) hasMessages() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last != ""
}

func (f *feed) tell(e api.Event) {
	switch e.Type {
	case api.SessionChanged:
		f.turnTo(e.Snapshot)
		f.notice("warning", fmt.Sprintf("the conversation has moved on to session %s; resume that one to come back here", e.Snapshot.Header.ID))
		if f.owed { // that run will never come
			f.beginWork()
			f.ending, f.owed = api.Outcome{Status: api.Aborted}, false
		}
	case api.RunStart:
		f.inRun = true
	case api.StepStart:
		// Not at the run's start, since a wake may find nothing to do.
		f.beginWork()
		f.owed = false
	case api.Settled:
		if e.Outcome.Status != api.Completed || e.Outcome.Reply != nil || f.followed {
			f.beginWork()
			f.ending = *e.Verdict
			f.owed = !e.Followed && api.CodeOf(f.ending.Failure.Err()) == api.CodeUnfinished
		}
		f.inRun, f.followed = e.Followed, e.Followed
		f.refresh()
		f.endWork()
	case api.StateChanged:
		f.show(e.State)
		f.endWork()
	case api.QuestionAsked:
		f.beginQuestion(*e.Question)
	case api.QuestionEnded:
		if withdraw, open := f.questions[e.Question.ID]; open {
			withdraw()
		}
	case api.Remark:
		f.showOutput(e.Text)
	case api.EntryAppended:
		if e.Entry.Type == api.TypeCompaction || e.Entry.Type == api.TypeBranchSummary {
			f.last = e.Entry.ID
		}
	case api.Rewound:
		f.last = ""
		if e.Entry != nil {
			f.last = f.lastMessage(e.Entry.ID)
		}
	case api.MessageStart:
		if e.Message.Role == api.RoleAssistant {
			f.reply, f.draft = replyID(f.last), &draft{}
		}
	case api.MessageUpdate:
		f.stream(e.Delta)
	case api.MessageEnd:
		f.last = e.Entry.ID
		f.finishMessage(e.Entry, e.Message)
	case api.ToolStart:
		f.calls[e.Call.ID] = f.startCall(f.reply, e.Call.ID, e.Call.Name, e.Call.Args)
	case api.ToolUpdate:
		f.showProgress(e.Call.ID, e.Result)
	case api.ToolEnd:
		if call, open := f.calls[e.Call.ID]; open {
			delete(f.calls, e.Call.ID)
			f.endCall(call, e.Result.Content, e.Result.Details, e.Result.IsError)
		}
	case api.CompactionStart:
		f.notice("info", "Summarising the conversation to make room")
	case api.RetryStart:
		f.notice("warning", fmt.Sprintf("Retry %d of %d in %s: %v", e.Retry.Attempt, e.Retry.MaxAttempts, e.Retry.Delay.Round(100*time.Millisecond), e.Retry.Failure))
	case api.Info:
		f.notice("info", e.Text)
	case api.Warning:
		f.notice("warning", e.Text)
	case api.NameChanged:
		f.showTitle(e.Text)
	}
}

// notice falls back on a thought, which a client shows but does not take for the answer.
func (f *feed) notice(severity, text string) {
	switch {
	case text == "":
	case f.host.notices:
		f.send(noticeUpdate{kind{"notice"}, severity, text})
	default:
		f.chunk(thought, uuid.NewString(), textBlock("pi-dsh: "+text+"\n"))
	}
}

func (f *feed) showState() {
	switch {
	case !f.host.v2:
	case !f.working:
		f.send(stateUpdate{kind: kind{"state_update"}, State: stateIdle})
	case f.blocking > 0:
		f.send(stateUpdate{kind: kind{"state_update"}, State: stateBlocked})
	default:
		f.send(stateUpdate{kind: kind{"state_update"}, State: stateRunning})
	}
}

// resume sends what must come before the answer to a resume: the history if it is wanted, and then the state.
func (f *feed) resume(withHistory bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if withHistory {
		f.replay()
	}
	f.showState()
}

func (f *feed) beginWork() {
	if !f.working {
		f.working, f.ending = true, api.Outcome{}
		f.showState()
	}
}

// endWork reports idle unless something is left. The session takes prompts again by the time that the client hears of it.
func (f *feed) endWork() {
	if !f.working || f.inRun || f.host.hasWorkBesideRuns() {
		return
	}
	f.working = false
	if f.host.v2 {
		reason, failure := reasonFor(f.ending)
		f.send(stateUpdate{kind{"state_update"}, stateIdle, reason, failure})
	}
}

func (f *feed) reportIfIdle() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.endWork()
}

func (f *feed) warn(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notice("warning", text)
}

// beginLocal echoes a prompt that the log will not hold.
func (f *feed) beginLocal(id string, content api.Content) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.beginWork()
	f.whole(fromUser, id, blocks(content))
}

// endLocal notes how a command ended. Beside a run, its failure is not the run's.
func (f *feed) endLocal(outcome api.Outcome) {
	if _, err := f.host.do(api.Sync{}); err != nil && outcome.Failure == nil {
		outcome.Failure = api.NewError(api.CodeFailed, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refresh()
	switch {
	case outcome.Failure != nil && f.inRun:
		f.notice("error", outcome.Failure.Message)
	case outcome.Failure != nil, outcome.Status == api.Aborted:
		f.ending = outcome
	case f.ending.Failure == nil && f.ending.Status != api.Aborted && f.host.hasPromisedWork():
		f.ending.Failure = &api.Error{Code: api.CodeUnfinished} // idle speaks for the whole session
		f.owed = true
	}
}

func (f *feed) say(outputs ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, output := range outputs {
		f.showOutput(output)
	}
}

// showOutput shows what a command says as the agent's message. Markdown would run its lines together.
func (f *feed) showOutput(output string) {
	if strings.Contains(output, "\n") {
		output = fenced(output)
	}
	if output != "" {
		f.whole(fromAgent, uuid.NewString(), []block{textBlock(output)})
	}
}
