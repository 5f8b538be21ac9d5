package lsp_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

type args = map[string]any

func read(path string) modeltest.Reply { return modeltest.Call("read", args{"path": path}) }

func bash(command string) modeltest.Reply { return modeltest.Call("bash", args{"command": command}) }

func write(path, content string) modeltest.Reply {
	return modeltest.Call("write", args{"path": path, "content": content})
}

func edit(path, old, updated string) modeltest.Reply {
	return modeltest.Call("edit", args{"path": path, "edits": []args{{"oldText": old, "newText": updated}}})
}

func ask(action, path string, line int, symbol string) modeltest.Reply {
	return modeltest.Call("lsp", args{"action": action, "path": path, "line": line, "symbol": symbol})
}

// step is a call, with what its result must and must not hold.
type step struct {
	call       modeltest.Reply
	has, lacks []string
}

func parts(list ...string) []string { return list }

func newWorld(t *testing.T, script modeltest.Script) *harness.World {
	w := harness.New(t, script)
	w.EnableLanguageServers()
	w.Env = append(w.Env, "GOPROXY=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0")
	for _, settings := range []string{".config", "Library/Application Support"} {
		w.Write(filepath.Join(w.Home, settings, "go", "telemetry", "mode"), "off")
	}
	return w
}

// world has a model that makes the steps' calls. Its play runs the binary and checks each result.
func world(t *testing.T, steps ...step) (w *harness.World, play func(flags ...string) harness.Exit) {
	var replies []modeltest.Reply
	for _, s := range steps {
		replies = append(replies, s.call)
	}
	w = newWorld(t, modeltest.Replies(append(replies, modeltest.Say("Done."))...))
	return w, func(flags ...string) harness.Exit {
		t.Helper()
		exit := w.Expect(0, append(flags, "-p", "work")...)
		var results []string
		for _, entry := range w.Entries("message") {
			if entry.Get("message.role").Str == "toolResult" {
				results = append(results, entry.Get("message.content.0.text").Str)
			}
		}
		if len(results) != len(steps) {
			t.Fatalf("%d results for %d calls: %q", len(results), len(steps), results)
		}
		for i, s := range steps {
			t.Logf("step %d: %s", i, results[i])
			harness.Contains(t, results[i], s.has...)
			harness.Lacks(t, results[i], s.lacks...)
		}
		return exit
	}
}

// script saves a shell script in the home folder, and returns its path.
func script(w *harness.World, body string) string {
	path := filepath.Join(w.Home, "server")
	w.Write(path, "#!/bin/sh\n"+body+"\n")
	w.Must(os.Chmod(path, 0o755))
	return path
}
