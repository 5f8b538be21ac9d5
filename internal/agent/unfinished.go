package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// tellOfUnfinished is for a step that goes on after a reply hit the output limit, or after a run failed.
// The model can see neither. If the step brings a new message, the model may answer only that,
// so the earlier work is owed: the run asks for it once more before it ends.
func (s *Step) tellOfUnfinished(ctx context.Context) error {
	bringsNews := len(s.Inputs) > 0 || s.tookNotices
	if s.collectsOwed && !bringsNews {
		request := describeStop(s.Run.owed) + " That work has no answer of its own yet. Finish it now, or say why you cannot." +
			" Then give your whole answer, since the user may see only your last reply."
		s.Run.owed = nil
		return s.Store(ctx, llm.NewCustom(AskAgainType, request, false))
	}
	cause := s.whyUnfinished()
	if cause == nil {
		return nil
	}
	resumedByParent := s.Agent.Parent() != nil && s.Run.Reply == nil && s.Run.failureBefore == nil // which was told of the failure
	if bringsNews && !resumedByParent {
		s.Run.owed = cause
	}
	return s.Store(ctx, llm.NewCustom(AskAgainType, describeStop(cause)+" Finish what that left undone too.", false))
}

func describeStop(cause error) string {
	if errors.Is(cause, ErrCutOff) {
		return "An earlier reply of yours was cut off at the output limit."
	}
	return "An error stopped your earlier work."
}

// whyUnfinished returns what stopped the work just before this step, or nil.
func (s *Step) whyUnfinished() error {
	last, afterPause := s.Run.Reply, s.Run.Reply == nil
	if afterPause && s.Run.failureBefore != nil {
		return s.Run.failureBefore
	}
	if afterPause && !s.HasUserInput() { // a person has seen how the last run ended, and says what is next
		if before, _ := s.Agent.LastOutcome(); before.Status == Failed {
			return before.Err
		}
		last = s.Agent.lastReply()
	}
	switch {
	case last == nil:
		return nil
	case last.StopReason == llm.StopError:
		return errors.New(last.ErrorMessage)
	case last.StopReason == llm.StopLength && len(last.ToolCalls()) == 0:
		return ErrCutOff
	}
	return nil
}

// owedAtStop keeps the failure of earlier work when a tool ends the run before that has an answer.
// A child's run ends so with the result of its whole task.
func (r *Run) owedAtStop() error {
	if r.Agent.Parent() != nil {
		return nil
	}
	return r.owed
}

// lastReply returns the conversation's newest reply, even a failed one, or nil.
func (a *Agent) lastReply() *llm.Message {
	for _, item := range slices.Backward(a.Log().Context()) {
		if item.Message.Role == llm.RoleAssistant {
			return item.Message
		}
	}
	return nil
}
