package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestWaysToChooseASession(t *testing.T) {
	w := agreeable(t)
	w.Expect(0, "--session-id", "apple-1", "--model", "scripted/other", "said-apple")
	w.Expect(0, "--session-id", "apricot-1", "said-apricot")
	remembers := func(want, not string, args ...string) {
		t.Helper()
		w.Expect(0, append(args, "again")...)
		harness.Contains(t, lastRequest(w).Text(), want)
		harness.Lacks(t, lastRequest(w).Text(), not)
	}
	remembers("said-apricot", "said-apple", "-c")
	remembers("said-apple", "said-apricot", "--session", "app")
	if lastRequest(w).Model != "other" {
		t.Error("the session's model was not restored")
	}
	remembers("said-apple", "said-apricot", "-c")
	remembers("said-apricot", "said-apple", "--session-id", "apricot-1")
	harness.Contains(t, w.Expect(2, "--session", "ap", "hi").Stderr, "apple-1", "apricot-1")

	apple := w.Sessions()[0]
	before := w.Read(apple)
	remembers("said-apple", "said-apricot", "--no-session", "--session", apple)
	remembers("said-apple", "said-apricot", "--fork", "apple", "--session-id", "copy")
	w.Expect(2, "--fork", "apple", "--session-id", "copy", "hi")
	if w.Read(apple) != before || len(w.Sessions()) != 3 {
		t.Errorf("the source changed, or the sessions are %v", w.Sessions())
	}
	w.Expect(0, "--export", "copy", "out.html")
	harness.Contains(t, w.Read("out.html"), "said-apple")
}

func TestSessionsBelongToTheirFolder(t *testing.T) {
	w := agreeable(t)
	shared := filepath.Join(w.Home, "shared")
	w.Expect(0, "--session-dir", shared, "said-shared")
	w.Expect(0, "--session-id", "first", "said-first")
	w.Workspace = w.Home
	harness.Contains(t, w.Expect(0, "--session-dir", shared, "-c", "hi").Stderr, "no session to continue")
	harness.Lacks(t, lastRequest(w).Text(), "said-")
	harness.Contains(t, w.Expect(2, "--session", "first", "hi").Stderr, "--fork first")
	w.Expect(0, "--fork", "first", "hi")
	harness.Contains(t, lastRequest(w).Text()+lastRequest(w).System, "said-first", "Working folder: "+w.Home)
}

// The scripted server refuses a history in which a call has no result.
func TestKilledInMidBatchThenContinued(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(
		modeltest.Call("bash", `{"command":"echo ran >> count; for i in $(seq 600); do [ -e wait ] || break; sleep 0.1; done"}`).Call("ls", `{}`),
		modeltest.Say("Back.")))
	w.Write("wait", "")
	p := w.Start("-p", "said-first")
	harness.Eventually(t, "the command", func() bool { return w.Exists("count") })

	harness.Contains(t, w.Expect(1, "-c", "second writer").Stderr, "another process", "--fork")
	p.Kill()
	w.Must(os.Remove(w.Path("wait")))
	w.Expect(0, "-c", "go on")
	harness.Contains(t, lastRequest(w).Text(), "said-first", "interrupted")
	harness.Lacks(t, lastRequest(w).Text(), "second writer")
	if w.Read("count") != "ran\n" {
		t.Error("the command ran again")
	}
}

func TestATornWriteCostsOnlyItsRecord(t *testing.T) {
	w := agreeable(t)
	w.Expect(0, "said-first")
	path := w.Sessions()[0]
	whole := w.Read(path)
	w.Write(path, whole[:len(whole)-40])
	harness.Contains(t, w.Expect(0, "-c", "said-second").Stderr, "cut short")
	w.Expect(0, "-c", "said-third")
	harness.Contains(t, lastRequest(w).Text(), "said-first", "said-second", "said-third")
}

func TestOlderFormatsOpen(t *testing.T) {
	w := agreeable(t)
	for _, name := range []string{"version1.jsonl", "version2.jsonl"} {
		fixture, err := os.ReadFile(filepath.Join("testdata", name))
		w.Must(err)
		w.Write(name, string(fixture))
		for _, flag := range []string{"--fork", "--session", "--session"} {
			w.Expect(0, flag, name, "go on")
			harness.Contains(t, lastRequest(w).Text(), "the summary", "kept question", "from a hook")
			harness.Lacks(t, lastRequest(w).Text(), "summarised question")
		}
		if strings.Contains(name, "1") && w.Read(name+".v1") != string(fixture) {
			t.Error("the original was not kept")
		}
	}
}
