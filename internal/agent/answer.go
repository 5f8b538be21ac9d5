package agent

import (
	"cmp"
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
	errOpenReasoning = errors.New("broke off in its reasoning")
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
	case isLeakedCall(said, tools) || hasCallShape(said, tools) || reasoningEndsInCall(reply):
		return errLeakedCall
	case endsInReasoning(said):
		return errOpenReasoning
	}
	return nil
}

// CheckReply is [CheckAnswer] for a reply without calls with which the agent's own model ends its work.
// It also heeds how the reply is marked, and the form that a pack has asked for.
func (a *Agent) CheckReply(reply *llm.Message, tools []*Tool) error {
	asked := func(p *Pack) bool { return p.IsAnswer != nil && p.IsAnswer(reply.Content.Text()) }
	if fault := CheckAnswer(reply.Content, tools); fault != nil && !slices.ContainsFunc(a.Packs(), asked) {
		return fault
	}
	return a.checkMarks(reply)
}

// SideAnswer gives what the reply to a side request says, less any reasoning, or why that cannot be used.
func (a *Agent) SideAnswer(reply *llm.Message) (string, error) {
	if reply.StopReason == llm.StopLength {
		return "", ErrCutOff
	}
	if fault := cmp.Or(CheckAnswer(reply.Content, a.Tools()), a.checkMarks(reply)); fault != nil {
		return "", fmt.Errorf("the reply %w", fault)
	}
	return WithoutReasoning(reply.Content.Text()), nil
}

func (a *Agent) checkMarks(reply *llm.Message) error {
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

// onlyControlTokens matches a reply of nothing but invisible characters, an ellipsis and tokens such as <|im_end|>.
var onlyControlTokens = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:[\s\p{Cc}\p{Cf}\p{Z}…]|\.{3,}|<[|｜][\w▁]+[|｜]?>|<\w+\|>|</s>|<(?:\w+:)?eos>|<end_of_turn>|<ctrl\d+>|<unused\d+>|<pad>|\[e~\[)*$`)
})
