// Package extensions tests that Pi's extensions run unmodified. Pi's own
// examples are read from the `pi` on PATH.
package extensions

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/project/packages"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

type args = map[string]any

var (
	say  = modeltest.Say
	call = modeltest.Call
)

func bash(command string) modeltest.Reply { return call("bash", args{"command": command}) }

// newWorld makes a world whose model gives each reply once.
func newWorld(t testing.TB, replies ...modeltest.Reply) *harness.World {
	t.Helper()
	testenv.Need(t, "node")
	testenv.Need(t, "pi")
	return harness.New(t, modeltest.Replies(replies...))
}

func example(name string) string {
	return filepath.Join(packages.InstalledPi(), "examples", "extensions", name)
}

// install saves one of the user's own extensions, given its factory's body.
func install(w *harness.World, name, body string) string {
	path := filepath.Join(w.AgentDir, "extensions", name)
	w.Write(path, `import { appendFileSync } from "node:fs";
const note = (line: unknown) => appendFileSync("notes", (typeof line === "string" ? line : JSON.stringify(line)) + "\n");
const text = (text: string) => ({ content: [{ type: "text", text }], details: {} });
const none = { type: "object", properties: {} };
export default function (pi: any) {
`+body+"\n}\n")
	return path
}

// notes returns what installed extensions have passed to note().
func notes(w *harness.World) string {
	data, _ := os.ReadFile(w.Path("notes"))
	return string(data)
}

func open(w *harness.World, explicit ...string) *harness.Live {
	return w.Open(roster.Options{Extensions: explicit, Offline: true})
}

// answering makes a person who gives the same answer to every question.
func answering(text string) harness.AskFunc {
	return func(context.Context, api.Question) (api.Answer, error) {
		return api.Answer{OK: true, Text: text}, nil
	}
}

// lastResult is the text of the newest tool result that the model has seen.
func lastResult(w *harness.World) string {
	results := w.Model.Last().Of(modeltest.ToolResult)
	if len(results) == 0 {
		w.T.Fatalf("the model saw no tool result:\n%s", w.Model.Last().Text())
	}
	return results[len(results)-1].Text
}
