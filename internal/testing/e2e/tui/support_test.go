// Package tui_test drives the real binary on a terminal.
package tui_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const (
	enter, escape, tab = harness.Enter, harness.Escape, harness.Tab
	up, down           = harness.Up, harness.Down

	ctrlG, ctrlO, ctrlR, ctrlS, ctrlT, ctrlU, ctrlX = "\x07", "\x0f", "\x12", "\x13", "\x14", "\x15", "\x18"
	ctrlEnd, detach                                 = "\x1b[1;5F", "\x1d"

	// idle is the editor's placeholder while nothing runs; choosing and writing are the hints of a dialog that has the keyboard.
	idle, choosing, writing = "Ask for anything", "enter confirm", "enter send"
)

type args = map[string]any

func world(t *testing.T, replies ...modeltest.Reply) *harness.World {
	t.Helper()
	t.Parallel()
	return harness.New(t, modeltest.Replies(replies...))
}

// start waits for the session too, whose status line is the last thing to appear.
func start(w *harness.World, flags ...string) *harness.Screen {
	w.T.Helper()
	s := w.TUI(flags...)
	s.Await("─ dsh")
	return s
}

// typedEnter is Enter between two texts. As a carriage return in one write with them, it would make them a paste.
const typedEnter = "\x1b[13u"

// say sends a message and waits until the reply has been shown and the run has ended.
func say(s *harness.Screen, message, reply string) string {
	s.Type(message, enter)
	return s.Await(reply, idle)
}

func paste(text string) string { return harness.PasteOn + text + harness.PasteOff }

func numbered(format string, count int) string {
	var lines []string
	for i := 1; i <= count; i++ {
		lines = append(lines, fmt.Sprintf(format, i))
	}
	return strings.Join(lines, "\n")
}

func awaitRequest(w *harness.World, n int) *modeltest.Request {
	w.T.Helper()
	harness.Eventually(w.T, "a request", func() bool { return w.Model.Count() >= n })
	return w.Model.Requests()[n-1]
}

// lastPrompt is the newest message that the user wrote, without the harness's own state.
func lastPrompt(r *modeltest.Request) (prompt modeltest.Message) {
	for _, m := range r.Of(modeltest.User) {
		if !strings.HasPrefix(m.Text, "<pi_dsh>") {
			prompt = m
		}
	}
	return prompt
}

// saveSession writes a session of numbered questions and answers.
func saveSession(w *harness.World, messages int) {
	w.T.Helper()
	log := session.New(session.Options{Cwd: w.Workspace, Dir: session.DefaultDir(w.AgentDir, w.Workspace)})
	for i := 1; i <= messages/2; i++ {
		reply := &llm.Message{Role: llm.RoleAssistant, StopReason: llm.StopDone, Content: llm.Text(fmt.Sprintf("Answer %d.\n\n```go\nreturn %[1]d\n```", i))}
		_, err := log.Append(session.MessageRecord(llm.NewUser(llm.Text(fmt.Sprintf("Question %d?", i)))), session.MessageRecord(reply))
		w.Must(err)
	}
	w.Must(log.Close())
}

// rowOf returns the first row of a screen that holds a part, or -1.
func rowOf(screen, part string) int {
	before, _, found := strings.Cut(screen, part)
	if !found {
		return -1
	}
	return strings.Count(before, "\n")
}
