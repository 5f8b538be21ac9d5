package tui_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAPasteWithoutBracketsIsOneMessage(t *testing.T) {
	for name, pasted := range map[string]string{
		"short":         "first\r!touch ran\rthird\r",
		"several reads": "first\r!touch ran\r" + strings.Repeat("ёжик\tв тумане\r", 400) + "third",
	} {
		t.Run(name, func(t *testing.T) {
			w := world(t, modeltest.Say("Read."))
			s := start(w)
			s.Type(pasted)
			s.AwaitGone(idle)
			s.Type(typedEnter)
			s.Await("Read.")
			want := strings.TrimSpace(strings.ReplaceAll(pasted, "\r", "\n"))
			if got := lastPrompt(w.Model.Last()).Text; got != want || w.Model.Count() != 1 || w.Exists("ran") {
				t.Errorf("%d requests, the last with %q", w.Model.Count(), got)
			}
		})
	}
}

func TestAMessageTypedOnTheDashboardIsSentAndDoesNothingElse(t *testing.T) {
	w := world(t)
	w.Model.SetScript(func(*modeltest.Request) modeltest.Reply { return modeltest.Say("Mending").Stall() })
	s := start(w, "--goal", "Mend the roof")
	s.Await("Mending")
	s.Type(ctrlS)
	s.Await("c clear")
	s.Type("c")
	s.Await("Really clear?", "› No")
	s.Type(enter)
	s.AwaitGone("Really clear?")
	s.Type("can you go on", enter)
	s.Await("steer can you go on", "dsh · goal")
}

func TestCtrlCWorksOnACyrillicLayout(t *testing.T) {
	s := start(world(t))
	// Disambiguated keys (1) with their alternates (4).
	if output := s.Output(); !strings.Contains(output, "\x1b[>5u") && !strings.Contains(output, "\x1b[=5;1u") {
		t.Fatalf("the terminal is not asked for the Latin letters: %q", output)
	}
	s.Type("привет")
	s.Await("привет")
	s.Type("\x1b[1089::99;5u")
	s.Await(idle, "again to quit")
}
