// Package detach_test runs sessions that outlive their terminal, through the real binary.
package detach_test

import (
	"context"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/host/socket"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

type args = map[string]any

// slowWork shows that it has begun, and ends when the test lets it.
const slowWork = "echo once >> began; until test -e go; do sleep 0.05; done; touch done"

func bash(command string) Reply { return Call("bash", args{"command": command}) }

func escalate() Reply {
	return Call("bash", args{"command": "echo once >> made", "sandbox_permissions": "danger-full-access", "justification": "it must write"})
}

// newWorld has a notifyCommand that appends to a file, and leaves no host behind.
func newWorld(t *testing.T, script Script) *harness.World {
	t.Helper()
	t.Parallel()
	w := harness.New(t, script)
	w.Configure(`{"notifyCommand": "echo \"$PI_DSH_EVENT $PI_DSH_EXIT_CODE $PI_DSH_MESSAGE\" >> notified"}`)
	t.Cleanup(func() {
		for _, file := range w.Sessions() {
			if status, err := socket.Probe(context.Background(), file); err == nil {
				proc.Identify(status.PID).Stop(harness.Patience)
			}
		}
	})
	return w
}

// goalWorld has a model that does slowWork, completes its goal and says so.
func goalWorld(t *testing.T) *harness.World {
	t.Helper()
	w := newWorld(t, nil)
	w.Model.SetScript(func(r *Request) Reply {
		goals := w.Entries("pi-dsh/goal")
		switch g := goals[len(goals)-1].Get("data"); {
		case r.HasTool("structured_output"):
			return Call("structured_output", args{"verdict": "accept", "gaps": []string{}})
		case g.Get("status").Str == "complete":
			return Say("All finished.")
		case !w.Exists("done"):
			return bash(slowWork)
		default:
			return Call("update_goal", args{"goal_id": g.Get("id").Str, "revision": g.Get("revision").Int(), "action": "complete"})
		}
	})
	return w
}

// check counts its runs outside the workspace.
const check = "echo ran >> ../checks; test -e done"

func detach(w *harness.World, flags ...string) (id string) {
	w.T.Helper()
	id = strings.TrimSuffix(w.Expect(0, append([]string{"--detach"}, flags...)...).Stdout, "\n")
	equal(w.T, "stdout", id, onlyID(w))
	return id
}

func onlyID(w *harness.World) string { return w.Entries("session")[0].Get("id").Str }

func listed(w *harness.World) gjson.Result {
	return gjson.Get(w.Expect(0, "sessions", "list", "--json").Stdout, "0.live")
}

func hostOf(w *harness.World) proc.ID {
	w.T.Helper()
	status, err := socket.Probe(w.T.Context(), w.Sessions()[0])
	w.Must(err)
	return proc.Identify(status.PID)
}

func awaitExit(w *harness.World, host proc.ID) {
	w.T.Helper()
	harness.Eventually(w.T, "the host's exit", func() bool { return !host.Alive() })
}

func kill(w *harness.World, host proc.ID) {
	w.T.Helper()
	w.Must(syscall.Kill(host.PID, syscall.SIGKILL))
	awaitExit(w, host)
}

func awaitFile(w *harness.World, name string) {
	w.T.Helper()
	harness.Eventually(w.T, name, func() bool { return w.Exists(name) })
}

func awaitNotice(w *harness.World, part string) string {
	w.T.Helper()
	path := filepath.Join(w.AgentDir, "notified")
	harness.Eventually(w.T, "a notice of "+part, func() bool { return w.Exists(path) && strings.Contains(w.Read(path), part) })
	return w.Read(path)
}

// finishGoal lets slowWork end, and expects what print mode would have done.
func finishGoal(w *harness.World) {
	w.T.Helper()
	host := hostOf(w)
	w.Write("go", "")
	exit := w.Expect(0, "sessions", "wait", onlyID(w))
	equal(w.T, "answer", exit.Stdout, "All finished.\n")
	harness.Contains(w.T, exit.Stderr, "Receipt: goal complete")
	equal(w.T, "runs of the command", w.Read("began"), "once\n")
	equal(w.T, "runs of the check", w.Read("../checks"), "ran\nran\n")
	awaitExit(w, host)
	equal(w.T, "notices", awaitNotice(w, "end"), "end 0 The detached run has ended: done\n")
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
