package extensions

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// published is a well-known package, with a use of it that needs no network.
type published struct {
	spec    string
	setup   string
	prompts []string
	replies []modeltest.Reply
	want    string // in what the model last saw
}

func publishedPackages() []published {
	one := func(r modeltest.Reply) []modeltest.Reply { return []modeltest.Reply{r} }
	return []published{
		{spec: "pi-subagents@0.88.1", replies: one(call("subagent", args{"action": "list"})), want: "Executable agents"},
		{spec: "pi-mcp-adapter@2.36.0", replies: one(call("mcp", args{})), want: "0/0 servers"},
		{spec: "pi-web-access@0.48.0", replies: one(call("get_search_content", args{"responseId": "none"})), want: "No stored results"},
		{spec: "@aliou/pi-processes@0.12.0", replies: one(call("process", args{"action": "list"})), want: "No matching background processes"},
		{spec: "@baochunli/pi-collaborating-agents@0.4.6", replies: one(call("agent_message", args{"action": "send", "to": "Nobody", "message": "hi"})), want: "Nobody"},
		{spec: "pi-prompt-template-model@0.12.2", prompts: []string{"/brief the news"}, want: "user: Sum up the news",
			setup: `mkdir ~/.pi/agent/prompts && printf -- '---\nmodel: ` + modeltest.Route + `\nthinking: low\n---\nSum up $@\n' > ~/.pi/agent/prompts/brief.md`},
		{spec: "pi-markdown-preview@0.16.0"},
		{spec: "pi-mermaid@0.3.0", prompts: []string{"```mermaid\ngraph LR\nA-->B\n```"}},
		{spec: "pi-aliases@1.0.7", prompts: []string{"forget this", "/clear", "go"}, want: "requests: 2\nuser: go"},
		{spec: "pi-system-theme@0.5.0"},
	}
}

// installPublished keeps the downloads between runs, and returns their npm folder.
func installPublished(t *testing.T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	w := newWorld(t)
	w.Must(err)
	agentDir := filepath.Join(cache, "pi-dsh-test", "published")
	w.Env = append(os.Environ(), "PI_CODING_AGENT_DIR="+agentDir)
	for _, p := range publishedPackages() {
		if name := p.spec[:strings.LastIndex(p.spec, "@")]; !w.Exists(filepath.Join(agentDir, "npm", "node_modules", name)) {
			if out, err := w.Command(harness.Binary(t), "install", "npm:"+p.spec).CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", p.spec, err, out)
			}
		}
	}
	return filepath.Join(agentDir, "npm")
}

// use runs a package in one program, and returns what it declared and what the model saw.
func (p published) use(t *testing.T, program, npmDir string) (tools map[string]any, commands, seen string) {
	t.Helper()
	w := newWorld(t, append(p.replies, say("done"), say("done"), say("done"))...)
	w.Must(os.Symlink(npmDir, filepath.Join(w.AgentDir, "npm")))
	w.Write(filepath.Join(w.AgentDir, "settings.json"), `{"packages": ["npm:`+p.spec+`"], "extensions": ["!builtin:*"]}`)
	install(w, "probe.ts", `pi.on("agent_start", () => note(pi.getCommands().map((command) => command.name).sort()))`)
	w.Sh(p.setup)
	if p.prompts == nil {
		p.prompts = []string{"go"}
	}
	exit := run(w, program, append([]string{"--model", modeltest.Route, "--no-builtin-tools", "-p"}, p.prompts...)...)
	harness.Lacks(t, exit.Stderr, "not loaded", "quarantined", "failed in")
	return declaredTools(w), notes(w), conversation(w)
}

func TestPublishedPackages(t *testing.T) {
	if !comparing() {
		t.Skip("set PI_DSH_COMPARE=1 to download ten packages and run them in Pi too")
	}
	npmDir := installPublished(t)
	for _, p := range publishedPackages() {
		t.Run(p.spec, func(t *testing.T) {
			t.Parallel()
			tools, commands, seen := p.use(t, "pi-dsh", npmDir)
			piTools, piCommands, piSeen := p.use(t, "pi", npmDir)
			harness.Contains(t, seen, p.want)
			if !reflect.DeepEqual(tools, piTools) {
				t.Errorf("pi-dsh declares\n%v\nPi declares\n%v", tools, piTools)
			}
			if commands != piCommands || seen != piSeen {
				t.Errorf("pi-dsh:\n%s%s\n\nPi:\n%s%s", commands, seen, piCommands, piSeen)
			}
		})
	}
}
