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
	equal(t, "what is left", w.Expect(0, "-c", "-p", "/unsent").Stdout, "second\n\n/goal finish it --check false\n")

	w.Expect(0, "sessions", "send", id, "go on")
	harness.Contains(t, w.Expect(1, "sessions", "wait", id).Stderr, `2 messages unsent, starting with "second"`)
	w.Expect(0, "sessions", "send", id, "second")
	harness.Contains(t, w.Expect(1, "sessions", "wait", id).Stderr, `1 message unsent, starting with "/goal`)
	equal(t, "messages", userMessages(w), "first, go on, second")
}

func TestPromptsThatAKillLeftAreSentOnlyIfRepeated(t *testing.T) {
	w := newWorld(t, slowAtFirst)
	run := w.Start("-p", "/status", "/new", "first", "second", "third")
	awaitFile(w, "began")
	run.Kill()
	equal(t, "the answer", w.Expect(1, "-c", "-p", "what happened?").Stdout, "Did it.\n")
	w.Expect(0, "-c", "-p", "go on", "second", "third")
	w.Expect(0, "-c", "-p", "more")
	equal(t, "messages", userMessages(w), "first, what happened?, go on, second, third, more")
}

func TestPromptsThatARunLeftStayInTheirSession(t *testing.T) {
	w := newWorld(t, slowAtFirst)
	id := detach(w, "first", "second")
	awaitFile(w, "began")
	w.Expect(0, "sessions", "stop", id)
	w.Expect(0, "-c", "-p", "what happened?", "/new", "other work")
	harness.Lacks(t, w.Model.Last().Text(), "second")
	equal(t, "what is left", w.Expect(0, "--session", id, "-p", "/unsent").Stdout, "second\n")
}

func TestOnlyADetachedRunKeepsItsPromptsAfterAFailure(t *testing.T) {
	for mode, code := range map[string]int{"-p": 0, "--detach": 1} {
		t.Run(mode, func(t *testing.T) {
			w := newWorld(t, Replies(Fail(400, "the model is retired"), Say("Did it."), Say("Did it.")))
			w.Run(mode, "first", "second")
			w.Expect(1, "sessions", "wait", onlyID(w))
			w.Expect(code, "-c", "-p", "go on")
			w.Expect(0, "-c", "-p", "/unsent clear", "more")
			equal(t, "messages", userMessages(w), "first, go on, more")
		})
	}
}

func TestARefusedPromptIsNotKept(t *testing.T) {
	w := newWorld(t, Always(Say("Did it.")))
	id := detach(w, "first", "/plan approve", "second")
	harness.Contains(t, w.Expect(1, "sessions", "wait", id).Stderr, "no plan yet")
	equal(t, "what is left", w.Expect(0, "-c", "-p", "/unsent").Stdout, "second\n")
}

func TestOpeningASessionSendsNoStoredPrompt(t *testing.T) {
	w := newWorld(t, Always(Say("Did it.")))
	stored, err := os.ReadFile("testdata/unsent.jsonl")
	w.Must(err)
	w.Write("../old.jsonl", strings.Replace(string(stored), "/project", w.Workspace, 1))
	s := w.TUI("--session", w.Path("../old.jsonl"))
	s.Await("3 messages unsent")
	s.Type("go on", harness.Enter)
	s.Await("Did it.")
	w.Expect(1, "sessions", "wait", w.Path("../old.jsonl"))
	s.Type(harness.CtrlD)
	equal(t, "exit code", s.Wait().Code, 1)
	equal(t, "requests", len(w.Model.Requests()), 1)
	harness.Lacks(t, w.Model.Last().Text(), "then test it")
}
