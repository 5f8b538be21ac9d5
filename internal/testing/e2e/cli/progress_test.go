package cli_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestALogGetsALineForEachStepUnlessTheRunIsQuiet(t *testing.T) {
	t.Parallel()
	step, done := modeltest.Call("bash", map[string]string{"command": "true"}), modeltest.Say("Done.")
	w := harness.New(t, modeltest.Replies(step, done, step, done))
	if exit := w.Expect(0, "-p", "go"); exit.Stderr != "· bash true\n" || exit.Stdout != "Done.\n" {
		t.Errorf("stderr is %q, and stdout %q", exit.Stderr, exit.Stdout)
	}
	if exit := w.Expect(0, "-p", "--quiet", "go"); exit.Stderr != "" {
		t.Errorf("a quiet run wrote %q", exit.Stderr)
	}
}
