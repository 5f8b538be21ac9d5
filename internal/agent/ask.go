package agent

import (
	"context"
	"errors"
)

// ErrNobodyToAsk is the answer when no person is there, which is not the same as no.
var ErrNobodyToAsk = errors.New("there is nobody to ask")

// Asker puts a question to a person. Calls may overlap; each returns when its context ends.
type Asker interface {
	Ask(context.Context, Question) (Answer, error)
}

// QuestionKind says what sort of answer is wanted.
type QuestionKind int

const (
	// Confirm wants yes or no.
	Confirm QuestionKind = iota
	// Review wants approval, or feedback in the answer's Text.
	Review
	// Select wants one of the Options, in the answer's Text.
	Select
	// Line wants a line of text.
	Line
	// Edit wants Default edited.
	Edit
)

// Question is what a dialog shows. All of its text may come from outside.
type Question struct {
	Kind  QuestionKind
	Title string
	// Detail is plain text, or Markdown in a Review.
	Detail string
	// Command is code that would run, to be shown exactly and in full.
	Command string
	Options []string
	// Default is the text to start from; Placeholder is shown while there is none.
	Default, Placeholder string
	Secret               bool
	// Call is the tool call that waits for the answer, if one does.
	Call *CallInfo
	// From names the child that asks; it is empty for the root.
	From string
}

// Answer is a person's reply. OK is false for a refusal or a dismissed dialog.
type Answer struct {
	OK   bool
	Text string
}

// SetAsker connects the front end that can reach a person; nil disconnects it.
func (a *Agent) SetAsker(asker Asker) {
	a.setupMu.Lock()
	defer a.setupMu.Unlock()
	a.asker = asker
}

func (a *Agent) rootAsker() Asker {
	root := a.Root()
	root.setupMu.Lock()
	defer root.setupMu.Unlock()
	return root.asker
}

// CanAsk reports whether there is a person to ask.
func (a *Agent) CanAsk() bool { return a.rootAsker() != nil }

// Ask puts a question to the user, under this agent's name.
func (a *Agent) Ask(ctx context.Context, q Question) (Answer, error) {
	asker := a.rootAsker()
	if asker == nil {
		return Answer{}, ErrNobodyToAsk
	}
	q.From = a.Name()
	return asker.Ask(ctx, q)
}

// Ask puts a question about this call to the user.
func (c *Call) Ask(ctx context.Context, q Question) (Answer, error) {
	q.Call = c.info()
	return c.Agent.Ask(ctx, q)
}
