package install

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestTabCompletesInRealShells(t *testing.T) {
	t.Parallel()
	for shell, tt := range map[string]struct {
		args []string
		load string
	}{
		"bash": {[]string{"--norc"}, "source ../script"},
		"zsh":  {[]string{"-f"}, "autoload compinit; compinit -u -D; source ../script"},
		"fish": {[]string{"--no-config", "--features=no-query-term"}, "set fish_autosuggestion_enabled 0; source ../script"},
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies())
			w.Write("../script", w.Expect(0, "completion", shell).Stdout)
			w.Write("notes.md", "")
			// In place of the program, a script shows the words that it was given.
			w.Sh(`mkdir ../bin; printf '#!/bin/sh\necho "<$*>"\n' >../bin/pi-dsh; chmod +x ../bin/pi-dsh`)
			w.Env = append(w.Env, "PATH="+w.Path("../bin")+":/usr/bin:/bin")
			screen := w.OnScreen(w.Command(testenv.Need(t, shell), tt.args...))
			screen.Type(tt.load, "; pi-dsh loaded", harness.Enter)
			screen.Await("<loaded>")
			for typed, want := range map[string]string{
				"doc\t--pi\t":           "doctor --ping",
				"schedule hi\t--js\t":   "schedule history --json",
				"--sandb\twork\t":       "--sandbox workspace-write",
				"-p --preset an\t":      "-p --preset anchored",
				"--skill no\t--no-mc\t": "--skill notes.md --no-mcp",
			} {
				screen.Type("pi-dsh ", typed, harness.Enter)
				screen.Until(want, func(text string) bool { return strings.Contains(strings.ReplaceAll(text, "=", " "), "<"+want+">") })
			}
		})
	}
}
