package extensions

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func TestAMissingExtensionStopsAHeadlessRun(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ name, extension, settings, told string }{
		{name: "a missing import", extension: `require("left-out")`, told: "Cannot find module 'left-out'"},
		{name: "a file that is gone", settings: `{"extensions": ["gone.ts"]}`, told: "gone.ts, which does not exist"},
		{name: "a package that cannot be installed", settings: `{"packages": ["npm:some-gate"]}`, told: "npm:some-gate was left out"},
		{name: "damaged settings", settings: `{"extensions": ["gate.ts"`, told: "the list of extensions cannot be read"},
		{name: "a name in place of a list", settings: `{"extensions": "gate.ts"}`, told: "must be a list"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, bash("touch ran"), say("done"))
			if tt.extension != "" {
				install(w, "gate.ts", tt.extension)
			} else {
				w.Write(filepath.Join(w.AgentDir, "settings.json"), tt.settings)
			}
			harness.Contains(t, w.Expect(1, "-p", "go").Stderr, tt.told, "--no-extensions")
			if w.Model.Count() > 0 {
				t.Error("the model was asked")
			}
		})
	}
}

func TestAnExtensionThatIsNotOnDiskIsMissing(t *testing.T) {
	t.Parallel()
	const unbuilt = `mkdir -p extensions/gate; echo '{"pi": {"extensions": ["./dist/gate.js"]}}' >extensions/gate/package.json`
	const asPackage = unbuilt + "; mv extensions/gate gate"
	for _, tt := range []struct{ name, setUp, settings, missing string }{
		{"a link to a moved script", "mkdir -p extensions; ln -s ../moved.ts extensions/gate.ts", "", "gate.ts"},
		{"a link to a moved folder", "mkdir -p extensions; ln -s ../moved extensions/gate", "", "gate"},
		{"a link for the whole folder", "rm -rf extensions; ln -s moved extensions", "", "extensions"},
		{"a folder that was not built", unbuilt, "", "gate.js"},
		{"a package that was not built", asPackage, `{"packages": ["./gate"]}`, "gate.js"},
		{"such a package, turned off", asPackage, `{"packages": [{"source": "./gate", "extensions": []}]}`, ""},
		{"such a link, turned off", "mkdir -p extensions; ln -s ../moved.ts extensions/gate.ts", `{"extensions": ["-extensions/gate.ts"]}`, ""},
		{"other links", "mkdir -p extensions; ln -s moved extensions/README.md; ln -s lock 'extensions/.#gate.ts'", "", ""},
		{"a manifest's unused folder", `mkdir kit; echo '{"pi": {"extensions": ["./extensions"]}}' >kit/package.json`, `{"packages": ["./kit"]}`, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, say("done"))
			w.Sh("cd '" + w.AgentDir + "'; " + tt.setUp)
			if tt.settings != "" {
				w.Write(filepath.Join(w.AgentDir, "settings.json"), tt.settings)
			}
			if tt.missing == "" {
				w.Expect(0, "-p", "go")
				return
			}
			harness.Contains(t, w.Expect(1, "-p", "go").Stderr, tt.missing+" cannot be found")
			w.Expect(0, "--no-extensions", "-p", "go")
		})
	}
	w := newWorld(t)
	w.Sh(asPackage)
	harness.Contains(t, w.Expect(2, "--no-extensions", "-e", "./gate", "-p", "go").Stderr, "gate.js cannot be found")
}

func TestTheUserDecidesOnAMissingExtension(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("touch ran"), say("all done"))
	install(w, "gate.ts", `require("left-out")`)
	screen := w.TUI("go")
	screen.Await("Go on without some extensions?", "left-out")
	if w.Model.Count() > 0 {
		t.Error("the model was asked first")
	}
	// A new dialog ignores keys for a moment, in case they were meant for the editor.
	harness.Eventually(t, "the second answer", func() bool {
		if strings.Contains(screen.Text(), "› Go on without") {
			return true
		}
		screen.Type("\x1b[B")
		time.Sleep(300 * time.Millisecond)
		return false
	})
	screen.Type("\r")
	screen.Await("all done")
}

func TestAFailedReloadKeepsTheOldGate(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("touch ran"), say("done"))
	install(w, "gate.ts", `pi.on("tool_call", () => ({ block: true, reason: "not today" }))`)
	live := open(w)
	install(w, "gate.ts", `const = 1`)
	if err := live.Reload(t.Context()); err == nil {
		t.Error("the reload succeeded")
	}
	live.Prompt("go")
	harness.Contains(t, lastResult(w), "not today")
}

func TestOnlyATrustedProjectChoosesWhereSessionsGo(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		flag  string
		saved config.Trust
		moves bool
	}{{"--no-approve", config.Trusted, false}, {"--offline", config.Undecided, false}, {"--approve", config.Undecided, true}, {"--offline", config.Trusted, true}} {
		w := newWorld(t, say("done"))
		w.Write(".pi/settings.json", `{"sessionDir": "logs"}`)
		w.Must(config.SaveTrust(w.AgentDir, w.Workspace, tt.saved))
		w.Expect(0, tt.flag, "-p", "go")
		if moved := w.Exists("logs"); moved != tt.moves || moved == (len(w.Sessions()) == 1) {
			t.Errorf("%+v: moved %v, sessions %s", tt, moved, strings.Join(w.Sessions(), " "))
		}
	}
}

func TestADamagedFileLeavesOutNoGate(t *testing.T) {
	t.Parallel()
	const manifest = `{"pi": {"extensions": ["gate.ts"]`
	for _, tt := range []struct{ name, file, settings, wayPast string }{
		{"a folder's manifest", "extensions/gate/package.json", "{}", "--no-extensions"},
		{"a package's manifest", "gate/package.json", `{"packages": ["./gate"]}`, "--no-extensions"},
		{"the list of trusted projects", "trust.json", "{}", "--no-approve"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, say("done"))
			w.Write(".pi/settings.json", "{}")
			w.Write(filepath.Join(w.AgentDir, "settings.json"), tt.settings)
			w.Write(filepath.Join(w.AgentDir, tt.file), manifest)
			harness.Contains(t, w.Expect(1, "-p", "go").Stderr, tt.file+":1:", "not valid JSON", tt.wayPast)
			w.Expect(0, tt.wayPast, "-p", "go")
		})
	}
}
