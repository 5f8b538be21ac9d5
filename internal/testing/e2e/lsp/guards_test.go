package lsp_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

// useServer has a shell script serve .x files.
func useServer(w *harness.World, waitMs, body string) {
	w.Configure(`{"languageServerWaitMs": ` + waitMs + `, "languageServers": {"mine": {"command": "` + script(w, body) + `", "extensions": ["X"]}}}`)
}

func TestOnlyTheUsersTrustStartsAServer(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name        string
		flag, saved config.Trust
		settings    string
		starts      bool
	}{
		{name: "a folder that was never asked about"},
		{name: "--approve", flag: config.Trusted, starts: true},
		{name: "saved trust", saved: config.Trusted, starts: true},
		{name: "--no-approve beats saved trust", flag: config.Untrusted, saved: config.Trusted},
		{name: "trust by default", settings: `{"defaultProjectTrust": "always"}`, starts: true},
		{name: "saved distrust beats the default", saved: config.Untrusted, settings: `{"defaultProjectTrust": "always"}`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w, _ := world(t)
			useServer(w, "60000", "touch started")
			w.Must(config.SaveTrust(w.AgentDir, w.Workspace, tt.saved))
			if tt.settings != "" {
				w.Write(filepath.Join(w.AgentDir, "settings.json"), tt.settings)
			}
			live := w.Open(roster.Options{Trust: tt.flag, Mode: roster.ModeTUI})
			live.ToolOK("write", args{"path": "notes.txt", "content": "no server's file"})
			if w.Exists("started") {
				t.Fatal("the server started before it was needed")
			}
			live.ToolOK("write", args{"path": "a.x", "content": "text"})
			offered, hinted := agent.FindTool(live.Session().Tools(), "lsp") != nil, strings.Contains(live.Told(), "/trust")
			if w.Exists("started") != tt.starts || offered != tt.starts || hinted == tt.starts {
				t.Errorf("started: %v, tool offered: %v, told of /trust: %v", w.Exists("started"), offered, hinted)
			}
		})
	}
}

func TestWithoutAServerThereIsNoTool(t *testing.T) {
	t.Parallel()
	w, play := world(t, step{call: ask("symbols", "a.x", 0, ""), has: parts(`there is no tool named "lsp"`)})
	w.Env = append(w.Env, "PATH="+t.TempDir())
	w.Configure(`{"languageServers": {"gone": {"command": "gone --stdio", "extensions": [".x"]}, "half": {"command": "/bin/sh"}}}`)
	harness.Contains(t, play("--approve").Stderr, `there is no program "gone --stdio"`, `languageServers.half is no built-in server`)
}

func TestADeadServerFailsNoEdit(t *testing.T) {
	t.Parallel()
	failed := parts("Created", "Not checked for errors: mine failed: it stopped: no licence")
	w, play := world(t,
		step{call: write("a.x", "a"), has: failed},
		step{call: write("b.x", "b"), has: failed},
		step{call: write("c.x", "c"), has: failed},
		step{write("d.x", "d"), parts("Created"), clean},
		step{call: ask("symbols", "d.x", 0, ""), has: parts("off until /reload")},
	)
	useServer(w, "60000", "printf . >> starts; echo no licence >&2; exit 1")
	harness.Contains(t, play("--approve").Stderr, "The language server mine is off")
	if starts := w.Read("starts"); starts != "..." {
		t.Errorf("it started %d times", len(starts))
	}
}

func TestAHungServerBlocksNoEditAndEndsWithTheSession(t *testing.T) {
	t.Parallel()
	busy := parts("Created", "mine is still busy")
	w, play := world(t,
		step{call: write("a.x", "a"), has: busy},
		step{call: write("b.x", "b"), has: busy},
		step{call: bash("until [ -s pid ]; do sleep 0.05; done; cat a.x b.x"), has: parts("ab")},
	)
	useServer(w, "100", `trap '' TERM; echo $$ > pid; exec sleep 600`)
	play("--approve")
	pid, err := strconv.Atoi(strings.TrimSpace(w.Read("pid")))
	w.Must(err)
	if syscall.Kill(pid, 0) == nil {
		t.Error("the server outlived the session")
	}
}
