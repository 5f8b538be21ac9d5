// Package rpc_test drives --mode rpc, and Pi's own, with Pi's client.
package rpc_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// answer repeats what it was last told, so that a transcript shows what reached the model, and when.
func answer(r *modeltest.Request) (reply modeltest.Reply) {
	switch said := r.Last().Text; {
	case r.Contains("be brief"):
		reply = modeltest.Summary("summary")
	case r.Last().Role == modeltest.ToolResult:
		reply = modeltest.Say("done")
	case said == "tool":
		reply = modeltest.Call("bash", map[string]string{"command": "echo hello"}).Think("hm")
	case said == "hold":
		reply = modeltest.Call("bash", map[string]string{"command": "until [ -e go ]; do sleep 0.02; done; echo free"})
	case said == "stall":
		return modeltest.Say("h").Stall()
	case said == "refuse":
		return modeltest.Fail(400, "refused")
	case said == "overload":
		return modeltest.Fail(503, "overloaded")
	case said == "what ran":
		reply = modeltest.Say(fmt.Sprint(r.Contains("exit 3"), r.Contains("hidden")))
	case strings.HasPrefix(said, "long"):
		reply = modeltest.Say(strings.Repeat("word ", 20_000))
	default:
		reply = modeltest.Say(fmt.Sprintf("heard %s with %d images", said, len(r.Images())))
	}
	return reply.WithUsage(modeltest.Usage{Input: 100, Output: 10})
}

func piFolder(t *testing.T) (folder, script string) {
	script, err := filepath.EvalSymlinks(testenv.Need(t, "pi"))
	if err != nil {
		t.Fatal(err)
	}
	scope, _, _ := strings.Cut(script, "pi-coding-agent")
	return scope + "pi-coding-agent", script
}

func testdata(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// start begins a scenario in a world of its own, and returns a way to wait for its records.
func start(t *testing.T, program, scenario string) func() []gjson.Result {
	w := harness.New(t, answer, func(m *config.Model) { m.Reasoning = true })
	w.Write(filepath.Join(w.AgentDir, "settings.json"), `{"defaultProvider":"scripted","defaultModel":"model","enabledModels":["scripted/model","scripted/other"],"retry":{"baseDelayMs":50000}}`)
	w.Write(filepath.Join(w.AgentDir, "prompts", "greet.md"), "---\ndescription: Greets\n---\nHello $1")
	w.Write(filepath.Join(w.AgentDir, "skills", "tidy", "SKILL.md"), "---\nname: tidy\ndescription: Tidies\n---\nTidy up.")
	w.Env = append(w.Env, "PI_DSH_BINARY="+harness.Binary(t))
	folder, _ := piFolder(t)
	args := []string{testdata(t, "scenarios.mjs"), folder, program, scenario}
	if scenario == "extension" {
		args = append(args, "-e", testdata(t, "extension.ts"))
	}
	driver := w.Launch(w.Command(testenv.Need(t, "node"), args...))
	return func() (records []gjson.Result) {
		exit := driver.Wait()
		if exit.Code != 0 {
			t.Fatalf("%s: %s\n%.5000s", program, exit.Stderr, exit.Stdout)
		}
		for line := range strings.Lines(strings.ReplaceAll(exit.Stdout, filepath.Dir(w.Home), "")) {
			records = append(records, gjson.Parse(line))
		}
		return normalise(records, scenario)
	}
}

func TestPisClientSeesTheSameFromBothPrograms(t *testing.T) {
	t.Parallel()
	atOnce := make(chan struct{}, 2) // Pi is slow to start, and its client waits only 30 s
	for _, scenario := range []string{"conversation", "settings", "queues", "queuesAtOnce", "queuesWhileIdle", "abort", "failures", "retry", "bash", "sessions", "compaction", "extension"} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			atOnce <- struct{}{}
			defer func() { <-atOnce }()
			_, script := piFolder(t)
			waitForPi, waitForOurs := start(t, script, scenario), start(t, testdata(t, "pi-dsh.mjs"), scenario)
			pi, ours := waitForPi(), waitForOurs()
			if len(pi) < 2 {
				t.Fatalf("Pi wrote only %s", pi)
			}
			if want, got := outline(pi), outline(ours); !slices.Equal(want, got) {
				t.Fatalf("the records differ\nPi:   %s\nours: %s", want, got)
			}
			for i, name := range outline(pi) {
				for _, difference := range differences(name, pi[i], ours[i]) {
					t.Errorf("record %d: %.400s", i, difference)
				}
			}
		})
	}
}

func TestEveryCommandOfTheInstalledPiIsKnownAndCompared(t *testing.T) {
	t.Parallel()
	folder, _ := piFolder(t)
	w := harness.New(t, answer)
	_, union, _ := strings.Cut(w.Read(filepath.Join(folder, "dist/modes/rpc/rpc-types.d.ts")), "type RpcCommand =")
	union, _, _ = strings.Cut(union, "export ")
	commands := regexp.MustCompile(`\btype: "(\w+)"`).FindAllStringSubmatch(union, -1)
	if len(commands) < 30 {
		t.Fatalf("found only %d commands in Pi's types", len(commands))
	}
	scenarios := strings.ToLower(w.Read(testdata(t, "scenarios.mjs")))
	manual, err := os.ReadFile("../../../../docs/rpc.md")
	w.Must(err)
	c := connect(w)
	for _, command := range commands {
		name := command[1]
		harness.Lacks(t, c.call(`"type":"`+name+`"`).Get("error").Str, "Unknown command")
		harness.Contains(t, string(manual), "`"+name+"`")
		if method := strings.ReplaceAll(name, "_", ""); !strings.Contains(scenarios, "client."+method+"(") {
			t.Errorf("no scenario sends %s", name)
		}
	}
}
