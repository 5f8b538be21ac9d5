package ui

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// The binary has no way to be made to panic, so this test's own program runs the interface.
func TestAPanicInBackgroundWorkRestoresTheTerminal(t *testing.T) {
	if os.Getenv("PANIC_AFTER_KEY") != "" {
		life, end := context.WithCancelCause(t.Context())
		m := newModel(life, func(error) {}, nil, Options{})
		m.Go(func(context.Context) func() {
			harness.Eventually(t, "a key", func() bool { return surface{m}.View().EditorText != "" })
			panic("on purpose")
		})
		fmt.Println("run returned:", m.run(nil, end))
		return
	}
	w := harness.New(t, modeltest.Replies())
	w.Env = append(w.Env, "PANIC_AFTER_KEY=1")
	s := w.OnScreen(w.Command("sh", "-c", `before=$(stty -g); "$0" -test.run "$1"; [ "$before" = "$(stty -g)" ] && echo same modes; read line`, os.Args[0], t.Name()))
	s.Await("Ask for anything")
	s.Type("x")
	s.Await("same modes", "experienced a panic")
	_, afterwards, _ := strings.Cut(s.Output(), ansi.ResetModeAltScreenSaveCursor)
	harness.Contains(t, afterwards, "on purpose", ansi.ResetModeMouseButtonEvent)
	if _, visible := s.Cursor(); !visible {
		t.Error("the cursor is hidden")
	}
}

// BenchmarkFrame is one key press and the frame after it, with everything in view drawn afresh.
func BenchmarkFrame(b *testing.B) {
	for _, messages := range []int{100, 10_000} {
		b.Run(fmt.Sprint(messages, " messages"), func(b *testing.B) {
			m := newModel(b.Context(), func(error) {}, nil, Options{})
			for range messages / 2 {
				for _, message := range []*api.Message{
					{Role: api.RoleUser, Content: api.Text("A question?")},
					{Role: api.RoleAssistant, Content: api.Text("An **answer** with `code`:\n\n```go\nfunc add(a, b int) int { return a + b }\n```")},
				} {
					m.observe(api.Event{Type: api.EntryAppended, Entry: &api.Entry{Message: message}})
				}
			}
			m.Update(tea.WindowSizeMsg{Width: 200, Height: 50})
			for b.Loop() {
				m.transcript.Redraw()
				m.Update(tea.KeyPressMsg{Code: tea.KeyLeft})
				m.View()
			}
		})
	}
}

func TestAShortRunIsAnnouncedOnlyToAUserWhoHasBeenAway(t *testing.T) {
	for away, want := range map[time.Duration]bool{0: false, longRun: true} {
		m := newModel(t.Context(), func(error) {}, nil, Options{})
		m.observe(api.Event{Type: api.RunStart})
		m.lastPress.at = time.Now().Add(-away)
		m.observe(api.Event{Type: api.Settled, Outcome: &api.Outcome{Status: api.Completed}})
		if announced := m.Commands() != nil; announced != want {
			t.Errorf("after %s without a key, announced = %v", away, announced)
		}
	}
}

func TestARunThatLeavesWorkUndoneIsNotAnnouncedAsFinished(t *testing.T) {
	for code, want := range map[api.Code]string{api.CodeGoalUnmet: "Goal not met", api.CodeUnfinished: "Waiting for other work"} {
		m := newModel(t.Context(), func(error) {}, nil, Options{})
		m.observe(api.Event{Type: api.RunStart})
		m.focused, m.lastPress.at = false, time.Now().Add(-longRun)
		m.observe(api.Event{Type: api.Settled, Outcome: &api.Outcome{Status: api.Completed}, Verdict: &api.Outcome{Status: api.Completed, Failure: &api.Error{Code: code, Message: "undone"}}})
		var told string
		for _, command := range m.Commands()().(tea.BatchMsg) {
			told += fmt.Sprint(command())
		}
		if !strings.Contains(told, want) {
			t.Errorf("the user is told %q, want %q", told, want)
		}
	}
}

// suggester is an extension that offers one completion, for a fixed prefix.
type suggester struct {
	api.Painter
	prefix string
}

func (s suggester) Complete(context.Context, string) (string, []api.Completion) {
	return s.prefix, []api.Completion{{Value: "#123"}}
}

func TestAnExtensionCompletesOnlyWhatWasTyped(t *testing.T) {
	for prefix, want := range map[string]int{"#1": 1, "something longer than the text": 0} {
		m := newModel(t.Context(), func(error) {}, nil, Options{})
		m.foreign.scene = api.Scene{Completing: true, Painter: suggester{prefix: prefix}}
		if found := m.withExtensions("see #1", nil)(t.Context()); len(found.items) != want {
			t.Errorf("%d suggestions replace %q, want %d", len(found.items), prefix, want)
		}
	}
}
