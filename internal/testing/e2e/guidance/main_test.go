// Package guidance_test checks what the model is told besides the user's words.
package guidance_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

type args = map[string]any

func bash(command string) Reply { return Call("bash", args{"command": command}) }

func read(path string) Reply { return Call("read", args{"path": path}) }

func shell(w *harness.World, script string) {
	w.T.Helper()
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir, cmd.Env = w.Workspace, w.Env
	if out, err := cmd.CombinedOutput(); err != nil {
		w.T.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// summarising answers requests for a summary, and gives the replies in order to all others.
func summarising(replies ...Reply) Script {
	rest := Replies(replies...)
	return func(r *Request) Reply {
		if r.AsksForSummary() {
			return Summary("A summary.")
		}
		return rest(r)
	}
}

func occurs(t *testing.T, times int, r *Request, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if n := strings.Count(r.Text(), part); n != times {
			t.Errorf("%q occurs %d times, want %d, in:\n%s", part, n, times, r.Text())
		}
	}
}

func prefixHolds(t *testing.T, requests []*Request) {
	t.Helper()
	for i := 1; i < len(requests); i++ {
		if err := requests[i].Extends(requests[i-1]); err != nil {
			t.Errorf("request %d: %v", i, err)
		}
	}
}
