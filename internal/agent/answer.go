package agent

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	// AskAgainType is the hidden message that follows a reply that was no answer.
	AskAgainType = "pi-dsh/ask-again"
	// maxAsksAgain bounds how often in a row the model is asked again.
	maxAsksAgain = 2
)

// The ways in which a reply can fail to be an answer. Each completes "the reply …".
var (
	errEmptyReply    = errors.New("was empty")
	errOnlyReasoning = errors.New("held only reasoning")
	errOnlyPreamble  = errors.New("was only commentary, with no final answer")
	errLeakedCall    = errors.New("was a tool call written as text, which did not run")
	errLostCall      = errors.New("announced a tool call that never arrived")
)

// ErrNoAnswer fails a run whose model kept replying with something that is no answer.
var ErrNoAnswer = errors.New("the model gave no answer")

// CheckAnswer returns nil if a reply's text can be used as an answer. Otherwise its
// error completes the sentence "the reply …". tools are those that the model could call, if known.
func CheckAnswer(reply llm.Content, tools []*Tool) error {
	said, thoughtAloud := cutReasoning(reply.Text())
	switch {
	case said == "" && (thoughtAloud || len(reply.Only(llm.BlockThinking)) > 0):
		return errOnlyReasoning
	case said == "" || onlyControlTokens().MatchString(said):
		return errEmptyReply
	case isLeakedCall(said, tools):
		return errLeakedCall
	}
	return nil
}

// CheckReply is [CheckAnswer] for a reply without calls from the agent's own model. It also heeds how the reply is marked.
func (a *Agent) CheckReply(reply *llm.Message, tools []*Tool) error {
	if fault := CheckAnswer(reply.Content, tools); fault != nil {
		return fault
	}
	if isOnlyCommentary(reply.Content) {
		return errOnlyPreamble
	}
	// A server that cannot parse a call may drop it and keep the label.
	labelled := llm.IsCallLabel(reply.RawStopReason) || reply.StopReason == llm.StopToolUse
	if reliable := a.Model().Compat.SupportsFinishReason; labelled && (reliable == nil || *reliable) {
		return errLostCall
	}
	return nil
}

// requireAnswer asks for another step if the model has stopped without an answer.
// A reply that hit the output limit is left to [ErrCutOff].
func (s *Step) requireAnswer(ctx context.Context, declared []*Tool) error {
	if len(s.Reply.ToolCalls()) > 0 || s.Reply.StopReason == llm.StopLength {
		s.Run.askedAgain, s.Run.answer = 0, nil
		return nil
	}
	fault := s.Agent.CheckReply(s.Reply, declared)
	if fault == nil {
		s.Run.askedAgain, s.Run.answer = 0, s.Reply
		return nil
	}
	if s.Run.askedAgain == maxAsksAgain {
		advice := "try again, or choose another model"
		if errors.Is(fault, errLostCall) {
			advice += "; if this server ends every reply so, set compat.supportsFinishReason to false in models.json"
		}
		return fmt.Errorf("%w in %d tries: its last reply %w; %s", ErrNoAnswer, maxAsksAgain+1, fault, advice)
	}
	s.Run.askedAgain++
	s.Continue = true
	s.Agent.Warn("the model's reply %v; asking again", fault)
	request := fmt.Sprintf("Your last reply %v. If work remains, go on with real tool calls. Otherwise give your answer as text.", fault)
	if errors.Is(fault, errLeakedCall) {
		request += " To show a call without making it, put it in a code fence and end your answer with words."
	}
	return s.Store(ctx, llm.NewCustom(AskAgainType, request, false))
}

// isOnlyCommentary reports whether the model itself has marked all of its text as said in passing.
// The Responses protocol has that mark, which is stored in the text's signature, as Pi does.
func isOnlyCommentary(reply llm.Content) bool {
	return !slices.ContainsFunc(reply.Only(llm.BlockText), func(b llm.Block) bool {
		return strings.TrimSpace(b.Text) != "" && gjson.Get(b.TextSignature, "phase").Str != "commentary"
	})
}

// tellOfUnfinished is for work that a queued message or a notice keeps going after a reply hit the output
// limit, or after a run failed. The model can see neither, and would answer only what is new.
func (s *Step) tellOfUnfinished(ctx context.Context) error {
	last, failed := s.Run.Reply, s.Run.Reply == nil && s.Run.followsFailure
	if last == nil && !s.HasUserInput() { // a person has seen how the last run ended, and says what is next
		before, _ := s.Agent.LastOutcome()
		last, failed = s.Agent.lastReply(), failed || before.Status == Failed && !errors.Is(before.Err, ErrCutOff)
	}
	var cause string
	switch {
	case failed, last != nil && last.StopReason == llm.StopError:
		cause = "An error stopped your work before the newest message came."
	case last != nil && last.StopReason == llm.StopLength && len(last.ToolCalls()) == 0:
		cause = "Your last reply was cut off at the output limit."
	default:
		return nil
	}
	return s.Store(ctx, llm.NewCustom(AskAgainType, cause+" Finish what that left undone too.", false))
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

// reasoningMarks maps what opens reasoning in a chat template to what closes it.
var reasoningMarks = map[string]string{
	"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>", "<reasoning>": "</reasoning>", "[THINK]": "[/THINK]",
	"<|channel>thought": "<channel|>", "<|channel|>analysis<|message|>": "<|end|>",
}

// cutReasoning drops the reasoning that a server without a parser for it leaves at the start of the text.
func cutReasoning(text string) (rest string, found bool) {
	text = strings.TrimSpace(text)
	for opening, closing := range reasoningMarks {
		if strings.HasPrefix(text, opening) {
			_, rest, _ = strings.Cut(text, closing)
			rest, _ = cutReasoning(rest)
			return rest, true
		}
	}
	for _, opening := range []string{"<think>", "<thinking>", "<|channel>thought"} {
		// Some chat templates write the opening tag themselves. After a space, the closing one is a word of a sentence.
		before, closed := strings.CutSuffix(text, reasoningMarks[opening])
		mentioned := strings.HasSuffix(before, " ") || strings.Contains(before, opening)
		if closed && (strings.HasSuffix(before, "\n") || !mentioned) {
			return "", true
		}
	}
	return text, false
}

// onlyControlTokens matches a reply of nothing but invisible characters and tokens such as <|im_end|>.
var onlyControlTokens = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[\s\p{Cf}\p{Z}]|<[|｜][\w▁]+[|｜]>|</s>|<end_of_turn>|<ctrl\d+>)*$`)
})
