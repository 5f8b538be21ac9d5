package ui

import (
	"context"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/ui/internal/editor"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

// outbox keeps each draft until its message is in the log, so that none is lost on the way.
type outbox struct {
	unstored []*outgoing
	// order is that in which the host gets what was typed, and saving that in which the history does.
	order, saving sequence
	// withdrawing counts the requests to take back the queue that are under way.
	withdrawing int
	// delivered counts the messages that the host has stored or handled.
	delivered int
	// doubted is an unknown command, which a second Enter sends as a message.
	doubted string
}

// sequence keeps pieces of work that run off the loop in the order in which they joined it.
type sequence struct{ last chan struct{} }

// join is called on the loop. The work calls wait before it starts, and pass to let the next one go.
func (s *sequence) join() (wait, pass func()) {
	ahead, passed := s.last, make(chan struct{})
	s.last = passed
	wait = func() {
		if ahead != nil {
			<-ahead
		}
	}
	return wait, func() { close(passed) }
}

type outgoing struct {
	draft  editor.Draft
	text   string
	failed bool
}

func (o *outbox) release(message *outgoing) {
	o.unstored = slices.DeleteFunc(o.unstored, func(other *outgoing) bool { return other == message })
}

func draftOf(content api.Content) editor.Draft {
	var e editor.Editor
	e.Paste(content.Text())
	for _, image := range content.Only(api.BlockImage) {
		e.Attach("attached", image)
	}
	return e.Draft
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
	if name, _ := api.SplitCommand(strings.TrimSpace(line)); name != "login" { // which a key might be typed after
		m.remember(line)
	}
	switch {
	case draft.StartsWith("!"):
		m.runShell(line)
	case draft.StartsWith("/") && m.runCommand(draft, line):
	default:
		m.send(draft, api.Prompt{Content: append(api.Text(line), draft.Images()...), FollowUp: followUp})
	}
}

func (m *model) remember(line string) {
	m.history.Add(line)
	if m.status.File == "" {
		return // a session in memory leaves nothing behind
	}
	path, workspace := historyPath(m.status.AgentDir), m.status.Workspace
	wait, pass := m.outbox.saving.join()
	m.Go(func(context.Context) func() {
		defer pass()
		wait()
		// The session may not have seen the prompt yet, or may run in another process.
		dotenv.SearchAndLearn(workspace, line, "")
		dotenv.LearnIssued(line)
		err := editor.SavePrompt(path, line)
		return func() { m.report(err) }
	})
}

func (m *model) send(draft editor.Draft, prompt api.Prompt) {
	message := &outgoing{draft: draft, text: prompt.Content.Text()}
	m.outbox.unstored = append(m.outbox.unstored, message)
	wait, pass := m.outbox.order.join()
	m.Go(func(ctx context.Context) func() {
		wait()
		sent, err := m.deliver(ctx, draft, prompt)
		pass()
		if err == nil {
			_, err = m.do(ctx, api.Wait{Turn: sent.Turn, Stored: true})
		}
		if err != nil && ctx.Err() != nil {
			return nil // the user has quit, and the verdict must find the message unstored
		}
		return func() {
			if message.failed = err != nil; !message.failed {
				m.outbox.delivered++
				m.outbox.release(message)
			}
			m.restoreWithdrawn()
			m.showReply(sent)
			if code := api.CodeOf(err); code == api.CodeNoModel {
				m.welcome(err)
			} else if code != api.CodeWithdrawn {
				m.report(err)
			}
		}
	})
}

func (m *model) deliver(ctx context.Context, draft editor.Draft, prompt api.Prompt) (api.Reply, error) {
	attached, err := mentionedImages(ctx, m.session, draft.Typed())
	if err != nil {
		return api.Reply{}, err
	}
	prompt.Content = append(prompt.Content, attached...)
	return m.session.Do(ctx, prompt)
}

// tell shows a command's answer.
func (m *model) tell(output string) {
	if output != "" {
		m.transcript.Note(api.Plain, output)
	}
}

func (m *model) takeBack() { m.withdrawQueue(api.TakeBack{}) }

// withdrawQueue makes a request that empties the queue, and returns the messages to the editor as they were typed.
func (m *model) withdrawQueue(request api.Request) {
	m.outbox.withdrawing++
	m.Go(func(ctx context.Context) func() {
		reply, err := m.session.Do(ctx, request)
		return func() {
			m.report(err)
			for _, queued := range slices.Backward(reply.Queue) {
				m.editor.Prepend(m.outbox.draftFor(queued))
			}
			m.outbox.withdrawing--
			m.restoreWithdrawn()
		}
	})
}

// draftFor gives the draft that a queued message came from, which has its pastes still folded.
func (o *outbox) draftFor(queued api.Queued) editor.Draft {
	for _, message := range slices.Backward(o.unstored) {
		if message.text == queued.Typed.Text() {
			o.release(message)
			return message.draft
		}
	}
	return draftOf(queued.Typed)
}

// restoreWithdrawn returns to the editor the messages that will not be stored. It leaves
// them to a withdrawal of this client's that is under way, which knows their order.
func (m *model) restoreWithdrawn() {
	if m.outbox.withdrawing > 0 {
		return
	}
	for _, message := range slices.Backward(slices.Clone(m.outbox.unstored)) {
		if message.failed {
			m.outbox.release(message)
			m.editor.Prepend(message.draft)
		}
	}
}

func (m *model) runShell(line string) {
	command, excluded := strings.CutPrefix(line[1:], "!")
	if command = strings.TrimSpace(command); command == "" {
		return
	}
	update, end := m.transcript.Shell(command, excluded)
	t := m.perform("Running "+paint.Fit(paint.Label(command), 30), func(ctx context.Context, turn string) (func(), error) {
		reply, err := m.do(ctx, api.RunShell{Turn: turn, Command: command, Exclude: excluded})
		m.Post(func() { end(reply.Message) })
		return nil, err
	})
	t.output = update
}
