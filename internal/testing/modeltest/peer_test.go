package modeltest_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// Pi reads these streams with the vendors' own SDKs, so it is an outside judge of them.
func TestPiCompletesAToolTurnOverEachProtocol(t *testing.T) {
	testenv.Need(t, "pi")
	for _, api := range modeltest.APIs() {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			server := modeltest.New(t, modeltest.Replies(
				modeltest.Call("bash", `{"command":"echo one"}`).Call("bash", `{"command":"echo two"}`).Think("Both at once."),
				modeltest.Say("All done ✓").Think("That is all."),
			))
			home := t.TempDir()
			if err := server.WriteModels(home); err != nil {
				t.Fatal(err)
			}
			pi := exec.CommandContext(t.Context(), "pi", "--offline", "--no-session", "--model", modeltest.RouteOf(api), "-p", "go")
			pi.Dir, pi.Env = home, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "PI_CODING_AGENT_DIR=" + home, "PI_TELEMETRY=0"}
			if out, err := pi.CombinedOutput(); err != nil || !strings.Contains(string(out), "All done ✓") {
				t.Fatalf("pi: %v\n%s", err, out)
			}
			last := server.Last()
			if results := last.Results(); len(results) != 2 || !strings.Contains(results[1].Text, "two") {
				t.Errorf("results = %+v", results)
			}
			if got := last.Of(modeltest.Assistant)[0].Thinking; got != "Both at once." || last.System == "" || !last.HasTool("bash") {
				t.Errorf("thinking %q, system %q, tools %v", got, last.System, last.ToolNames())
			}
		})
	}
}
