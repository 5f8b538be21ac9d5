package tui_test

import (
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestARewindSurvivesAKill(t *testing.T) {
	w := world(t, modeltest.Say("First reply."), modeltest.Say("Abandoned reply."), modeltest.Say("Third reply."))
	s := start(w)
	say(s, "one", "First reply.")
	say(s, "two", "Abandoned reply.")
	s.Type("/tree", enter)
	s.Await("Session tree", "model Abandoned reply.")
	s.Type(up, enter)
	s.Await("No summary", choosing)
	s.Type(enter)
	s.Await("│ ❯ two")
	s.Kill()

	s = start(w, "-c")
	harness.Lacks(t, s.Await("First reply."), "Abandoned")
	say(s, "three", "Third reply.")
	harness.Lacks(t, w.Model.Last().Text(), "Abandoned")
}

func TestAQuestionIsAskedAgainAfterARestartAndOnlyOnce(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			escalate := modeltest.Call("bash", args{"command": "echo once >> made", "sandbox_permissions": "danger-full-access", "justification": "it must write"})
			w := world(t, escalate, escalate, modeltest.Say("Written."))
			s := start(w, "--sandbox", "read-only")
			s.Type("write", enter)
			s.Await("it must write", choosing)
			s.Signal(signal)
			s.Wait()

			s = start(w, "-c")
			s.Await("it must write", "$ echo once >> made", choosing)
			if w.Exists("made") || w.Model.Count() != 1 {
				t.Fatal("it went on without an answer")
			}
			s.Type(up, enter)
			s.Await("Written.", idle)
			if made := w.Read("made"); made != "once\n" {
				t.Errorf("the command left %q", made)
			}
		})
	}
}

func TestAQueuedMessageSurvivesAHangup(t *testing.T) {
	w := world(t, modeltest.Call("bash", args{"command": "sleep 600"}), modeltest.Say("Heard it."))
	s := start(w)
	s.Type("wait", enter)
	s.Await("Running bash")
	s.Type("and then this", enter)
	s.Await("↳ steer and then this")
	s.Signal(syscall.SIGHUP)
	s.Wait()

	start(w, "-c").Await("Heard it.")
	harness.Contains(t, lastPrompt(w.Model.Last()).Text, "and then this")
}
