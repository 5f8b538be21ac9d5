// Package programs tests run_code and workflow through the real binary.
package programs

import (
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

type args = map[string]any

func runCode(backend, code string) modeltest.Reply {
	return modeltest.Call("run_code", args{"backend": backend, "code": code, "description": "test"})
}

// inTurn makes the calls one after another, then ends the run.
func inTurn(calls ...modeltest.Reply) modeltest.Script {
	return modeltest.Replies(append(calls, modeltest.Say("finished"))...)
}

// results returns the text of the newest session's tool results.
func results(w *harness.World) []string {
	var texts []string
	for _, e := range w.Entries("message") {
		if e.Get("message.role").Str == "toolResult" {
			texts = append(texts, e.Get("message.content.0.text").Str)
		}
	}
	return texts
}

func events(stdout, kind string) (found []gjson.Result) {
	for line := range strings.Lines(stdout) {
		if e := gjson.Parse(line); e.Get("type").Str == kind {
			found = append(found, e)
		}
	}
	return found
}

func eachBackend(t *testing.T, test func(t *testing.T, backend string, pick func(js, python string) string)) {
	t.Helper()
	t.Parallel()
	for backend, needs := range map[string]string{"js": "bash", "node": "node", "python": "python3"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			testenv.Need(t, needs)
			test(t, backend, func(js, python string) string {
				if backend == "python" {
					return python
				}
				return js
			})
		})
	}
}

// descendants lists the processes below a running pi-dsh, which sit in sessions of their own.
func descendants(w *harness.World, pid int) (found []proc.ID) {
	below := map[string][]string{}
	for line := range strings.Lines(w.Sh("ps -A -o ppid= -o pid=")) {
		pair := strings.Fields(line)
		below[pair[0]] = append(below[pair[0]], pair[1])
	}
	for queue := below[strconv.Itoa(pid)]; len(queue) > 0; queue = append(queue[1:], below[queue[0]]...) {
		n, _ := strconv.Atoi(queue[0])
		found = append(found, proc.Identify(n))
	}
	return found
}
