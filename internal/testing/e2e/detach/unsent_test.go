package detach_test

import (
	"os"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// slowAtFirst does slowWork in its first reply, and only talks after that.
func slowAtFirst(r *Request) Reply {
	if r.N == 1 {
		return bash(slowWork)
	}
	return Say("Did it.")
}

func userMessages(w *harness.World) string {
	var said []string
	for _, e := range w.Entries("message") {
		if e.Get("message.role").Str == "user" {
			said = append(said, e.Get("message.content.0.text").Str)
		}
	}
	return strings.Join(said, ", ")
}

func TestAKillLosesNoLaterPrompt(t *testing.T) {
	w := newWorld(t, slowAtFirst)
	id := detach(w, "first", "second", "/goal finish it --check false")
	awaitFile(w, "began")
	kill(w, hostOf(w))
	w.Expect(0, "-c", "-p", "/status")
	equal(t, "what a command alone has sent", userMessages(w), "first")

	w.Expect(0, "sessions", "send", id, "go on")
	harness.Contains(t, w.Expect(3, "sessions", "wait", id).Stderr, "the goal is paused")
	equal(t, "messages", userMessages(w), "first, go on, second")
}

func TestPromptsThatAKillLeftAreSentOnce(t *testing.T) {
	w := newWorld(t, slowAtFirst)
	run := w.Start("-p", "/status", "/new", "first", "second", "third")
	awaitFile(w, "began")
	run.Kill()
	w.Expect(0, "-c", "-p", "go on", "second")
	w.Expect(0, "-c", "-p", "more")
	equal(t, "messages", userMessages(w), "first, go on, second, third, more")
}

func TestOnlyADetachedRunKeepsItsPromptsAfterAFailure(t *testing.T) {
	for mode, want := range map[string]string{"-p": "first, go on", "--detach": "first, go on, second"} {
		t.Run(mode, func(t *testing.T) {
			w := newWorld(t, Replies(Fail(400, "the model is retired"), Say("Did it."), Say("Did it.")))
			w.Run(mode, "first", "second")
			w.Expect(1, "sessions", "wait", onlyID(w))
			w.Expect(0, "-c", "-p", "go on")
			equal(t, "messages", userMessages(w), want)
		})
	}
}

func TestARefusedPromptIsNotSentAgain(t *testing.T) {
	w := newWorld(t, Always(Say("Did it.")))
	id := detach(w, "first", "/plan approve", "second")
	harness.Contains(t, w.Expect(1, "sessions", "wait", id).Stderr, "no plan yet")
	w.Expect(0, "-c", "-p", "go on")
	equal(t, "messages", userMessages(w), "first, go on, second")
}

func TestTheTUIQueuesStoredPromptsUpToACommand(t *testing.T) {
	w := newWorld(t, Always(Say("Did it.")))
	stored, err := os.ReadFile("testdata/unsent.jsonl")
	w.Must(err)
	w.Write("../old.jsonl", strings.Replace(string(stored), "/project", w.Workspace, 1))
	s := w.TUI("--session", w.Path("../old.jsonl"))
	s.Await("Did it.", "/plan", "then ship it")
	harness.Contains(t, w.Model.Last().Text(), "then test it")
	harness.Lacks(t, w.Model.Last().Text(), "/plan", "then ship it")
}
