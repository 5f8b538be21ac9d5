package extensions

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

// started opens the TUI and waits until the extensions have had their session_start.
func started(w *harness.World, examples ...string) *harness.Screen {
	install(w, "z-ready.ts", `pi.on("session_start", (_, ctx) => ctx.ui.setStatus("ready", "extensions ready"))`)
	var flags []string
	for _, name := range examples {
		flags = append(flags, "-e", example(name))
	}
	s := w.TUI(flags...)
	s.Await("extensions ready")
	return s
}

func TestNativeDialogsWidgetsAndShortcuts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("sudo() { touch allowed; }; sudo"), say("all done"))
	install(w, "keys.ts", `
		pi.registerShortcut("ctrl+alt+y", { handler: ({ ui }) => { ui.setEditorText(ui.getEditorText() + " and more"); ui.setTitle("a title"); process.stdout.write("\x1b]777;notify;Pi;Look\x07"); ui.notify("pressed \x1b]52;c;aGk=\x07it") } });
		pi.on("session_start", (_, { ui }) => ui.onTerminalInput((data) => ({ consume: data === "~" })));`)
	s := started(w, "permission-gate.ts", "widget-placement.ts")
	s.Await("Above editor widget", "Below editor widget")
	s.Type("g~o", "\x1b\x19")
	s.Await("go and more", "pressed it")
	// An alert starts by asking the terminal which notifications it supports.
	harness.Eventually(t, "the alert", func() bool { return strings.Contains(s.Output(), "\x1b]99;") })
	s.Type(harness.Enter)
	s.Await("Dangerous command", "Allow?", "Yes", "enter confirm")
	s.Type(harness.Enter)
	s.Await("all done")
	harness.Contains(t, s.Output(), "a title")
	harness.Lacks(t, s.Output(), "]52;")
	if !w.Exists("allowed") {
		t.Error(lastResult(w))
	}
}

func TestComponentsOverlaysAndRenderers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("question", args{"question": "Tea or coffee?", "options": []args{{"label": "tea"}, {"label": "coffee"}}}), say("noted"))
	s := started(w, "question.ts", "overlay-test.ts", "message-renderer.ts", "entry-renderer.ts", "custom-footer.ts")
	s.Type("go", harness.Enter)
	s.Await("> 1. tea")
	s.Type(harness.Down)
	s.Await("> 2. coffee")
	s.Type(harness.Enter)
	s.Await("noted", "Options: 1. tea", "✓ 2. coffee")
	harness.Contains(t, lastResult(w), "coffee")

	s.Type("/overlay-test", harness.Enter)
	s.Await("Overlay Test")
	s.Type("héllo", harness.Enter)
	s.Await(`Search: "héllo"`)
	s.AwaitGone("Overlay Test")

	s.Type("/status warn low disk", harness.Enter)
	s.Await("[WARN] low disk")
	s.Type("/status-card a card", harness.Enter)
	s.Await("[status] a card")
	s.Type("/footer", harness.Enter)
	s.Await("Custom footer enabled")
	s.AwaitGone("extensions ready")
}

func TestSuggestionsTransformersAndTimedDialogs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("a draft reply"))
	install(w, "extras.ts", `
		pi.registerMarkdownTransformer((markdown) => markdown.replace("draft", "polished"));
		pi.registerCommand("pick", { getArgumentCompletions: () => [{ value: "plum", label: "plum" }], handler: async (fruit, { ui }) => ui.notify(fruit + " " + await ui.confirm("Hurry", "", { timeout: 50 })) });
		pi.on("session_start", (_, { ui }) => ui.addAutocompleteProvider((base) => ({
			...base, getSuggestions: async ([line]) => line.endsWith("#") ? { prefix: "#", items: [{ value: "#42", label: "#42", description: "the ticket" }] } : null,
		})));`)
	s := started(w)
	s.Type("see #")
	s.Await("the ticket")
	s.Type(harness.Tab)
	s.Await("see #42")
	s.Type(harness.Enter)
	s.Await("a polished reply")
	s.Type("/pick ")
	s.Await("plum")
	s.Type(harness.Tab)
	s.Await("/pick plum")
	s.Type(harness.Enter)
	s.Await("plum false")
}

func TestACustomEditor(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("received"))
	s := started(w, "modal-editor.ts")
	s.Await("INSERT")
	s.Type("xhello")
	s.Await("xhello")
	s.Type(harness.Escape)
	s.Await("NORMAL")
	s.Type("0x", harness.Enter)
	s.Await("received")
	if sent := w.Model.Last().Last().Text; sent != "hello" {
		t.Errorf("sent %q", sent)
	}
}

func TestAnInteractiveProgramGetsTheTerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := started(w, "interactive-shell.ts")
	s.Type(`!i printf 'your %s? ' name; read name; echo $name > answer`, harness.Enter)
	s.Await("your name?")
	s.Type("Ada", harness.Enter)
	s.Await("completed successfully")
	if w.Read("answer") != "Ada\n" {
		t.Errorf("it read %q", w.Read("answer"))
	}
}

func TestTheKeysComeBackFromABrokenComponent(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]string{"exits": "process.exit(1)", "spins": "for (;;) {}", "throws": "throw new Error('bad key')"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			install(w, "trap.ts", `pi.registerCommand("trap", { handler: (_, ctx) => ctx.ui.custom(() => ({ render: () => ["inside the trap"], invalidate() {}, handleInput() { `+fault+` } })) })`)
			s := started(w)
			s.Type("/trap", harness.Enter)
			s.Await("inside the trap")
			s.Type(harness.CtrlC)
			s.AwaitGone("inside the trap")
			s.Await("trap.ts")
			s.Type("/reload", harness.Enter)
			s.Await("extensions ready")
		})
	}
}
