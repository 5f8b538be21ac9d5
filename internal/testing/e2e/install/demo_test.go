package install

import (
	"os"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestDemoMeetsItsGoalAndLeavesNothing(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies())
	w.Configure("the user's own set-up is not read")
	onlyBash(t, w)
	temp := t.TempDir()
	w.Env = append(w.Env, "TMPDIR="+temp)

	screen := w.TUI("demo", "--fast")
	screen.Await("The check passed and the audit accepted", "goal complete", "(scripted)")
	screen.Type(harness.CtrlD)
	if exit := screen.Wait(); exit.Code != 0 {
		t.Errorf("exit code %d", exit.Code)
	}
	screen.Until("the transcript", func(string) bool { return strings.Contains(screen.Output(), "Not complete") })
	for _, dir := range []string{temp, w.Workspace} {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("left in %s: %v, %v", dir, left, err)
		}
	}
	if len(w.Sessions()) > 0 {
		t.Error("a session was saved in the user's folder")
	}
}
