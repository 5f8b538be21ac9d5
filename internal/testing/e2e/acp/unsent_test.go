package acp_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestATurnDoesNotEndWellWhileAKilledRunsPromptsAreUnsent(t *testing.T) {
	inBothVersions(t, func(t *testing.T, version int) {
		w := harness.New(t, model.Always(model.Say("…").Stall()))
		run := w.Start("-p", "first", "second", "third")
		harness.Eventually(t, "the request", func() bool { return w.Model.Count() == 1 })
		run.Kill()
		w.Model.SetScript(model.Always(model.Say("Did it.")))
		e := connect(w, version)
		e.reopen(w.Entries("session")[0].Get("id").Str)
		harness.Contains(t, e.begin("go on")(), "error", "2 messages unsent", "/unsent clear")
		harness.Contains(t, e.transcript(), "Did it.")
		e.say("/unsent")
		harness.Contains(t, e.begin("second")(), "error", "1 message unsent")
		e.say("/unsent clear")
		e.say("more")
	})
}
