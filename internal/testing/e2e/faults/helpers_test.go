//go:build linux

package faults_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// Each row has pi-dsh start, in another way, a script that reads no input and has a child of its own.
func TestNoHelperOutlivesAKill(t *testing.T) {
	t.Parallel()
	calling := func(tr *trial, tool string, with args) []string {
		tr.Model.SetScript(model.Replies(model.Call(tool, with), model.Say("Waiting.").Stall()))
		return []string{"-p", "Work."}
	}
	for name, prepare := range map[string]func(tr *trial, script string) (commandLine []string){
		"another vendor's agent": func(tr *trial, script string) []string {
			tr.Configure(`{"externalSubagents":{"other":{"type":"acp","command":"` + script + `"}}}`)
			return calling(tr, "subagent_other", args{"task": "Help."})
		},
		"mossbed": func(tr *trial, script string) []string {
			tr.Env = append(tr.Env, "MOSSBED_BIN="+script)
			return calling(tr, "run_code", args{"code": "return 1", "description": "Count", "backend": "mossbed"})
		},
		"the git that makes a worktree": func(tr *trial, script string) []string {
			tr.Sh(`git init -q; echo '* filter=slow' > .gitattributes; git add .; git commit -qm First; git config filter.slow.smudge ` + script)
			// Only in a workspace past the limits of checkpoints does git itself fill a worktree.
			tr.Sh("truncate -s 31M $(seq 70)")
			return calling(tr, "subagent", args{"task": "Help.", "isolation": "worktree"})
		},
		"a package manager": func(tr *trial, script string) []string {
			tr.Write(filepath.Join(tr.AgentDir, "settings.json"), `{"npmCommand":["`+script+`"]}`)
			tr.Env = append(tr.Env, "PI_OFFLINE=")
			return []string{"install", "npm:example"}
		},
		"an extension's child": func(tr *trial, script string) []string {
			testenv.Need(tr.T, "pi")
			tr.Write(filepath.Join(tr.AgentDir, "extensions", "helper.ts"), `import { spawn } from "node:child_process";
export default (pi) => pi.on("tool_call", () => new Promise(() => spawn("`+script+`", { stdio: "ignore" })));`)
			return calling(tr, "bash", args{"command": "true"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, 0)
			script := filepath.Join(tr.Home, "helper")
			tr.Write(script, "#!/bin/sh\n"+hang+" & wait\n")
			tr.Must(os.Chmod(script, 0o755))
			p := tr.Launch(tr.command(prepare(tr, script)...))
			harness.Eventually(t, "the helper to start", func() bool { return len(tr.processesWith(hang)) > 0 })
			p.Kill()
			tr.awaitGone("")
		})
	}
}
