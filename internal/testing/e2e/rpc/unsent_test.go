package rpc_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestNoRunSettlesWellWhileAKilledRunsPromptsAreUnsent(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Always(modeltest.Say("…").Stall()))
	run := w.Start("-p", "first", "second")
	harness.Eventually(t, "the request", func() bool { return w.Model.Count() == 1 })
	run.Kill()
	w.Model.SetScript(modeltest.Always(modeltest.Say("Did it.")))
	for _, tt := range []struct {
		message string
		code    int
	}{{"go on", 1}, {"second", 0}} {
		c := connect(w, "-c")
		c.call(`"type":"prompt","message":"` + tt.message + `"`)
		failure := c.await(`type=="agent_settled"`).Get("errorMessage")
		w.Must(c.stdin.Close())
		if code := c.Wait().Code; code != tt.code || failure.Exists() != (tt.code != 0) {
			t.Errorf("after %q: exit %d, errorMessage %q", tt.message, code, failure)
		}
	}
}
