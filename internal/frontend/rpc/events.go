package rpc

import (
	"crypto/rand"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

type extensionError struct {
	Type  string `json:"type"`
	Path  string `json:"extensionPath"`
	Event string `json:"event"`
	Error string `json:"error"`
}

// uiCall is a request that wants no answer.
type uiCall struct {
	Type string `json:"type"`
	ID   string `json:"id"`
	*api.UICall
}

// show writes an event as Pi would. What pi-dsh itself has to say goes to stderr.
func (s *server) show(e api.Event) {
	s.track(e)
	switch {
	case e.Fault != nil:
		s.write(extensionError{"extension_error", e.Fault.Path, e.Fault.Event, e.Fault.Error})
	case e.Type == api.ExtensionCalled:
		s.write(uiCall{uiRequest, rand.Text(), e.UICall})
	case e.Type == api.Warning:
		s.tell("warning: " + e.Text)
	case e.Type == api.Info:
		s.tell(e.Text)
	case e.Type == api.Remark:
		s.notify(e.Text)
	case e.Type == api.QuestionAsked:
		s.ask(*e.Question)
	case e.Type == api.QuitAsked:
		s.askQuit()
	case e.Type == api.ShellOutput:
		s.showShellOutput(e)
	case e.Type == api.EntryAppended && e.Entry.Own():
	case e.Message != nil && e.Message.Execution != nil: // the response to bash has it
	default:
		if e.Type == api.RunStart {
			s.respondBeforeRun()
		}
		if record := s.pi.Translate(e); record != nil {
			s.write(record)
		}
	}
}

// track keeps what commands need to know of the stream.
func (s *server) track(e api.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch e.Type {
	case api.CompactionStart:
		s.compaction = e.Compaction.Reason
	case api.CompactionEnd:
		s.compaction = ""
	case api.RetryStart, api.RetryAttempt, api.RetryEnd:
		s.waitingBeforeRetries = e.Type == api.RetryStart && !e.Retry.Side
	case api.QuestionAsked:
		s.questions[e.Question.ID] = *e.Question
	case api.QuestionEnded:
		delete(s.questions, e.Question.ID)
	}
	// Either may take long, and the client must be able to look on or abort meanwhile.
	if s.current != nil && (e.Type == api.QuestionAsked || e.Type == api.CompactionStart) {
		s.current.makeWay()
	}
}

func (s *server) showShellOutput(e api.Event) {
	var running *shell
	s.locked(func() { running = s.shells[e.Turn] })
	if running != nil {
		s.write(shellUpdate{"bash_execution_update", running.id, e.Text})
	}
}

// notify shows a command's output in the way that an extension's command would.
func (s *server) notify(message string) {
	if message != "" {
		s.write(uiCall{uiRequest, rand.Text(), &api.UICall{Method: "notify", Message: &message, NotifyType: "info"}})
	}
}
