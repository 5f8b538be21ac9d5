package tui_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAPlanIsSentBackWithFeedbackAndThenApproved(t *testing.T) {
	w := world(t,
		modeltest.Call("exit_plan_mode", args{"plan": "# Long plan\n\n" + numbered("- step %d.", 60)}),
		modeltest.Call("exit_plan_mode", args{"plan": "# Short plan"}),
		modeltest.Say("Starting."),
	)
	s := start(w)
	s.Type("/plan", enter)
	s.Await("dsh · plan")
	harness.Lacks(t, ansi.Strip(s.Output()), "\a")
	s.Type("think", enter)
	harness.Lacks(t, s.Await("Long plan", "step 1.", choosing), "step 60.")
	harness.Eventually(t, "the bell", func() bool { return strings.Contains(ansi.Strip(s.Output()), "\a") })
	s.Type(strings.Repeat(harness.PageDown, 4))
	s.Await("step 60.")
	s.Type(down, enter, "fewer steps", enter)
	harness.Contains(t, awaitRequest(w, 2).Text(), "fewer steps")
	s.Await("Short plan", choosing)
	s.Type(enter)
	harness.Lacks(t, s.Await("! exit_plan_mode", "Short plan", "Starting.", idle), "dsh · plan", "Long plan")
}

func TestTypingNeverAnswersAnEscalationWhichShowsTheExactCommand(t *testing.T) {
	release := make(chan struct{})
	w := world(t,
		modeltest.Call("bash", args{"command": "touch made #\x1b[2K\r\u202eharmless", "sandbox_permissions": "danger-full-access", "justification": "it must write"}).After(release),
		modeltest.Say("Written."),
	)
	s := start(w, "--sandbox", "read-only")
	s.Type("write", enter)
	awaitRequest(w, 1)
	s.Type("yes ")
	s.Await("│ ❯ yes")
	close(release)
	s.Until("the question", func(text string) bool {
		s.Type("y")
		return strings.Contains(text, "it must write")
	})
	s.Type("es", typedEnter, "y", enter)
	screen := s.Await(`$ touch made #‹\x1b›[2K‹\r›‹\u202e›harmless`, choosing)
	harness.Lacks(t, screen, "› Yes", "› No")
	s.Type(enter, "y", down)
	s.Await("› Yes")
	if w.Exists("made") || w.Model.Count() != 1 {
		t.Fatal("a typed key answered the question")
	}
	s.Type(enter)
	s.Await("Written.", "❯ yes y")
	if !w.Exists("made") {
		t.Error("the approved command did not run")
	}
}

func TestAProjectIsTrustedOnlyOnceTheUserSaysSo(t *testing.T) {
	w := world(t, modeltest.Say("one"), modeltest.Say("two"))
	w.Write(".pi/APPEND_SYSTEM.md", "Speak like a pirate.")
	s := w.TUI()
	s.Await("Trust", "APPEND_SYSTEM.md", choosing)
	s.Type(down, down, enter)
	say(s, "hello", "one")
	harness.Lacks(t, string(w.Model.Last().Body), "pirate")

	s.Type("/trust", enter)
	s.Await("Never trust it", choosing)
	s.Type(enter)
	s.Await("Saved.")
	s.Type("/reload", enter)
	s.Await("Reloaded")
	say(s, "again", "two")
	harness.Contains(t, string(w.Model.Last().Body), "pirate")
}

func TestAFirstStartLeadsToAKeyAndAModel(t *testing.T) {
	w := world(t, modeltest.Say("OK"))
	w.Must(os.RemoveAll(w.AgentDir))
	w.Write(filepath.Join(w.AgentDir, "models.json"), `{"providers":{"deepseek":{"baseUrl":"`+w.Model.HostURL("deepseek")+`"}}}`)
	s := w.TUI()
	s.Await("No model is set up", "Provider")
	s.Type(escape)
	s.Await(idle)
	s.Type("hello", enter)
	s.Await("Provider")
	s.Type("deepseek", enter)
	s.Await("API key for DeepSeek", writing)
	s.Type(paste(" sk-very-secret\n"), enter)
	s.Await("Saved the key", "it works", "› deepseek/")
	s.Type(enter)
	s.Await("also for new sessions")

	auth := filepath.Join(w.AgentDir, "auth.json")
	harness.Contains(t, w.Read(auth), `"sk-very-secret"`)
	harness.Contains(t, w.Read(filepath.Join(w.AgentDir, "settings.json")), "deepseek")
	harness.Lacks(t, s.Output(), "very-secret")
	if info, err := os.Stat(auth); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("auth.json: %v, %v", info, err)
	}
	s.Await("❯ hello")
	s.Type(ctrlU, "/logout deepseek", enter)
	s.Await("Removed the saved key")
	harness.Lacks(t, w.Sh("cat $(find ~ -type f)"), "very-secret")
}
