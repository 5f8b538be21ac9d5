// Package title is the pack that names a new session: at once from the user's
// first words, and then, in the background, with the model's help.
package title

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	longestTitle = 60
	shownBytes   = 2000
	timeLimit    = time.Minute
	// Reasoning counts against the limit too.
	maxTokens = 4096

	instruction = "Give a title of at most six words, in the user's language, for a conversation that starts with the message in the tags. Reply with the title alone."
)

type namer struct {
	agent *agent.Agent
	// opening is the first message, until its title has been asked for. Only the loop uses it.
	opening    string
	generating sync.WaitGroup
}

// Pack names a session that has no name. It never replaces one that the user gave.
func Pack(a *agent.Agent) *agent.Pack {
	n := &namer{agent: a}
	return &agent.Pack{
		Name:  "title",
		Hooks: agent.Hooks{BeforeStep: n.nameAtOnce, AfterRun: n.afterRun},
		Close: func() error {
			n.generating.Wait() // the agent's life has ended, and with it the request
			return nil
		},
	}
}

func plain(s string) string { return text.Clip(text.OneLine(text.Inert(s)), longestTitle) }

func (n *namer) nameAtOnce(_ context.Context, step *agent.Step) error {
	if !step.HasUserInput() || n.agent.Log().Name() != "" {
		return nil
	}
	if n.opening = text.Head(strings.TrimSpace(step.Inputs[0].Typed.Text()), shownBytes); n.opening == "" {
		return nil
	}
	return n.agent.SetName(plain(n.opening))
}

// afterRun waits for the end of a run, so that a local server is not made to drop the conversation's cache for it.
func (n *namer) afterRun(_ *agent.Run, outcome agent.Outcome) {
	if opening := n.opening; opening != "" && outcome.Status == agent.Completed {
		n.opening = ""
		n.generating.Go(func() { n.generate(opening) })
	}
}

// generate fails in silence: the plain title is good enough.
func (n *namer) generate(opening string) {
	unchanged := func() bool { return n.agent.Log().Name() == plain(opening) }
	if !unchanged() {
		return
	}
	ctx, cancel := context.WithTimeout(n.agent.Life(), timeLimit)
	defer cancel()
	reply, err := n.agent.CompleteOptional(ctx, "title", llm.Request{
		System: instruction, Thinking: n.agent.LightThinking(), MaxTokens: maxTokens,
		Messages: []*llm.Message{llm.NewUser(llm.Text("<message>\n" + opening + "\n</message>"))},
	})
	if err != nil {
		return
	}
	said, err := n.agent.SideAnswer(reply)
	if err != nil {
		return
	}
	line, _, _ := strings.Cut(said, "\n")
	if title := plain(strings.Trim(line, "\"'`*#. ")); title != "" && unchanged() {
		_ = n.agent.SetName(title)
	}
}
