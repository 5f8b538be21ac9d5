package tui_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestSettingsAreChangedFromAList(t *testing.T) {
	w := world(t)
	s := start(w)
	s.Type("/settings", enter)
	s.Await("Colours: auto")
	s.Type(enter)
	s.Await("› auto")
	s.Type(down, down, enter)
	s.Await("Colours: light")
	s.Type(down, enter)
	s.Await("Hide the model's thinking: true")
	s.Type(escape)
	s.Await("theme is light", "hideThinkingBlock is true")
	harness.Contains(t, w.Read(w.AgentDir+"/settings.json"), `"theme": "light"`, `"hideThinkingBlock": true`, "defaultModel")
}

func TestTheListOfSessionsSearchesWhatWasSaid(t *testing.T) {
	w := world(t, modeltest.Say("Plant a Quince tree."), modeltest.Say("Boil it."))
	w.Expect(0, "-p", "the garden")
	w.Expect(0, "-p", "the kitchen")
	s := start(w)
	s.Type("/resume", enter)
	s.Await("the garden", "the kitchen")
	s.Type("quince")
	harness.Lacks(t, s.Await("a quince tree.", "1/1"), "the kitchen")
	s.Type(enter)
	s.Await("Plant a Quince tree.")
	s.Type("/resume BOIL", enter)
	s.Await("Sessions with BOIL", "the kitchen")
	s.Type(enter)
	s.Await("Boil it.")
}
