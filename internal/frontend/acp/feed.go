package acp

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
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

	mu      sync.Mutex // guards the fields below, and keeps updates in order
	session *roster.Session
	muted   bool
	// last is the newest entry that holds a message.
	last *session.Entry
	// reply is the id of the newest reply; draft holds it while it streams.
	reply string
	draft *draft
	// calls are those that have not ended, by the model's id.
	calls map[string]toolCall
	shown snapshot

	inRun   bool
	outcome *agent.Outcome // of the last run that did anything
	// working is set from "running" until "idle", which will report ending.
	working   bool
	ending    agent.Outcome
	questions int
}

func (f *feed) follow(s *roster.Session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.session, f.last, f.calls = s, lastMessage(s.Log().Leaf()), map[string]toolCall{}
}

func (f *feed) mute() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.muted = true
}

func (f *feed) send(update any) {
	if !f.muted {
		// When the client has gone, the end of its input closes the session.
		_ = f.host.conn.Notify(f.host.life, "session/update", notification{f.host.id, update})
	}
}

func (f *feed) hear(e agent.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch e.Type {
	case agent.RunStart:
		f.inRun = true
	case agent.StepStart:
		// Not at the run's start, since a wake may find nothing to do.
		f.beginWork()
	case agent.Settled:
		if f.inRun = false; *e.Outcome != (agent.Outcome{}) {
			f.beginWork()
			f.outcome, f.ending = e.Outcome, *e.Outcome
		}
		f.refresh()
		f.endWork(true)
	case agent.StateChanged:
		f.refresh()
		// A run that a command has started has the last word.
		if !f.session.Busy() {
			f.endWork(false)
		}
	case agent.EntryAppended:
		if e.Entry.Type == session.TypeCompaction || e.Entry.Type == session.TypeBranchSummary {
			f.last = e.Entry
		}
	case agent.Rewound:
		f.last = lastMessage(e.Entry)
	case agent.MessageStart:
		if e.Message.Role == llm.RoleAssistant {
			f.reply, f.draft = replyID(f.last), &draft{}
		}
	case agent.MessageUpdate:
		f.stream(e.Delta)
	case agent.MessageEnd:
		f.last = e.Entry
		f.finishMessage(e.Entry, e.Message)
	case agent.ToolStart:
		f.calls[e.Call.ID] = f.startCall(f.reply, e.Call.ID, e.Call.Name, e.Call.Args)
	case agent.ToolUpdate:
		f.showProgress(e.Call.ID, e.Result)
	case agent.ToolEnd:
		if call, open := f.calls[e.Call.ID]; open {
			delete(f.calls, e.Call.ID)
			f.endCall(call, e.Result.Content, e.Result.DetailsJSON(), e.Result.IsError)
		}
	case agent.CompactionStart:
		f.notice("info", "Summarising the conversation to make room")
	case agent.RetryStart:
		f.notice("warning", fmt.Sprintf("Retry %d of %d in %s: %v", e.Retry.Attempt, e.Retry.MaxAttempts, e.Retry.Delay.Round(100*time.Millisecond), e.Retry.Err))
	case agent.Info:
		f.notice("info", e.Text)
	case agent.Warning:
		f.notice("warning", e.Text)
	case agent.NameChanged:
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
	case f.questions > 0:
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
		f.working, f.ending = true, agent.Outcome{}
		f.showState()
	}
}

// endWork reports idle unless a run or a turn is left. The session takes prompts again by the time that the client hears of it.
func (f *feed) endWork(settled bool) {
	if turnsLeft := f.host.windDown(settled); turnsLeft || f.inRun || !f.working {
		return
	}
	f.working = false
	idle := stateUpdate{kind: kind{"state_update"}, State: stateIdle, StopReason: reasonFor(f.ending)}
	if idle.StopReason == stopError {
		idle.Error = wireFailure(f.ending.Err)
	}
	if f.host.v2 {
		f.send(idle)
	}
}

// turnEnded has the listener look again, after the events that the turn caused.
func (f *feed) turnEnded() {
	if opened := f.host.app.Load(); opened != nil {
		opened.Session().Changed()
	}
}

// lastRun returns how the last run ended, and whether another is under way.
func (f *feed) lastRun() (*agent.Outcome, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.outcome, f.inRun
}

// beginLocal echoes a prompt that the log will not hold.
func (f *feed) beginLocal(id string, content llm.Content) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.beginWork()
	f.whole(fromUser, id, blocks(content))
}

// endLocal notes how a command ended. Beside a run, its failure is not the run's.
func (f *feed) endLocal(err error, cancelled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		err = f.session.Log().Sync()
	}
	f.refresh()
	switch {
	case cancelled:
		f.ending = agent.Outcome{Status: agent.Aborted}
	case err != nil && f.inRun:
		f.notice("error", err.Error())
	case err != nil:
		f.ending = agent.Outcome{Status: agent.Failed, Err: err}
	}
}

// say shows a command's output as the agent's message. Markdown would run its lines together.
func (f *feed) say(output string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if strings.Contains(output, "\n") {
		output = fenced(output)
	}
	if output != "" {
		f.whole(fromAgent, uuid.NewString(), []block{textBlock(output)})
	}
}

// blockOn reports the session as waiting for the user until the result is called.
func (f *feed) blockOn() (answered func()) {
	count := func(change int) {
		f.mu.Lock()
		defer f.mu.Unlock()
		before := f.questions
		if f.questions += change; f.working && (before == 0 || f.questions == 0) {
			f.showState()
		}
	}
	count(1)
	return func() { count(-1) }
}
