package rpc_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestARunSettlesAfterWhatExtensionsLeftRunning(t *testing.T) {
	t.Parallel()
	piFolder(t)
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		if r.Contains("inner task") && r.Step() == 0 {
			return modeltest.Call("bash", map[string]any{"command": "touch made"})
		}
		return modeltest.Say("Done.")
	})
	w.Write(filepath.Join(w.AgentDir, "extensions", "after.js"), `export default (pi) => {
		const inner = [process.argv[1], "--no-extensions", "--no-session", "-p", "inner task"];
		const afterwards = [
			() => pi.sendUserMessage("/next", { expandPromptTemplates: true }),
			() => require("child_process").spawn(process.execPath, inner, { stdio: "ignore" }),
		];
		pi.registerCommand("next", { handler() { throw new Error("it broke") } });
		pi.on("agent_settled", () => void setTimeout(afterwards.shift(), 20));
	};`)
	c := connect(w)
	for i, want := range []string{"it broke", ""} {
		c.call(`"type":"prompt","message":"go"`)
		var settled []gjson.Result
		harness.Eventually(t, "the run to settle", func() bool {
			output := c.Stdout()
			settled = gjson.Get(output[:strings.LastIndex(output, "\n")+1], `..#(type=="agent_settled")#`).Array()
			return len(settled) == i+1
		})
		if got := settled[i].Get("errorMessage").Str; !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("run %d settled with %q, want %q", i, got, want)
		}
	}
	if !w.Exists("made") {
		t.Error("the run settled before the extension's agent had ended")
	}
}
