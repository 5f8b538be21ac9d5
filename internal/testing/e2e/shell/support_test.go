package shell

import (
	"context"
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// call holds the arguments of every tool that these tests use.
type call struct {
	Command       string  `json:"command,omitempty"`
	Description   string  `json:"description,omitempty"`
	Timeout       float64 `json:"timeout,omitempty"`
	Workdir       string  `json:"workdir,omitempty"`
	Background    bool    `json:"run_in_background,omitempty"`
	NotifyOn      string  `json:"notify_on,omitempty"`
	Permissions   string  `json:"sandbox_permissions,omitempty"`
	Justification string  `json:"justification,omitempty"`

	Job       string `json:"job_id,omitempty"`
	Wait      bool   `json:"wait,omitempty"`
	TimeoutMs int    `json:"timeout_ms,omitempty"`
	Reason    string `json:"reason,omitempty"`

	Path    string `json:"path,omitempty"`
	Content string `json:"content,omitempty"`
}

// untilGo is a script that waits for the test to make the file "go".
const untilGo = "until [ -e go ]; do sleep 0.05; done; "

// newWorld makes a world whose jobs end with the test.
func newWorld(t *testing.T, replies ...modeltest.Reply) *harness.World {
	t.Parallel()
	w := harness.New(t, modeltest.Always(modeltest.Say("noted")))
	if len(replies) > 0 {
		w.Model.SetScript(modeltest.Replies(replies...))
	}
	t.Cleanup(func() {
		for _, left := range leftovers(w) {
			_ = left.Kill("the test ended", 0)
		}
	})
	return w
}

func leftovers(w *harness.World) []jobs.Leftover { return jobs.Leftovers(roster.JobsDir(w.AgentDir)) }

func useWith(ctx context.Context, live *harness.Live, tool string, args call) string {
	encoded, _ := json.Marshal(args)
	return live.Session().CallTool(ctx, nil, tool, encoded).Content.Text()
}

// use calls a tool through the pipeline, without the model.
func use(live *harness.Live, tool string, args call) string {
	return useWith(context.Background(), live, tool, args)
}

// results returns all the tool results that the model was last sent.
func results(w *harness.World) []string {
	var texts []string
	for _, m := range w.Model.Last().Of(modeltest.ToolResult) {
		texts = append(texts, m.Text)
	}
	return texts
}

func equal(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// awaitPID waits for a script to write a process id to the file "pid".
func awaitPID(w *harness.World) proc.ID {
	w.T.Helper()
	var pid int
	harness.Eventually(w.T, "the command to start", func() bool {
		data, _ := os.ReadFile(w.Path("pid"))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(data)))
		return pid > 0
	})
	return proc.Identify(pid)
}
