package cli_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func runPi(w *harness.World, args ...string) string {
	w.T.Helper()
	exit := w.Launch(w.Command(testenv.Need(w.T, "pi"), args...)).Wait()
	if exit.Code != 0 {
		w.T.Fatalf("pi: %+v", exit)
	}
	return exit.Stdout
}

func TestASessionGoesThroughPiAndBack(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "pi")
	w := harness.New(t, modeltest.Replies(
		modeltest.Call("todo_write", `{"todos":[{"content":"Paint the shed","status":"pending"}]}`).Think("first-thought"), modeltest.Say("ours-1"), modeltest.Say("The shed has to wait."),
		modeltest.Call("bash", `{"command":"echo pi-$((6*7))"}`).Think("pi-thought"), modeltest.Say("pis-2"),
		modeltest.Say("ours-3")))
	w.Expect(0, "-n", "Shed", "-p", "said-1")
	ours := w.Read(w.Sessions()[0])

	runPi(w, "-c", "-p", "said-2")
	harness.Contains(t, lastRequest(w).Text(), "said-1", "ours-1")
	harness.Contains(t, string(lastRequest(w).Body), "first-thought", "Paint the shed")
	both := w.Read(w.Sessions()[0])

	exit := w.Expect(0, "-c", "-p", "said-3", "/name", "/dsh")
	harness.Contains(t, lastRequest(w).Text(), "said-1", "ours-1", "said-2", "pi-42", "pis-2")
	harness.Contains(t, string(lastRequest(w).Body), "first-thought", "pi-thought")
	harness.Contains(t, exit.Stdout, "ours-3", "Name: Shed", "Paint the shed")
	if len(w.Sessions()) != 1 || exit.Stderr != "Still open: Paint the shed\n" || !strings.HasPrefix(both, ours) || !strings.HasPrefix(w.Read(w.Sessions()[0]), both) {
		t.Errorf("the file did not just grow: %v, %s", w.Sessions(), exit.Stderr)
	}
}

// shapes names each event with its keys, without repeats and without the messages that carry each program's own prompt.
func shapes(t *testing.T, stream string) (list []string) {
	t.Helper()
	keys := func(object gjson.Result) string { return strings.Join(slices.Sorted(maps.Keys(object.Map())), ",") }
	for line := range strings.Lines(stream) {
		if !gjson.Valid(line) {
			t.Fatalf("not JSON: %s", line)
		}
		e := gjson.Parse(line)
		role, delta := e.Get("message.role").Str, e.Get("assistantMessageEvent")
		if role != "system" && role != "custom" {
			list = append(list, strings.Join([]string{e.Get("type").Str, role, keys(e), delta.Get("type").Str, keys(delta)}, " "))
		}
	}
	return slices.Compact(list)
}

func TestTheJSONStreamHasPisShape(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "pi")
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		if r.Step() == 0 {
			return modeltest.Call("read", `{"path":"a.txt"}`)
		}
		return modeltest.Say("Done.")
	})
	w.Write("a.txt", "text")
	ours, pis := shapes(t, w.Expect(0, "--mode", "json", "hi").Stdout), shapes(t, runPi(w, "--mode", "json", "hi"))
	if !slices.Equal(ours, pis) {
		t.Errorf("ours:\n%s\n\nPi's:\n%s", strings.Join(ours, "\n"), strings.Join(pis, "\n"))
	}
}
