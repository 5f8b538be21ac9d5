package ui

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/ui/internal/editor"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

// outbox keeps each draft until its message is in the log, so that none is lost on the way.
type outbox struct {
	unstored []*outgoing
	// last is closed when the newest message has been submitted; the next one waits for that.
	last chan struct{}
	// doubted is an unknown command, which a second Enter sends as a message.
	doubted string
}

type outgoing struct {
	draft editor.Draft
	text  string
}

// release forgets a message, and reports whether it was still kept.
func (o *outbox) release(message *outgoing) bool {
	before := len(o.unstored)
	o.unstored = slices.DeleteFunc(o.unstored, func(other *outgoing) bool { return other == message })
	return len(o.unstored) < before
}

func draftOf(content llm.Content) editor.Draft {
	var e editor.Editor
	e.Paste(content.Text())
	for _, image := range content.Only(llm.BlockImage) {
		e.Attach("attached", image)
	}
	return e.Draft
}

func typed(input *agent.Input) llm.Content {
	if input.Message != nil {
		return input.Message.Content
	}
	return input.Typed
}

func (m *model) submit(followUp bool) {
	// A backslash before Enter is a new line, for terminals that cannot report Shift+Enter.
	if !followUp && strings.HasSuffix(m.editor.BeforeCaret(), `\`) {
		m.editor.Complete(1, "\n")
		return
	}
	if strings.TrimSpace(m.editor.Text()) != "" {
		draft := m.editor.Take()
		m.whenStarted(func() { m.dispatch(draft, followUp) })
	}
}

func (m *model) dispatch(draft editor.Draft, followUp bool) {
	line := strings.TrimRight(draft.Text(), " \t\n")
	m.transcript.ToEnd()
	if !strings.HasPrefix(line, "/login ") { // which a key might be typed after
		m.remember(line)
	}
	switch {
	case draft.StartsWith("!"):
		m.runShell(line)
	case draft.StartsWith("/") && m.runCommand(draft, line):
	default:
		m.send(draft, agent.Input{Content: append(llm.Text(line), draft.Images()...), FollowUp: followUp})
	}
}

func (m *model) remember(line string) {
	m.history.Add(line)
	if !m.opts.App.Session.InMemory {
		// One short append, on the loop so that prompts keep their order.
		m.report(editor.SavePrompt(m.historyPath(), line))
	}
}

func (m *model) send(draft editor.Draft, input agent.Input) {
	message := &outgoing{draft: draft, text: input.Content.Text()}
	s, previous, submitted := m.session, m.outbox.last, make(chan struct{})
	m.outbox.unstored, m.outbox.last = append(m.outbox.unstored, message), submitted
	m.Go(func(ctx context.Context) func() {
		if previous != nil {
			<-previous
		}
		var output string
		var receipt *agent.Receipt
		err := func() error {
			defer close(submitted)
			attached, err := mentionedImages(draft.Typed(), s.Workspace())
			if err != nil {
				return err
			}
			input.Content = append(input.Content, attached...)
			sent, err := s.Send(ctx, input)
			output, receipt = sent.Output, sent.Receipt
			return err
		}()
		if err == nil && receipt != nil {
			_, err = receipt.Stored(ctx)
		}
		return func() {
			if m.outbox.release(message) && err != nil {
				m.editor.Prepend(draft)
			}
			if m.tell(output); errors.Is(err, config.ErrNoModel) {
				m.welcome()
			} else if !errors.Is(err, agent.ErrWithdrawn) {
				m.report(err)
			}
		}
	})
}

// tell shows a command's answer.
func (m *model) tell(output string) {
	if output != "" {
		m.transcript.Note(agent.Plain, output)
	}
}

// takeBack returns the queued messages to the editor as they were typed.
func (m *model) takeBack() {
	for _, input := range slices.Backward(m.session.TakeBack()) {
		draft := draftOf(typed(input))
		for _, message := range slices.Backward(m.outbox.unstored) {
			if message.text == typed(input).Text() {
				draft = message.draft
				m.outbox.release(message)
				break
			}
		}
		m.editor.Prepend(draft)
	}
}

func (m *model) runShell(line string) {
	command, excluded := strings.CutPrefix(line[1:], "!")
	if command = strings.TrimSpace(command); command == "" {
		return
	}
	s := m.session
	update, end := m.transcript.Shell(command, excluded)
	m.perform("Running "+paint.Fit(paint.Label(command), 30), func(ctx context.Context) (func(), error) {
		message, err := s.RunShell(ctx, command, excluded, func(output string) { m.Post(func() { update(output) }) })
		m.Post(func() { end(message) })
		return nil, err
	})
}
